//! Seals a Secret or one value.

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::binding::binding;
use super::{MAX_ITEMS, copies};
use crate::api::{
    ControllerId, NameError, Namespace, Plaintext, Scope, ScopeError, SealedSecret, Secret,
    SecretTemplate, Spec, StringMap, TemplateMetadata, annotation, is_item_name, is_object_name,
    label,
};
use crate::crypto::{Envelope, EnvelopeKind, ForeignCiphertext, KeyError, Recipient};

/// Argo CD orders the objects that it applies by this annotation, so the SealedSecret gets it too.
const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";

#[derive(Debug, thiserror::Error)]
pub enum SealError {
    #[error("the certificate expired at {0}: fetch the current one")]
    Expired(Timestamp),
    #[error("the Secret has no name")]
    NoName,
    #[error(
        "scope {0} binds a value to its namespace, and none is given: set one, or pass --namespace"
    )]
    NoNamespace(Scope),
    #[error("namespace {namespace} is not in scope {scope}, so the result would not open there")]
    NamespaceNotListed { namespace: String, scope: Scope },
    #[error("it has {0} items, and the limit is {MAX_ITEMS}: split it")]
    TooManyItems(usize),
    #[error("{0:?} is not a valid item name: use letters, digits, '-', '_' and '.'")]
    BadItemName(String),
    #[error("its values hold {0} bytes, and the API server takes 1 MiB in a Secret")]
    TooLarge(usize),
    #[error("{kind} {name:?} holds a copy of the Secret, which would stay in clear: remove it")]
    HoldsCopy { kind: &'static str, name: String },
    #[error("{kind} {name:?} is compressed, as tools keep a copy of the Secret: remove it")]
    Compressed { kind: &'static str, name: String },
    #[error("the age envelope binds a value to its item, and none is named: pass --item")]
    NoItem,
    #[error("the value of {0} is not known")]
    NotOpened(String),
    #[error("{what} is {found}")]
    Encrypted { what: String, found: ForeignCiphertext },
    #[error(transparent)]
    Name(#[from] NameError),
    #[error(transparent)]
    Scope(#[from] ScopeError),
    #[error(transparent)]
    Key(#[from] KeyError),
}

#[derive(Clone, Debug, Default)]
pub struct SealOptions {
    /// Wins over the Secret's annotations.
    pub scope: Option<Scope>,
    /// Wins over the Secret's label.
    pub controller_id: Option<ControllerId>,
}

/// A recipient that has not expired.
#[derive(Clone, Debug)]
pub struct Sealer(Recipient);

impl Sealer {
    pub fn new(recipient: impl Into<Recipient>, now: Timestamp) -> Result<Self, SealError> {
        let recipient = recipient.into();
        match recipient.expires_at() {
            Some(expiry) if expiry < now => Err(SealError::Expired(expiry)),
            _ => Ok(Self(recipient)),
        }
    }

    pub fn recipient(&self) -> &Recipient {
        &self.0
    }

    /// One entry of `encryptedData`. What the scope or the envelope does not bind may be empty.
    pub fn seal_value(
        &self,
        scope: &Scope,
        namespace: &str,
        name: &str,
        item: &str,
        value: &Plaintext,
    ) -> Result<String, SealError> {
        self.check_item(item)?;
        if value.expose().len() > Secret::MAX_BYTES {
            return Err(SealError::TooLarge(value.expose().len()));
        }
        check_decrypted(value, || "the value".into())?;
        self.envelope(&checked_label(scope, namespace, name)?, item, value)
    }

    /// Whether a value can be sealed as this item, which may be unknown and then is empty.
    pub fn check_item(&self, item: &str) -> Result<(), SealError> {
        match self.0.kind() {
            EnvelopeKind::Age if item.is_empty() => Err(SealError::NoItem),
            EnvelopeKind::Age if !is_item_name(item) => Err(SealError::BadItemName(item.into())),
            _ => Ok(()),
        }
    }

    /// Of the Secret's metadata only name, namespace, labels, annotations and finalizers carry over.
    pub fn seal(&self, secret: &Secret, options: &SealOptions) -> Result<SealedSecret, SealError> {
        self.seal_all_but(secret, options, &StringMap::new())
    }

    /// As [`Self::seal`], but the result lacks the items that are sealed already.
    pub fn seal_all_but(
        &self,
        secret: &Secret,
        options: &SealOptions,
        sealed: &StringMap,
    ) -> Result<SealedSecret, SealError> {
        check_contents(secret)?;
        let scope = options.scope.clone().map_or_else(|| Scope::of(secret.annotations()), Ok)?;
        let label = checked_label(&scope, secret.namespace(), secret.name())?;
        let encrypted = secret
            .data
            .iter()
            .filter(|(item, _)| !sealed.contains_key(*item))
            .map(|(item, value)| Ok((item.clone(), self.envelope(&label, item, value)?)));
        let encrypted_data = encrypted.collect::<Result<_, SealError>>()?;

        let (mut outer, mut inner): (StringMap, StringMap) = secret
            .annotations()
            .clone()
            .into_iter()
            .filter(|(name, _)| !annotation::OBJECT_COPIES.contains(&name.as_str()))
            .partition(|(name, _)| is_for_sealed_secret(name));
        outer.extend(
            inner.get_key_value(SYNC_WAVE).map(|(name, wave)| (name.clone(), wave.clone())),
        );
        scope.annotate(&mut outer);
        scope.annotate(&mut inner);
        outer.insert(annotation::SEALED_WITH.to_owned(), self.0.fingerprints().iter().join(","));

        let mut labels = secret.labels().clone();
        let written_id =
            labels.remove(label::CONTROLLER_ID).map(ControllerId::try_from).transpose()?;
        let id = options.controller_id.as_ref().or(written_id.as_ref());
        let name = secret.metadata.name.clone();
        let namespace = secret.metadata.namespace.clone().filter(|namespace| !namespace.is_empty());
        Ok(SealedSecret {
            metadata: ObjectMeta {
                name: name.clone(),
                namespace: namespace.clone(),
                labels: id.map(|id| [(label::CONTROLLER_ID.to_owned(), id.to_string())].into()),
                annotations: Some(outer),
                ..ObjectMeta::default()
            },
            spec: Spec {
                template: SecretTemplate {
                    metadata: TemplateMetadata {
                        name,
                        namespace,
                        labels,
                        annotations: inner,
                        finalizers: secret.metadata.finalizers.clone().unwrap_or_default(),
                    },
                    type_: secret.type_.clone(),
                    immutable: secret.immutable,
                    data: StringMap::new(),
                },
                data: None,
                encrypted_data,
            },
            ..SealedSecret::default()
        })
    }

    pub(super) fn envelope(
        &self,
        label: &str,
        item: &str,
        value: &Plaintext,
    ) -> Result<String, SealError> {
        Ok(Envelope::seal(&self.0, binding(label, item), value.expose())?.to_string())
    }
}

/// Whether an annotation on a Secret is meant for the SealedSecret that replaces it.
fn is_for_sealed_secret(name: &str) -> bool {
    annotation::is_kustomize_annotation(name)
        || name == annotation::COPY_TO
        || [annotation::OMIT, annotation::PLAIN_NAME, annotation::REPLACE, annotation::SEALED_WITH]
            .contains(&name)
}

/// The label, once it is known that some object could open it.
fn checked_label(scope: &Scope, namespace: &str, name: &str) -> Result<String, SealError> {
    if name.is_empty() && *scope == Scope::Strict {
        return Err(SealError::NoName);
    }
    if namespace.is_empty() && scope.binds_namespace() {
        return Err(SealError::NoNamespace(scope.clone()));
    }
    check_names(scope, namespace, name)?;
    if matches!(scope, Scope::Namespaces(list) if !list.matches(namespace))
        && namespace.parse::<Namespace>().is_ok()
    {
        let (namespace, scope) = (namespace.into(), scope.clone());
        return Err(SealError::NamespaceNotListed { namespace, scope });
    }
    Ok(scope.label(namespace, name))
}

/// Fails for an invalid name or namespace that the scope binds. Any other may be a placeholder,
/// such as `${NAME}`, and is returned for a warning.
pub fn check_names(
    scope: &Scope,
    namespace: &str,
    name: &str,
) -> Result<Option<NameError>, NameError> {
    let bad_name = (!name.is_empty() && !is_object_name(name))
        .then(|| NameError::NotAnObjectName(name.to_owned()));
    let bad_namespace = namespace.parse::<Namespace>().err().filter(|_| !namespace.is_empty());
    match (bad_name, bad_namespace) {
        (Some(error), _) if *scope == Scope::Strict => Err(error),
        (_, Some(error)) if scope.binds_namespace() => Err(error),
        (name, namespace) => Ok(name.or(namespace)),
    }
}

fn check_decrypted(value: &Plaintext, what: impl Fn() -> String) -> Result<(), SealError> {
    let stranded = ForeignCiphertext::of(value.expose()).filter(ForeignCiphertext::is_stranded);
    stranded.map_or(Ok(()), |found| Err(SealError::Encrypted { what: what(), found }))
}

fn check_contents(secret: &Secret) -> Result<(), SealError> {
    if secret.name().is_empty() {
        return Err(SealError::NoName);
    }
    if secret.data.len() > MAX_ITEMS {
        return Err(SealError::TooManyItems(secret.data.len()));
    }
    if let Some(bad) = secret.data.keys().find(|item| !is_item_name(item)) {
        return Err(SealError::BadItemName(bad.clone()));
    }
    if secret.value_bytes() > Secret::MAX_BYTES {
        return Err(SealError::TooLarge(secret.value_bytes()));
    }
    for (item, value) in &secret.data {
        check_decrypted(value, || format!("item {item:?}"))?;
    }
    for (kind, entries) in [("label", secret.labels()), ("annotation", secret.annotations())] {
        let kept = entries.iter().filter(|(name, _)| {
            kind == "label" || !annotation::OBJECT_COPIES.contains(&name.as_str())
        });
        for (name, text) in kept {
            if copies::is_compressed(text) {
                return Err(SealError::Compressed { kind, name: name.clone() });
            } else if copies::is_copy_of(text, &secret.data) {
                return Err(SealError::HoldsCopy { kind, name: name.clone() });
            }
        }
    }
    Ok(())
}

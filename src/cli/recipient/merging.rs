//! Sealing more items into a SealedSecret that exists.

use anyhow::bail;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Finder, Recipient, Target};
use crate::api::{Scope, SealedSecret, Secret, StringMap, annotation};
use crate::cli::files::editing::{ANNOTATIONS, ENCRYPTED_DATA, LABELS, put, warn_if_immutable};
use crate::cli::files::moves;
use crate::cli::files::streams::placed;
use crate::cli::terminal::note;
use crate::crypto::Envelope;
use crate::manifest::Object;
use crate::manifest::objects::suggestion;
use crate::sealing::{MAX_ITEMS, SealError, SealOptions, Sealer};

/// A SealedSecret in a file, with the key to seal more items for it.
pub struct Destination {
    pub sealed: SealedSecret,
    sealer: Sealer,
}

impl Destination {
    pub fn new(object: &Object, finder: &mut Finder) -> anyhow::Result<Self> {
        let sealed = placed(object, finder.cluster())?;
        if sealed.spec.whole_secret().is_some() {
            bail!(
                object.error(
                    &["spec", "data"],
                    "the old spec.data form takes no items; seal it again"
                )
            );
        }
        if object.namespace().is_none() && !sealed.namespace().is_empty() {
            finder.say_once(format!(
                "the file names no namespace; sealing for {}",
                sealed.namespace()
            ));
        }
        if sealed.spec.template.metadata.name.is_none() && sealed.scope()? == Scope::Strict {
            note(
                "warning: sealing with scope strict, since the object names no other; if it is a \
                 patch, give it the scope annotation of its base first",
            );
        }
        let recipient = finder.recipient_of_new_values(&Target::of(object, &sealed))?;
        check_controller(&sealed, &recipient).map_err(|problem| object.error(LABELS, problem))?;
        warn_if_immutable(&sealed);
        Ok(Self { sealed, sealer: recipient.sealer })
    }

    /// Adds the Secret's items, labels and annotations to `value`, the object in its file. Name,
    /// namespace and scope are the file's. Returns what to say of each item, once that is saved.
    pub fn merge(
        &self,
        mut secret: Secret,
        value: &mut Value,
        finder: &mut Finder,
    ) -> anyhow::Result<Vec<String>> {
        let Self { sealed, sealer } = self;
        secret.metadata.name = sealed.metadata.name.clone();
        secret.metadata.namespace = sealed.metadata.namespace.clone();
        finder.remark_on_secret(&secret, &sealed.scope()?);
        let options = SealOptions { scope: Some(sealed.scope()?), controller_id: None };
        let mut new = sealer.seal(&secret, &options)?;

        let mut items = sealed.spec.encrypted_data.clone();
        items.extend(new.spec.encrypted_data.clone());
        check_size(&items, sealed)?;
        let replaces_all = items.len() == new.spec.encrypted_data.len();
        let mut others = sealed.clone();
        others.spec.encrypted_data.retain(|item, _| !secret.data.contains_key(item));
        match moves::find(&others) {
            Some(_) if replaces_all => record_place(sealed, value)?,
            Some(moved) => bail!(
                "its other items were {}, so they would not open together with a new one: undo \
                 that, or seal them all again",
                moved.message
            ),
            None => {}
        }

        let template = &mut new.spec.template.metadata;
        let mut outer = new.metadata.annotations.unwrap_or_default();
        for annotations in [&mut outer, &mut template.annotations] {
            Scope::Strict.annotate(annotations);
        }
        // The hint lists every key in use. A file without one gets none, to keep the diff small.
        let keys = outer.remove(annotation::SEALED_WITH).unwrap_or_default();

        let hinted: Vec<_> = sealed.sealed_with().collect();
        if !hinted.is_empty() && !keys.split(',').all(|key| hinted.contains(&key)) {
            let kept = hinted.into_iter().filter(|_| !replaces_all);
            outer.insert(
                annotation::SEALED_WITH.into(),
                kept.chain(keys.split(',')).unique().join(","),
            );
        }
        put(value, ENCRYPTED_DATA, new.spec.encrypted_data)?;
        put(value, ANNOTATIONS, outer)?;
        put(value, &["spec", "template", "metadata", "labels"], template.labels.clone())?;
        put(value, &["spec", "template", "metadata", "annotations"], template.annotations.clone())?;
        Ok(secret.data.keys().map(|item| self.outcome(item)).collect())
    }

    fn outcome(&self, item: &str) -> String {
        let (spec, name) = (&self.sealed.spec, self.sealed.name());
        if spec.encrypted_data.contains_key(item) {
            format!("replaced item {item:?} of {name:?}")
        } else if spec.template.data.contains_key(item) {
            format!("added item {item:?} to {name:?}, where it wins over the template of that name")
        } else {
            let hint = suggestion(item, spec.encrypted_data.keys().map(String::as_str));
            format!("added item {item:?} to {name:?}{hint}")
        }
    }
}

/// Makes the template say what the items are now sealed for.
fn record_place(sealed: &SealedSecret, value: &mut Value) -> anyhow::Result<()> {
    let Some(Value::Object(metadata)) = value.pointer_mut("/spec/template/metadata") else {
        return Ok(());
    };
    let then = &sealed.spec.template.metadata;
    let mut annotations = then.annotations.clone();
    sealed.scope()?.annotate(&mut annotations);
    if annotations != then.annotations {
        metadata.insert("annotations".into(), json!(annotations));
    }
    for (field, now) in [("name", sealed.name()), ("namespace", sealed.namespace())] {
        if let Some(recorded) = metadata.get_mut(field) {
            *recorded = now.into();
        }
    }
    Ok(())
}

pub fn check_controller(sealed: &SealedSecret, recipient: &Recipient) -> anyhow::Result<()> {
    match sealed.controller_id().zip(recipient.id.as_ref()) {
        Some((label, id)) if label != id.as_str() => {
            bail!("it is for controller {label}, not {id}")
        }
        _ => Ok(()),
    }
}

pub fn check_size(items: &StringMap, sealed: &SealedSecret) -> Result<(), SealError> {
    let envelopes = items.values().filter_map(|text| text.parse::<Envelope>().ok());
    let count = items.len() + sealed.spec.template.data.len();
    match envelopes.map(|envelope| envelope.value_bytes()).sum() {
        _ if count > MAX_ITEMS => Err(SealError::TooManyItems(count)),
        bytes if bytes > Secret::MAX_BYTES => Err(SealError::TooLarge(bytes)),
        _ => Ok(()),
    }
}

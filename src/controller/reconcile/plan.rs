//! From the Secret that is wanted and the one that exists to the one thing to do. Pure.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::fields::{OurFields, Part, was_never_unsealed_into};
use super::outcome::{Failure, Obstacle};
use crate::api::{SealedSecret, Secret, SecretVersion, StringMap, annotation};

#[derive(Debug, PartialEq)]
pub enum Action {
    Keep(SecretVersion),
    Create(Secret),
    Update(Secret),
    Replace { old: SecretVersion, new: Secret },
}

/// By what right we write to a Secret that exists.
#[derive(Clone, Copy, PartialEq)]
enum Title {
    /// What others added stays.
    Owned,
    /// Annotated `managed`: this once, it becomes exactly what is wanted.
    Takeover,
    /// Annotated `patch`: it stays somebody else's, and keeps its type.
    Patched { adopt: bool },
}

pub fn plan(
    sealed: &SealedSecret,
    desired: &Secret,
    live: Option<&Secret>,
) -> Result<Action, Failure> {
    let wants_owner = !annotation::is_set(desired.annotations(), annotation::SKIP_OWNER);
    let Some(live) = live else {
        let mut secret = desired.clone();
        secret.metadata.owner_references = wants_owner.then(|| vec![owner_reference(sealed)]);
        return Ok(Action::Create(secret));
    };
    let title = title(sealed, live, wants_owner)?;
    let is_patched = matches!(title, Title::Patched { .. });
    let ours =
        if is_patched { OurFields::without_bitnamis(live) } else { OurFields::with_bitnamis(live) };
    let mut secret = merged(desired, live, &ours, title);
    if title == (Title::Patched { adopt: false }) {
        keep_titles(&mut secret, live);
    } else {
        secret.metadata.owner_references = owners(sealed, live, wants_owner)?;
    }
    let type_changes = !is_patched && desired.effective_type() != live.effective_type();
    let is_frozen = live.immutable == Some(true);
    let must_thaw = secret.data != live.data || (!is_patched && desired.immutable == Some(false));
    if !(type_changes || (is_frozen && must_thaw)) {
        if desired.immutable == Some(true) {
            secret.immutable = Some(true);
        }
        let record = ours.claiming(desired).filter(|_| !is_patched);
        if secret == *live && record.is_none() {
            return Ok(Action::Keep(live.version()));
        }
        // Left out, it stays as the API server has it.
        secret.metadata.managed_fields = record;
        return Ok(Action::Update(secret));
    }
    if let Some(obstacle) = obstacle_to_replacing(sealed, live, is_patched) {
        return Err(Failure::Immutable { type_changes, obstacle });
    }
    let ObjectMeta { name, namespace, labels, annotations, finalizers, owner_references, .. } =
        secret.metadata;
    let metadata = ObjectMeta {
        name,
        namespace,
        labels,
        annotations,
        finalizers,
        owner_references,
        ..ObjectMeta::default()
    };
    let new = Secret {
        metadata,
        type_: desired.type_.clone(),
        immutable: desired.immutable,
        data: secret.data,
    };
    Ok(Action::Replace { old: live.version(), new })
}

fn title(sealed: &SealedSecret, live: &Secret, wants_owner: bool) -> Result<Title, Failure> {
    let is_marked = |name| annotation::is_set(live.annotations(), name);
    let is_controlled =
        live.metadata.owner_references.iter().flatten().any(|owner| stands_for(sealed, owner));
    let both_skip_owner = !wants_owner && is_marked(annotation::SKIP_OWNER);
    let awaits_takeover = is_marked(annotation::MANAGED) && was_never_unsealed_into(live);
    if is_marked(annotation::PATCH) {
        Ok(Title::Patched { adopt: is_controlled || is_marked(annotation::MANAGED) })
    } else if is_controlled || (both_skip_owner && !awaits_takeover) {
        Ok(Title::Owned)
    } else if is_marked(annotation::MANAGED) {
        Ok(Title::Takeover)
    } else {
        Err(Failure::NotManaged { name: live.name().to_owned() })
    }
}

/// Leave to patch must not turn itself into leave to own, and so to delete.
fn keep_titles(secret: &mut Secret, live: &Secret) {
    let mut annotations = secret.metadata.annotations.take().unwrap_or_default();
    for title in [annotation::MANAGED, annotation::SKIP_OWNER] {
        annotations.remove(title);
        annotations
            .extend(live.annotations().get(title).map(|value| (title.into(), value.clone())));
    }
    secret.metadata.annotations = Some(annotations).filter(|map| !map.is_empty());
}

fn merged(desired: &Secret, live: &Secret, ours: &OurFields, title: Title) -> Secret {
    let may_remove = |part, name: &str| match (title, part) {
        (Title::Takeover, Part::Item | Part::Label | Part::Annotation) => true,
        // With no record, a withdrawn password left behind is the greater harm.
        (Title::Owned, Part::Item) if !ours.are_tracked() => true,
        _ => ours.include(part, name),
    };
    let marks = |part, live: &StringMap, desired| {
        Some(overlay(live, desired, |name| may_remove(part, name))).filter(|map| !map.is_empty())
    };
    let mut secret = live.clone();
    secret.data = overlay(&live.data, &desired.data, |name| may_remove(Part::Item, name));
    secret.metadata.labels = marks(Part::Label, live.labels(), desired.labels());
    secret.metadata.annotations =
        marks(Part::Annotation, live.annotations(), desired.annotations());

    let wanted = desired.metadata.finalizers.as_deref().unwrap_or_default();
    // Sets, because this runs on the thread that all namespaces share, and the lists have no limit.
    let is_wanted: HashSet<_> = wanted.iter().collect();
    let mut finalizers = secret.metadata.finalizers.take().unwrap_or_default();
    finalizers.retain(|name| is_wanted.contains(name) || !may_remove(Part::Finalizer, name));
    // The API server takes no new finalizer on an object that is being deleted.
    if live.metadata.deletion_timestamp.is_none() {
        let present: HashSet<_> = live.metadata.finalizers.iter().flatten().collect();
        finalizers.extend(wanted.iter().filter(|name| !present.contains(name)).unique().cloned());
    }
    secret.metadata.finalizers = Some(finalizers).filter(|list| !list.is_empty());
    secret
}

fn overlay<V: Clone>(
    live: &BTreeMap<String, V>,
    desired: &BTreeMap<String, V>,
    may_remove: impl Fn(&str) -> bool,
) -> BTreeMap<String, V> {
    let kept = live.iter().filter(|(name, _)| !may_remove(name));
    kept.chain(desired).map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn owners(
    sealed: &SealedSecret,
    live: &Secret,
    wants_owner: bool,
) -> Result<Option<Vec<OwnerReference>>, Failure> {
    let ours = owner_reference(sealed);
    let mut owners = live.metadata.owner_references.clone().unwrap_or_default();
    let is_current = |owner: &OwnerReference| stands_for(sealed, owner) && owner.uid == ours.uid;
    if !(wants_owner && owners.iter().any(is_current)) {
        owners.retain(|owner| !stands_for(sealed, owner) && owner.uid != ours.uid);
        if wants_owner {
            if let Some(other) = owners.iter().find(|owner| owner.controller == Some(true)) {
                let owner = format!("{} {:?}", other.kind, other.name);
                return Err(Failure::OtherController { name: live.name().to_owned(), owner });
            }
            owners.push(ours);
        }
    }
    Ok(Some(owners).filter(|owners| !owners.is_empty()))
}

/// Any UID will do, so that a Secret restored from a backup is still ours.
fn stands_for(sealed: &SealedSecret, owner: &OwnerReference) -> bool {
    owner.controller == Some(true)
        && owner.kind == SealedSecret::KIND
        && owner.api_version.split_once('/').is_some_and(|(group, _)| group == SealedSecret::GROUP)
        && owner.name == sealed.name()
}

fn owner_reference(sealed: &SealedSecret) -> OwnerReference {
    OwnerReference {
        api_version: SealedSecret::API_VERSION.to_owned(),
        kind: SealedSecret::KIND.to_owned(),
        name: sealed.name().to_owned(),
        uid: sealed.metadata.uid.clone().unwrap_or_default(),
        controller: Some(true),
        // OpenShift would ask for a right on the owner's finalizers.
        block_owner_deletion: None,
    }
}

fn obstacle_to_replacing(
    sealed: &SealedSecret,
    live: &Secret,
    is_patched: bool,
) -> Option<Obstacle> {
    if is_patched {
        Some(Obstacle::Patched)
    } else if !annotation::is_set(sealed.annotations(), annotation::REPLACE) {
        Some(Obstacle::NotAsked)
    } else {
        live.metadata.finalizers.iter().flatten().next().map(|_| Obstacle::Finalizers)
    }
}

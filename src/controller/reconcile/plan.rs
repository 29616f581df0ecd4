//! From the Secret that is wanted and the one that exists to the one thing to do. Pure.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::fields::{OurFields, Part, records_our_owner, was_never_unsealed_into};
use super::job::Gap;
use super::outcome::{Failure, Obstacle};
use crate::api::{SealedSecret, Secret, SecretVersion, StringMap, annotation};

#[derive(Debug, PartialEq)]
pub enum Action {
    Keep(SecretVersion),
    Create(Secret),
    Update(Secret),
    Replace {
        old: SecretVersion,
        new: Secret,
    },
    /// The second half of a replacement that was cut short.
    Restore(Secret),
}

/// By what right we write to a Secret that exists.
#[derive(Clone, Copy, PartialEq)]
enum Ownership {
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
    let wants_owner = wants_owner(desired);
    let Some(live) = live else {
        let mut secret = desired.clone();
        secret.metadata.owner_references = wants_owner.then(|| vec![owner_reference(sealed)]);
        return Ok(Action::Create(secret));
    };
    let ownership = ownership(sealed, desired, live)?;
    let is_patched = matches!(ownership, Ownership::Patched { .. });
    let ours =
        if is_patched { OurFields::without_bitnamis(live) } else { OurFields::with_bitnamis(live) };
    let mut secret = merged(desired, live, &ours, ownership);
    if ownership == (Ownership::Patched { adopt: false }) {
        keep_permissions(&mut secret, live);
        secret.metadata.owner_references = owners(sealed, live, false)?;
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
        let mut unclaimed = if is_patched { Vec::new() } else { ours.unclaimed(desired) };
        if secret == *live && unclaimed.is_empty() {
            return Ok(Action::Keep(live.version()));
        }
        // After a restore that drops owners, this is what shows that the Secret is ours.
        let uid = sealed.metadata.uid.as_deref().unwrap_or_default();
        let is_recorded = OurFields::without_bitnamis(live).include(Part::Owner, uid);
        unclaimed
            .extend((wants_owner && !is_patched && !is_recorded).then_some((Part::Owner, uid)));
        // Left out, it stays as the API server has it.
        secret.metadata.managed_fields = ours.claiming(&unclaimed);
        return Ok(Action::Update(secret));
    }
    // A stash belongs to a SealedSecret in its own namespace, so a copy can have none.
    let would_lose = is_copy(desired) && others_parts(sealed, &secret, desired).is_some();
    let obstacle = obstacle_to_replacing(sealed, live, is_patched);
    if let Some(obstacle) = obstacle.or(would_lose.then_some(Obstacle::OthersParts)) {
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

/// For a Secret that does not exist. `stashed` is what others had put in the one before.
pub fn plan_after_gap(
    sealed: &SealedSecret,
    desired: &Secret,
    gap: Option<Gap>,
    stashed: Option<Secret>,
) -> Result<Action, Failure> {
    if let Some(theirs) = stashed {
        let mut secret = desired.clone();
        secret.data = overlay(&theirs.data, &desired.data, |_| false);
        secret.metadata.labels = non_empty(overlay(theirs.labels(), desired.labels(), |_| false));
        secret.metadata.annotations =
            non_empty(overlay(theirs.annotations(), desired.annotations(), |_| false));
        secret.metadata.owner_references = owners(sealed, &theirs, wants_owner(desired))?;
        return Ok(Action::Restore(secret));
    }
    if gap != Some(Gap::PatchedSecretDeleted) {
        return plan(sealed, desired, None);
    }
    // It stays somebody else's, so that what they put back does not go with the SealedSecret.
    let (mut secret, mut as_it_was) = (desired.clone(), Secret::default());
    as_it_was.metadata.annotations = Some([(annotation::PATCH.into(), "true".into())].into());
    keep_permissions(&mut secret, &as_it_was);
    Ok(Action::Create(secret))
}

/// What a replacement has beyond what is desired, if anything.
pub fn others_parts(sealed: &SealedSecret, new: &Secret, desired: &Secret) -> Option<Secret> {
    let beyond =
        |all, ours: &StringMap| non_empty(overlay(all, &[].into(), |name| ours.contains_key(name)));
    let data = overlay(&new.data, &[].into(), |name| desired.data.contains_key(name));
    let mut parts = Secret { data, ..Secret::default() };
    parts.metadata.labels = beyond(new.labels(), desired.labels());
    parts.metadata.annotations = beyond(new.annotations(), desired.annotations());
    parts.metadata.owner_references = owners(sealed, new, false).ok()?;
    Some(parts).filter(|parts| *parts != Secret::default())
}

/// The items that were sent, and that the API server holds otherwise or not at all.
pub fn altered_items(sent: &Secret, held: &Secret) -> Vec<String> {
    let altered = sent.data.iter().filter(|(item, value)| held.data.get(*item) != Some(value));
    altered.map(|(item, _)| item.clone()).collect()
}

/// The same for a new Secret, where another type or a lock would make us replace it again.
pub fn altered_parts(sent: &Secret, held: &Secret) -> Vec<String> {
    let is_locked = sent.immutable == Some(false) && held.immutable == Some(true);
    let fields =
        [(sent.effective_type() != held.effective_type(), "its type"), (is_locked, "`immutable`")];
    let fields =
        fields.into_iter().filter(|(is_altered, _)| *is_altered).map(|(_, name)| name.to_owned());
    altered_items(sent, held).into_iter().chain(fields).collect()
}

fn wants_owner(desired: &Secret) -> bool {
    !annotation::is_set(desired.annotations(), annotation::SKIP_OWNER) && !is_copy(desired)
}

fn is_copy(desired: &Secret) -> bool {
    desired.annotations().contains_key(annotation::COPY_OF)
}

/// `NAMESPACE/NAME` of the source, if a controller made this Secret as a copy and nothing else has
/// taken it since. Somebody's clone of a copy has the mark too, but not from us.
pub fn source_of(live: &Secret) -> Option<&String> {
    let ours = OurFields::without_bitnamis(live);
    let is_our_mark = !ours.are_tracked() || ours.include(Part::Annotation, annotation::COPY_OF);
    let mut owners = live.metadata.owner_references.iter().flatten();
    let is_free = !owners.any(|owner| owner.controller == Some(true));
    live.annotations().get(annotation::COPY_OF).filter(|_| is_our_mark && is_free)
}

fn ownership(sealed: &SealedSecret, desired: &Secret, live: &Secret) -> Result<Ownership, Failure> {
    let not_managed = || Failure::NotManaged { name: live.name().to_owned() };
    // A copy gives way to a SealedSecret beside it, and takes the place of nothing but itself.
    match (desired.annotations().get(annotation::COPY_OF), source_of(live)) {
        (None, None) => {}
        (Some(wanted), found) if found != Some(wanted) => return Err(not_managed()),
        _ => return Ok(Ownership::Owned),
    }
    let is_marked = |name| annotation::is_set(live.annotations(), name);
    let mut owners = live.metadata.owner_references.iter().flatten();
    let is_controlled = match owners.find(|owner| owner.controller == Some(true)) {
        Some(controller) => stands_for(sealed, controller),
        // Bitnami's field manager has too common a name to be enough without the annotation.
        None if is_marked(annotation::MANAGED)
            && OurFields::with_bitnamis(live).include_an_owner() =>
        {
            true
        }
        None => records_our_owner(live),
    };
    let both_skip_owner = !wants_owner(desired) && is_marked(annotation::SKIP_OWNER);
    let awaits_takeover = is_marked(annotation::MANAGED) && was_never_unsealed_into(live);
    if is_marked(annotation::PATCH) {
        // We may have made it again before its owner did. Their items must not go with ours.
        let ours = OurFields::with_bitnamis(live);
        let is_theirs =
            |item: &String| !desired.data.contains_key(item) && !ours.include(Part::Item, item);
        let is_ours_alone = is_controlled && !live.data.keys().any(is_theirs);
        Ok(Ownership::Patched { adopt: is_ours_alone || is_marked(annotation::MANAGED) })
    } else if is_controlled || (both_skip_owner && !awaits_takeover) {
        Ok(Ownership::Owned)
    } else if is_marked(annotation::MANAGED) {
        Ok(Ownership::Takeover)
    } else {
        Err(not_managed())
    }
}

/// Permission to patch must not turn itself into permission to own, and so to delete; nor lapse.
fn keep_permissions(secret: &mut Secret, live: &Secret) {
    let mut annotations = secret.metadata.annotations.take().unwrap_or_default();
    for name in [annotation::MANAGED, annotation::SKIP_OWNER, annotation::PATCH] {
        annotations.remove(name);
        annotations.extend(live.annotations().get(name).map(|value| (name.into(), value.clone())));
    }
    secret.metadata.annotations = non_empty(annotations);
}

fn non_empty(map: StringMap) -> Option<StringMap> {
    Some(map).filter(|map| !map.is_empty())
}

fn merged(desired: &Secret, live: &Secret, ours: &OurFields, ownership: Ownership) -> Secret {
    let may_remove = |part, name: &str| match (ownership, part) {
        (Ownership::Takeover, Part::Item | Part::Label | Part::Annotation) => true,
        // With no record, a withdrawn password left behind is the greater harm.
        (Ownership::Owned, Part::Item) if !ours.are_tracked() => true,
        _ => ours.include(part, name),
    };
    let merged_map = |part, live: &StringMap, desired| {
        non_empty(overlay(live, desired, |name| may_remove(part, name)))
    };
    let mut secret = live.clone();
    secret.data = overlay(&live.data, &desired.data, |name| may_remove(Part::Item, name));
    secret.metadata.labels = merged_map(Part::Label, live.labels(), desired.labels());
    secret.metadata.annotations =
        merged_map(Part::Annotation, live.annotations(), desired.annotations());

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

/// Any UID will do, since a SealedSecret that is restored from a backup gets a new one.
fn stands_for(sealed: &SealedSecret, owner: &OwnerReference) -> bool {
    owner.controller == Some(true)
        && owner.kind == SealedSecret::KIND
        && owner.api_version.split_once('/').is_some_and(|(group, _)| group == SealedSecret::GROUP)
        && owner.name == sealed.name()
}

pub fn owner_reference(sealed: &SealedSecret) -> OwnerReference {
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
    } else if !annotation::is_set(sealed.annotations(), annotation::REPLACE)
        && source_of(live).is_none()
    {
        Some(Obstacle::NotAsked)
    } else {
        live.metadata.finalizers.iter().flatten().next().map(|_| Obstacle::Finalizers)
    }
}

//! One SealedSecret, brought in line with its Secret by the smallest change.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use crate::api::{Scope, SealedSecret, Secret, StringMap, annotation, label, split_list};
use crate::cli::files::digests::{self, DigestKey, Sealing};
use crate::cli::files::editing::{self, warn_if_immutable};
use crate::cli::files::streams::{no_namespace, served};
use crate::cli::files::{moves, suffix};
use crate::cli::recipient::sealing::SealFlags;
use crate::cli::recipient::{self, Finder, Target, merging, placing};
use crate::cli::terminal::{note, one_line, warn};
use crate::crypto::Recipient;
use crate::manifest::Object;
use crate::sealing::SealOptions;

/// What becomes of the items that the source lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Surplus {
    Kept,
    Removed,
}

pub struct Reviser<'a> {
    pub flags: &'a SealFlags,
    pub key: DigestKey,
    pub surplus: Surplus,
}

pub struct Revision {
    /// The object as its file is to hold it.
    pub value: Value,
    pub title: String,
    pub changes: Vec<String>,
}

/// A SealedSecret and its Secret, with all that had to be looked up for them.
struct Task {
    old: SealedSecret,
    secret: Secret,
    scope: Scope,
    recipient: recipient::Recipient,
}

impl Reviser<'_> {
    /// For a Secret that has no SealedSecret yet.
    pub fn first(
        &self,
        mut secret: Secret,
        file: &Path,
        finder: &mut Finder,
    ) -> anyhow::Result<Revision> {
        secret.metadata.annotations.get_or_insert_default().remove(digests::ANNOTATION);
        let job = self.flags.job(secret.clone(), Some(file), finder)?;
        let mut sealed = job.sealed()?;
        let digests = self.digests(&secret, &sealed, job.sealer().recipient())?;
        digests::record(&mut sealed, digests);
        let mut value = serde_json::to_value(&sealed)?;
        value.sort_all_objects();
        Ok(Revision { value, title: title(&sealed), changes: vec!["added".into()] })
    }

    /// Those that are not current. What needs no finder is shared between threads.
    pub fn revise_all<'a>(
        &self,
        pairs: Vec<(Object<'a>, Secret)>,
        finder: &mut Finder,
    ) -> anyhow::Result<Vec<(Object<'a>, Revision)>> {
        let olds: Vec<_> = pairs.par_iter().map(|(object, _)| served(object)).collect();
        let mut tasks = Vec::new();
        for ((object, secret), old) in pairs.into_iter().zip(olds) {
            let task = self.task(&object, old?, secret, finder);
            tasks.push((task.with_context(|| object.place(&[]))?, object));
        }
        let news: Vec<_> = tasks.par_iter_mut().map(|(task, _)| self.revise(task)).collect();
        let mut revisions = Vec::new();
        for ((task, object), new) in tasks.into_iter().zip(news) {
            let Some(new) = new.with_context(|| object.place(&[]))? else { continue };
            remark(&task, &new, finder);
            let value = editing::with_changes(&object, &task.old, &new)?;
            let changes = changes(&task.old, &new);
            revisions.push((object, Revision { value, title: title(&new), changes }));
        }
        Ok(revisions)
    }

    fn task(
        &self,
        object: &Object,
        mut old: SealedSecret,
        mut secret: Secret,
        finder: &mut Finder,
    ) -> anyhow::Result<Task> {
        ensure!(
            old.spec.whole_secret().is_none(),
            "the old spec.data form takes no items; seal it again"
        );
        secret.metadata.annotations.get_or_insert_default().remove(digests::ANNOTATION);
        let recorded = old.spec.template.metadata.namespace.clone();
        let known =
            [secret.metadata.namespace.take(), object.namespace().map(Into::into), recorded];
        secret.metadata.namespace = known.into_iter().flatten().next();
        let scope = self.flags.scope_beside(&mut secret, &old)?;
        if old.namespace().is_empty() {
            old.metadata.namespace = match secret.metadata.namespace.clone() {
                None if scope.binds_namespace() => {
                    Some(finder.default_namespace().map_err(|e| e.context(no_namespace(object)))?)
                }
                known => known,
            };
        }
        let asked = secret.labels().get(label::CONTROLLER_ID).cloned();
        let target = Target::of(object, &old);
        let recipient = finder.recipient(&Target { id: asked.or(target.id.clone()), ..target })?;
        merging::check_controller(&old, &recipient)?;
        self.check_surplus(&old, &secret)?;
        Ok(Task { old, secret, scope, recipient })
    }

    /// None if it is current.
    fn revise(&self, task: &mut Task) -> anyhow::Result<Option<SealedSecret>> {
        let Task { old, secret, scope, recipient } = task;
        let (sealer, to) = (&recipient.sealer, recipient.sealer.recipient());
        let (mut new, lacking) = (old.clone(), lacking(old, secret));
        let kept = if self.surplus == Surplus::Kept { lacking.clone() } else { Vec::new() };
        if self.surplus == Surplus::Removed {
            new.spec.encrypted_data.retain(|item, _| secret.data.contains_key(item));
        }
        placing::record_place(&mut new, scope);
        let (recorded, now) = (digests::recorded(old), self.digests(secret, &new, to)?);
        let mut current = new.spec.encrypted_data.clone();
        current.retain(|item, _| now.get(item).is_some_and(|it| recorded.get(item) == Some(it)));

        let plain = suffix::plain_name_of(old).map(str::to_owned);
        let has_other_items = current.len() < secret.data.len() || kept.len() < lacking.len();
        let old_type = old.spec.template.type_.as_deref().unwrap_or("Opaque");
        let has_other_type = secret.type_.as_ref().is_some_and(|it| it != old_type);
        let needs_name = if plain.is_some() {
            has_other_items || has_other_type
        } else {
            self.flags.hashed_name
        };
        if plain.is_some() || needs_name {
            // As for `seal --hashed-name`, the source does not make it mutable.
            secret.immutable = None;
        }
        if needs_name {
            placing::give_hashed_name(&mut new, plain.as_deref().unwrap_or(old.name()))?;
            current.clear();
        }
        check_kept_open(old, &new, &kept)?;
        secret.metadata.name = new.metadata.name.clone();
        secret.metadata.namespace = new.metadata.namespace.clone();
        // With items that others sealed, the key does not show which controller it is for.
        let controller_id = recipient.id.clone().filter(|_| kept.is_empty());
        let options = SealOptions { scope: Some(scope.clone()), controller_id };
        adopt(&mut new, sealer.seal_all_but(secret, &options, &current)?);
        if has_other_items || new.name() != old.name() {
            merging::check_size(&new.spec.encrypted_data, &new)?;
            placing::record_keys(&mut new, old, &kept, to);
            let others = recorded.into_iter().filter(|(item, _)| kept.contains(&item.as_str()));
            let digests = self.digests(secret, &new, to)?.into_iter().chain(others).collect();
            digests::record(&mut new, digests);
        }
        Ok((new != *old).then_some(new))
    }

    /// Of the Secret's items that `sealed` has.
    fn digests(
        &self,
        secret: &Secret,
        sealed: &SealedSecret,
        recipient: &Recipient,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        let label = &sealed.scope()?.label(sealed.namespace(), sealed.name());
        let recipients = &recipient.fingerprints().iter().join(",");
        let digests = secret.data.iter().filter_map(|(item, value)| {
            let ciphertext = sealed.spec.encrypted_data.get(item)?;
            let sealing = Sealing { label, recipients, item, value, ciphertext };
            Some((item.clone(), self.key.digest(&sealing)))
        });
        Ok(digests.collect())
    }

    fn check_surplus(&self, sealed: &SealedSecret, secret: &Secret) -> anyhow::Result<()> {
        let lacking = &lacking(sealed, secret);
        if lacking.is_empty() {
            return Ok(());
        }
        if self.surplus == Surplus::Kept {
            let (title, items) = (title(sealed), named(lacking));
            note(one_line(&format!("{title}: kept, though the source lacks {items}")));
            return Ok(());
        }
        ensure!(!secret.data.is_empty(), "its Secret has no items, so --prune would remove all");
        let omitted = secret
            .annotations()
            .get(annotation::OMIT)
            .or(sealed.annotations().get(annotation::OMIT));
        let omitted = split_list(omitted.map_or("", String::as_str)).collect_vec();
        if let Some(item) = lacking.iter().find(|item| omitted.contains(item)) {
            bail!("annotation {} names {item:?}; take it out there first", annotation::OMIT);
        }
        for item in lacking {
            for (name, _) in sealed.spec.template.data.iter().filter(|(_, it)| it.contains(item)) {
                warn(format_args!("{}: the template of {name} mentions {item}", title(sealed)));
            }
        }
        Ok(())
    }
}

fn lacking<'a>(sealed: &'a SealedSecret, secret: &Secret) -> Vec<&'a str> {
    let items = sealed.spec.encrypted_data.keys().map(String::as_str);
    items.filter(|item| !secret.data.contains_key(*item)).collect()
}

fn remark(Task { old, secret, scope, .. }: &Task, new: &SealedSecret, finder: &mut Finder) {
    if new.spec.encrypted_data == old.spec.encrypted_data {
        return;
    }
    finder.remark_on_secret(secret, scope);
    for item in new.shadowed_templates().filter(|it| !old.shadowed_templates().contains(it)) {
        warn(format_args!("{}: item {item:?} now wins over the template of that name", title(new)));
    }
    if new.name() == old.name() {
        warn_if_immutable(old);
    }
}

fn check_kept_open(old: &SealedSecret, new: &SealedSecret, kept: &[&str]) -> anyhow::Result<()> {
    if kept.is_empty() {
        return Ok(());
    }
    let mut others = old.clone();
    others.spec.encrypted_data.retain(|item, _| kept.contains(&item.as_str()));
    let cause = match moves::find(&others) {
        Some(moved) => moved.message,
        None if old.name() != new.name() => "a change needs a new hashed name".into(),
        None if old.scope()? != new.scope()? => "the scope changes".into(),
        None => return Ok(()),
    };
    bail!(
        "{} would not open ({cause}): add that to the source, pass --prune, or use `tenantseal copy`",
        named(kept)
    )
}

/// Takes the items and all that the source says. What only the file has stays.
fn adopt(sealed: &mut SealedSecret, fresh: SealedSecret) {
    let extend = |own: &mut Option<StringMap>, more: Option<StringMap>| {
        let more = more.into_iter().flatten().filter(|(name, _)| name != annotation::SEALED_WITH);
        more.for_each(|(name, text)| drop(own.get_or_insert_default().insert(name, text)));
    };
    extend(&mut sealed.metadata.labels, fresh.metadata.labels);
    extend(&mut sealed.metadata.annotations, fresh.metadata.annotations);
    sealed.spec.encrypted_data.extend(fresh.spec.encrypted_data);
    let (own, fresh) = (&mut sealed.spec.template, fresh.spec.template);
    own.type_ = fresh.type_.or(own.type_.take());
    own.immutable = fresh.immutable.or(own.immutable);
    let (own, fresh) = (&mut own.metadata, fresh.metadata);
    own.name = fresh.name;
    own.labels.extend(fresh.labels);
    own.annotations.extend(fresh.annotations);
    own.finalizers = own.finalizers.drain(..).chain(fresh.finalizers).unique().collect();
}

fn changes(old: &SealedSecret, new: &SealedSecret) -> Vec<String> {
    let (before, after) = (&old.spec.encrypted_data, &new.spec.encrypted_data);
    let fate = |item: &String| match (before.get(item), after.get(item)) {
        (None, _) => Some("added"),
        (_, None) => Some("removed"),
        (old, new) => (old != new).then_some("sealed again"),
    };
    let items = before.keys().chain(after.keys()).unique();
    let by_fate = items.filter_map(|item| Some((fate(item)?, item.as_str()))).into_group_map();
    let mut changes =
        Vec::from_iter((old.name() != new.name()).then(|| format!("was {}", old.name())));
    let scope = new.scope().ok().filter(|scope: &Scope| old.scope().as_ref() != Ok(scope));
    changes.extend(scope.map(|scope| format!("its scope is now {scope}")));
    changes.extend(by_fate.iter().sorted().map(|(fate, items)| format!("{} {fate}", named(items))));
    if changes.is_empty() {
        changes.push("its metadata changed".into());
    }
    changes
}

fn named(items: &[&str]) -> String {
    let noun = if items.len() == 1 { "item" } else { "items" };
    format!("{noun} {}", items.iter().map(|item| format!("{item:?}")).join(", "))
}

fn title(sealed: &SealedSecret) -> String {
    [sealed.namespace(), sealed.name()].iter().filter(|part| !part.is_empty()).join("/")
}

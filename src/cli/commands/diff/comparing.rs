//! What differs between two versions of one SealedSecret.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{EitherOrBoth, Itertools};

use super::outline::Outline;
use super::reach;
use super::report::{Change, Kind, Mark, Subject};
use crate::api::Scope;
use crate::cli::terminal::short_key;
use crate::crypto::{Envelope, EnvelopeKind};
use crate::manifest::objects::shown;

const IN_CLEAR: &str = "it holds values in clear; if they were pushed, change them";

pub fn removed(old: &Outline) -> Change {
    let message = format!("removed, with {}", list("item", old.items.keys()));
    subject(old).change(Kind::Removed, message)
}

pub fn added(new: &Outline) -> Vec<Change> {
    let subject = subject(new);
    let message = format!("added, with {}", list("item", new.items.keys()));
    let mut changes = vec![subject.change(Kind::Added, message)];
    if new.scope != Some(Scope::Strict) {
        let leaves_namespace = |scope: &Scope| {
            reach::is_wider((&Scope::NamespaceWide, new.namespace), (scope, new.namespace))
        };
        let change = subject.change(Kind::Scope, format!("its scope is {}", scope(new)));
        changes.push(change.widening_if(new.scope.as_ref().is_none_or(leaves_namespace)));
    }
    if !new.copy_to.is_empty() {
        let message = format!("it is copied to {}", patterns(&new.copy_to));
        changes.push(subject.change(Kind::CopyTo, message).marked(Mark::Widening));
    }
    let templates = new.templates.keys();
    changes.extend(templates.map(|item| subject.about(Kind::Template, "template", item, "added")));
    changes.extend(new.items.iter().filter_map(|(item, text)| unsealed(&subject, item, text)));
    changes.extend(in_clear(&subject, &[], new));
    changes
}

pub fn changed(old: &Outline, new: &Outline) -> Vec<Change> {
    let subject = subject(new);
    let mut changes = place(&subject, old, new);
    changes.extend(items(&subject, old, new));
    changes.extend(recipients(&subject, old, new));
    changes.extend(templates(&subject, old, new));
    for (&(kind, name), what) in differences(&old.rest, &new.rest) {
        changes.push(subject.about(Kind::Metadata, kind, name, what));
    }
    changes.extend(in_clear(&subject, &old.in_clear, new));
    changes
}

fn place(subject: &Subject, old: &Outline, new: &Outline) -> Vec<Change> {
    let mut changes = Vec::new();
    if old.file != new.file {
        changes.push(subject.change(Kind::Moved, format!("moved here from {}", old.file)));
    }
    let is_wider = old.scope.as_ref().zip(new.scope.as_ref()).is_none_or(|(before, after)| {
        reach::is_wider((before, old.namespace), (after, new.namespace))
    });
    if (old.namespace, old.name) != (new.namespace, new.name) {
        let change = subject.change(Kind::Moved, format!("it was {}", old.title()));
        changes.push(change.widening_if(is_wider && old.scope == new.scope));
    }
    if old.scope != new.scope {
        let message = format!("its scope was {}, and is now {}", scope(old), scope(new));
        changes.push(subject.change(Kind::Scope, message).widening_if(is_wider));
    }
    let label = |it: &Outline| Some(it.scope.as_ref()?.label(it.namespace, it.name));
    let kept = new.items.iter().filter(|(item, text)| old.items.get(*item) == Some(text));
    let kept = kept.map(|(item, _)| item).collect_vec();
    // With no namespace in the file, the one that an overlay gives may be the same as before.
    let is_placed = old.namespace.is_empty() == new.namespace.is_empty();
    if label(old) != label(new) && is_placed && !kept.is_empty() {
        let message = format!(
            "not sealed again for that, and so able to open only before or after: {}",
            list("item", kept.into_iter())
        );
        changes.push(subject.change(Kind::Moved, message));
    }
    if old.copy_to != new.copy_to {
        let is_new = |to: &&str| !reach::is_covered(to, old.copy_to.iter().copied());
        let (before, after) = (patterns(&old.copy_to), patterns(&new.copy_to));
        let message = format!("it was copied to {before}, and now to {after}");
        changes.push(
            subject.change(Kind::CopyTo, message).widening_if(new.copy_to.iter().any(is_new)),
        );
    }
    changes
}

fn items(subject: &Subject, old: &Outline, new: &Outline) -> Vec<Change> {
    let earlier: BTreeMap<_, _> = old.items.iter().map(|(item, text)| (text, item)).collect();
    let mut changes = Vec::new();
    for (item, what) in differences(&old.items, &new.items) {
        let Some(text) = new.items.get(item) else {
            changes.push(subject.about(Kind::Removed, "item", item, what));
            continue;
        };
        let (kind, what) = match (old.items.contains_key(item), earlier.get(text)) {
            (had, Some(other)) => {
                let kind = if had { Kind::SealedAgain } else { Kind::Added };
                (kind, format!("has the ciphertext that {} had", shown(other)))
            }
            (true, None) => (Kind::SealedAgain, "sealed again".into()),
            (false, None) => (Kind::Added, what.into()),
        };
        let takes_omitted = earlier.get(text).is_some_and(|other| old.omitted.contains(*other))
            && !new.omitted.contains(item);
        let change = || subject.about(kind, "item", item, &what).widening_if(takes_omitted);
        changes.push(unsealed(subject, item, text).unwrap_or_else(change));
    }
    changes
}

fn recipients(subject: &Subject, old: &Outline, new: &Outline) -> Vec<Change> {
    let mut changes = Vec::new();
    if old.controller != new.controller {
        let id = |it: &Outline| it.controller.map_or("none".into(), shown);
        let message = format!("its controller was {}, and is now {}", id(old), id(new));
        // A first label only says which controller has the key.
        changes
            .push(subject.change(Kind::Recipients, message).widening_if(old.controller.is_some()));
    }
    let (before, after) = (Keys::of(old), Keys::of(new));
    if before.envelopes != after.envelopes
        && !before.envelopes.is_empty()
        && !after.envelopes.is_empty()
    {
        let names = |keys: &Keys| keys.envelopes.iter().join(" and ");
        let message = format!("its envelope was {}, and is now {}", names(&before), names(&after));
        let is_new = !after.envelopes.is_subset(&before.envelopes);
        let mark = if is_new { Mark::NewKey } else { Mark::Change };
        changes.push(subject.change(Kind::Recipients, message).marked(mark));
    }
    let most = before.counts.values().max().copied().unwrap_or(1);
    let has_more =
        |(item, count): &(&&str, &usize)| **count > *before.counts.get(*item).unwrap_or(&most);
    let grown = after.counts.iter().filter(has_more).map(|(item, _)| item).collect_vec();
    if !grown.is_empty() {
        let message =
            format!("more recipients than before can open {}", list("item", grown.into_iter()));
        changes.push(subject.change(Kind::Recipients, message).marked(Mark::Widening));
    }
    for key in after.named.difference(&before.named) {
        let message = format!("it now names key {}", short_key(key));
        changes.push(subject.change(Kind::Recipients, message).marked(Mark::NewKey));
    }
    for key in before.named.difference(&after.named) {
        changes.push(
            subject.change(Kind::Recipients, format!("it no longer names key {}", short_key(key))),
        );
    }
    changes
}

/// What the ciphertext and the hint say of keys. Without one of the keys, neither can be checked.
#[derive(Default)]
struct Keys<'a> {
    named: BTreeSet<String>,
    /// How many recipients each item has.
    counts: BTreeMap<&'a str, usize>,
    envelopes: BTreeSet<EnvelopeKind>,
}

impl<'a> Keys<'a> {
    fn of(outline: &Outline<'a>) -> Self {
        let mut keys = Self::default();
        keys.named.extend(outline.hinted.iter().map(|key| (*key).to_owned()));
        for (item, text) in &outline.items {
            let Ok(envelope) = text.parse::<Envelope>() else { continue };
            keys.counts.insert(item, envelope.named_keys().len().max(1));
            keys.named.extend(envelope.named_keys().iter().map(ToString::to_string));
            keys.envelopes.insert(envelope.kind());
        }
        keys
    }
}

/// A template's text is never shown, since people put values there by mistake.
fn templates(subject: &Subject, old: &Outline, new: &Outline) -> Vec<Change> {
    let mut changes = Vec::new();
    for (item, what) in differences(&old.templates, &new.templates) {
        let may_reveal = new.templates.contains_key(item) && !new.omitted.is_disjoint(&old.omitted);
        let what = match may_reveal {
            true => &format!("{what}, and a template can read the omitted items"),
            false => what,
        };
        changes.push(subject.about(Kind::Template, "template", item, what).widening_if(may_reveal));
    }
    for item in old.omitted.difference(&new.omitted) {
        if new.items.contains_key(item) || new.templates.contains_key(item) {
            let change = subject.about(Kind::Omit, "item", item, "now goes into the Secret");
            changes.push(change.marked(Mark::Widening));
        }
    }
    let hidden = new.omitted.difference(&old.omitted);
    changes.extend(
        hidden.map(|item| subject.about(Kind::Omit, "item", item, "now stays out of the Secret")),
    );
    changes
}

fn unsealed(subject: &Subject, item: &str, text: &str) -> Option<Change> {
    text.parse::<Envelope>().err()?;
    let what = "is no whole ciphertext, and may be a value in clear";
    Some(subject.about(Kind::Plaintext, "item", item, what).marked(Mark::Widening))
}

fn in_clear(subject: &Subject, before: &[serde_json::Value], new: &Outline) -> Option<Change> {
    let is_new = new.in_clear.iter().any(|part| !before.contains(part));
    is_new.then(|| subject.change(Kind::Plaintext, IN_CLEAR).marked(Mark::Widening))
}

fn differences<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, &'static str)> {
    old.iter().merge_join_by(new, |(a, _), (b, _)| a.cmp(b)).filter_map(|pair| match pair {
        EitherOrBoth::Left((key, _)) => Some((key, "removed")),
        EitherOrBoth::Right((key, _)) => Some((key, "added")),
        EitherOrBoth::Both((key, before), (_, after)) => {
            (before != after).then_some((key, "changed"))
        }
    })
}

fn subject(outline: &Outline) -> Subject {
    Subject::object(outline.file, outline.title())
}

fn scope(outline: &Outline) -> String {
    outline.scope.as_ref().map_or("invalid".into(), Scope::to_string)
}

fn patterns(list: &BTreeSet<&str>) -> String {
    if list.is_empty() { "no namespace".into() } else { format!("{:.1000}", list.iter().join(",")) }
}

fn list<'a>(noun: &str, names: impl ExactSizeIterator<Item = &'a &'a str>) -> String {
    const MAX_NAMED: usize = 20;
    let count = names.len();
    let named = names.take(MAX_NAMED).map(|name| shown(name)).join(", ");
    match count {
        0 => format!("no {noun}"),
        1 => format!("{noun} {named}"),
        2..=MAX_NAMED => format!("{noun}s {named}"),
        _ => format!("{noun}s {named} and {} more", count - MAX_NAMED),
    }
}

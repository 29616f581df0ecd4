//! Adding age recipients to a rule. Each cluster has one entry, which follows its renewals.

use std::path::Path;

use anyhow::Context;
use itertools::Itertools;

use super::{RulePlace, file_names, is_used};
use crate::cli::recipient::age::RecipientSource;
use crate::cli::recipient::config::Rule;
use crate::cli::recipient::{Found, name_keys, pin_files};
use crate::cli::terminal::note;
use crate::crypto::{AgeRecipient, AgeRecipients, Fingerprint};
use crate::manifest::{Place, Source};

/// Starts a file that was pinned from a cluster. No other is ever replaced: a recovery key stays
/// even after it was imported into the keyring.
const FROM_CLUSTER: &str = "# Pinned from controller ";

struct Entry {
    source: RecipientSource,
    recipients: Vec<AgeRecipient>,
}

/// Saves what is new, and returns the rule's list.
pub fn pin(
    added: &AgeRecipients,
    found: &Found,
    earlier: Option<&Rule>,
    others: &[&Rule],
    place: &RulePlace,
) -> anyhow::Result<Vec<String>> {
    let load = |source: &RecipientSource| {
        source.load().map(|recipients| Entry { source: source.clone(), recipients })
    };
    let mut entries: Vec<_> =
        earlier.iter().flat_map(|rule| &rule.recipients).map(load).try_collect()?;
    let is_new = |one: &&AgeRecipient| entries.iter().all(|entry| !entry.recipients.contains(one));
    let new = added.iter().filter(is_new).cloned().collect_vec();
    let outdated = predecessor(&entries, &found.own_keys).filter(|_| !new.is_empty());
    let outdated = outdated.map(|index| (index, entries.remove(index)));
    let kept = entries.iter().flat_map(|entry| &entry.recipients);
    let all = AgeRecipients::new(kept.chain(&new).cloned())?;

    if new.is_empty() {
        note("the rule has it already");
    }
    for recipient in new {
        let (index, own_file) = match &outdated {
            Some((index, old)) => {
                let keys = old.recipients.iter().map(AgeRecipient::fingerprint).join(", ");
                note(format_args!("it replaces key {keys}"));
                (*index, old.source.path().filter(|path| !is_used(path, others)))
            }
            None => (entries.len(), None),
        };
        let (stem, comment) = match found.id.as_ref().filter(|_| !found.own_keys.is_empty()) {
            Some(id) => (id.as_str(), format!("{FROM_CLUSTER}{id}, key")),
            None => ("recipient", "# Key".to_owned()),
        };
        let mut names = file_names(stem, "txt").map(|name| place.folder.join(name));
        let free = || names.find(|path| !path.exists() && !is_used(path, others));
        let path = own_file.map(Path::to_owned).or_else(free).context("no file name is free")?;
        place.save(&path, &format!("{comment} {}\n{recipient}\n", recipient.fingerprint()))?;
        note(format_args!("pinned it in {}", Place::of_path(&path)));
        let source = RecipientSource::File(path);
        entries.insert(index, Entry { source, recipients: vec![recipient] });
    }
    if let Some(others) = &found.also_opens {
        let is_its_own = |entry: &&Entry| entry.recipients.iter().eq(added.iter());
        for path in entries.iter().filter(is_its_own).filter_map(|entry| entry.source.path()) {
            pin_files::record_others(path, others)?;
        }
    }
    note(format_args!("the rule seals to {}", name_keys(&all.into())));
    Ok(entries.iter().map(|entry| written(&entry.source, place.folder)).collect())
}

/// The entry that holds an earlier key of this cluster; of several, the one with the newest.
fn predecessor(entries: &[Entry], own_keys: &[Fingerprint]) -> Option<usize> {
    let age = |entry: &Entry| {
        let only = entry.recipients.iter().exactly_one().ok()?;
        let age = own_keys.iter().position(|key| *key == only.fingerprint())?;
        Source::read(entry.source.path()?).ok()?.text.starts_with(FROM_CLUSTER).then_some(age)
    };
    let candidates = entries.iter().enumerate().filter_map(|(at, entry)| Some((age(entry)?, at)));
    candidates.min().map(|(_, at)| at)
}

fn written(source: &RecipientSource, folder: &Path) -> String {
    match source {
        RecipientSource::Given(recipient) => recipient.to_string(),
        RecipientSource::File(path) => match path.strip_prefix(folder) {
            Ok(below) => below.iter().map(|part| part.display()).join("/"),
            Err(_) => path.display().to_string(),
        },
    }
}

//! `cert --check`: the pins against what their controllers publish.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use itertools::Itertools;

use crate::api::Namespace;
use crate::cli::recipient::config::{self, Rule};
use crate::cli::recipient::pin_files::Pinned;
use crate::cli::recipient::{Finder, RecipientFlags, Target};
use crate::cli::terminal::{describe, one_line, say};
use crate::instance::KeyRecord;

#[derive(Debug, PartialEq)]
enum Verdict {
    Fine(String),
    Wrong(String),
}

pub fn check(finder: &mut Finder, flags: &RecipientFlags, paths: &[String]) -> anyhow::Result<()> {
    let rules = chosen_rules(finder, flags, paths)?;
    ensure!(!rules.is_empty(), "no rule in {} pins a key for this", config::FILE_NAME);
    let mut wrong = 0;
    for rule in &rules {
        let verdicts = record_for(rule, finder, flags)
            .and_then(|(origin, record)| Ok(judge(&rule.pinned()?, &record, &origin)));
        let unknown =
            |error| vec![Verdict::Wrong(format!("it cannot be checked: {}", describe(&error)))];
        for verdict in verdicts.unwrap_or_else(unknown) {
            wrong += usize::from(matches!(verdict, Verdict::Wrong(_)));
            let (Verdict::Fine(text) | Verdict::Wrong(text)) = verdict;
            say(one_line(&format!("{}: {text}", rule.place)))?;
        }
    }
    ensure!(
        wrong == 0,
        "findings: {wrong}; run `tenantseal cert --pin` again, or for another cluster's rules, \
         choose with -n, --path or --controller-id"
    );
    Ok(())
}

fn chosen_rules(
    finder: &mut Finder,
    flags: &RecipientFlags,
    paths: &[String],
) -> anyhow::Result<Vec<Rule>> {
    let Some((config, _)) = finder.config(None)? else { return Ok(Vec::new()) };
    let (namespace, id) =
        (finder.cluster().namespace.as_deref(), flags.controller.controller_id.as_ref());
    let is_for_id = |rule: &&Rule| id.zip(rule.id.as_ref()).is_none_or(|(wanted, id)| wanted == id);
    let mut rules = config.rules.iter().filter(is_for_id).collect_vec();
    rules.retain(|rule| {
        rule.pins_a_key() && (namespace.is_none() || rule.fit(namespace, id).is_some())
    });
    if !paths.is_empty() {
        let real = |path: &String| {
            Path::new(path).canonicalize().with_context(|| format!("--path {path}"))
        };
        let paths: Vec<_> = paths.iter().map(real).try_collect()?;
        let closeness =
            |rule: &Rule, path: &Path| rule.paths.depth(path.strip_prefix(&config.folder).ok());
        let is_closest = |rule: &Rule, path: &Path| {
            closeness(rule, path)
                .is_some_and(|own| rules.iter().all(|it| closeness(it, path) <= Some(own)))
        };
        rules = rules
            .iter()
            .copied()
            .filter(|rule| paths.iter().any(|path| is_closest(rule, path)))
            .collect();
    }
    Ok(rules.into_iter().cloned().collect())
}

/// From the first namespace of the rule that answers; for a rule that names none, the context's.
fn record_for(
    rule: &Rule,
    finder: &mut Finder,
    flags: &RecipientFlags,
) -> anyhow::Result<(String, KeyRecord)> {
    let mut namespaces = match finder.cluster().namespace.clone() {
        Some(given) => vec![given],
        None => rule
            .namespaces
            .written
            .iter()
            .filter(|it| it.parse::<Namespace>().is_ok())
            .cloned()
            .collect(),
    };
    if namespaces.is_empty() {
        namespaces.push(finder.default_namespace()?);
    }
    let id = rule.id.clone().or(flags.controller.controller_id.clone());
    let mut first_error = None;
    for namespace in namespaces {
        match finder
            .key_record(&Target { namespace: Some(namespace), ..Target::default() }, id.clone())
        {
            Ok(found) => return Ok(found),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| anyhow!("it names no namespace")))
}

/// A rule may also pin other clusters' recipients and recovery keys, of which this record knows nothing.
fn judge(pins: &[Pinned], record: &KeyRecord, origin: &str) -> Vec<Verdict> {
    let is_known = |key| record.listed_keys().chain(&record.retired).contains(&key);
    let (ours, others): (Vec<_>, Vec<_>) = pins.iter().partition(|pin| pin.all().any(is_known));
    let mut verdicts = Vec::new();
    for pin in if ours.is_empty() { &others } else { &ours } {
        for key in pin.all() {
            let state = match () {
                _ if record.retired.contains(&key) => "is retired",
                _ if record.lost.contains(&key) => "is lost",
                _ if !record.opening.contains(&key) => "is unknown",
                _ => continue,
            };
            verdicts.push(Verdict::Wrong(format!("key {key} {state}, says {origin}")));
        }
        let key = pin.key;
        if record.offers().contains(&key) && !record.retired.contains(&key) {
            verdicts.push(Verdict::Fine(format!("key {key} is current, says {origin}")));
        } else if record.opening.contains(&key) && !record.retired.contains(&key) {
            verdicts.push(Verdict::Fine(format!(
                "key {key} still opens, but {origin} no longer offers it"
            )));
        }
    }
    for Pinned { key, .. } in others.iter().filter(|_| !ours.is_empty()) {
        verdicts
            .push(Verdict::Fine(format!("key {key} is not this cluster's, and was not checked")));
    }
    verdicts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::Fingerprint;

    #[test]
    fn a_pin_is_wrong_if_any_key_that_it_names_no_longer_opens() {
        let key = |n: u8| Fingerprint::from_hex(&format!("{n:02x}").repeat(32)).unwrap();
        let record = KeyRecord {
            opening: vec![key(1), key(2)],
            retired: [key(3)].into(),
            lost: [key(4)].into(),
            ..KeyRecord::default()
        };
        // Each pin is its key and then its others. Keys 8 and 9 are strangers.
        let cases: [(&[&[u8]], &[&str]); 8] = [
            (&[&[1, 2]], &[]),
            (&[&[2], &[8, 9]], &[]),
            (&[&[1, 3]], &["retired"]),
            (&[&[3], &[8]], &["retired"]),
            (&[&[4]], &["lost"]),
            (&[&[8]], &["unknown"]),
            (&[&[8, 2], &[9]], &["unknown"]),
            (&[&[8], &[9]], &["unknown", "unknown"]),
        ];
        for (pins, expected) in cases {
            let pin = |keys: &&[u8]| Pinned {
                key: key(keys[0]),
                others: keys[1..].iter().map(|n| key(*n)).collect(),
            };
            let verdicts = judge(&pins.iter().map(pin).collect_vec(), &record, "it");
            let states = verdicts.iter().filter_map(|verdict| match verdict {
                Verdict::Wrong(text) => text.split([' ', ',']).nth(3),
                Verdict::Fine(_) => None,
            });
            assert_eq!(states.collect_vec(), expected, "{pins:?}");
        }
    }
}

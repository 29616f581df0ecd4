//! `re-encrypt --in`: rendered objects tell what each value is sealed for, and the new ciphertext goes
//! where the old one stands.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use itertools::Itertools;

use crate::api::annotation;
use crate::cli::files::batch::{self, Change};
use crate::cli::files::editing::ENCRYPTED_DATA;
use crate::cli::files::loose::{self, Known};
use crate::cli::files::streams::sealed_objects;
use crate::cli::files::texts;
use crate::cli::recipient::Finder;
use crate::cli::recipient::plaintext::Values;
use crate::cli::recipient::re_encrypting::renewed_value;
use crate::cli::terminal::{Misuse, note, warn};
use crate::crypto::unfolded;
use crate::manifest::{Node, Object, Place, Source, Stream};
use crate::sealing::ciphertexts;

/// What becomes of one ciphertext.
struct Successor {
    text: String,
    item: String,
    place: Place,
    /// Its object's hint, before and after.
    hints: [Option<String>; 2],
}

/// The files that hold a known value, or seem to hold another.
fn read(paths: &[PathBuf], known: &Known) -> anyhow::Result<Vec<Source>> {
    let matters = |Source { text, .. }: &Source| {
        !known.occurrences(text).is_empty() || !loose::find(text).is_empty()
    };
    let mut files = Vec::new();
    let passed_over = texts::read(paths, |file| {
        files.extend(Some(file).filter(|file| file.as_ref().map_or(true, matters)));
    })?;
    passed_over.warn();
    Ok(files.into_iter().try_collect()?)
}

/// Unfolded.
fn values_of(object: &Object) -> Vec<String> {
    let items = object.node.at(ENCRYPTED_DATA).into_iter().flat_map(Node::entries);
    let texts = items.filter_map(|(_, node)| node.text()).chain(object.text(&["spec", "data"]));
    texts.map(unfolded).collect()
}

pub fn run(
    rendered: &[Stream],
    paths: &[PathBuf],
    values: &Values,
    finder: &mut Finder,
) -> anyhow::Result<()> {
    ensure!(paths.iter().all(|path| path != "-"), Misuse("--in takes files and folders".into()));
    let objects = rendered.iter().flat_map(sealed_objects).collect_vec();
    let old_values = objects.iter().flat_map(values_of).collect_vec();
    let known = Known::new(old_values.iter().map(String::as_str));
    let files = &read(paths, &known)?;
    // A rendered file among them holds every value, and is the home only of those with no other.
    let real = |file: &Source| file.path.as_ref()?.canonicalize().ok();
    let inputs: HashSet<_> = rendered.iter().filter_map(|it| real(&it.source)).collect();
    let (rendered_files, sources): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| real(file).is_some_and(|path| inputs.contains(&path)));
    let homes = sources.iter().chain(&rendered_files).rev().flat_map(|&file| {
        let found = known.occurrences(&file.text).into_iter();
        found.filter_map(|it| Some((it.value, file.path.as_deref()?)))
    });
    let homes: HashMap<_, _> = homes.collect();
    for file in rendered_files {
        if homes.values().any(|home| file.path.as_deref() == Some(*home)) {
            let problem = "some of its ciphertext is in no other --in file; if it is rendered, \
                           what it came from keeps the old key";
            warn(file.place(None).error(problem));
        }
    }
    let successors = successors(&objects, &homes, values, finder)?;
    let mut changes = Vec::new();
    for file in files {
        let (occurrences, others) = (known.occurrences(&file.text), known.others(&file.text));
        let mut text = loose::replaced(&file.text, &occurrences, |old| {
            successors.get(old).map(|it| it.text.as_str())
        });
        for other in &others {
            let problem = "no rendered SealedSecret holds this ciphertext, so it stays as it is";
            warn(file.place(Some(other.line)).error(problem));
        }
        // The hint may as well be for a value that stays.
        if others.is_empty() {
            let hints = occurrences.iter().filter_map(|it| {
                let [before, after] = &successors.get(it.value)?.hints;
                before.as_deref().zip(after.as_deref())
            });
            text = with_hints(&text, &hints.into_group_map());
        }
        changes.push((file, text));
    }
    let is_missing =
        |(old, new): &(&String, &Successor)| **old != new.text && !homes.contains_key(old.as_str());
    let missing = successors
        .iter()
        .filter(is_missing)
        .map(|(_, it)| it)
        .sorted_by_key(|it| (it.place.line, &it.item));
    let missing = missing.inspect(|Successor { item, place, .. }| {
        note(format_args!(
            "error: {place}: the ciphertext of item {item:?} is in none of the --in files"
        ))
    });
    ensure!(
        missing.count() == 0,
        "no file was changed; add the files that hold those values to --in"
    );

    changes.retain(|(file, text)| file.text != *text);
    let names = changes.iter().map(|(file, _)| file.place(None)).collect_vec();
    batch::save(changes.into_iter().map(|(file, text)| Change::Edit(file, text)).collect())?;
    names.iter().for_each(|name| note(format_args!("re-encrypted: {name}")));
    note(format_args!("files re-encrypted: {}", names.len()));
    Ok(())
}

/// By the old ciphertext, unfolded. One that is current is its own successor.
fn successors(
    objects: &[Object],
    homes: &HashMap<&str, &Path>,
    values: &Values,
    finder: &mut Finder,
) -> anyhow::Result<HashMap<String, Successor>> {
    let mut all: HashMap<String, Successor> = HashMap::new();
    for object in objects {
        // The pins are for the files in the repository, wherever the rendered one is.
        let home = values_of(object).iter().find_map(|value| homes.get(value.as_str()).copied());
        let (old, value) = renewed_value(object, home, values, finder)?;
        let text_at =
            |path: &[&str]| path.iter().try_fold(&value, |it, step| it.get(*step))?.as_str();
        let hints = [
            old.annotations().get(annotation::SEALED_WITH).cloned(),
            text_at(&["metadata", "annotations", annotation::SEALED_WITH]).map(Into::into),
        ];
        for (item, text) in ciphertexts(&old) {
            let (before, path) = (unfolded(text), ["spec", "encryptedData", item]);
            let text = unfolded(text_at(&path).or(text_at(&["spec", "data"])).unwrap_or(text));
            let ours = Successor {
                text,
                item: item.into(),
                place: object.place(&path),
                hints: hints.clone(),
            };
            let is_alike = |other: &Successor| {
                (other.text == before) == (ours.text == before)
                    && (ours.text == before || other.hints[1] == hints[1])
            };
            match all.get(&before) {
                Some(other) => ensure!(
                    is_alike(other),
                    "{} and {} hold one ciphertext and need different keys; seal it apart for each",
                    other.place,
                    ours.place
                ),
                None => drop(all.insert(before, ours)),
            }
        }
    }
    Ok(all)
}

/// Replaces each hint that has one successor, on the line of its annotation.
fn with_hints(text: &str, hints: &HashMap<&str, Vec<&str>>) -> String {
    let renewed = |line: &str| {
        let (_, rest) = line.split_once(annotation::SEALED_WITH)?;
        let old = rest
            .split(['"', '\'', ' ', '}', '\r', '\n'])
            .find(|word| word.starts_with("SHA256:"))?;
        let old = old.trim_end_matches(',');
        let new = hints.get(old)?.iter().all_equal_value().ok()?;
        Some(line.replacen(old, new, 1))
    };
    text.split_inclusive('\n').map(|line| renewed(line).unwrap_or_else(|| line.into())).collect()
}

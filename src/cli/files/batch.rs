//! Changing several files, all or none. Each is written beside its place first, so a full disk or a
//! locked folder shows before any is replaced.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use itertools::Itertools;

use super::saving::{self, Audience, Held, Staged};
use crate::cli::terminal::note;
use crate::manifest::{Error, Place, Source};

pub enum Change<'a> {
    /// The new text of a file that was read.
    Edit(&'a Source, String),
    New(PathBuf, String),
}

impl Change<'_> {
    fn hold(&self) -> Result<Held, Error> {
        match self {
            Self::Edit(source, _) => saving::hold_unchanged(source),
            Self::New(path, _) => match Held::take(path)? {
                held if held.exists() => Err(Place::of_path(path).error("it exists already")),
                held => Ok(held),
            },
        }
    }

    fn stage(&self) -> Result<Staged, Error> {
        let bytes = match self {
            Self::Edit(source, text) => source.encode(text),
            Self::New(_, text) => text.clone().into_bytes(),
        };
        self.hold()?.stage(&bytes, Audience::Anyone)
    }

    fn undo(&self) -> Result<(), Error> {
        match self {
            Self::Edit(source, text) => saving::save_edit(&source.with_text(text), &source.text),
            Self::New(path, _) => {
                std::fs::remove_file(path).map_err(|error| Place::of_path(path).error(error))
            }
        }
    }
}

/// An edit that leaves the text as it is writes nothing.
pub fn save(mut changes: Vec<Change>) -> anyhow::Result<()> {
    changes.retain(|change| !matches!(change, Change::Edit(file, text) if file.text == *text));
    let (staged, obstacles): (Vec<_>, Vec<_>) =
        changes.iter().map(Change::stage).partition_result();
    obstacles.iter().for_each(|obstacle| note(format_args!("error: {obstacle}")));
    let (count, all) = (obstacles.len(), changes.len());
    ensure!(count == 0, "no file was changed, since {count} of {all} cannot be");
    put_in_place(&changes, staged)
}

fn put_in_place(changes: &[Change], staged: Vec<Staged>) -> anyhow::Result<()> {
    for (index, (change, staged)) in changes.iter().zip(staged).enumerate() {
        if let Err(error) = change.hold().and_then(|held| held.commit(staged)) {
            let stuck = changes[..index].iter().filter_map(|done| done.undo().err());
            let stuck = stuck.inspect(|stuck| note(format_args!("not changed back: {stuck}")));
            match stuck.count() {
                0 => bail!("{error}; no file was changed"),
                _ => bail!("{error}; only the files named above were changed"),
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_changes_at_the_last_moment_has_the_others_changed_back() {
        let folder = tempfile::tempdir().unwrap();
        let [first, new, last] = ["a", "b", "c"].map(|name| folder.path().join(name));
        let [one, other] = [&first, &last].map(|path| {
            fs::write(path, "\u{feff}old").unwrap();
            Source::read(path).unwrap()
        });
        let ours = || "ours".to_owned();
        let changes =
            [Change::Edit(&one, ours()), Change::New(new, ours()), Change::Edit(&other, ours())];
        let staged = changes.iter().map(|change| change.stage().unwrap()).collect();
        fs::write(&last, "theirs").unwrap();
        let error = put_in_place(&changes, staged).unwrap_err();
        assert!(error.to_string().ends_with("run this again; no file was changed"), "{error}");
        assert_eq!(
            [first, last].map(|it| fs::read_to_string(it).unwrap()),
            ["\u{feff}old", "theirs"]
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

//! Every text file under some paths, whatever its name, for commands that look for ciphertext.

use std::path::PathBuf;

use itertools::Itertools;

use super::folders::{self, Hidden};
use super::loose;
use super::passed_over::{PassedOver, Why, searchable_text};
use crate::manifest::{Error, Source};

/// One file at a time. A file that cannot be read is an error if it was named, is named as a
/// manifest, or shows ciphertext; any other is passed over.
pub fn read(
    paths: &[PathBuf],
    mut visit: impl FnMut(Result<Source, Error>),
) -> Result<PassedOver, Error> {
    let (mut passed_over, mut others) = (PassedOver::default(), Vec::new());
    let listed: Vec<_> =
        folders::list(paths, Hidden::Listed, &mut passed_over).into_iter().try_collect()?;
    listed.iter().for_each(|file| visit(Source::read(&file.path)));
    passed_over.retain(|path| {
        others.extend(path.is_file().then(|| path.to_owned()));
        !path.is_file()
    });
    for path in others {
        let start = searchable_text(&path);
        // One that cannot be opened may hold anything.
        if start.is_empty() && std::fs::File::open(&path).is_err() {
            visit(Source::read(&path));
            continue;
        }
        if start.is_empty() {
            if path.metadata().is_ok_and(|file| file.len() > 0) {
                passed_over.add(Why::NotText, path);
            }
            continue;
        }
        match Source::read(&path) {
            Err(_) if loose::find(&start).is_empty() => passed_over.add(Why::NotText, path),
            read => visit(read),
        }
    }
    Ok(passed_over)
}

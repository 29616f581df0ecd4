//! Putting bytes into a file, so that a crash leaves it whole, old or new. What may be replaced is
//! decided in `overwrite`.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempPath};

use crate::cli::terminal::warn;
use crate::manifest::{Error, Place, Source, read_bytes};

/// Another run of ours holds a folder for a moment. Whoever holds it longer, such as a `flock`
/// around this very command, is not waited for.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const MAX_LINKS: usize = 40;

/// Who may read a file that we write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// An existing file keeps its mode, and a new one follows the umask.
    Anyone,
    /// For plaintext and private keys.
    Owner,
}

/// A file, present or not, that no other run of ours changes while this is held.
pub struct Held {
    place: Place,
    /// Where the path leads, so that a symbolic link stays one.
    target: PathBuf,
    existing: Option<Metadata>,
    _lock: Option<File>,
}

/// The next content of a file, whole on the disk beside it.
pub struct Staged {
    file: TempPath,
    /// How it will differ from the file that it replaces.
    differences: Vec<String>,
}

impl Held {
    pub fn take(path: &Path) -> Result<Self, Error> {
        let place = Place::of_path(path);
        let target = follow_links(path).map_err(|error| cannot_write(&place, &error))?;
        let lock = target.parent().and_then(lock);
        Ok(Self { place, existing: fs::metadata(&target).ok(), target, _lock: lock })
    }

    pub fn exists(&self) -> bool {
        self.existing.is_some()
    }

    pub fn write(self, bytes: &[u8], audience: Audience) -> Result<(), Error> {
        let staged = self.stage(bytes, audience)?;
        self.commit(staged)
    }

    pub fn stage(&self, bytes: &[u8], audience: Audience) -> Result<Staged, Error> {
        let stage = || {
            let mut file = self.temporary(audience)?;
            file.as_file_mut().write_all(bytes)?;
            let differences = match &self.existing {
                Some(existing) => inherit(file.as_file(), existing, audience)?,
                None => Vec::new(),
            };
            file.as_file().sync_all()?;
            Ok(Staged { file: file.into_temp_path(), differences })
        };
        stage().map_err(|error| cannot_write(&self.place, &error))
    }

    pub fn commit(self, Staged { file, differences }: Staged) -> Result<(), Error> {
        let moved = match self.existing {
            Some(_) => file.persist(&self.target),
            None => file.persist_noclobber(&self.target),
        };
        moved.map_err(|failure| cannot_write(&self.place, &failure.error))?;
        differences.into_iter().for_each(|difference| warn(self.place.clone().error(difference)));
        Ok(())
    }

    fn temporary(&self, audience: Audience) -> io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".tenantseal-").suffix(".tmp");
        if audience == Audience::Anyone && self.existing.is_none() {
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        }
        // The library's message would name the temporary file, which the user never chose.
        builder.tempfile_in(self.target.parent().unwrap_or(&self.target)).map_err(|error| {
            io::Error::other(match error.kind() {
                io::ErrorKind::NotFound => "its folder does not exist".into(),
                cause => format!("no file can be made in its folder: {cause}"),
            })
        })
    }
}

/// Replaces the file with `text` in the file's own encoding, unless it changed since it was read.
pub fn save_edit(source: &Source, text: &str) -> Result<(), Error> {
    hold_unchanged(source)?.write(&source.encode(text), Audience::Anyone)
}

pub fn hold_unchanged(source: &Source) -> Result<Held, Error> {
    let Some(path) = source.path.as_ref().filter(|_| source.is_file()) else {
        return Err(source.place(None).error("only a file can be changed in place"));
    };
    let held = Held::take(path)?;
    if read_bytes(path)? != source.encode(&source.text) {
        return Err(source.place(None).error("the file changed meanwhile; run this again"));
    }
    Ok(held)
}

/// Whether the path is a pipe, a device or an open descriptor, which must not be renamed over.
pub fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|d| path.starts_with(d))
        || fs::metadata(path).is_ok_and(|existing| !existing.is_file())
}

pub fn write_stream(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let written = File::options().append(true).open(path).and_then(|mut to| to.write_all(bytes));
    written.map_err(|error| cannot_write(&Place::of_path(path), &error))
}

fn cannot_write(place: &Place, error: &io::Error) -> Error {
    place.clone().error(format_args!("cannot write: {error}"))
}

/// Unlike `canonicalize`, this follows a link to a file that is yet to be made.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// `None` where folders cannot be locked.
fn lock(folder: &Path) -> Option<File> {
    let (folder, started) = (File::open(folder).ok()?, Instant::now());
    loop {
        match folder.try_lock() {
            Ok(()) => return Some(folder),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(5));
            }
            Err(_) => return None,
        }
    }
}

/// Gives `file` the owner, group and mode of the one that it replaces. Returns what will differ.
#[cfg(unix)]
fn inherit(file: &File, old: &Metadata, audience: Audience) -> io::Result<Vec<String>> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let (new, mut differences) = (file.metadata()?, Vec::new());
    let mut mode = old.mode() & 0o7777;
    if audience == Audience::Owner && mode & 0o077 != 0 {
        mode &= 0o600;
        differences.push(format!("its mode is now {mode:04o}, since it holds secrets in clear"));
    }
    file.set_permissions(PermissionsExt::from_mode(mode))?;
    if new.gid() != old.gid() && fchown(file, None, Some(old.gid())).is_err() {
        differences.push(format!("it had group {}, which you may not give a file", old.gid()));
    }
    if new.uid() != old.uid() && fchown(file, Some(old.uid()), None).is_err() {
        differences.push(format!("it is now yours: only root can give it to user {}", old.uid()));
    }
    if old.nlink() > 1 {
        differences.push("its other hard links keep the old content".into());
    }
    Ok(differences)
}

#[cfg(not(unix))]
fn inherit(file: &File, old: &Metadata, _: Audience) -> io::Result<Vec<String>> {
    file.set_permissions(old.permissions()).map(|()| Vec::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_encoding_and_refuses_a_file_that_changed() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.yaml");
        fs::write(&path, utf16("\u{feff}a: é\n")).unwrap();
        let source = Source::read(&path).unwrap();
        save_edit(&source, "a: ü\n").unwrap();
        assert!(save_edit(&source, "a: lost\n").unwrap_err().problem.contains("changed meanwhile"));
        assert_eq!(fs::read(&path).unwrap(), utf16("\u{feff}a: ü\n"));
    }

    #[test]
    fn a_file_that_another_program_made_meanwhile_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.yaml");
        let held = Held::take(&path).unwrap();
        fs::write(&path, "theirs").unwrap();
        assert!(held.write(b"ours", Audience::Anyone).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"theirs");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

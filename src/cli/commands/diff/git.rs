//! The files that differ between two states of a repository, as the `git` program tells.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::versions::{ChangedFile, Version};
use crate::cli::terminal::one_line;
use crate::manifest::{MAX_BYTES, Place, read_bytes};

/// Whatever the user's settings are.
const DIFF: [&str; 9] = [
    "-c",
    "diff.autoRefreshIndex=true",
    "diff",
    "--raw",
    "-z",
    "--no-renames",
    "--no-abbrev",
    "--no-relative",
    "--ignore-submodules=dirty",
];
const ABSENT: &str = "000000";
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

pub fn changed_files(revision: &str, paths: &[PathBuf]) -> Result<Vec<ChangedFile>> {
    let top = PathBuf::from(line(&["rev-parse", "--show-toplevel"])?);
    let commits = commits(revision)?;
    for path in paths {
        check_known(path, &commits)?;
    }
    let listing = |words: &[&str]| {
        let mut command = git();
        match paths {
            [] => command.current_dir(&top).args(words).arg("--"),
            _ => command.arg("--literal-pathspecs").args(words).arg("--").args(paths),
        };
        output(&mut command)
    };
    let raw = listing(&[&DIFF[..], &commits.iter().map(String::as_str).collect_vec()].concat())?;
    let is_working_tree = commits.len() == 1;
    let (mut blobs, mut files) = (Blobs::open()?, Vec::new());
    for (modes_and_ids, name) in raw.split(|byte| *byte == 0).tuples() {
        let fields = String::from_utf8_lossy(modes_and_ids);
        let fields = fields.trim_start_matches(':').split(' ').next_array();
        let [old_mode, new_mode, old_id, new_id] = fields.context("git's listing is malformed")?;
        let name = path_of(name);
        let path = top.join(&name);
        let old = blobs.version(old_mode, old_id)?;
        let new = match is_working_tree && new_mode != SUBMODULE {
            true => on_disk(&path),
            false => blobs.version(new_mode, new_id)?,
        };
        files.extend(ChangedFile::if_relevant(&name, path, old, new));
    }
    if is_working_tree {
        let listed = raw.split(|byte| *byte == 0).skip(1).step_by(2).sorted().collect_vec();
        let untracked =
            listing(&["ls-files", "-z", "--others", "--exclude-standard", "--full-name"])?;
        let is_new = |name: &&[u8]| !name.is_empty() && listed.binary_search(name).is_err();
        for name in untracked.split(|byte| *byte == 0).filter(is_new).map(path_of) {
            let path = top.join(&name);
            let new = on_disk(&path);
            files.extend(ChangedFile::if_relevant(&name, path, Version::Absent, new));
        }
    }
    Ok(files)
}

/// One commit, or two.
fn commits(revision: &str) -> Result<Vec<String>> {
    let commit = |name: &str| {
        let name = if name.is_empty() { "HEAD" } else { name };
        line(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
            .with_context(|| {
                format!("{name:?} names no commit here; fetch it, or put -f before a path")
            })
    };
    if let Some((old, new)) = revision.split_once("...") {
        let (old, new) = (commit(old)?, commit(new)?);
        let base = line(&["merge-base", &old, &new])
            .context("the two commits have no common ancestor here; fetch more of the history")?;
        return Ok(vec![base, new]);
    }
    revision.splitn(2, "..").map(commit).collect()
}

/// git takes a misspelt path for one in which nothing changed.
fn check_known(path: &Path, commits: &[String]) -> Result<()> {
    let is_in = |commit: &String| {
        let mut list = git();
        list.args(["--literal-pathspecs", "ls-tree", commit, "--"]).arg(path);
        output(&mut list).is_ok_and(|entries| !entries.is_empty())
    };
    let is_known = path.symlink_metadata().is_ok() || commits.iter().any(is_in);
    ensure!(is_known, Place::of_path(path).error("no such file or folder, here or in that commit"));
    Ok(())
}

/// A link is not followed: git does not, and it may lead out of the repository.
fn on_disk(path: &Path) -> Version {
    match path.symlink_metadata() {
        Ok(found) if found.is_file() => {
            read_bytes(path).map_or_else(|error| Version::Unread(error.problem), Version::Bytes)
        }
        Ok(found) if found.is_symlink() => Version::Elsewhere("a symbolic link"),
        Ok(_) => Version::Absent,
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Version::Absent,
            cause => Version::Unread(format!("cannot read: {cause}")),
        },
    }
}

/// One `git cat-file` for all files.
struct Blobs(Child);

impl Blobs {
    fn open() -> Result<Self> {
        let mut command = git();
        command.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self(command.spawn().context("cannot run git")?))
    }

    fn version(&mut self, mode: &str, id: &str) -> Result<Version> {
        match mode {
            ABSENT => Ok(Version::Absent),
            LINK => Ok(Version::Elsewhere("a symbolic link")),
            SUBMODULE => Ok(Version::Elsewhere("a submodule")),
            _ => self.read(id).with_context(|| format!("git cannot read blob {id}")),
        }
    }

    fn read(&mut self, id: &str) -> Result<Version> {
        let pipes = self.0.stdin.as_mut().zip(self.0.stdout.as_mut());
        let (requests, replies) = pipes.context("its pipes are closed")?;
        writeln!(requests, "{id}")?;
        // git sends nothing more until it is asked again, so this buffer ends up empty.
        let (mut replies, mut header) = (BufReader::new(replies), String::new());
        replies.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse::<u64>().ok());
        let size = size.context("it is missing")?;
        let mut content = replies.take(size + 1);
        if size > MAX_BYTES as u64 {
            io::copy(&mut content, &mut io::sink())?;
            return Ok(Version::Unread(format!("over the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        content.read_to_end(&mut bytes)?;
        ensure!(bytes.pop().is_some() && bytes.len() as u64 == size, "it is cut off");
        Ok(Version::Bytes(bytes))
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        drop(self.0.stdout.take());
        let _ = self.0.wait();
    }
}

fn git() -> Command {
    Command::new("git")
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git; without it, pass --old")?;
    if !output.status.success() {
        bail!("git says: {}", one_line(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(output.stdout)
}

fn line(words: &[impl AsRef<OsStr>]) -> Result<String> {
    let bytes = output(git().args(words))?;
    Ok(String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).to_owned())
}

#[cfg(unix)]
fn path_of(name: &[u8]) -> PathBuf {
    <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into()
}

#[cfg(not(unix))]
fn path_of(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).into_owned().into()
}

//! Our own released programs, built from the repository's history.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Toolbox;
use super::fetch::run;
use crate::binaries::{profile_folder, repository};

const COMMIT: &str = "2310269";
const PROGRAMS: [&str; 2] = ["tenantseal", "tenantseal-controller"];

pub struct Released {
    pub cli: PathBuf,
    pub controller: PathBuf,
    /// The files of that commit.
    pub source: PathBuf,
}

impl Toolbox {
    /// Builds them if they are not in the toolbox yet.
    pub fn released(&self) -> Result<Released> {
        let prefix = self.folder.join(format!("tenantseal-{COMMIT}"));
        if !prefix.exists() {
            fs::create_dir_all(&self.folder)?;
            let lock = File::create(self.folder.join("lock"))?;
            lock.lock()?;
            if !prefix.exists() {
                eprintln!("building commit {COMMIT} in {}", self.folder.display());
                let staged = tempfile::tempdir_in(&self.folder)?;
                build(staged.path())?;
                fs::rename(staged.keep(), &prefix)?;
            }
        }
        let [cli, controller] = PROGRAMS.map(|program| prefix.join(program));
        Ok(Released { cli, controller, source: prefix.join("source") })
    }
}

fn build(prefix: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(prefix)?;
    let (archive, source) = (scratch.path().join("source.tar"), prefix.join("source"));
    let mut git = Command::new("git");
    git.current_dir(repository()).args(["archive", COMMIT, "--output"]).arg(&archive);
    run(&mut git).with_context(|| {
        format!(
            "the upgrade test needs commit {COMMIT}; in a shallow clone, `git fetch --unshallow`"
        )
    })?;
    fs::create_dir(&source)?;
    // Cargo takes a source file that is older than an earlier build for unchanged.
    run(Command::new("tar").arg("-xmf").arg(&archive).current_dir(&source))?;

    let mut cargo = Command::new(env!("CARGO"));
    // With the whole workspace, dependencies get the features with which they are built already.
    cargo.current_dir(&source).args(["build", "--locked", "--workspace"]);
    cargo.args(PROGRAMS.map(|program| format!("--bin={program}")));
    // Only the finished programs go to the target folder, so ours stay as they are.
    cargo.arg("--target-dir").arg(scratch.path());
    cargo.env("CARGO_BUILD_BUILD_DIR", profile_folder().join(".."));
    run(cargo.env("CARGO_INCREMENTAL", "0"))?;
    for program in PROGRAMS {
        fs::copy(scratch.path().join("debug").join(program), prefix.join(program))?;
    }
    Ok(())
}

//! Finds a tool on PATH, else installs its package, else takes it from its maker's release.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};

use super::{Package, Pin, Release};
use crate::binaries::repository;

pub struct Toolbox {
    /// Where tools are installed.
    pub folder: PathBuf,
    /// Where to look for tools, and for package managers.
    pub search_path: OsString,
}

impl Toolbox {
    pub fn from_env() -> Self {
        let named = std::env::var_os("TENANTSEAL_TOOLS").unwrap_or_else(|| ".tools".into());
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        Self { folder: repository().join(named), search_path }
    }

    pub fn get(&self, pin: &Pin) -> Result<PathBuf> {
        if let Some(found) = self.on_path(pin.program).find(|found| has_version(found, pin)) {
            return Ok(found);
        }
        self.install(pin).with_context(|| {
            format!("cannot install {} {}; put that version on PATH", pin.program, pin.version)
        })
    }

    fn on_path(&self, program: &str) -> impl Iterator<Item = PathBuf> {
        let folders = std::env::split_paths(&self.search_path);
        folders.map(move |folder| folder.join(program)).filter(|path| path.is_file())
    }

    fn install(&self, pin: &Pin) -> Result<PathBuf> {
        let (name, managers) = match pin.package {
            Package::Conda(name) => (name, &["micromamba", "mamba", "conda"][..]),
            Package::Debian(_) => (pin.program, &["apt-get"][..]),
        };
        let package = format!("{name}-{}", pin.version);
        let prefix = self.folder.join(&package);
        let program = prefix.join("bin").join(pin.program);
        // An install that was interrupted has no marker.
        let marker = prefix.join("complete");
        let is_installed = || marker.exists() && program.exists();
        if is_installed() {
            return Ok(program);
        }
        fs::create_dir_all(&self.folder)?;
        let lock = File::create(self.folder.join("lock"))?;
        lock.lock()?;
        if is_installed() {
            return Ok(program);
        }
        eprintln!("installing {package} in {}", self.folder.display());
        match (managers.iter().find_map(|name| self.on_path(name).next()), pin.package) {
            (Some(conda), Package::Conda(name)) => {
                install_from_conda(&conda, name, pin.version, &prefix)?
            }
            (Some(apt), Package::Debian(names)) => {
                unpack_from_debian(&apt, names, pin.program, &prefix)?
            }
            (None, _) => {
                let release = pin
                    .release
                    .as_ref()
                    .with_context(|| format!("it needs {}", managers.join(" or ")))?;
                install_release(release, &prefix.join("bin"), &program)?;
            }
        }
        ensure!(program.exists(), "{package} has no {}", pin.program);
        File::create(&marker)?;
        Ok(program)
    }
}

fn has_version(program: &Path, pin: &Pin) -> bool {
    Command::new(program).args(pin.version_args.split(' ')).output().is_ok_and(|output| {
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        printed.split(|c: char| !c.is_ascii_digit() && c != '.').any(|word| word == pin.version)
    })
}

fn install_from_conda(conda: &Path, name: &str, version: &str, prefix: &Path) -> Result<()> {
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let mut create = Command::new(conda);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    run(create.arg("--prefix").arg(prefix).arg(format!("{name}=={version}")))?;
    Ok(())
}

/// Needs no root and installs nothing on the system: apt gets package lists of its own.
fn unpack_from_debian(apt: &Path, names: &[&str], program: &str, prefix: &Path) -> Result<()> {
    fs::create_dir_all(prefix.join("bin"))?;
    let scratch = tempfile::tempdir_in(prefix)?;
    let folder = scratch.path();
    fs::create_dir_all(folder.join("lists/partial"))?;
    let apt = |args: &[&str]| {
        let mut command = Command::new(apt);
        command.arg(format!("-oDir::State::Lists={}/lists", folder.display()));
        run(command
            .arg(format!("-oDir::Cache={}", folder.display()))
            .args(args)
            .current_dir(folder))
    };
    // It fails if any source is broken, even one that is not needed.
    let updated = apt(&["update"]).map(drop);
    let downloaded = names.iter().any(|name| apt(&["download", name]).is_ok());
    ensure!(downloaded, "apt cannot download {}; its update gave {updated:?}", names.join(" or "));
    run(Command::new("sh").args(["-c", "dpkg-deb --extract ./*.deb files"]).current_dir(folder))?;
    Ok(fs::rename(folder.join("files/usr/bin").join(program), prefix.join("bin").join(program))?)
}

fn install_release(release: &Release, folder: &Path, program: &Path) -> Result<()> {
    let download = |url: &str| {
        run(Command::new("curl").args(["--fail", "--silent", "--show-error", "--location", url]))
    };
    let file = release.url.rsplit('/').next().unwrap_or_default();
    let checksums = String::from_utf8(download(&release.checksums_url)?)?;
    let expected = checksums
        .lines()
        .find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [digest] => Some(digest),
            [digest, name] if name.trim_start_matches('*') == file => Some(digest),
            _ => None,
        })
        .with_context(|| format!("{} does not list {file}", release.checksums_url))?;
    let mut bytes = download(&release.url)?;
    let actual = data_encoding::HEXLOWER.encode(digest(&SHA256, &bytes).as_ref());
    ensure!(actual == expected, "{file} has checksum {actual}, but its maker lists {expected}");

    fs::create_dir_all(folder)?;
    let staged = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    if let Some(member) = &release.member {
        fs::write(&staged, &bytes)?;
        bytes = run(Command::new("tar").arg("-xzOf").arg(&staged).arg(member))?;
    }
    fs::write(&staged, bytes)?;
    fs::set_permissions(&staged, fs::Permissions::from_mode(0o755))?;
    Ok(staged.persist(program)?)
}

pub(super) fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

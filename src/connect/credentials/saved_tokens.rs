//! An auth-provider's settings in their kubeconfig, where kubectl will look for renewed tokens.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::connect::kubeconfig::{AuthProvider, Kubeconfig, read_limited};
use crate::connect::yaml;

pub type Settings = BTreeMap<String, String>;

const GONE: &str = "the kubeconfig no longer has this auth-provider";

/// While one exists, our other commands wait to renew, where folders can be locked.
pub struct SavedTokens<'a> {
    provider: &'a AuthProvider,
    _lock: Option<File>,
}

impl<'a> SavedTokens<'a> {
    /// Fails if the file cannot be written.
    pub fn lock(provider: &'a AuthProvider) -> anyhow::Result<Self> {
        open(&provider.file).with_context(|| cannot_save(provider))?;
        let file = provider.file.canonicalize().ok();
        let folder = file.and_then(|file| File::open(file.parent()?).ok());
        Ok(Self { provider, _lock: folder.filter(|folder| folder.lock().is_ok()) })
    }

    pub fn read(&self) -> anyhow::Result<Settings> {
        let kubeconfig = Kubeconfig::read(&self.provider.file)?;
        let user = kubeconfig.user(&self.provider.user);
        Ok(user.and_then(|user| user.auth_provider.as_ref()).context(GONE)?.config.clone())
    }

    /// Every other field stays. Comments do not, as with kubectl.
    pub fn write(&self, tokens: &Settings) -> anyhow::Result<()> {
        self.rewrite(tokens).with_context(|| cannot_save(self.provider))
    }

    fn rewrite(&self, tokens: &Settings) -> anyhow::Result<()> {
        let mut file = open(&self.provider.file)?;
        // Keeps our readers out. Some network file systems have no locks, and kubectl takes none.
        let _ = file.lock();
        let old = read_limited(&file)?;
        let mut document = yaml::parse(&old)?;
        let settings = settings_of(&self.provider.user, &mut document).context(GONE)?;
        settings.extend(tokens.iter().map(|(name, token)| (name.clone(), token.as_str().into())));
        let new = yaml::write(&document)?;

        // In place, which keeps its owner, its links and a container's mount of it. Blank lines
        // make up the difference in length, so that it is whole after a full disk or a kill.
        file.write_all(&b"\n".repeat(new.len().saturating_sub(old.len())))?;
        file.rewind()?;
        file.write_all(
            (new.clone() + &"\n".repeat(old.len().saturating_sub(new.len()))).as_bytes(),
        )?;
        file.set_len(new.len() as u64)?;
        Ok(file.sync_all()?)
    }
}

fn open(path: &Path) -> anyhow::Result<File> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    Ok(File::options().read(true).write(true).open(path)?)
}

fn settings_of<'a>(
    user: &str,
    document: &'a mut Value,
) -> Option<&'a mut serde_json::Map<String, Value>> {
    let mut users = document.get_mut("users")?.as_array_mut()?.iter_mut();
    let named = users.find(|named| named["name"].as_str().unwrap_or_default() == user)?;
    named.pointer_mut("/user/auth-provider/config")?.as_object_mut()
}

fn cannot_save(provider: &AuthProvider) -> String {
    format!("cannot save new tokens in {}", provider.file.display())
}

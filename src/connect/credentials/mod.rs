//! Who we are to the cluster. A credential is fetched once, and again when it expires or is refused.

pub(super) mod oidc;
pub(super) mod plugin;
mod saved_tokens;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::HeaderValue;
use jiff::Timestamp;
use oidc::Oidc;
use plugin::Plugin;
use rustls::sign::CertifiedKey;
use tokio::sync::Mutex;

use super::kubeconfig::{Cluster, User, read_file};
use super::pem::Pem;
use super::{tls, urls};

/// How soon a rotated token file or client certificate is noticed.
const REREAD_AFTER: Duration = Duration::from_secs(50);

#[derive(Default)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<Arc<CertifiedKey>>,
    expires: Option<Timestamp>,
    is_refused: AtomicBool,
}

impl Credential {
    pub fn mark_refused(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }

    pub fn has_certificate_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|one| one.certificate.as_ref().map(|pair| &pair.cert));
        own == other
    }

    fn is_usable(&self) -> bool {
        !self.is_refused.load(Ordering::Relaxed)
            && self.expires.is_none_or(|expires| Timestamp::now() < expires)
    }
}

enum Login {
    Fixed(Option<HeaderValue>),
    /// The user's `token` stands in while the file cannot be read.
    TokenFile(PathBuf, Option<HeaderValue>),
    Oidc(Oidc),
    Plugin(Plugin),
}

pub struct Credentials {
    login: Login,
    certificate_and_key: Option<(Pem, Pem)>,
    latest: Arc<Mutex<Option<Arc<Credential>>>>,
}

impl Default for Credentials {
    fn default() -> Self {
        Self { login: Login::Fixed(None), certificate_and_key: None, latest: Arc::default() }
    }
}

impl Credentials {
    pub fn new(user: User, cluster: &Cluster, authority: Option<&Pem>) -> anyhow::Result<Self> {
        let certificate_and_key = certificate_and_key(&user)?;
        let has_token = user.token.is_some() || user.token_file.is_some();
        let has_password = user.username.is_some() || user.password.is_some();
        ensure!(!(has_token && has_password), "both a token and a username are set; keep one");
        let renewing = match (user.exec, user.auth_provider) {
            (Some(_), Some(_)) => bail!("both exec and auth-provider are set; keep one"),
            (Some(exec), None) => {
                let plugin = Plugin::new(exec, cluster, authority)?;
                certificate_and_key.is_none().then_some(Login::Plugin(plugin))
            }
            (None, Some(provider)) => Some(Login::Oidc(Oidc::new(provider)?)),
            (None, None) => None,
        };
        let password = user.password.unwrap_or_default();
        let basic = user.username.map(|name| urls::basic(&name, &password));
        let fixed = user.token.as_deref().map(urls::bearer).or(basic).transpose()?;
        let login = match (user.token_file, fixed, renewing) {
            (Some(path), fixed, _) => Login::TokenFile(path, fixed),
            (None, None, Some(renewing)) => renewing,
            (None, fixed, _) => Login::Fixed(fixed),
        };
        Ok(Self { login, certificate_and_key, latest: Arc::default() })
    }

    pub async fn current(self: &Arc<Self>) -> anyhow::Result<Arc<Credential>> {
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(usable) = latest.as_ref().filter(|latest| latest.is_usable()) {
            return Ok(usable.clone());
        }
        let own = self.clone();
        let mut renew = move || {
            let fresh = own.fetch(latest.as_deref())?;
            Ok(latest.insert(Arc::new(fresh)).clone())
        };
        match self.login {
            // On a thread, it finishes even if the request is given up, so no new token is lost.
            Login::Oidc(_) | Login::Plugin(_) => tokio::task::spawn_blocking(renew).await?,
            Login::Fixed(_) | Login::TokenFile(..) => renew(),
        }
    }

    /// A file that has become unreadable, or is half rewritten, leaves its last content in use.
    fn fetch(&self, last: Option<&Credential>) -> anyhow::Result<Credential> {
        let mut expires = Timestamp::now().checked_add(REREAD_AFTER)?;
        let authorization = match &self.login {
            Login::Plugin(plugin) => return plugin.run(),
            Login::Fixed(login) => login.clone(),
            Login::TokenFile(path, fixed) => {
                let last = last.and_then(|last| last.authorization.clone()).or(fixed.clone());
                Some(token_in(path).or_else(|error| last.ok_or(error))?)
            }
            Login::Oidc(oidc) => {
                let (token, until) = oidc.id_token()?;
                expires = expires.min(until);
                Some(urls::bearer(&token)?)
            }
        };
        let certificate = self.certificate_and_key.as_ref().map(|(certificate, key)| {
            let read = || tls::identity(&certificate.read()?, &key.read()?);
            read().or_else(|error| last.and_then(|last| last.certificate.clone()).ok_or(error))
        });
        let (certificate, expires) = (certificate.transpose()?, Some(expires));
        Ok(Credential { authorization, certificate, expires, ..Credential::default() })
    }
}

fn certificate_and_key(user: &User) -> anyhow::Result<Option<(Pem, Pem)>> {
    let (path, data) = (&user.client_certificate, &user.client_certificate_data);
    let Some(certificate) = Pem::of("client-certificate", path.as_deref(), data.as_deref())? else {
        return Ok(None);
    };
    let key = Pem::of("client-key", user.client_key.as_deref(), user.client_key_data.as_deref())?;
    Ok(Some((certificate, key.context("the client-certificate has no client-key")?)))
}

fn token_in(path: &Path) -> anyhow::Result<HeaderValue> {
    let read = || {
        let bytes = read_file(path)?;
        let (token, ..) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!token.trim().is_empty(), "it is empty");
        urls::bearer(&token)
    };
    read().with_context(|| format!("cannot read the token file {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_file_is_read_again_within_a_minute_and_its_loss_is_survived() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let user = User { token_file: Some(file.path().into()), ..User::default() };
        let credentials = Arc::new(Credentials::new(user, &Cluster::default(), None).unwrap());
        let token_after = async |text: &str| {
            std::fs::write(&file, text).unwrap();
            let current = credentials.current().await.unwrap();
            assert!(current.expires.unwrap() < Timestamp::now() + Duration::from_secs(60));
            current.authorization.clone().unwrap()
        };
        let expire = async || {
            let mut latest = credentials.latest.lock().await;
            Arc::get_mut(latest.as_mut().unwrap()).unwrap().expires = Some(Timestamp::UNIX_EPOCH);
        };

        assert_eq!(token_after("first").await, "Bearer first");
        expire().await;
        assert_eq!(token_after("second").await, "Bearer second");
        expire().await;
        assert_eq!(token_after("").await, "Bearer second");
    }
}

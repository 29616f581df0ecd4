//! `--import-keys`: follows the key Secrets of Bitnami's controller in home. They are only ever read.

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::time::sleep;
use tracing::warn;

use super::keeper::{ImportEvent, KeySecret, KeyUse, Source};
use crate::api::{Secret, label};
use crate::controller::client::{ApiServer, Change, Collection, Kind, Watch};
use crate::controller::runtime::{Backoff, logging, waiting};
use crate::instance::Settings;
use crate::keyring::{self, Key, KeyOrder};

pub fn follow(api: &ApiServer, settings: &Settings) -> BoxStream<'static, ImportEvent> {
    let (secrets, flags) = (Kind::Secrets.within(&settings.home), &settings.flags);
    let queries = [
        (Source::Labelled, secrets.clone().labelled(label::KEY.to_owned())),
        (Source::Legacy, secrets.clone().named(flags.key_prefix.as_str())),
    ];
    let follow = |(source, query)| {
        let follower = Follower {
            changes: api.watch(query),
            api: api.clone(),
            secrets: secrets.clone(),
            source,
            order: flags.key_order_priority,
            problem: logging::Once::default(),
        };
        stream::unfold(follower, |mut it| async { Some((it.next().await, it)) }).boxed()
    };
    stream::select_all(queries.into_iter().filter(|_| flags.import_keys).map(follow)).boxed()
}

struct Follower {
    changes: Watch<Secret>,
    api: ApiServer,
    secrets: Collection,
    source: Source,
    order: KeyOrder,
    problem: logging::Once,
}

impl Follower {
    async fn next(&mut self) -> ImportEvent {
        let (secrets, completes) = match waiting::next(&mut self.changes).await {
            Change::Listed(secrets) => {
                self.problem.report(None);
                (secrets, Some(self.source))
            }
            Change::Applied(secret) => (vec![secret], None),
            Change::Deleted(secret)
                if self.source == Source::Labelled && !keyring::is_keyring(&secret) =>
            {
                (Vec::from_iter(self.look_up(secret.name()).await), None)
            }
            Change::Deleted(_) => (Vec::new(), None),
            Change::Failed(error) => {
                self.problem.report(Some(format!("--import-keys: {error}")));
                (Vec::new(), None)
            }
        };
        ImportEvent { secrets: secrets.iter().filter_map(|it| self.read(it)).collect(), completes }
    }

    /// A Secret leaves the label's watch when it is deleted, but also when it loses the label.
    async fn look_up(&mut self, name: &str) -> Option<Secret> {
        let (query, mut backoff) = (self.secrets.clone().named(name), Backoff::QUICK);
        loop {
            match self.api.find(&query).await {
                Ok(secret) => return secret,
                Err(error) => self.problem.report(Some(format!("--import-keys: {error}"))),
            }
            sleep(backoff.next_delay()).await;
        }
    }

    fn read(&self, secret: &Secret) -> Option<KeySecret> {
        if keyring::is_keyring(secret) {
            return None;
        }
        let usage = match (secret.labels().get(label::KEY).map(String::as_str), self.source) {
            (Some(label::KEY_ACTIVE), _) | (None, Source::Legacy) => KeyUse::Enabled,
            _ => KeyUse::Disabled,
        };
        if !keyring::Carried::by(secret).age_keys.is_empty() {
            warn!(
                secret = secret.name(),
                "--import-keys skips age keys; use `tenantseal keys import`"
            );
        }
        let key = Key::from_bitnami_secret(secret, self.order).inspect_err(|cause| {
            warn!(secret = secret.name(), "--import-keys skips a Secret: {cause}")
        });
        Some(KeySecret { name: secret.name().to_owned(), key: key.ok()?, usage })
    }
}

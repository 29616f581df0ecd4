//! `tenantseal namespaces join|leave`. Both work with rights in only the namespace itself and the
//! one of `--join-from`, and make no request in home or at cluster scope.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::Client;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Change;
use crate::api::{Namespace, Uid, annotation};
use crate::cli::cluster::objects::{Object, apply_all, delete_all, print_all};
use crate::cli::cluster::preflight::reachable;
use crate::cli::cluster::site::{Site, parse_namespace};
use crate::cli::cluster::{claims, conditions, joins};
use crate::cli::terminal::{describe, note, say, warn};
use crate::duration;
use crate::instance::{Answer, Instance, JoinRequest, JoinRules, KeyringAddress, Place};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Ask the controller to serve each namespace, with no right in its home, and wait until it does
///
/// --namespace is the one that the instance names in --join-from. You need `admin` there, and in each namespace that joins.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal namespaces join red-pr-42 -n red-ci
  tenantseal namespaces join red-pr-42 -n red-ci --controller-id red --home red-system --dry-run")]
pub struct Join {
    /// Print the Role, RoleBinding and request; such a request is trusted by name
    #[arg(long)]
    dry_run: bool,
    /// The instance's home. With --dry-run, no cluster is then asked [default: as published]
    #[arg(long, value_name = "NAMESPACE")]
    home: Option<Namespace>,
    /// How long to wait for the controller
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    change: Change,
}

/// An instance, as much of it as the namespace of its `--join-from` shows.
pub struct Host {
    pub instance: Instance,
    pub requests_in: Namespace,
}

impl Host {
    pub async fn of(site: &Site) -> Result<Self> {
        let here = &site.namespace;
        let (id, home) = site.locate().await?.with_context(|| takes_no_requests(here))?;
        let published = claims::published(&site.client, here, &id).await?.unwrap_or_default();
        let mut instance = Instance::new(&id, &home);
        if let Some(keyring) = &published.keyring {
            instance.keyring = KeyringAddress::resolve(keyring, &home);
        }
        let rules = |namespaces| JoinRules { from: here.clone(), namespaces, scopes: None };
        instance.joining = published.join_namespaces.map(rules);
        Ok(Self { instance, requests_in: here.clone() })
    }

    fn manifests(&self, namespace: &Namespace, uid: Option<&Uid>) -> [Value; 3] {
        let [role, binding] = self.instance.grant(Place::Joined, namespace);
        [role, binding, JoinRequest::manifest(&self.instance.id, &self.requests_in, namespace, uid)]
    }

    /// The request goes first, so that the controller stops before it loses its rights.
    pub async fn withdraw(&self, client: &Client, namespace: &Namespace) -> Result<bool> {
        let (instance, [role, binding, request]) =
            (&self.instance, self.manifests(namespace, None));
        let had_asked = Object::new(client, &request).delete().await?;
        let [listed_role, _] = instance.grant(Place::Watched, namespace);
        if !reachable(client, instance, Place::Joined, namespace).await? {
            return Ok(had_asked);
        }
        let had_role = Object::new(client, &role).live().await?.is_some();
        delete_all(client, &[role, binding]).await?;
        let is_reserved = instance.bar_to_joining(namespace) == Some(Answer::Reserved);
        if !is_reserved && Object::new(client, &listed_role).live().await?.is_none() {
            claims::release(client, instance, &claims::both(instance, namespace)).await?;
            conditions::clear_after(client, instance, Some(namespace)).await;
        }
        Ok(had_asked || had_role)
    }

    /// None if the request is gone, as when it went with an earlier namespace of that name.
    async fn answer(&self, client: &Client, request: &Value) -> Result<Option<Option<Answer>>> {
        let id = &self.instance.id;
        let Some(live) = Object::new(client, request).live().await? else { return Ok(None) };
        let published = claims::published(client, &self.requests_in, id).await?;
        Ok(Some(published.unwrap_or_default().joins.to(&JoinRequest::read(id, &live.metadata))))
    }
}

fn takes_no_requests(here: &Namespace) -> String {
    format!(
        "no controller has said that it takes requests to join in {here}: pass the namespace of \
         its --join-from as --namespace, and see that it runs"
    )
}

impl Join {
    pub async fn run(self) -> Result<()> {
        let target = &self.change.target;
        if let Some(home) = self.home.as_ref().filter(|_| self.dry_run) {
            let id = target.controller_id.clone().unwrap_or_else(|| home.clone().into());
            let here = target.cluster.default_namespace().context("pass --namespace")?;
            return self.print(&Host {
                instance: Instance::new(&id, home),
                requests_in: parse_namespace(&here)?,
            });
        }
        let site = target.connect().await?;
        let host = Host::of(&site).await?;
        let Instance { id, home, joining, .. } = &host.instance;
        let rules = joining.as_ref().with_context(|| takes_no_requests(&site.namespace))?;
        ensure!(
            self.home.as_ref().is_none_or(|it| it == home),
            "the home of instance {id} is {home}"
        );
        for name in self.change.names() {
            match host.instance.bar_to_joining(name) {
                Some(bar @ Answer::OutsidePatterns) => {
                    bail!("{} ({})", refusal(name, bar), rules.namespaces)
                }
                Some(bar) => bail!(refusal(name, bar)),
                None => {}
            }
        }
        if self.dry_run {
            return self.print(&host);
        }
        let start = Instant::now();
        for name in self.change.names() {
            self.join(&site.client, &host, name, start).await?;
        }
        Ok(())
    }

    fn print(&self, host: &Host) -> Result<()> {
        let names = self.change.names().into_iter();
        print_all(&Vec::from_iter(names.flat_map(|name| host.manifests(name, None))))
    }

    async fn join(
        &self,
        client: &Client,
        host: &Host,
        name: &Namespace,
        start: Instant,
    ) -> Result<()> {
        let mut manifests = host.manifests(name, Some(&joins::uid_of(client, name).await?));
        let [.., request] = &mut manifests;
        request["metadata"]["annotations"][annotation::ASKED_AT] =
            jiff::Timestamp::now().to_string().into();
        let [role, binding, request] = &manifests;
        let holder =
            claims::published(client, name, &host.instance.id).await?.unwrap_or_default().holder;
        ensure!(
            !holder.is_rival_of(&host.instance.holder()),
            "{} ({holder})",
            refusal(name, Answer::Taken)
        );
        let is_new = Object::new(client, request).live().await?.is_none();
        apply_all(client, &manifests).await?;
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            let Some(answer) = host.answer(client, request).await? else {
                ensure!(
                    start.elapsed() < self.timeout,
                    "something keeps deleting the request for {name}"
                );
                Object::new(client, request).apply().await?;
                pause = LONGEST_PAUSE;
                continue;
            };
            match answer {
                Some(Answer::Served) => return say(format_args!("{name} is served")),
                Some(bar) if bar.is_refusal() => {
                    let made = [role, binding, request].map(Value::clone);
                    if is_new && let Err(error) = delete_all(client, &made).await {
                        warn(describe(&error));
                    }
                    bail!(refusal(name, bar));
                }
                _ if start.elapsed() >= self.timeout => bail!(
                    "{name} is not served after {}, and its request stays: {}",
                    humantime::format_duration(self.timeout),
                    answer.map_or("no controller has answered", Answer::meaning)
                ),
                _ => pause = (pause * 3 / 2).min(LONGEST_PAUSE),
            }
        }
    }
}

fn refusal(name: &Namespace, bar: Answer) -> String {
    format!("{name} cannot join: {bar}: {}", bar.meaning())
}

pub async fn leave(change: &Change) -> Result<()> {
    let site = change.target.connect().await?;
    let host = Host::of(&site).await?;
    // Otherwise the request would stay where it is, and only its Role would go.
    let has_requests =
        !joins::requests(&site.client, &host.instance.id, &site.namespace).await?.is_empty();
    ensure!(host.instance.joining.is_some() || has_requests, takes_no_requests(&site.namespace));
    for name in change.names() {
        if !host.withdraw(&site.client, name).await? {
            note(format_args!("{name} has not joined instance {}.", host.instance.id));
        }
    }
    Ok(())
}

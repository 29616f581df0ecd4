//! Which controller in the cluster is meant, and the Service by which it is reached.

use anyhow::{Context, anyhow, bail};
use itertools::Itertools;

use super::remote::Service;
use super::{ControllerFlags, Finder, Search, Target};
use crate::api::{ControllerId, Namespace};
use crate::cli::terminal::{describe, note};
use crate::instance::Published;

const BITNAMI_SERVICE: &str = "sealed-secrets-controller";
const BITNAMI_NAMESPACE: &str = "kube-system";

/// A controller, and what it publishes in that namespace.
type Candidate = (Namespace, ControllerId, Published);
/// The controllers that publish in a namespace, or why they are unknown.
pub(super) type Answer = Result<Vec<(ControllerId, Published)>, String>;

impl Finder {
    pub(super) fn service(&mut self, target: &Target) -> anyhow::Result<Service> {
        let (id, _) = self.id_and_rule(target)?;
        if let Some(service) = self.named_service(id.is_some())? {
            return Ok(service);
        }
        let (namespace, id, published) = self.discover(target, id)?;
        let name = id.object_name();
        let home = published
            .holder
            .home
            .with_context(|| format!("ConfigMap {namespace}/{name} names no home"))?;
        let name = published.service.map_or(name, |service| service.to_string());
        Ok(Service { namespace: home, name, port: "http".into(), id: Some(id) })
    }

    /// The Service that the flags name, if it exists. kubeseal's default counts as named unless
    /// the object is known to be for one of our controllers.
    pub(super) fn named_service(&mut self, is_ours: bool) -> anyhow::Result<Option<Service>> {
        let ControllerFlags { controller_name, controller_namespace, .. } =
            self.flags.controller.clone();
        let by_default =
            !is_ours && (self.search == Search::AsKubeseal || controller_namespace.is_some());
        if controller_name.is_none() && !by_default {
            return Ok(None);
        }
        if let Some(known) = &self.named_service {
            return Ok(known.clone());
        }
        let namespace = controller_namespace.map_or_else(|| BITNAMI_NAMESPACE.parse(), Ok)?;
        let name = controller_name.as_deref().unwrap_or(BITNAMI_SERVICE);
        let remote =
            self.remote().context("cannot ask the controller; to seal offline, pass --cert")?;
        let service = remote.service(&namespace, name)?;
        if service.is_none() && controller_name.is_some() {
            note(format_args!(
                "warning: Service {namespace}/{name} is absent or forbidden; looking further"
            ));
        }
        Ok(self.named_service.insert(service).clone())
    }

    /// The one controller that is at home where the flags say, else that publishes in the object's
    /// namespace. It is enough that one of the two can be read.
    pub(super) fn discover(
        &mut self,
        target: &Target,
        id: Option<ControllerId>,
    ) -> anyhow::Result<Candidate> {
        let own = target.namespace.clone().map_or_else(|| self.default_namespace(), Ok)?;
        let home = self.flags.controller.controller_namespace.clone();
        let namespaces: Vec<Namespace> =
            [own.parse()?].into_iter().chain(home.clone()).unique().collect();
        let (answers, errors): (Vec<_>, Vec<_>) =
            namespaces.iter().map(|namespace| self.published(namespace, &id)).partition_result();
        let is_at_home =
            |(_, _, published): &&Candidate| home.is_some() && published.holder.home == home;
        let at_home = answers.iter().map(|found| found.iter().filter(is_at_home).collect_vec());
        let anywhere = answers.iter().map(|found| found.iter().collect_vec());
        match at_home.chain(anywhere).find(|found| !found.is_empty()).unwrap_or_default()[..] {
            [] => {}
            [found] => {
                if let Some(home) = home.as_ref().filter(|_| !is_at_home(&found)) {
                    self.say_once(format!(
                        "warning: no controller was found at home in {home}; using {}, which serves {}",
                        found.1, found.0
                    ));
                }
                return Ok(found.clone());
            }
            ref several @ [(namespace, ..), ..] => bail!(
                "controllers {} all serve namespace {namespace}: choose one with --controller-id",
                several.iter().map(|(_, id, _)| id).join(" and ")
            ),
        }
        let which = id.map(|id| format!(" with id {id}")).unwrap_or_default();
        Err(errors.into_iter().next().unwrap_or_else(|| {
            anyhow!(
                "no controller{which} publishes in namespace {}",
                namespaces.iter().join(" or ")
            )
        }))
    }

    fn published(
        &mut self,
        namespace: &Namespace,
        id: &Option<ControllerId>,
    ) -> anyhow::Result<Vec<Candidate>> {
        let key = (namespace.clone(), id.clone());
        if !self.published.contains_key(&key) {
            let found = self.remote().and_then(|remote| remote.published(namespace, id.as_ref()));
            self.published.insert(key.clone(), found.map_err(|error| describe(&error)));
        }
        let found = self.published[&key].clone().map_err(anyhow::Error::msg)?;
        Ok(found.into_iter().map(|(id, published)| (namespace.clone(), id, published)).collect())
    }
}

//! Whom to seal for. Flags come first, then the nearest `.tenantseal.yaml`, then the cluster.

pub mod age;
pub mod certificates;
pub mod config;
mod discovery;
mod live;
pub mod merging;
pub mod pin_files;
pub mod placing;
pub mod plaintext;
pub mod re_encrypting;
mod remarks;
mod remote;
mod replacing;
pub mod sealing;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, anyhow, bail};
use config::{Config, Rule};
use itertools::Itertools;
use jiff::Timestamp;
pub use remote::Verdict;
use remote::{Remote, Service};

use crate::api::{ControllerId, Namespace, SealedSecret};
use crate::cli::cluster::ClusterFlags;
use crate::cli::terminal::{describe, note, one_line};
use crate::crypto::{self, Certificate, EnvelopeKind, Fingerprint};
use crate::instance::KeyRecord;
use crate::manifest::{Error, Object, Source};
use crate::sealing::{Sealer, age_recipients};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Controller")]
pub struct RecipientFlags {
    /// Sealing certificate [default: from .tenantseal.yaml, else from the cluster]
    #[arg(long, value_name = "FILE|URL")]
    pub cert: Option<String>,
    /// How to encrypt [default: age if recipients are named or pinned, or the file has age values;
    /// else rsa]
    #[arg(long)]
    pub envelope: Option<EnvelopeKind>,
    /// Seal with age to this recipient, up to 8 times [default: from .tenantseal.yaml, else from
    /// the cluster]
    #[arg(long = "recipient", value_name = "FILE|age1pq…")]
    pub recipients: Vec<String>,
    #[command(flatten)]
    pub controller: ControllerFlags,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Controller")]
pub struct ControllerFlags {
    /// Id of the controller [default: from the object's label, .tenantseal.yaml or the cluster]
    #[arg(long, value_name = "ID")]
    pub controller_id: Option<ControllerId>,
    /// Ask this Service, which may be Bitnami's controller
    #[arg(long, value_name = "SERVICE")]
    pub controller_name: Option<String>,
    /// Namespace of that Service, or the controller's home [default: kube-system]
    #[arg(long, value_name = "NAMESPACE")]
    pub controller_namespace: Option<Namespace>,
}

/// What is known of the object in hand.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Target {
    /// Where the sealed object is kept; `None` stands for the working folder.
    pub file: Option<PathBuf>,
    pub namespace: Option<String>,
    /// Its controller-id label.
    pub id: Option<String>,
    /// The keys that its age values are sealed to, if it exists already.
    pub sealed_to: BTreeSet<Fingerprint>,
}

impl Target {
    /// The working folder and `-n`.
    pub fn here(cluster: &ClusterFlags) -> Self {
        Self { namespace: cluster.namespace.clone(), ..Self::default() }
    }

    pub fn of(object: &Object, sealed: &SealedSecret) -> Self {
        Self {
            file: object.stream.source.path.clone(),
            namespace: sealed.metadata.namespace.clone(),
            id: sealed.controller_id().map(str::to_owned),
            sealed_to: age_recipients(sealed),
        }
    }
}

#[derive(Clone)]
pub struct Found {
    pub recipient: crypto::Recipient,
    pub id: Option<ControllerId>,
    pub origin: String,
    /// The controller's home, if the cluster told it.
    pub home: Option<Namespace>,
    /// Every key that the controller has or had, if the cluster told an age recipient.
    pub own_keys: Vec<Fingerprint>,
    /// The other keys that the controller opens with, if the cluster told them.
    pub also_opens: Option<Vec<Fingerprint>>,
}

impl Found {
    /// With nothing known of the controller's home or other keys.
    fn bare(recipient: crypto::Recipient, id: Option<ControllerId>, origin: String) -> Self {
        Self { recipient, id, origin, home: None, own_keys: Vec::new(), also_opens: None }
    }
}

/// "key A", or "keys A, B".
pub fn name_keys(recipient: &crypto::Recipient) -> String {
    match recipient.fingerprints().as_slice() {
        [one] if recipient.kind() == EnvelopeKind::Rsa => format!("key {one}"),
        [one] => format!("age key {one}"),
        several => format!("age keys {}", several.iter().join(", ")),
    }
}

#[derive(Clone)]
pub struct Recipient {
    pub sealer: Sealer,
    pub id: Option<ControllerId>,
}

/// How far to look when no flag names a certificate or a Service.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    Usual,
    /// Tries Bitnami's default Service before our ConfigMaps.
    AsKubeseal,
    /// Passes over a pinned certificate, to get the one that should replace it.
    Unpinned,
    /// Reads no kubeconfig, so that a build gives the same result on every machine.
    Offline,
}

/// Reads each file and asks each question once, and connects only if it must.
pub struct Finder {
    flags: RecipientFlags,
    cluster: ClusterFlags,
    search: Search,
    remote: Option<Rc<Remote>>,
    default_namespace: Option<String>,
    configs: HashMap<PathBuf, Rc<Config>>,
    public_keys: HashMap<String, (crypto::Recipient, String)>,
    published: HashMap<(Namespace, Option<ControllerId>), discovery::Answer>,
    named_service: Option<Option<Service>>,
    recipients: HashMap<Target, Recipient>,
    outputs: HashMap<PathBuf, replacing::AgeKeysByName>,
    said: HashSet<String>,
    /// How many Secrets have been sealed.
    sealed: usize,
}

impl Finder {
    pub fn new(flags: &RecipientFlags, cluster: &ClusterFlags, search: Search) -> Self {
        Self {
            flags: flags.clone(),
            cluster: cluster.clone(),
            search,
            remote: None,
            default_namespace: None,
            configs: HashMap::new(),
            public_keys: HashMap::new(),
            published: HashMap::new(),
            named_service: None,
            recipients: HashMap::new(),
            outputs: HashMap::new(),
            said: HashSet::new(),
            sealed: 0,
        }
    }

    pub fn cluster(&self) -> &ClusterFlags {
        &self.cluster
    }

    /// `-n`, else the context's namespace.
    pub fn default_namespace(&mut self) -> anyhow::Result<String> {
        if self.search == Search::Offline {
            bail!("no namespace is given");
        }
        let namespace = match self.default_namespace.take() {
            Some(namespace) => namespace,
            None => self.cluster.default_namespace()?,
        };
        Ok(self.default_namespace.insert(namespace).clone())
    }

    /// Says on stderr, once for each key, which one it is and where it came from.
    pub fn recipient(&mut self, target: &Target) -> anyhow::Result<Recipient> {
        if let Some(known) = self.recipients.get(target) {
            return Ok(known.clone());
        }
        let Found { recipient, id, origin, .. } = self.find(target)?;
        let keys = name_keys(&recipient);
        let sealer = Sealer::new(recipient, Timestamp::now()).context(origin.clone())?;
        let controller = id.as_ref().map(|id| format!(" for controller {id}")).unwrap_or_default();
        self.say_once(format!("sealing{controller} with {keys} from {origin}"));
        let recipient = Recipient { sealer, id };
        self.recipients.insert(target.clone(), recipient.clone());
        Ok(recipient)
    }

    /// The certificate or the recipients for the working folder and `-n`. Says which they are.
    pub fn find_for_here(&mut self) -> anyhow::Result<Found> {
        let found = self.find(&Target::here(&self.cluster))?;
        let Found { recipient, origin, .. } = &found;
        let until = recipient.expires_at().map(|until| format!(", valid until {until}"));
        note(one_line(&format!(
            "{} from {origin}{}",
            name_keys(recipient),
            until.unwrap_or_default()
        )));
        Ok(found)
    }

    pub fn find(&mut self, target: &Target) -> anyhow::Result<Found> {
        let envelope = self.envelope(target)?;
        let (mut id, rule) = self.id_and_rule(target)?;
        if let Some(location) = self.flags.cert.clone() {
            return self.cached(&location, id, |_| certificates::load(&location));
        }
        let ControllerFlags { controller_id, controller_namespace, .. } = &self.flags.controller;
        // A new pin is for the controller in that home, whichever the present rule names.
        if self.search == Search::Unpinned
            && controller_namespace.is_some()
            && controller_id.is_none()
            && self.flags.recipients.is_empty()
            && let Ok((_, at_home, _)) = self.discover(target, None)
        {
            id = Some(at_home);
        }
        if envelope == EnvelopeKind::Age {
            return self.find_age(target, id, rule);
        }
        let pinned =
            rule.and_then(|rule| rule.certificate).filter(|_| self.search != Search::Unpinned);
        if let Some(service) = self.named_service(id.is_some() || pinned.is_some())? {
            let origin = service.to_string();
            let found = self.cached(&origin, id.or(service.id.clone()), |finder| {
                let pem = finder.remote()?.certificate(&service)?;
                Ok((certificates::parse(&Source::from_bytes(&origin, &pem)?)?, origin.clone()))
            });
            return Ok(Found { home: service.id.and(Some(service.namespace)), ..found? });
        }
        if let Some(path) = pinned {
            if let Some(home) = &self.flags.controller.controller_namespace {
                self.say_once(format!(
                    "warning: {home} is not asked, since a certificate is pinned"
                ));
            }
            let origin = format!("{} (pinned)", path.display());
            return self.cached(&origin, id, |_| {
                Ok((certificates::parse(&Source::read(&path)?)?, origin.clone()))
            });
        }
        if self.search == Search::Offline {
            bail!("no certificate: name one, or pin one with `tenantseal cert --pin`");
        }
        if self.search != Search::Unpinned
            && let Some((config, _)) = self.config(target.file.as_deref())?
            && config.rules.iter().any(Rule::pins_a_key)
        {
            let name = &config.stream.source.name;
            self.say_once(format!(
                "warning: no rule in {name} pins a certificate for this; asking the cluster"
            ));
        }
        let (namespace, id, published) = self.discover(target, id).map_err(|error| {
            anyhow!(
                "no certificate: {}; check --namespace and --controller-namespace, or get the \
                 certificate from whoever runs the controller and pass --cert",
                describe(&error)
            )
        })?;
        let origin = format!("ConfigMap {namespace}/{}", id.object_name());
        if published.keys.certificate.is_none() && published.keys.recipient.is_some() {
            bail!("{origin} has an age recipient and no certificate: pass --envelope age");
        }
        let also_opens = Some(pin_files::others_of(&published.keys, EnvelopeKind::Rsa));
        let certificate = published.keys.certificate.with_context(|| {
            format!("{origin} has no certificate yet, or none that is safe to use; `tenantseal doctor` says why")
        })?;
        let (recipient, home) = (certificate.into(), published.holder.home);
        Ok(Found { recipient, id: Some(id), origin, home, own_keys: Vec::new(), also_opens })
    }

    /// What the controller publishes of its keys, and where.
    pub fn key_record(
        &mut self,
        target: &Target,
        id: Option<ControllerId>,
    ) -> anyhow::Result<(String, KeyRecord)> {
        let (namespace, id, published) = self.discover(target, id)?;
        Ok((format!("ConfigMap {namespace}/{}", id.object_name()), published.keys))
    }

    /// Whether the object's controller can open it.
    pub fn verify(&mut self, target: &Target, sealed: &SealedSecret) -> anyhow::Result<Verdict> {
        let service = self.service(target)?;
        self.remote()?.verify(&service, sealed)
    }

    /// The object as its controller seals it again, with the newest key.
    pub fn rotate(
        &mut self,
        target: &Target,
        sealed: &SealedSecret,
        envelope: Option<EnvelopeKind>,
    ) -> anyhow::Result<SealedSecret> {
        let service = self.service(target)?;
        self.remote()?.rotate(&service, sealed, envelope)
    }

    /// The id from the flag, the label or the rule, and the rule of the nearest `.tenantseal.yaml`.
    /// It asks no cluster.
    pub fn id_and_rule(
        &mut self,
        target: &Target,
    ) -> anyhow::Result<(Option<ControllerId>, Option<Rule>)> {
        let id = self.id_of(target)?;
        if id.is_some() && self.flags.cert.is_some() && self.search != Search::Unpinned {
            return Ok((id, None));
        }
        let rule = self.rule(target, id.as_ref())?;
        Ok((id.or(rule.as_ref().and_then(|rule| rule.id.clone())), rule))
    }

    fn id_of(&self, target: &Target) -> anyhow::Result<Option<ControllerId>> {
        match &self.flags.controller.controller_id {
            Some(id) => Ok(Some(id.clone())),
            None => Ok(target.id.as_deref().map(str::parse).transpose()?),
        }
    }

    fn rule(&mut self, target: &Target, id: Option<&ControllerId>) -> anyhow::Result<Option<Rule>> {
        let Some((config, file)) = self.config(target.file.as_deref())? else { return Ok(None) };
        let by_namespace = config.rules.iter().any(|rule| !rule.namespaces.written.is_empty());
        let namespace = target.namespace.clone();
        let namespace =
            namespace.or_else(|| by_namespace.then(|| self.default_namespace().ok())?);
        Ok(config.rule_for(&file, namespace.as_deref(), id)?.cloned())
    }

    /// The `.tenantseal.yaml` above the file, else above the working folder, with the path that
    /// its rules are to judge.
    pub fn config(&mut self, file: Option<&Path>) -> Result<Option<(Rc<Config>, PathBuf)>, Error> {
        let Some((path, file)) = Config::above(file) else { return Ok(None) };
        let config = match self.configs.get(&path) {
            Some(config) => config.clone(),
            None => Rc::new(Config::read(&path)?),
        };
        self.configs.insert(path, config.clone());
        Ok(Some((config, file)))
    }

    pub fn say_once(&mut self, message: String) {
        if !self.said.contains(&message) {
            note(one_line(&message));
            self.said.insert(message);
        }
    }

    fn cached(
        &mut self,
        key: &str,
        id: Option<ControllerId>,
        load: impl FnOnce(&mut Self) -> anyhow::Result<(Certificate, String)>,
    ) -> anyhow::Result<Found> {
        let (recipient, origin) = match self.public_keys.get(key) {
            Some(known) => known.clone(),
            None => load(self).map(|(certificate, origin)| (certificate.into(), origin))?,
        };
        self.public_keys.insert(key.to_owned(), (recipient.clone(), origin.clone()));
        Ok(Found::bare(recipient, id, origin))
    }

    fn remote(&mut self) -> anyhow::Result<Rc<Remote>> {
        let remote = match self.remote.take() {
            Some(remote) => remote,
            None => Rc::new(Remote::connect(&self.cluster)?),
        };
        Ok(self.remote.insert(remote).clone())
    }
}

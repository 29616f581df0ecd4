//! SealedSecrets against `.tenantseal.yaml`, and the keys that it pins.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::findings::{Findings, Rule};
use crate::api::{ControllerId, SealedSecret, annotation, label};
use crate::cli::cluster::ClusterFlags;
use crate::cli::recipient::age::RecipientSource;
use crate::cli::recipient::pin_files::Pinned;
use crate::cli::recipient::{Finder, RecipientFlags, Search, certificates, config};
use crate::crypto::{EnvelopeKind, Fingerprint};
use crate::manifest::{Object, Source, Stream};
use crate::sealing::{age_recipients, age_values, ciphertexts, envelope_kinds};

const NEAR_EXPIRY: SignedDuration = SignedDuration::from_hours(30 * 24);

pub struct Pins {
    finder: Finder,
    /// The `.tenantseal.yaml` files that were checked, or refused.
    seen: HashSet<String>,
    keys: HashMap<PathBuf, Pinned>,
    /// What each rule's list stands for.
    recipients: Vec<(Vec<RecipientSource>, Vec<Pinned>)>,
    unpinned: usize,
    without_hint: usize,
    with_older_key: usize,
}

impl Pins {
    pub fn new() -> Self {
        let (flags, cluster) = (RecipientFlags::default(), ClusterFlags::default());
        Self {
            finder: Finder::new(&flags, &cluster, Search::Offline),
            seen: HashSet::new(),
            keys: HashMap::new(),
            recipients: Vec::new(),
            unpinned: 0,
            without_hint: 0,
            with_older_key: 0,
        }
    }

    /// Checks, once, the `.tenantseal.yaml` that governs this file.
    pub fn check_certificates(&mut self, stream: &Stream, findings: &mut Findings) {
        match self.finder.config(stream.source.path.as_deref()) {
            Ok(Some((config, _))) if self.seen.insert(config.stream.source.name.clone()) => {
                config.rules.iter().for_each(|rule| self.check_certificate(rule, findings));
            }
            Err(error) if self.seen.insert(error.place.file.clone()) => {
                findings.add(Rule::Invalid, error);
            }
            _ => {}
        }
    }

    fn check_certificate(&mut self, rule: &config::Rule, findings: &mut Findings) {
        match rule.load_recipients().and_then(|age| age.map(|_| rule.pinned()).transpose()) {
            Ok(None) => {}
            Ok(Some(pinned)) => self.recipients.push((rule.recipients.clone(), pinned)),
            Err(error) => findings.add(Rule::Invalid, error),
        }
        let Some(path) = rule.certificate.as_ref().filter(|path| !self.keys.contains_key(*path))
        else {
            return;
        };
        let certificate = match Source::read(path).and_then(|source| certificates::parse(&source)) {
            Ok(certificate) => certificate,
            Err(error) => return findings.add(Rule::Invalid, rule.place.clone().error(error)),
        };
        match rule.pinned() {
            Ok(pinned) => self.keys.extend(pinned.into_iter().map(|pin| (path.clone(), pin))),
            Err(error) => findings.add(Rule::Invalid, error),
        }
        let end = certificate.not_after();
        if end.duration_since(Timestamp::now()) < NEAR_EXPIRY {
            let problem = format!(
                "nothing can be sealed with {} after {end}: run `tenantseal cert --pin` again",
                path.display()
            );
            findings.add(Rule::CertificateExpiry, rule.place.clone().error(problem));
        }
    }

    pub fn check(&mut self, object: &Object, sealed: &SealedSecret, findings: &mut Findings) {
        let id = sealed.controller_id().and_then(|id| id.parse::<ControllerId>().ok());
        let rule = self.rule_for(object, sealed, id.as_ref());
        if let Some((id, pinned)) = id.clone().zip(rule.as_ref().and_then(|rule| rule.id.clone()))
            && id != pinned
        {
            let problem = format!("it is for controller {id}, but {pinned} is pinned for it");
            let label = ["metadata", "labels", label::CONTROLLER_ID];
            findings.at(Rule::ControllerId, object, &label, problem);
        }
        let mut rules = Vec::from_iter(rule);
        if !object.stream.source.is_file() {
            rules.extend(self.rules_of_any_path(sealed, id.as_ref()));
        }
        let keys = rules.iter().filter_map(|rule| self.keys.get(rule.certificate.as_ref()?));
        let pinned: Vec<_> = keys.clone().map(|pin| pin.key.to_string()).unique().collect();
        let opening = keys.clone().flat_map(Pinned::all).map(|key| key.to_string()).collect_vec();
        let lists = self
            .recipients
            .iter()
            .filter(|(list, _)| rules.iter().any(|rule| rule.recipients == *list));
        let sets = lists.map(|(_, keys)| keys);
        let pins = keys.chain(sets.clone().flatten()).collect_vec();
        let is_older = |key: Fingerprint| {
            pins.iter().all(|pin| pin.key != key) && pins.iter().any(|pin| pin.opens(&key))
        };
        let hinted = sealed.sealed_with().filter_map(|key| key.parse().ok());
        self.with_older_key += usize::from(hinted.chain(age_recipients(sealed)).any(is_older));
        // Of the rules that a stream's object may be under, the one that it fits best.
        let against_recipients = sets.map(|set| against(set, sealed)).min_by_key(Vec::len);
        let of_age = age_recipients(sealed).iter().map(ToString::to_string).collect_vec();
        if let Some(problems) =
            against_recipients.filter(|_| pinned.is_empty() || !of_age.is_empty())
        {
            for (rule, item, problem) in problems {
                findings.at(rule, object, &["spec", "encryptedData", item], problem);
            }
            return;
        }
        if pinned.is_empty() || !of_age.is_empty() {
            self.unpinned += 1;
        }
        if pinned.is_empty() || envelope_kinds(sealed).into_iter().eq([EnvelopeKind::Age]) {
            return;
        }
        self.without_hint += usize::from(sealed.sealed_with().next().is_none());
        if let Some(other) =
            sealed.sealed_with().find(|key| opening.iter().chain(&of_age).all(|pin| pin != key))
        {
            let pinned = pinned.join(" or ");
            let problem = format!(
                "sealed with key {other:.64}, but {pinned} is pinned: run `tenantseal re-encrypt`, \
                 or pin again from the cluster, which also lists the keys that still open"
            );
            let hint = ["metadata", "annotations", annotation::SEALED_WITH];
            findings.at(Rule::OtherKey, object, &hint, problem);
        }
    }

    /// The rule for its id; with none, the rule that sealing it afresh would follow.
    fn rule_for(
        &mut self,
        object: &Object,
        sealed: &SealedSecret,
        id: Option<&ControllerId>,
    ) -> Option<config::Rule> {
        let (config, file) = self.finder.config(object.stream.source.path.as_deref()).ok()??;
        let namespace = namespace_of(sealed);
        let rule = |id| config.rule_for(&file, namespace, id).ok().flatten().cloned();
        // A stream has lost the path that its objects' rules may ask for.
        let is_known = config.rules.iter().any(|rule| rule.id.as_ref() == id);
        rule(id).or_else(|| (!is_known || object.stream.source.is_file()).then(|| rule(None))?)
    }

    /// A stream may have been built from any folder.
    fn rules_of_any_path(
        &mut self,
        sealed: &SealedSecret,
        id: Option<&ControllerId>,
    ) -> Vec<config::Rule> {
        let Ok(Some((config, _))) = self.finder.config(None) else { return Vec::new() };
        let namespace = namespace_of(sealed);
        let by_path = config.rules.iter().filter(|rule| !rule.paths.written.is_empty());
        let elsewhere = config.rule_for(Path::new(""), namespace, id).ok().flatten();
        by_path.filter(|rule| rule.fit(namespace, id).is_some()).chain(elsewhere).cloned().collect()
    }

    pub fn unproven(&self) -> impl Iterator<Item = String> {
        let causes = [
            (self.unpinned, "no certificate is pinned for them"),
            (self.without_hint, "they do not name their key"),
            (
                self.with_older_key,
                "it is an older one, which opened when the pin was made; `tenantseal cert --check` asks the cluster",
            ),
        ];
        let causes = causes.into_iter().filter(|(count, _)| *count > 0);
        causes.map(|(count, cause)| format!("the key of {count} SealedSecret(s), since {cause}"))
    }
}

/// How the values differ from those that are sealed to the pinned recipients, or older keys of theirs. Each
/// difference is named once, for the first item that has it.
fn against<'a>(pinned: &[Pinned], sealed: &'a SealedSecret) -> Vec<(Rule, &'a str, String)> {
    const FIX: &str = "run `tenantseal re-encrypt` with --key or --from-cluster";
    let rsa = ciphertexts(sealed).filter(|(_, text)| EnvelopeKind::of(text) == EnvelopeKind::Rsa);
    let mut found = Vec::from_iter(rsa.map(|(item, _)| {
        (Rule::MissingRecipient, item, "is not an age value, but recipients are pinned".to_owned())
    }));
    for (item, envelope) in age_values(sealed) {
        let named = envelope.named_keys();
        found.extend(pinned.iter().filter(|pin| !named.iter().any(|key| pin.opens(key))).map(
            |Pinned { key, .. }| {
                (
                    Rule::MissingRecipient,
                    item,
                    format!("is not sealed to the pinned recipient {key}"),
                )
            },
        ));
        found.extend(named.iter().filter(|key| !pinned.iter().any(|pin| pin.opens(key))).map(
            |key| (Rule::OtherKey, item, format!("is sealed to key {key}, which is not pinned")),
        ));
    }
    let distinct = found.into_iter().unique_by(|(_, _, problem)| problem.clone());
    distinct.map(|(rule, item, problem)| (rule, item, format!("{item} {problem}: {FIX}"))).collect()
}

fn namespace_of(sealed: &SealedSecret) -> Option<&str> {
    let own = sealed.metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
    own.or(sealed.spec.template.metadata.namespace.as_deref())
}

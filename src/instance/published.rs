//! What an instance publishes: the entries of its ConfigMaps.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;

use super::claim::Holder;
use super::flag_values::parse_namespace_list;
use super::joining::Answers;
use super::settings::Coverage;
use crate::api::{KeyringRef, Namespace, NamespaceList, ObjectName, StringMap, split_list};
use crate::crypto::{AgeRecipient, Certificate, EnvelopeKind, Fingerprint, Recipient};

/// The entry that lists namespaces, in home's record and in the ConfigMap that
/// `--watch-namespaces-from` names.
pub const NAMESPACES_ENTRY: &str = "namespaces";
const CERTIFICATE_ENTRY: &str = "cert.pem";
const RECIPIENT_ENTRY: &str = "recipient";
/// The entries that people seal with.
pub const OFFER_ENTRIES: [&str; 2] = [CERTIFICATE_ENTRY, RECIPIENT_ENTRY];
const FINGERPRINTS: &str = "fingerprints";
const LOST: &str = "lost";
const RETIRED: &str = "retired";
const REPLACED: &str = "replaced";
const REPORTED_IN: &str = "reported-in";
/// `<home>/<id>`. Only a controller writes it. The first release's chart sets `home` and
/// `controller-id`, so another team's manifests could overwrite those.
const HOLDER: &str = "holder";
const HOME: &str = "home";
const CONTROLLER_ID: &str = "controller-id";
const SERVICE: &str = "service";
const KEYRING: &str = "keyring";
const VERSION: &str = "version";
const SETTINGS: &str = "settings";
const JOINED: &str = "joined";
const JOIN_NAMESPACES: &str = "join-namespaces";
const JOINS: &str = "joins";
const WHOLE_CLUSTER: &str = "*";

/// The content of a claim. That on an id is also the instance's record; that on unlabelled objects
/// has only a holder. An entry that is absent or malformed reads as none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    pub holder: Holder,
    pub keys: KeyRecord,
    pub service: Option<ObjectName>,
    pub keyring: Option<KeyringRef>,
    /// This and the next two are only in home, and the first release has none of them.
    pub version: Option<String>,
    /// A JSON list of arguments.
    pub settings: Option<String>,
    pub namespaces: Option<Coverage>,
    /// Only in home. Apart from `namespaces`, whose records are believed about keys.
    pub joined: BTreeSet<Namespace>,
    /// This and the next are only in the namespace of `--join-from`.
    pub join_namespaces: Option<NamespaceList>,
    pub joins: Answers,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyRecord {
    pub certificate: Option<Certificate>,
    pub recipient: Option<AgeRecipient>,
    /// The keys that the instance has, newest first. The age keys come before all others, because
    /// what follows the certificate's key counts as replaced by it.
    pub opening: Vec<Fingerprint>,
    /// Keys that it once published, and that are now neither in the keyring nor retired.
    pub lost: BTreeSet<Fingerprint>,
    /// Keys that it has seen retired. This outlasts a rollback of the keyring, and erases nothing.
    pub retired: BTreeSet<Fingerprint>,
    /// Keys that a newer one has taken over from. Left out while the certificate tells as much.
    pub replaced: Option<BTreeSet<Fingerprint>>,
    /// Only in home: for a key that the keyring does not bear out, the namespace that told of it.
    pub reported_in: BTreeMap<Fingerprint, Namespace>,
}

impl Published {
    pub fn of(config_map: &ConfigMap) -> Self {
        config_map.data.as_ref().map(Self::read).unwrap_or_default()
    }

    pub fn read(data: &StringMap) -> Self {
        let text = |name: &str| data.get(name).map(|text| text.trim());
        let (home, id) = match text(HOLDER).and_then(|holder| holder.split_once('/')) {
            Some((home, id)) => (Some(home), Some(id)),
            None => (text(HOME), text(CONTROLLER_ID)),
        };
        let coverage = |text| match text {
            WHOLE_CLUSTER => Some(Coverage::WholeCluster),
            list => parse_namespace_list(list).ok().map(Coverage::Listed),
        };
        let keys = KeyRecord {
            certificate: text(CERTIFICATE_ENTRY)
                .and_then(|pem| Certificate::from_pem(pem.as_bytes()).ok()),
            recipient: parsed(text(RECIPIENT_ENTRY)),
            opening: fingerprints(text(FINGERPRINTS)),
            lost: fingerprints(text(LOST)),
            retired: fingerprints(text(RETIRED)),
            replaced: text(REPLACED).map(Some).map(fingerprints),
            reported_in: split_list(text(REPORTED_IN).unwrap_or_default())
                .tuples()
                .filter_map(|(key, namespace)| key.parse().ok().zip(namespace.parse().ok()))
                .collect(),
        };
        Self {
            holder: Holder { home: parsed(home), id: parsed(id) },
            keys,
            service: parsed(text(SERVICE)),
            keyring: parsed(text(KEYRING)),
            version: text(VERSION).map(str::to_owned),
            settings: text(SETTINGS).map(str::to_owned),
            namespaces: text(NAMESPACES_ENTRY).and_then(coverage),
            joined: parse_namespace_list(text(JOINED).unwrap_or_default()).unwrap_or_default(),
            join_namespaces: text(JOIN_NAMESPACES).and_then(|list| NamespaceList::parse(list).ok()),
            joins: Answers::read(text(JOINS).unwrap_or_default()),
        }
    }

    pub fn entries(&self) -> StringMap {
        let (Holder { home, id }, keys) = (&self.holder, &self.keys);
        let if_any = |text: String| Some(text).filter(|text| !text.is_empty());
        let reports = keys.reported_in.iter().map(|(key, namespace)| format!("{key} {namespace}"));
        let coverage = |coverage: &Coverage| match coverage {
            Coverage::Listed(namespaces) => lines(namespaces),
            Coverage::WholeCluster => WHOLE_CLUSTER.to_owned(),
        };
        [
            (CERTIFICATE_ENTRY, keys.certificate.as_ref().map(|it| it.pem().to_owned())),
            (RECIPIENT_ENTRY, keys.recipient.as_ref().map(|it| format!("{it}\n"))),
            (FINGERPRINTS, if_any(lines(&keys.opening))),
            (LOST, if_any(lines(&keys.lost))),
            (RETIRED, if_any(lines(&keys.retired))),
            (REPLACED, keys.replaced.as_ref().map(lines)),
            (REPORTED_IN, if_any(lines(reports))),
            (HOLDER, home.as_ref().zip(id.as_ref()).map(|(home, id)| format!("{home}/{id}"))),
            (HOME, home.as_ref().map(ToString::to_string)),
            (CONTROLLER_ID, id.as_ref().map(ToString::to_string)),
            (SERVICE, self.service.as_ref().map(ToString::to_string)),
            (KEYRING, self.keyring.as_ref().map(ToString::to_string)),
            (VERSION, self.version.clone()),
            (SETTINGS, self.settings.clone()),
            (NAMESPACES_ENTRY, self.namespaces.as_ref().map(coverage)),
            (JOINED, if_any(lines(&self.joined))),
            (JOIN_NAMESPACES, self.join_namespaces.as_ref().map(ToString::to_string)),
            (JOINS, if_any(self.joins.to_string())),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
    }
}

impl KeyRecord {
    /// Every key that values may have been sealed with.
    pub fn listed_keys(&self) -> impl Iterator<Item = &Fingerprint> {
        self.opening.iter().chain(&self.lost)
    }

    pub fn offer(&self, kind: EnvelopeKind) -> Option<Recipient> {
        match kind {
            EnvelopeKind::Rsa => self.certificate.clone().map(Into::into),
            EnvelopeKind::Age => self.recipient.clone().map(Into::into),
        }
    }

    pub fn offered(&self, kind: EnvelopeKind) -> Option<Fingerprint> {
        match kind {
            EnvelopeKind::Rsa => self.certificate.as_ref().map(Certificate::fingerprint),
            EnvelopeKind::Age => self.recipient.as_ref().map(AgeRecipient::fingerprint),
        }
    }

    /// The keys that are on offer, of any kind.
    pub fn offers(&self) -> Vec<Fingerprint> {
        EnvelopeKind::ALL.into_iter().filter_map(|kind| self.offered(kind)).collect()
    }

    /// The keys that a newer one has taken over from, as the record says or implies.
    pub fn replaced_keys(&self) -> BTreeSet<Fingerprint> {
        let mut replaced = self.replaced.clone().unwrap_or_default();
        let position = |offered| self.opening.iter().position(|key| *key == offered);
        match self.offered(EnvelopeKind::Rsa).and_then(position) {
            Some(index) => replaced.extend(self.listed_keys().skip(index + 1)),
            // The first release withheld its certificate, and did not say for which key.
            None if self.replaced.is_none() => {
                replaced.extend(self.opening.iter().skip(usize::from(self.lost.is_empty())));
            }
            None => {}
        }
        if self.recipient.is_some() {
            replaced.extend(&self.lost);
        }
        replaced
    }

    /// The same knowledge, with nothing on offer.
    pub fn without_offers(&self) -> Self {
        let replaced = Some(self.replaced_keys());
        Self { certificate: None, recipient: None, replaced, ..self.clone() }
    }

    /// The record after `key` was retired with no controller there to say so.
    pub fn with_retired(&self, key: Fingerprint) -> Self {
        let mut record = self.clone();
        if self.offers().contains(&key) {
            record.replaced = Some(self.replaced_keys());
            record.certificate.take_if(|certificate| certificate.fingerprint() == key);
            record.recipient.take_if(|recipient| recipient.fingerprint() == key);
        }
        record.retired.insert(key);
        record
    }
}

fn parsed<T: std::str::FromStr>(text: Option<&str>) -> Option<T> {
    text?.parse().ok()
}

fn fingerprints<C: FromIterator<Fingerprint>>(text: Option<&str>) -> C {
    split_list(text.unwrap_or_default()).filter_map(|word| word.parse().ok()).collect()
}

fn lines(items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::test_keys::{age_pair, pair};

    #[test]
    fn every_entry_reads_back() {
        let [a, b, c] = [0, 1, 2].map(|index| pair(index).0.fingerprint());
        let dev: Namespace = "dev".parse().unwrap();
        let published = Published {
            holder: Holder::new(&"red".parse().unwrap(), &"home".parse().unwrap()),
            keys: KeyRecord {
                certificate: Some(pair(0).1),
                recipient: Some(age_pair(0).1),
                opening: vec![a],
                lost: [b].into(),
                retired: [c].into(),
                replaced: Some([].into()),
                reported_in: [(b, dev.clone())].into(),
            },
            service: "tenantseal-red".parse().ok(),
            keyring: "home/keys".parse().ok(),
            version: Some("1.2.3".into()),
            settings: Some("[]".into()),
            namespaces: Some(Coverage::Listed([dev].into())),
            ..Published::default()
        };
        assert_eq!(Published::read(&published.entries()), published);
        assert_eq!(Published::default().entries(), StringMap::new());
    }

    #[test]
    fn manifests_that_set_home_do_not_move_a_claim_that_a_controller_wrote() {
        let us = Holder::new(&"red".parse().unwrap(), &"first".parse().unwrap());
        let mut entries = Published { holder: us.clone(), ..Published::default() }.entries();
        entries.insert(HOME.into(), "second".into());
        assert!(Published::read(&entries).holder.is(&us));
        entries.remove(HOLDER);
        assert!(Published::read(&entries).holder.is_rival_of(&us));
    }
}

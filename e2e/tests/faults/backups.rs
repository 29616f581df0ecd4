//! Whether every replica could have been killed, and home deleted, at any instant. The proxy has
//! seen each version of the backup outside home, so each is tried with its identity and nothing else.

use tenantseal_e2e::*;

use crate::instance::Instance;
use crate::journal::{Exchange, Journal};
use crate::keys::{Key, fails_to_open};

pub fn check(s: &Scenario, instance: &Instance, journal: &Journal) -> Vec<String> {
    let (keys, shared, name) =
        (instance.live_keys(), instance.tenant.ns("shared"), instance.backup_name());
    let exchanges = journal.exchanges();
    let is_version = |it: &&Exchange| {
        it.method == "PUT"
            && it.succeeded()
            && it.target.namespace == shared
            && it.subject() == name
    };
    let versions = Vec::from_iter(exchanges.iter().filter(is_version));
    let lists = |backup: &Value, key: &Key| {
        text(&backup["data"]["fingerprints"]).contains(&key.fingerprint)
    };
    let mut findings = Vec::new();
    let mut must_open = |backup: &Value, keys: &[Key], which: &dyn std::fmt::Display| {
        let file = s.write("backup.age", text(&backup["data"][WRAPPED_ITEM]));
        let failure = fails_to_open(s, &[&file, &instance.backup_key.identity_file], keys);
        findings.extend(failure.map(|failure| format!("backup: {which} lacks a key: {failure}")));
    };
    for version in &versions {
        // Not simply the one before it: a restore of etcd takes the backup back too.
        let replaced = versions.iter().rfind(|it| {
            it.received_at < version.received_at
                && it.reply["metadata"]["resourceVersion"]
                    == version.sent["metadata"]["resourceVersion"]
        });
        let is_owed = |key: &&Key| {
            lists(&version.reply, key) || replaced.is_some_and(|it| lists(&it.reply, key))
        };
        let owed = Vec::from_iter(keys.iter().filter(is_owed).cloned());
        if !owed.is_empty() {
            must_open(&version.reply, &owed, version);
        }
    }
    must_open(&s.admin().get(Kind::CONFIG_MAP, shared, &name), &keys, &"the last one");
    for key in &keys {
        let offers = |it: &&Exchange| {
            ["cert.pem", "recipient"].iter().any(|entry| it.sent["data"][entry] == key.public)
        };
        let first = exchanges.iter().filter(offers).min_by_key(|it| it.received_at).unwrap();
        if !versions.iter().any(|it| it.received_at < first.received_at && lists(&it.reply, key)) {
            findings.push(format!(
                "backup: {} was offered before it was in one: {first}",
                key.fingerprint
            ));
        }
    }
    findings
}

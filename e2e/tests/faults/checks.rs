//! What must be true after the storm. Each finding starts with the name of its check.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tenantseal_e2e::*;

use crate::instance::{Instance, WATCH_TIMEOUT};
use crate::journal::{Exchange, Journal, Target};
use crate::keys::{fails_to_open, is_recipient_of, stored_in};
use crate::workload::{Slot, Workload, version};

/// Longer than the longest backoff of one object.
pub const TIME_TO_SETTLE: Duration = Duration::from_secs(75);
/// Long enough for every watch to be replaced, a stalled one too.
const QUIET: Duration = WATCH_TIMEOUT.saturating_add(Duration::from_millis(1200));

pub fn of_the_end_state(
    s: &Scenario,
    instances: &mut [Instance; 2],
    workload: &Workload,
    journal: &Journal,
) -> Vec<String> {
    journal.note("the storm is over".into());
    let deadline = Instant::now() + TIME_TO_SETTLE;
    let mut findings = within(2 * TIME_TO_SETTLE, "the checks", || {
        let is_late = Instant::now() > deadline;
        let recent_write = || journal.writes_since(Instant::now() - QUIET, |_| true).pop();
        let mut findings = Vec::new();
        if is_late || recent_write().is_none() {
            findings.extend(workload.slots.iter().filter_map(|slot| secret_is_latest(s, slot)));
            findings.extend(instances.iter().filter_map(|one| keys_are_published(s, one)));
            findings.extend(instances.iter().filter_map(|one| one.copies_are_latest(s)));
        }
        findings.extend(recent_write().map(|write| format!("quiet: writes go on, as {write}")));
        if is_late || findings.is_empty() { Ok(findings) } else { Err(findings.join("\n")) }
    });
    findings.extend(instances.iter().flat_map(|instance| keys_open(s, instance)));
    if findings.is_empty() {
        findings.extend(successors_write_nothing(s, instances, journal));
    }
    findings
}

pub fn of_the_history(
    s: &Scenario,
    instances: &[Instance; 2],
    workload: &Workload,
    journal: &Journal,
) -> Vec<String> {
    let mut findings = workload.findings.clone();
    findings.extend(instances.iter().filter_map(|one| one.squatters_have_nothing(s)));
    findings.extend(foreign_secrets_are_unchanged(s, workload));
    let exchanges = journal.exchanges();
    findings.extend(statuses_follow_secrets(&exchanges, workload));
    findings.extend(tenants_keep_apart(&exchanges, instances, workload));
    findings
}

fn secret_is_latest(s: &Scenario, slot: &Slot) -> Option<String> {
    let finding = |what: &str| Some(format!("latest: {}/{} {what}", slot.namespace, slot.name));
    let secret = s.admin().find(Kind::SECRET, &slot.namespace, &slot.name).unwrap_or_default();
    let (metadata, owner) = (&secret["metadata"], &secret["metadata"]["ownerReferences"][0]["uid"]);
    let Some(wanted) = &slot.sealed else {
        // The garbage collector takes one that has an owner.
        let is_orphan =
            !secret.is_null() && owner.is_null() && slot.foreign.is_none() && !slot.was_restored;
        return finding("has outlived its SealedSecret").filter(|_| is_orphan);
    };
    let sealed = s.admin().get(Kind::SEALED_SECRET, &slot.namespace, &slot.name);
    let reason = if slot.foreign.is_some() { "NotManaged" } else { "Unsealed" };
    let synced = condition(&sealed, "Synced");
    let receipt =
        format!("secret={}@{} ", text(&metadata["uid"]), text(&metadata["resourceVersion"]));
    if synced["reason"] != reason
        || sealed["status"]["observedGeneration"] != sealed["metadata"]["generation"]
    {
        finding(&format!("is not {reason} at its generation: {synced}"))
    } else if slot.foreign.is_some() {
        None
    } else if values_of(&secret) != wanted.items {
        finding("does not hold the latest values")
    } else if *owner != sealed["metadata"]["uid"] {
        finding("is not owned by its SealedSecret")
    } else {
        finding("has a stale receipt")
            .filter(|_| !text(&condition(&sealed, "Receipt")["message"]).contains(&receipt))
    }
}

/// Every namespace lists just the keys of the keyring, none as lost, and offers the one that seals.
fn keys_are_published(s: &Scenario, instance: &Instance) -> Option<String> {
    let (keyring, id) = (instance.keyring(s), &instance.tenant.id);
    let stored = stored_in(&keyring);
    if !instance.is_whole(&keyring) || !stored.is_disjoint(&instance.retired) {
        return Some(format!("keys: the keyring of {id} lacks a key, or has a retired one"));
    }
    instance.namespaces().into_iter().find_map(|namespace| {
        let published = s.admin().find(Kind::CONFIG_MAP, namespace, &instance.tenant.name());
        let data = &published.unwrap_or_default()["data"];
        let listed: BTreeSet<_> = text(&data["fingerprints"]).lines().map(str::to_owned).collect();
        let offers = text(&data["cert.pem"]).as_bytes() == values_of(&keyring)["tls.crt"]
            && is_recipient_of(&keyring, text(&data["recipient"]));
        (listed != stored || !data["lost"].is_null() || !offers)
            .then(|| format!("keys: {id} stores {stored:?}, and {namespace} says {data}"))
    })
}

/// With the stored keyring alone, and nothing that a controller remembers.
fn keys_open(s: &Scenario, instance: &Instance) -> Option<String> {
    let keyring = s.write("keyring.json", instance.keyring(s).to_string());
    let failure = fails_to_open(s, &[&keyring], &instance.live_keys())?;
    Some(format!("keys: not all that {} published open: {failure}", instance.tenant.id))
}

/// A new process has no backoff, behind which an endless repair could look quiet.
fn successors_write_nothing(
    s: &Scenario,
    instances: &mut [Instance; 2],
    journal: &Journal,
) -> Option<String> {
    for instance in instances.iter_mut() {
        (0..2).filter_map(|replica| instance.take_running(replica)).for_each(|old| old.stop());
    }
    let since = Instant::now();
    journal.note("successors start".into());
    instances.iter_mut().for_each(|instance| instance.revive(0));
    for instance in instances.iter() {
        let ((_, successor), joined) =
            (instance.running().next()?, instance.joined(s).len() as f64);
        eventually("a successor to go through its namespaces", || {
            let metrics = successor.metrics();
            metrics.get("tenantseal_namespace_state", &[("state", "serving")]) == Some(2.0 + joined)
                && metrics.get("tenantseal_copies", &[("state", "copied")]) == Some(1.0 + joined)
                && metrics.get("tenantseal_queue_depth", &[]).unwrap_or_default() == 0.0
        });
    }
    // A renewal that was asked for may still have been on its way, so keys are left out.
    let is_object =
        |target: &Target| target.resource != "configmaps" && !target.namespace.ends_with("-system");
    journal
        .writes_since(since, is_object)
        .pop()
        .map(|write| format!("quiet: a successor wrote {write}"))
}

fn foreign_secrets_are_unchanged(s: &Scenario, workload: &Workload) -> Vec<String> {
    let is_changed = |slot: &&Slot| {
        slot.foreign
            .as_ref()
            .is_some_and(|foreign| s.find_secret(foreign).as_ref() != Some(foreign))
    };
    let changed = workload.slots.iter().filter(is_changed).map(|slot| slot.path(Kind::SECRET));
    changed.map(|path| format!("foreign: {path} was changed")).collect()
}

/// Each generation has values of its own, so a Secret that holds them was written for it.
fn statuses_follow_secrets(exchanges: &[Exchange], workload: &Workload) -> Vec<String> {
    let secrets: Vec<_> = exchanges
        .iter()
        .filter(|exchange| exchange.target.resource == "secrets" && exchange.succeeded())
        // A dry run's reply has no version.
        .filter(|exchange| exchange.reply["metadata"]["resourceVersion"].is_string())
        .map(|exchange| (exchange.answered_at, values_of(&exchange.reply)))
        .collect();
    let is_true = |Exchange { sent, .. }: &&Exchange| {
        condition(sent, "Synced")["status"] == "True"
            && sent["metadata"]["annotations"][COPY_TO].is_null()
    };
    let claims: Vec<_> = exchanges.iter().filter(is_true).collect();
    assert!(!claims.is_empty(), "the proxy saw no status");
    let is_early = |claim: &&Exchange| {
        let Exchange { sent, received_at, .. } = claim;
        let meanings = &workload.history
            [&version(&sent["metadata"]["uid"], &sent["status"]["observedGeneration"])];
        !secrets.iter().any(|(at, values)| at < received_at && meanings.contains(values))
    };
    claims
        .into_iter()
        .filter(is_early)
        .map(|claim| format!("order: True before its Secret: {claim}"))
        .collect()
}

/// Refused requests count too: RBAC is not what is under test.
fn tenants_keep_apart(
    exchanges: &[Exchange],
    instances: &[Instance; 2],
    workload: &Workload,
) -> Vec<String> {
    let is_own = |exchange: &Exchange| {
        let user = instances.iter().position(|one| one.tenant.id == exchange.sender).unwrap();
        let (instance, Target { namespace, resource, .. }) = (&instances[user], &exchange.target);
        let name = exchange.subject();
        let label = &exchange.reply["metadata"]["labels"]["tenantseal.dev/controller-id"];
        let wrote_status = resource == "sealedsecrets" && exchange.reply["kind"] == "SealedSecret";
        (instance.namespaces().contains(&namespace.as_str()) || instance.hosts(namespace))
            && ([
                "",
                &instance.tenant.name(),
                &instance.source_name(),
                &instance.backup_name(),
                name_of(&instance.old_backup),
            ]
            .contains(&name)
                || workload.slot_of(namespace, name).is_some_and(|slot| slot.users.contains(&user)))
            && (!wrote_status || *label == exchange.sender)
    };
    let strays = exchanges.iter().filter(|exchange| !is_own(exchange));
    strays.map(|stray| format!("apart: {stray}")).collect()
}

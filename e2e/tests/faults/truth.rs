//! No status stays True while its Secret is wrong. During the storm a controller may be down or
//! blind, so this is checked afterwards, with healthy controllers and faults that do not end.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use fastrand::Rng;
use tenantseal_e2e::*;

use crate::admission::{Admissions, Misdeed};
use crate::checks::TIME_TO_SETTLE;
use crate::instance::Instance;
use crate::proxy::Struck;
use crate::storm::Fault;
use crate::workload::{Slot, Workload};

/// A status is rightly True for a moment after each repair, so one sample would prove little.
const SAMPLES_IN_A_ROW: usize = 5;

/// Returns the faults that it used, and its findings.
pub fn check(
    s: &Scenario,
    instances: &[Instance; 2],
    workload: &mut Workload,
    admissions: &Admissions,
    rng: &mut Rng,
) -> (Vec<(Fault, Struck)>, Vec<String>) {
    let [[_, red, shared], [_, blue, _]] = instances.each_ref().map(Instance::namespaces);
    let mut namespaces = [red, blue, shared];
    rng.shuffle(&mut namespaces);
    let victims = namespaces.map(|namespace| workload.make_plain(namespace, instances));
    let victims @ [mutated, denied, contested] = victims.map(|index| &workload.slots[index]);
    for slot in victims {
        eventually("a victim to be synced", || {
            look(s, slot) == Seen { is_true: true, is_right: true }
        });
    }
    let drift = |slot: &Slot| {
        let patch = json!({"stringData": {"password": s.unique("drift")}});
        s.admin().request("PATCH", &slot.path(Kind::SECRET), &patch).success();
    };

    let rival = Rival::start(s.admin(), &contested.namespace, &contested.name);
    let hung = admissions.misbehave(&denied.namespace, Misdeed::Hang);
    drift(denied);
    eventually("a repair to hang", || hung.load(SeqCst));
    let mutation = if rng.bool() { Misdeed::ChangeItem } else { Misdeed::RemoveItem };
    let struck = vec![
        (Fault::HangingWebhook, hung),
        (Fault::MutatingWebhook, admissions.misbehave(&mutated.namespace, mutation)),
        (Fault::DenyingWebhook, admissions.misbehave(&denied.namespace, Misdeed::Deny)),
    ];
    [mutated, denied].into_iter().for_each(drift);

    let deadline = Instant::now() + TIME_TO_SETTLE;
    let findings = victims.into_iter().filter(|slot| !admits_by(deadline, s, slot));
    let findings = findings.map(|Slot { namespace, name, .. }| {
        format!("truth: {namespace}/{name} stays True while its Secret is wrong")
    });
    let findings = findings.collect();
    drop(rival);
    (struck, findings)
}

#[derive(PartialEq)]
struct Seen {
    is_true: bool,
    is_right: bool,
}

fn look(s: &Scenario, slot: &Slot) -> Seen {
    let sealed = s.admin().get(Kind::SEALED_SECRET, &slot.namespace, &slot.name);
    let values = s.find_secret(&sealed).as_ref().map(values_of);
    Seen {
        is_true: ["Synced", "Ready"]
            .iter()
            .any(|kind| condition(&sealed, kind)["status"] == "True"),
        is_right: values.as_ref() == slot.sealed.as_ref().map(|applied| &applied.items),
    }
}

fn admits_by(deadline: Instant, s: &Scenario, slot: &Slot) -> bool {
    let mut in_a_row = 0;
    within(2 * TIME_TO_SETTLE, "a truthful status", || {
        let admits = look(s, slot) == Seen { is_true: false, is_right: false };
        in_a_row = if admits { in_a_row + 1 } else { 0 };
        match in_a_row {
            SAMPLES_IN_A_ROW => Ok(true),
            0 if Instant::now() > deadline => Ok(false),
            _ => Err(String::new()),
        }
    })
}

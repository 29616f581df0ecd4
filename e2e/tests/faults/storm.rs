//! The faults. Each step starts one and ends those whose time is up, so several overlap.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fastrand::Rng;
use tenantseal_e2e::*;

use crate::admission::{Admissions, Misdeed};
use crate::cluster::Member;
use crate::instance::{Instance, Replica};
use crate::journal::Journal;
use crate::keys::stored_in;
use crate::proxy::{Harm, Struck};
use crate::workload::{Slot, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    Pause,
    RestartApiServer,
    Compact,
    Revoke,
    FillQuota,
    DeleteKeyring,
    RollBackKeyring,
    Conflict,
    Throttle,
    ServerError,
    StallWatches,
    LoseReplies,
    Retire,
    RestoreEtcd,
    MutatingWebhook,
    DenyingWebhook,
    HangingWebhook,
    RivalWriter,
    RestoreWithoutOwners,
    OpenPreview,
    DeletePreview,
    Squat,
    DriftCopy,
}

impl Fault {
    pub const ALL: [Self; 25] = [
        Self::Kill,
        Self::Terminate,
        Self::Pause,
        Self::RestartApiServer,
        Self::Compact,
        Self::Revoke,
        Self::FillQuota,
        Self::DeleteKeyring,
        Self::RollBackKeyring,
        Self::Conflict,
        Self::Throttle,
        Self::ServerError,
        Self::StallWatches,
        Self::LoseReplies,
        Self::Retire,
        Self::RestoreEtcd,
        Self::MutatingWebhook,
        Self::DenyingWebhook,
        Self::HangingWebhook,
        Self::RivalWriter,
        Self::RestoreWithoutOwners,
        Self::OpenPreview,
        Self::DeletePreview,
        Self::Squat,
        Self::DriftCopy,
    ];
}

/// What a fault through the proxy is aimed at.
const AIMS: [&[&str]; 5] = [
    &["secrets"],
    &["sealedsecrets"],
    &["secrets", "sealedsecrets", "configmaps", "events"],
    &["secrets", "configmaps"],
    &["leases", "secrets"],
];
/// A fault that cannot strike, such as pausing a dead replica, is drawn again this many times.
const REDRAWS: usize = 3;

enum Card {
    /// With the redraws that it has left.
    Strike(Fault, usize),
    /// For [`Fault::RestoreEtcd`].
    TakeSnapshot,
}

/// What undoes a lasting fault.
#[derive(Clone, Debug, PartialEq)]
enum Remedy {
    Revive { instance: usize, replica: usize },
    Grant { instance: usize, namespace: String },
    EmptyQuota { namespace: String },
    MendWebhook { namespace: String },
    StopRival,
}

/// No program can keep a key whose every copy is destroyed. So while the keyring lacks keys,
/// a replica that holds them is not ended. It may be a follower, and may suffer all else.
struct LastCopy {
    replicas: Vec<usize>,
    keys: BTreeSet<String>,
}

/// What etcd held when the snapshot was taken.
#[derive(Default)]
struct Earlier {
    slots: Vec<Slot>,
    remedies: Vec<(usize, Remedy)>,
}

pub struct Storm<'a> {
    s: &'a Scenario,
    member: &'a Member<'a>,
    admissions: &'a Admissions,
    journal: &'a Journal,
    rng: Rng,
    deck: VecDeque<Card>,
    /// With the steps that are left until each is applied.
    remedies: Vec<(usize, Remedy)>,
    last_copies: [Option<LastCopy>; 2],
    rival: Option<Rival>,
    earlier: Earlier,
    drawn: Vec<(Fault, Struck)>,
}

impl<'a> Storm<'a> {
    pub fn new(
        s: &'a Scenario,
        member: &'a Member,
        admissions: &'a Admissions,
        journal: &'a Journal,
        mut rng: Rng,
    ) -> Self {
        let of_all = [Fault::RestoreEtcd, Fault::RestartApiServer];
        let own = Fault::ALL.into_iter().chain(Fault::ALL).filter(|fault| !of_all.contains(fault));
        let mut deck: Vec<_> = own.map(|fault| Card::Strike(fault, REDRAWS)).collect();
        rng.shuffle(&mut deck);
        // At the same places in every deck, so that no seed waits long for the others.
        let quarter = deck.len() / 4;
        deck.insert(3 * quarter, Card::Strike(Fault::RestartApiServer, 0));
        deck.insert(2 * quarter, Card::Strike(Fault::RestoreEtcd, 0));
        deck.insert(quarter, Card::TakeSnapshot);
        let (remedies, last_copies, rival, earlier, drawn) = Default::default();
        let deck = deck.into();
        Self {
            s,
            member,
            admissions,
            journal,
            rng,
            deck,
            remedies,
            last_copies,
            rival,
            earlier,
            drawn,
        }
    }

    /// False once the storm is over and all that it did is undone.
    pub fn advance(&mut self, instances: &mut [Instance; 2], workload: &mut Workload) -> bool {
        // Paces the faults; nothing is waited for.
        std::thread::sleep(Duration::from_millis(self.rng.u64(..350)));
        let Some(card) = self.deck.pop_front() else {
            self.end_all_faults(instances);
            return false;
        };
        for (steps, remedy) in std::mem::take(&mut self.remedies) {
            match steps.checked_sub(1) {
                Some(steps) => self.remedies.push((steps, remedy)),
                None => self.apply(remedy, instances),
            }
        }
        let Card::Strike(fault, redraws) = card else {
            self.take_snapshot(workload);
            return true;
        };
        let (index, mut rng) = (self.rng.usize(..2), self.rng.fork());
        match self.strike(fault, index, instances, workload, &mut rng) {
            Some(struck) => self.drawn.push((fault, struck)),
            None => self.deck.extend(redraws.checked_sub(1).map(|left| Card::Strike(fault, left))),
        }
        true
    }

    /// A namespace takes seconds to go, so the storm may have ended before its name was free.
    pub fn squat_the_rest(&mut self, instances: &[Instance; 2], workload: &mut Workload) {
        for instance in instances {
            eventually("deleted previews to be gone", || !instance.is_deleting_a_preview(self.s));
            while let Some(name) = instance.squat(self.s) {
                self.journal.note(format!("Squat {name}"));
                self.drawn.push((Fault::Squat, Struck::new(true.into())));
            }
            workload.findings.extend(instance.squatters_have_nothing(self.s));
        }
    }

    /// Adds faults that were dealt elsewhere.
    pub fn count(&mut self, drawn: Vec<(Fault, Struck)>) {
        self.drawn.extend(drawn);
    }

    /// Lets `changes` reach the instance only through a fresh list. Within the storm, the next
    /// change to an object would make up for one that was missed.
    pub fn unseen_by(&mut self, instance: &Instance, changes: impl FnOnce()) {
        self.journal.note(format!("{} is blinded", instance.tenant.id));
        let stalled = instance.proxy.stall_watches(&["secrets", "sealedsecrets"]);
        changes();
        self.s.plane().compact();
        self.drawn
            .extend([(Fault::StallWatches, stalled), (Fault::Compact, Struck::new(true.into()))]);
    }

    /// Leaves out the traps that no request met.
    pub fn struck(&self) -> Vec<Fault> {
        let struck = self.drawn.iter().filter(|(_, struck)| struck.load(SeqCst));
        struck.map(|(fault, _)| *fault).collect()
    }

    fn strike(
        &mut self,
        fault: Fault,
        index: usize,
        instances: &mut [Instance; 2],
        workload: &mut Workload,
        rng: &mut Rng,
    ) -> Option<Struck> {
        let instance = &mut instances[index];
        let (replica, aim) = (rng.usize(..2), AIMS[rng.usize(..AIMS.len())]);
        let namespace = instance.namespaces()[rng.usize(..3)].to_owned();
        let (steps, requests) = (rng.usize(..6), rng.usize(1..8));
        let id = instance.tenant.id.clone();
        let note =
            |detail: &dyn std::fmt::Debug| self.journal.note(format!("{fault:?} {id} {detail:?}"));
        let trap = |harm| {
            note(&(aim, requests));
            Some(instance.proxy.trap(harm, aim, requests))
        };
        match fault {
            Fault::Conflict => return trap(Harm::Refuse(409)),
            Fault::Throttle => return trap(Harm::Refuse(429)),
            Fault::ServerError => return trap(Harm::Refuse(500)),
            Fault::LoseReplies => return trap(Harm::LoseReply),
            Fault::StallWatches => {
                note(&aim);
                return Some(instance.proxy.stall_watches(aim));
            }
            Fault::Kill | Fault::Terminate => {
                let kept = self.last_copies(index, instance);
                let replica = [replica, 1 - replica].into_iter().find(|it| !kept.contains(it))?;
                let controller = instance.take_running(replica)?;
                self.journal.note(format!("{fault:?} {}", controller.pod_name));
                assert_eq!(controller.exit_status(), None, "a controller ended by itself");
                if fault == Fault::Terminate {
                    controller.stop();
                }
                self.remedies.push((steps, Remedy::Revive { instance: index, replica }));
            }
            Fault::Pause => {
                let controller = instance.take_running(replica)?;
                note(&controller.pod_name);
                controller.signal(Signal::STOP);
                instance.replicas[replica] = Replica::Paused(controller);
                // Often for longer than the Lease lasts.
                self.remedies.push((3 * steps, Remedy::Revive { instance: index, replica }));
            }
            Fault::RestartApiServer => {
                note(&"");
                self.member.restart_api_server();
            }
            Fault::RestoreEtcd => self.restore_snapshot(instances, workload),
            Fault::Retire => workload.retire(index, instances)?,
            Fault::OpenPreview => note(&instance.open_preview(self.s)?),
            Fault::DeletePreview => note(&instance.delete_preview(self.s, rng)?),
            Fault::Squat => note(&instance.squat(self.s)?),
            Fault::DriftCopy => {
                note(&instance.drift_copy(self.s, rng)?);
                if rng.bool() {
                    instance.rotate_source(self.s, &rng.choice(instance.live_keys())?);
                }
            }
            Fault::RestoreWithoutOwners => workload.restore_without_owners()?,
            Fault::MutatingWebhook | Fault::DenyingWebhook | Fault::HangingWebhook => {
                let misdeed = match fault {
                    Fault::DenyingWebhook => Misdeed::Deny,
                    Fault::HangingWebhook => Misdeed::Hang,
                    _ if rng.bool() => Misdeed::ChangeItem,
                    _ => Misdeed::RemoveItem,
                };
                // A keyring has no item that the webhook would change.
                let first = usize::from(fault == Fault::MutatingWebhook);
                let namespace = instance.namespaces()[rng.usize(first..3)].to_owned();
                self.plan(steps, Remedy::MendWebhook { namespace: namespace.clone() })?;
                self.journal.note(format!("{misdeed:?} {namespace}"));
                let struck = self.admissions.misbehave(&namespace, misdeed);
                workload.stir(&namespace, instances);
                return Some(struck);
            }
            Fault::RivalWriter => {
                let Slot { namespace, name, .. } = rng.choice(&workload.slots)?;
                self.plan(steps, Remedy::StopRival)?;
                self.journal.note(format!("{fault:?} {namespace}/{name}"));
                self.rival = Some(Rival::start(self.s.admin(), namespace, name));
            }
            Fault::Compact => {
                note(&"");
                self.s.plane().compact();
            }
            Fault::Revoke => {
                self.plan(steps, Remedy::Grant { instance: index, namespace: namespace.clone() })?;
                self.journal.note(format!("{fault:?} {id} {namespace}"));
                instance.tenant.revoke(&namespace);
            }
            Fault::FillQuota => {
                self.plan(steps, Remedy::EmptyQuota { namespace: namespace.clone() })?;
                self.journal.note(format!("{fault:?} {namespace}"));
                self.allow_secrets(&namespace, "0");
            }
            Fault::DeleteKeyring | Fault::RollBackKeyring => {
                self.damage_keyring(fault, index, instance, rng)?;
            }
        }
        Some(Struck::new(true.into()))
    }

    /// None if the fault is in force already.
    fn plan(&mut self, steps: usize, remedy: Remedy) -> Option<()> {
        let is_new = self.remedies.iter().all(|(_, planned)| *planned != remedy);
        is_new.then(|| self.remedies.push((steps, remedy)))
    }

    fn apply(&mut self, remedy: Remedy, instances: &mut [Instance; 2]) {
        self.journal.note(format!("{remedy:?}"));
        match remedy {
            Remedy::Revive { instance, replica } => instances[instance].revive(replica),
            Remedy::Grant { instance, namespace } => instances[instance].tenant.grant(&namespace),
            Remedy::EmptyQuota { namespace } => self.allow_secrets(&namespace, "1000"),
            Remedy::MendWebhook { namespace } => self.admissions.behave(&namespace),
            Remedy::StopRival => self.rival = None,
        }
    }

    fn end_all_faults(&mut self, instances: &mut [Instance; 2]) {
        for (_, remedy) in std::mem::take(&mut self.remedies) {
            self.apply(remedy, instances);
        }
        instances.iter().for_each(|instance| instance.proxy.clear_traps());
    }

    fn take_snapshot(&mut self, workload: &Workload) {
        self.member.take_snapshot();
        self.journal.note("the snapshot is taken".into());
        let mut remedies = self.remedies.clone();
        remedies.retain(|(_, it)| matches!(it, Remedy::Grant { .. } | Remedy::EmptyQuota { .. }));
        self.earlier = Earlier { slots: workload.slots.clone(), remedies };
    }

    /// The keys made since the snapshot will live only in the replicas, so those catch up first.
    fn restore_snapshot(&mut self, instances: &mut [Instance; 2], workload: &mut Workload) {
        self.end_all_faults(instances);
        for (instance, last_copy) in instances.iter().zip(&mut self.last_copies) {
            let keys = eventually_some("both replicas to hold the whole keyring", || {
                let keyring = instance.keyring(self.s);
                let is_held =
                    instance.is_whole(&keyring) && instance.holders_of(&keyring).len() == 2;
                is_held.then(|| stored_in(&keyring))
            });
            // Either may be making another key.
            *last_copy = Some(LastCopy { replicas: vec![0, 1], keys });
        }
        workload
            .findings
            .extend(instances.iter().filter_map(|one| one.squatters_have_nothing(self.s)));
        self.member.restore_snapshot();
        self.journal.note("RestoreEtcd".into());
        let Earlier { slots, remedies } = std::mem::take(&mut self.earlier);
        self.remedies = remedies;
        workload.go_back_to(slots, instances);
    }

    /// Admission reads the status, which the controller manager is slow to set after a restart.
    fn allow_secrets(&self, namespace: &str, count: &str) {
        let hard = json!({"secrets": count});
        let quota = self.s.admin().apply(&json!({
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"namespace": namespace, "name": "secrets"},
            "spec": {"hard": hard},
        }));
        self.s.admin().patch_status(&quota, &json!({"hard": hard, "used": {"secrets": "0"}}));
    }

    /// The replicas that must live, while the keyring still lacks what they know.
    fn last_copies(&mut self, index: usize, instance: &Instance) -> Vec<usize> {
        let keyring = instance.keyring(self.s);
        let accounted_for = &stored_in(&keyring) | &instance.retired;
        self.last_copies[index]
            .take_if(|copy| copy.keys.is_subset(&accounted_for) && instance.is_whole(&keyring));
        self.last_copies[index].iter().flat_map(|copy| copy.replicas.clone()).collect()
    }

    fn damage_keyring(
        &mut self,
        fault: Fault,
        index: usize,
        instance: &Instance,
        rng: &mut Rng,
    ) -> Option<()> {
        self.last_copies(index, instance).is_empty().then_some(())?;
        let mut keyring = instance.keyring(self.s);
        let keys = stored_in(&keyring);
        let replica = rng.choice(instance.holders_of(&keyring))?;
        // Either write fails if a key was added meanwhile.
        let path = Kind::SECRET.path(namespace_of(&keyring), name_of(&keyring));
        let reply = if fault == Fault::DeleteKeyring {
            let version = json!({"resourceVersion": keyring["metadata"]["resourceVersion"]});
            self.s.admin().request("DELETE", &path, &json!({"preconditions": version}))
        } else {
            (keys != stored_in(&instance.unwrapped(instance.old_backup.clone()))).then_some(())?;
            keyring["data"] = instance.old_backup["data"].clone();
            self.s.admin().request("PUT", &path, &keyring)
        };
        (reply.status != 409).then(|| reply.success())?;
        self.journal
            .note(format!("{fault:?} {}; replica {replica} holds {keys:?}", instance.tenant.id));
        self.last_copies[index] = Some(LastCopy { replicas: vec![replica], keys });
        Some(())
    }
}

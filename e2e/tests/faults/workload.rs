//! What the tenants do, and so what the cluster must hold in the end.

use std::collections::BTreeMap;

use fastrand::Rng;
use tenantseal_e2e::*;

use crate::instance::Instance;
use crate::journal::Journal;
use crate::keys::{Key, retired_in};

pub type Items = BTreeMap<String, Vec<u8>>;

/// A name that a SealedSecret, its Secret or somebody else's Secret may have.
#[derive(Clone)]
pub struct Slot {
    pub namespace: String,
    pub name: String,
    /// The instances that it may be labelled for. Any other has no business with it.
    pub users: Vec<usize>,
    pub sealed: Option<Applied>,
    /// A Secret that belongs to neither tenant, as it was created.
    pub foreign: Option<Value>,
    /// Its Secret once came back with no owner, so it may outlive its SealedSecret.
    pub was_restored: bool,
}

#[derive(Clone)]
pub struct Applied {
    pub items: Items,
    /// The fingerprint.
    key: String,
    user: usize,
}

/// What a SealedSecret has beside its `password`.
#[derive(Default)]
struct Shape {
    has_token: bool,
    has_template: bool,
    is_immutable: bool,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    /// Creates or edits.
    Apply,
    Delete,
    Relabel,
    EditSecret,
    DeleteSecret,
    OverwriteStatus,
    /// Somebody else takes the Secret's name, or gives it back.
    Squat,
    Renew,
}

const CHANGES: [Change; 12] = {
    use Change::*;
    [
        Apply,
        Apply,
        Apply,
        Apply,
        Delete,
        Relabel,
        Relabel,
        EditSecret,
        DeleteSecret,
        OverwriteStatus,
        Squat,
        Renew,
    ]
};
const CHANGES_A_STEP: usize = 3;

pub struct Workload<'a> {
    s: &'a Scenario,
    journal: &'a Journal,
    rng: Rng,
    pub slots: Vec<Slot>,
    /// What each generation of each SealedSecret stands for, by UID and generation. After etcd is
    /// restored, a generation can come a second time.
    pub history: BTreeMap<(String, i64), Vec<Items>>,
    /// The slot of each SealedSecret that there has been, by UID.
    places: BTreeMap<String, usize>,
    /// What went wrong before its eyes.
    pub findings: Vec<String>,
    pub changes: usize,
}

impl Slot {
    pub fn path(&self, kind: Kind) -> String {
        kind.path(&self.namespace, &self.name)
    }
}

impl<'a> Workload<'a> {
    pub fn begin(
        s: &'a Scenario,
        instances: &[Instance; 2],
        journal: &'a Journal,
        rng: Rng,
    ) -> Self {
        let [[_, red, shared], [_, blue, _]] = instances.each_ref().map(Instance::namespaces);
        let groups: [(&str, &str, &[usize]); 5] = [
            (red, "app", &[0]),
            (blue, "app", &[1]),
            (shared, "red", &[0]),
            (shared, "blue", &[1]),
            (shared, "either", &[0, 1]),
        ];
        let slots = groups.into_iter().flat_map(|(namespace, stem, users)| {
            (0..2 * users.len()).map(move |number| Slot {
                namespace: namespace.to_owned(),
                name: format!("{stem}-{number}"),
                users: users.to_vec(),
                sealed: None,
                foreign: None,
                was_restored: false,
            })
        });
        let (history, places, findings, changes) = Default::default();
        let mut workload =
            Self { s, journal, rng, slots: slots.collect(), history, places, findings, changes };
        for slot in 0..workload.slots.len() {
            if slot % 6 == 0 {
                workload.make(Change::Squat, slot, instances);
            }
            workload.make(Change::Apply, slot, instances);
        }
        instances.iter().for_each(renew_by_signal);
        workload
    }

    pub fn advance(&mut self, instances: &[Instance; 2]) {
        let mut slot = 0;
        for turn in 0..CHANGES_A_STEP {
            // Changes in quick succession to one object make the closest races.
            if turn == 0 || self.rng.bool() {
                slot = self.rng.usize(..self.slots.len());
            }
            let change = CHANGES[self.rng.usize(..CHANGES.len())];
            self.make(change, slot, instances);
        }
    }

    /// One change to each object that only this instance uses.
    pub fn change_all_of(&mut self, user: usize, instances: &[Instance; 2]) {
        for slot in 0..self.slots.len() {
            if self.slots[slot].users == [user] {
                let change = CHANGES[self.rng.usize(..CHANGES.len())];
                self.make(change, slot, instances);
            }
        }
    }

    /// Gives the first name in `namespace` new values, a Secret that can be changed and no squatter.
    pub fn make_plain(&mut self, namespace: &str, instances: &[Instance; 2]) -> usize {
        let index = self.slots.iter().position(|slot| slot.namespace == namespace).unwrap();
        if self.slots[index].foreign.is_some() {
            self.make(Change::Squat, index, instances);
        }
        let user = self.slots[index].users[0];
        let key = instances[user].live_keys().pop().unwrap();
        self.apply_as(index, user, &instances[user], &key, Shape::default());
        index
    }

    /// Makes the controllers write a Secret in `namespace`, if any name there is theirs.
    pub fn stir(&mut self, namespace: &str, instances: &[Instance; 2]) {
        let is_here = |slot: &Slot| slot.namespace == namespace && slot.foreign.is_none();
        if let Some(index) = self.slots.iter().position(is_here) {
            self.make(Change::Apply, index, instances);
        }
    }

    /// Tries to retire a key while it is in use, moves its objects to other keys, and tries again.
    pub fn retire(&mut self, user: usize, instances: &mut [Instance; 2]) -> Option<()> {
        let instance = &mut instances[user];
        let mut keys = instance.live_keys();
        // Another must be left to seal with.
        (keys.len() > 1).then_some(())?;
        let key = keys.remove(self.rng.usize(..keys.len())).fingerprint;
        let (s, id) = (self.s, &instance.tenant.id);
        self.journal.note(format!("Retire {id} {key}"));
        let attempt = || {
            instance.keys(s, &["retire", &key]).run();
            retired_in(&instance.keyring(s)).contains(&key)
        };
        let users = self.sealed_with(|used| *used == key);
        if !users.is_empty() && attempt() {
            self.findings.push(format!("keys: {key} was retired while it was in use"));
        }
        for index in users {
            let other = &keys[self.rng.usize(..keys.len())];
            self.apply_as(index, user, instance, other, Shape::default());
        }
        instance.rotate_source(s, &keys[0]);
        attempt().then(|| instance.retired.extend([key]))
    }

    /// The cluster is as it was at `earlier`. The teams seal again what needs a key retired since.
    pub fn go_back_to(&mut self, earlier: Vec<Slot>, instances: &[Instance; 2]) {
        self.slots = earlier;
        let is_retired = |key: &String| instances.iter().any(|one| one.retired.contains(key));
        for index in self.sealed_with(is_retired) {
            self.make(Change::Apply, index, instances);
        }
        instances.iter().for_each(|one| one.rotate_source(self.s, &one.live_keys()[0]));
    }

    /// Loses one object and its Secret, and restores both as Velero does.
    pub fn restore_without_owners(&mut self) -> Option<()> {
        let admin = self.s.admin();
        let index = self.rng.fork().choice(self.sealed_with(|_| true))?;
        let slot = &mut self.slots[index];
        let sealed = admin.get(Kind::SEALED_SECRET, &slot.namespace, &slot.name);
        let secret = self.s.find_secret(&sealed)?;
        secret["metadata"]["ownerReferences"].as_array()?;
        self.journal.note(format!("RestoreWithoutOwners {}/{}", slot.namespace, slot.name));
        admin.delete(&sealed);
        // The garbage collector, a controller or the quota may come between.
        admin.request("DELETE", &slot.path(Kind::SECRET), &Value::Null);
        let came_back = admin.restore_as_velero(&secret).status == 200;
        let restored = admin.restore_as_velero(&sealed).success().json();
        slot.was_restored = true;
        self.remember(index, &restored["metadata"]);
        came_back.then_some(())
    }

    fn sealed_with(&self, is_wanted: impl Fn(&String) -> bool) -> Vec<usize> {
        let uses = |index: &usize| self.slots[*index].sealed.iter().any(|it| is_wanted(&it.key));
        (0..self.slots.len()).filter(uses).collect()
    }

    fn make(&mut self, change: Change, index: usize, instances: &[Instance; 2]) {
        let (admin, slot, mut rng) = (self.s.admin(), &mut self.slots[index], self.rng.fork());
        let user = slot.sealed.as_ref().map_or(slot.users[0], |sealed| sealed.user);
        let (sealed_path, secret_path) = (slot.path(Kind::SEALED_SECRET), slot.path(Kind::SECRET));
        // The Secret may be missing, immutable, or over the quota.
        let attempt = |method: &str, path: &str, body: Value| {
            let reply = admin.request(method, path, &body);
            (![403, 404, 409, 422].contains(&reply.status)).then(|| reply.success().json())
        };
        self.journal.note(format!("{change:?} {}/{}", slot.namespace, slot.name));
        self.changes += 1;
        match change {
            Change::Renew if rng.bool() => renew_by_signal(&instances[user]),
            Change::Renew => {
                // It fails if the keyring is gone and the quota is full.
                instances[user].renew(self.s);
            }
            Change::Squat => match slot.foreign.take() {
                Some(foreign) => {
                    let version =
                        json!({"resourceVersion": foreign["metadata"]["resourceVersion"]});
                    if attempt("DELETE", &secret_path, json!({"preconditions": version})).is_none()
                    {
                        self.findings.push(format!("foreign: {secret_path} was changed"));
                    }
                }
                None => {
                    attempt("DELETE", &secret_path, Value::Null);
                    let foreign = secret(
                        &slot.namespace,
                        &slot.name,
                        &[("password", self.s.marked("foreign"))],
                    );
                    slot.foreign =
                        attempt("POST", &Kind::SECRET.collection(&slot.namespace), foreign);
                }
            },
            Change::Relabel => {
                let other = slot.users.iter().copied().find(|other| *other != user).unwrap_or(user);
                self.apply(index, other, &instances[other], &mut rng);
            }
            _ if slot.sealed.is_none() => self.apply(index, user, &instances[user], &mut rng),
            Change::Apply => self.apply(index, user, &instances[user], &mut rng),
            Change::Delete => {
                admin.request("DELETE", &sealed_path, &Value::Null).success();
                slot.sealed = None;
            }
            Change::EditSecret | Change::DeleteSecret if slot.foreign.is_some() => {
                self.changes -= 1
            }
            Change::EditSecret => {
                attempt("PATCH", &secret_path, json!({"data": {"password": "ZHJpZnQ="}}));
            }
            Change::DeleteSecret => drop(attempt("DELETE", &secret_path, Value::Null)),
            Change::OverwriteStatus => {
                let status = json!({"conditions": [{"type": "Synced", "status": "False"}]});
                attempt("PATCH", &format!("{sealed_path}/status"), json!({"status": status}));
            }
        }
    }

    /// New values, sealed with any certificate that the instance has ever published.
    fn apply(&mut self, index: usize, user: usize, instance: &Instance, rng: &mut Rng) {
        let key = rng.fork().choice(instance.live_keys()).unwrap();
        let shape = Shape {
            has_token: rng.bool(),
            has_template: rng.u8(..3) == 0,
            is_immutable: rng.u8(..4) == 0,
        };
        self.apply_as(index, user, instance, &key, shape);
    }

    fn apply_as(
        &mut self,
        index: usize,
        user: usize,
        instance: &Instance,
        key: &Key,
        shape: Shape,
    ) {
        let (s, slot) = (self.s, &mut self.slots[index]);
        let password = s.marked("password");
        let mut items = vec![("password", password.clone())];
        if shape.has_token {
            items.push(("token", s.marked("token")));
        }
        let mut object =
            key.seal(&instance.tenant.id, &secret(&slot.namespace, &slot.name, &items));
        if shape.has_template {
            object["spec"]["template"]["data"] = json!({"url": "db://app:{{ .password }}@db"});
            items.push(("url", format!("db://app:{password}@db")));
        }
        if shape.is_immutable {
            object["spec"]["template"]["immutable"] = true.into();
        }
        object["metadata"]["annotations"]["tenantseal.dev/replace"] = "true".into();
        let metadata = &s.admin().apply(&object)["metadata"];
        let items: Items =
            items.into_iter().map(|(item, value)| (item.into(), value.into())).collect();
        slot.sealed = Some(Applied { items, key: key.fingerprint.clone(), user });
        self.remember(index, metadata);
    }

    /// Notes what the SealedSecret with this metadata stands for.
    fn remember(&mut self, index: usize, metadata: &Value) {
        let items = self.slots[index].sealed.iter().map(|applied| applied.items.clone());
        let version = version(&metadata["uid"], &metadata["generation"]);
        self.places.insert(version.0.clone(), index);
        self.history.entry(version).or_default().extend(items);
    }

    /// The slot that an object of this name belongs to: a Secret that is being replaced has a second.
    pub fn slot_of(&self, namespace: &str, name: &str) -> Option<&Slot> {
        let slot = match name.strip_prefix("tenantseal-replacing-") {
            Some(uid) => Some(&self.slots[*self.places.get(uid)?]),
            None => self.slots.iter().find(|slot| slot.namespace == namespace && slot.name == name),
        };
        slot.filter(|slot| slot.namespace == namespace)
    }
}

pub fn version(uid: &Value, generation: &Value) -> (String, i64) {
    (text(uid).to_owned(), generation.as_i64().unwrap_or_default())
}

/// Only the leader heeds it.
fn renew_by_signal(instance: &Instance) {
    instance.running().for_each(|(_, controller)| controller.signal(Signal::USR1));
}

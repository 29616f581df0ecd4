//! What the API server holds, and the accidents that befall it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;

use crate::api::{Condition, Namespace, Receipt, SealedSecret, Secret, condition};
use crate::controller::claimant::Stored;
use crate::crypto::{EnvelopeKind, Fingerprint, Recipient};
use crate::instance::{KeyRecord, Listing, Published};
use crate::keyring::examples::{AGE, id, key};
use crate::keyring::{Key, Keyring};
use crate::sealing::{SealOptions, Sealer, stamp_of};

pub const NAMESPACES: usize = 3;
pub const HOME: usize = 0;
/// Of each kind.
const KEYS: usize = 8;

pub fn namespace(place: usize) -> Namespace {
    ["home", "dev", "prod"][place].parse().unwrap()
}

/// An object, with a version that every write changes.
#[derive(Clone, Default)]
pub struct Slot<T> {
    pub value: Option<T>,
    pub version: u64,
}

impl<T> Slot<T> {
    pub fn set(&mut self, value: Option<T>) {
        *self = Self { value, version: self.version + 1 };
    }
}

#[derive(Clone)]
pub struct Object {
    pub sealed: SealedSecret,
    /// What it is really sealed with.
    pub key: Fingerprint,
}

#[derive(Clone, Default)]
pub struct Server {
    pub keyring: Slot<Keyring>,
    pub records: [Slot<Stored>; NAMESPACES],
    pub objects: [Option<Object>; NAMESPACES],
    /// These two hinder the controller, and not the CLI.
    pub is_keyring_forbidden: bool,
    pub is_unreachable: [bool; NAMESPACES],
    /// What the Deployment says. A replica reads it when it starts.
    pub envelopes: Vec<EnvelopeKind>,
    pub keeps_backup: bool,
    pub backup: Slot<Listing>,
    pub is_backup_blocked: bool,
    /// What really happened, whatever is rolled back.
    pub ever_offered: BTreeSet<Fingerprint>,
    pub ever_retired: BTreeSet<Fingerprint>,
    keys_made: [usize; 2],
}

impl Server {
    /// None once the keys that the tests share are used up.
    pub fn new_key(&mut self, kind: EnvelopeKind) -> Option<Key> {
        let made = &mut self.keys_made[kind as usize];
        *made += 1;
        (*made <= KEYS).then(|| key(AGE * kind as usize + *made - 1))
    }

    pub fn choose_envelopes(&mut self) -> String {
        use EnvelopeKind::{Age, Rsa};
        self.envelopes = super::pick(&[&[Rsa][..], &[Rsa, Age], &[Rsa, Age], &[Age]]).to_vec();
        format!("the envelopes are {:?}", self.envelopes)
    }

    pub fn record(&self, place: usize) -> Option<&KeyRecord> {
        Some(&self.records[place].value.as_ref()?.published.keys)
    }

    pub fn reachable_records(&self) -> impl Iterator<Item = (usize, &KeyRecord)> {
        let reachable = (0..NAMESPACES).filter(|place| !self.is_unreachable[*place]);
        reachable.filter_map(|place| Some((place, self.record(place)?)))
    }

    pub fn receipted_keys(&self, place: usize) -> Vec<Fingerprint> {
        let receipt =
            self.objects[place].as_ref().and_then(|object| object.sealed.status.receipt());
        receipt.iter().flat_map(|receipt| &receipt.keys).map(|key| key.parse().unwrap()).collect()
    }

    pub fn has_traces_of_keys(&self) -> bool {
        let has_receipt =
            |place: usize| !self.is_unreachable[place] && !self.receipted_keys(place).is_empty();
        self.reachable_records().any(|(_, it)| it.listed_keys().next().is_some())
            || (0..NAMESPACES).any(has_receipt)
    }

    /// Every write of ours to a record goes through here.
    pub fn write_record(&mut self, place: usize, published: Published) -> Stored {
        if let Some(old) = self.record(place) {
            let new = &published.keys;
            let is_kept = |key| new.listed_keys().chain(&new.retired).any(|kept| kept == key);
            assert!(old.listed_keys().all(is_kept), "a record forgot a key");
            assert!(old.retired.is_subset(&new.retired), "a record forgot a retirement");
        }
        let slot = &mut self.records[place];
        let uid = slot.value.take().map_or_else(|| slot.version.to_string(), |old| old.uid);
        let stored = Stored { uid, published, needs_rewrite: false, is_immutable: false };
        slot.set(Some(stored.clone()));
        stored
    }

    pub fn roll_back_some_to(&mut self, snapshot: &Self) -> String {
        let mut what = Vec::new();
        if fastrand::u8(..4) > 0 {
            self.keyring.set(snapshot.keyring.value.clone());
            what.push("the keyring".to_owned());
        }
        for place in (0..NAMESPACES).filter(|_| fastrand::bool()) {
            self.records[place].set(snapshot.records[place].value.clone());
            what.push(namespace(place).to_string());
        }
        format!(
            "[{}] go back to version {} of the keyring",
            what.join(", "),
            snapshot.keyring.version
        )
    }

    pub fn toggle_keyring_rights(&mut self) -> String {
        self.is_keyring_forbidden ^= true;
        format!("the keyring is forbidden: {}", self.is_keyring_forbidden)
    }

    pub fn toggle_backup(&mut self) -> String {
        self.is_backup_blocked ^= true;
        format!("the backup is blocked: {}", self.is_backup_blocked)
    }

    pub fn toggle_reach(&mut self, place: usize) -> String {
        self.is_unreachable[place] ^= true;
        // So that watchers notice.
        self.records[place].version += 1;
        format!("{} is unreachable: {}", namespace(place), self.is_unreachable[place])
    }

    /// A developer seals with what is offered there, and the controller gives it a receipt.
    pub fn seal(&mut self, place: usize) -> String {
        let Some(key) = self.record(place).and_then(|it| fastrand::choice(it.offers())) else {
            return "nothing is offered to seal with".into();
        };
        let mut sealed = sealed_with(key, place);
        let receipt = Receipt {
            inputs: String::new(),
            stamp: Some(stamp_of(&sealed)),
            secret: Secret::default().version(),
            keys: vec![key.to_string()],
        };
        let condition = |type_: &str, message| Condition {
            type_: type_.into(),
            status: condition::TRUE.into(),
            message,
            ..Condition::default()
        };
        sealed.status.observed_generation = sealed.metadata.generation;
        sealed.status.conditions = vec![
            condition(condition::SYNCED, String::new()),
            condition(condition::RECEIPT, receipt.to_string()),
        ];
        self.objects[place] = Some(Object { sealed, key });
        format!("sealed in {} with {key}", namespace(place))
    }

    /// An object comes back from a backup with its status, and other ciphertext is applied to it.
    pub fn restore_a_status(&mut self) -> String {
        let present: BTreeSet<_> =
            self.keyring.value.iter().flat_map(Keyring::keys).map(Key::fingerprint).collect();
        for (place, object) in self.objects.iter_mut().enumerate() {
            if let (Some(object), Some(key)) = (object, fastrand::choice(&present)) {
                (object.sealed.spec, object.key) = (sealed_with(*key, place).spec, *key);
            }
        }
        "statuses are restored onto other ciphertext".into()
    }
}

fn numbers() -> impl Iterator<Item = usize> {
    (0..KEYS).chain(AGE..AGE + KEYS)
}

fn sealed_with(fingerprint: Fingerprint, place: usize) -> SealedSecret {
    static SEALED: LazyLock<Vec<[SealedSecret; NAMESPACES]>> = LazyLock::new(|| {
        let seal = |number, place| {
            let mut secret =
                Secret { data: [("a".into(), "b".into())].into(), ..Secret::default() };
            (secret.metadata.namespace, secret.metadata.name) =
                (Some(namespace(place).to_string()), Some("db".into()));
            let key = key(number);
            let recipient = match key.private_key().age_recipient() {
                Some(recipient) => Recipient::from(recipient.clone()),
                None => key.certificate().unwrap().clone().into(),
            };
            let sealer = Sealer::new(recipient, Timestamp::now()).unwrap();
            let mut sealed = sealer.seal(&secret, &SealOptions::default()).unwrap();
            sealed.metadata.generation = Some(1);
            sealed
        };
        numbers().map(|number| std::array::from_fn(|place| seal(number, place))).collect()
    });
    SEALED[numbers().position(|number| id(number) == fingerprint).unwrap()][place].clone()
}

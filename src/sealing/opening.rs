//! Finds the key for each value, one private-key operation at a time, so that a caller can share the CPU.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::Itertools;

use super::binding::{self, binding};
use super::diagnosis::{Mismatch, suspects};
use super::{MAX_ITEMS, UnsealError};
use crate::api::{Plaintext, Scope, SealedSecret, is_item_name};
use crate::crypto::{Envelope, EnvelopeKind, Fingerprint, OpenError, PrivateKey};

/// How messages name the deprecated whole-Secret envelope. No item can have this name.
pub(super) const WHOLE_SECRET: &str = "the Secret in spec.data";
/// Each item that no key opens costs a trial of every key, so the search ends after this many.
const MAX_MISSED_ITEMS: usize = 5;

/// The decrypted items of one object.
#[derive(Debug, Default)]
pub struct Opened {
    pub(super) label: String,
    /// Each with the key that opened it, if that is known.
    pub(super) items: BTreeMap<String, (Plaintext, Option<Fingerprint>)>,
}

impl Opened {
    /// Values that are known to be this object's, without a key. `key` opened all that are in the
    /// RSA envelope, if one did.
    pub fn known(
        sealed: &SealedSecret,
        values: BTreeMap<String, Plaintext>,
        key: Option<Fingerprint>,
    ) -> Result<Self, UnsealError> {
        Ok(Self {
            label: sealed.scope()?.label(sealed.namespace(), sealed.name()),
            items: values.into_iter().map(|(item, value)| (item, (value, key))).collect(),
        })
    }

    pub fn into_values(self) -> impl Iterator<Item = (String, Plaintext)> {
        self.items.into_iter().map(|(item, (value, _))| (item, value))
    }

    pub fn keys(&self) -> BTreeSet<Fingerprint> {
        self.items.values().filter_map(|(_, key)| *key).collect()
    }
}

/// A search that failed. Given to the next one, it saves trying the same keys again.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    pub(super) items: Vec<String>,
    pub(super) mismatch: Option<Mismatch>,
    tried: BTreeSet<Fingerprint>,
    /// Keys that the object says it was sealed with, and that are not among those tried.
    absent: Vec<Fingerprint>,
    /// One of them that is gone for good.
    retired: Option<Fingerprint>,
}

impl Miss {
    pub fn has_tried(&self, keys: &BTreeSet<Fingerprint>) -> bool {
        self.tried.is_superset(keys)
    }

    /// Lets the message say that the missing key is gone for good.
    pub fn explain_by(&mut self, retired: &BTreeSet<Fingerprint>) {
        self.retired = self.absent.iter().copied().find(|key| retired.contains(key));
    }

    pub(super) fn advice(&self) -> String {
        match (&self.mismatch, self.retired, self.absent.as_slice()) {
            (Some(mismatch), ..) => mismatch.message.clone(),
            (None, Some(key), _) => {
                format!("it was sealed with key {key}, which was retired; seal it again")
            }
            (None, None, [key]) => format!(
                "it was sealed with key {key}, which is not in this keyring; seal it again, or \
                 import that key"
            ),
            (None, None, keys @ [_, _, ..]) => format!(
                "it was sealed to keys {}, and none is in this keyring; seal it again, or import \
                 one of them",
                keys.iter().join(", ")
            ),
            (None, None, []) => {
                "it was sealed for another name, namespace or scope, or with a key that \
                             is not in this keyring; seal it again, or import that key"
                    .to_owned()
            }
        }
    }
}

pub struct Opening {
    /// In the order of trial.
    keys: Vec<PrivateKey>,
    next_key: usize,
    waiting: VecDeque<(String, Envelope)>,
    opened: Opened,
    missed: Vec<(String, Envelope)>,
    suspects: VecDeque<Mismatch>,
    earlier: Option<Miss>,
    absent: Option<Fingerprint>,
    operations: BTreeMap<EnvelopeKind, u64>,
}

impl Opening {
    /// Checks all that needs no key. `earlier` must come from the same spec, name and scope.
    pub fn new(
        sealed: &SealedSecret,
        keys: Vec<PrivateKey>,
        earlier: Option<Miss>,
    ) -> Result<Self, UnsealError> {
        let scope = sealed.scope()?;
        let namespace = sealed.namespace();
        // A file may leave its namespace to whoever applies it; an object in a cluster has one.
        if let Scope::Namespaces(list) = &scope
            && !namespace.is_empty()
            && !list.matches(namespace)
        {
            return Err(UnsealError::NamespaceNotListed {
                list: list.to_string(),
                namespace: namespace.into(),
            });
        }
        let mut waiting = envelopes(sealed)?;
        waiting.sort_by_key(|(item, _)| {
            !earlier.as_ref().is_some_and(|miss| miss.items.contains(item))
        });
        // The hint also lists the recipients of age values, which may be other clusters.
        let of_age: BTreeSet<_> = waiting.iter().flat_map(|(_, it)| it.named_keys()).collect();
        let mut named = sealed.sealed_with().filter_map(|text| text.parse().ok());
        let absent = named.find(|named| {
            !of_age.contains(named) && keys.iter().all(|key| key.fingerprint() != *named)
        });
        Ok(Self {
            absent,
            keys,
            next_key: 0,
            waiting: waiting.into(),
            opened: Opened { label: scope.label(namespace, sealed.name()), items: BTreeMap::new() },
            missed: Vec::new(),
            suspects: suspects(sealed, &scope).into(),
            earlier,
            operations: BTreeMap::new(),
        })
    }

    /// Spends nothing on finding out why a value does not open.
    pub fn without_diagnosis(mut self) -> Self {
        self.suspects.clear();
        self
    }

    /// The private-key operations so far.
    pub fn operations(&self) -> u64 {
        self.operations.values().sum()
    }

    pub fn operations_of(&self, kind: EnvelopeKind) -> u64 {
        self.operations.get(&kind).copied().unwrap_or_default()
    }

    /// Does at most one private-key operation. Call it until it returns the result.
    pub fn step(&mut self) -> Option<Result<Opened, UnsealError>> {
        if let Some(front) = self.waiting.pop_front() {
            return self.try_item(front).err().map(Err);
        }
        if self.missed.is_empty() {
            return Some(Ok(std::mem::take(&mut self.opened)));
        }
        self.diagnose().map(|miss| Err(UnsealError::NoKey(Box::new(miss))))
    }

    fn try_item(&mut self, (item, envelope): (String, Envelope)) -> Result<(), UnsealError> {
        let bound = envelope.binding();
        if let Some(found) = bound.and_then(|it| binding::compare(it, &self.opened.label, &item)) {
            return Err(UnsealError::Misplaced(found));
        }
        let ruled_out = self.earlier.as_ref().filter(|miss| miss.items.contains(&item));
        let Some((index, key)) = untried(&self.keys, self.next_key, &envelope, ruled_out) else {
            self.next_key = 0;
            self.missed.push((item, envelope));
            if self.missed.len() == MAX_MISSED_ITEMS || self.same_miss().is_some() {
                self.waiting.clear();
            }
            return Ok(());
        };
        *self.operations.entry(key.kind()).or_default() += 1;
        match envelope.open(key, binding(&self.opened.label, &item)) {
            Ok(value) => {
                self.opened.items.insert(item, (value.into(), Some(key.fingerprint())));
                // An object's values usually share a key.
                let key = self.keys.remove(index);
                self.keys.insert(0, key);
                self.next_key = 0;
            }
            Err(OpenError::WrongKey) => {
                self.next_key = index + 1;
                self.waiting.push_front((item, envelope));
            }
            Err(OpenError::Damaged) => return Err(UnsealError::Damaged(item)),
            Err(OpenError::Unavailable) => {
                return Err(UnsealError::KeyUnavailable(key.fingerprint()));
            }
        }
        Ok(())
    }

    /// The earlier miss, if exactly its items have failed again.
    fn same_miss(&self) -> Option<&Miss> {
        self.earlier
            .as_ref()
            .filter(|miss| miss.items.iter().eq(self.missed.iter().map(|(item, _)| item)))
    }

    /// Tries one suspect label with one key on the first item that did not open.
    fn diagnose(&mut self) -> Option<Miss> {
        let earlier = self.same_miss();
        if let Some(known) = earlier.and_then(|miss| miss.mismatch.clone()) {
            return Some(self.miss(Some(known)));
        }
        let (Some((item, envelope)), Some(suspect)) = (self.missed.first(), self.suspects.front())
        else {
            return Some(self.miss(None));
        };
        let Some((index, key)) = untried(&self.keys, self.next_key, envelope, earlier) else {
            self.suspects.pop_front();
            self.next_key = 0;
            return None;
        };
        *self.operations.entry(key.kind()).or_default() += 1;
        self.next_key = index + 1;
        envelope
            .open(key, binding(&suspect.label, item))
            .is_ok()
            .then(|| self.miss(Some(suspect.clone())))
    }

    fn miss(&self, mismatch: Option<Mismatch>) -> Miss {
        let mut items: Vec<_> = self.missed.iter().map(|(item, _)| item.clone()).collect();
        items.sort();
        let tried = self.keys.iter().map(PrivateKey::fingerprint).collect();
        let absent = match self.missed.first().map(|(_, envelope)| envelope.named_keys()) {
            Some(named @ [_, ..]) => named.to_vec(),
            _ => Vec::from_iter(self.absent),
        };
        Miss { items, mismatch, tried, absent, retired: None }
    }
}

fn untried<'a>(
    keys: &'a [PrivateKey],
    from: usize,
    envelope: &Envelope,
    ruled_out: Option<&Miss>,
) -> Option<(usize, &'a PrivateKey)> {
    keys.iter().enumerate().skip(from).find(|(_, key)| {
        envelope.fits(key) && !ruled_out.is_some_and(|miss| miss.tried.contains(&key.fingerprint()))
    })
}

fn envelopes(sealed: &SealedSecret) -> Result<Vec<(String, Envelope)>, UnsealError> {
    let spec = &sealed.spec;
    let parse = |item: &str, text: &str| match text.parse() {
        Ok(envelope) => Ok((item.to_owned(), envelope)),
        Err(cause) => Err(UnsealError::Malformed { item: item.to_owned(), cause }),
    };
    if let Some(whole) = spec.whole_secret() {
        if !spec.encrypted_data.is_empty() {
            return Err(UnsealError::BothForms);
        }
        return Ok(vec![parse(WHOLE_SECRET, whole)?]);
    }
    let count = spec.encrypted_data.len() + spec.template.data.len();
    if count > MAX_ITEMS {
        return Err(UnsealError::TooManyItems(count));
    }
    if let Some(bad) =
        spec.encrypted_data.keys().chain(spec.template.data.keys()).find(|i| !is_item_name(i))
    {
        return Err(UnsealError::BadItemName(bad.chars().take(253).collect()));
    }
    spec.encrypted_data.iter().map(|(item, text)| parse(item, text)).collect()
}

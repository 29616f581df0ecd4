//! Seals opened values again, in their own place. Only ciphertext and the key hint change.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::binding::ciphertexts;
use super::opening::{Opened, WHOLE_SECRET};
use super::{SealError, Sealer};
use crate::api::{SealedSecret, annotation};
use crate::crypto::{Envelope, EnvelopeKind, Fingerprint};

/// What a controller can seal again by itself: it has no public key but its own.
pub struct Rotation {
    /// At most one for each envelope.
    pub offered: Vec<Sealer>,
    pub own_keys: BTreeSet<Fingerprint>,
    /// Whether RSA values move to age. The other way is never offered: a caller could strip a value
    /// of its binding, and of its protection from a quantum computer.
    pub converts_to_age: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RotationError {
    #[error("there is no {0} key to seal with, or none that is safe to use")]
    NotOffered(EnvelopeKind),
    #[error(
        "{item} is also sealed to {key}, which is not this controller's and would be dropped: \
         run `tenantseal re-encrypt` with --key or --from-cluster"
    )]
    WouldDrop { item: String, key: Fingerprint },
    #[error(transparent)]
    Seal(#[from] SealError),
}

/// One value: the keys that it is sealed to, as far as they are known.
struct Old<'a> {
    item: &'a str,
    kind: EnvelopeKind,
    keys: Vec<Fingerprint>,
}

impl Sealer {
    /// Seals again each value that is not sealed to exactly this recipient.
    pub fn reencrypt(
        &self,
        sealed: &SealedSecret,
        opened: &Opened,
    ) -> Result<SealedSecret, SealError> {
        let wanted = self.recipient().fingerprints();
        reseal(sealed, opened, wanted.clone(), |old| Ok((old.keys != wanted).then_some(self)))
    }
}

impl Rotation {
    /// Seals again each value that is not sealed to the newest key of its envelope.
    pub fn apply(
        &self,
        sealed: &SealedSecret,
        opened: &Opened,
    ) -> Result<SealedSecret, RotationError> {
        let if_empty = self.offered.first().map(|sealer| sealer.recipient().fingerprints());
        reseal(sealed, opened, if_empty.unwrap_or_default(), |old| {
            let kind = if self.converts_to_age { EnvelopeKind::Age } else { old.kind };
            let sealer = self.offered.iter().find(|sealer| sealer.recipient().kind() == kind);
            let sealer = sealer.ok_or(RotationError::NotOffered(kind))?;
            if sealer.recipient().fingerprints().iter().all(|key| old.keys.contains(key)) {
                return Ok(None);
            }
            match old.keys.iter().find(|key| !self.own_keys.contains(key)) {
                Some(key) => Err(RotationError::WouldDrop { item: old.item.into(), key: *key }),
                None => Ok(Some(sealer)),
            }
        })
    }
}

/// `choose` gives None for a value that stays. `hint_if_empty` is for an object with no values.
fn reseal<'s, E: From<SealError>>(
    sealed: &SealedSecret,
    opened: &Opened,
    hint_if_empty: Vec<Fingerprint>,
    choose: impl Fn(&Old) -> Result<Option<&'s Sealer>, E>,
) -> Result<SealedSecret, E> {
    let (mut renewed, mut in_use) = (sealed.clone(), BTreeSet::new());
    for (item, text) in ciphertexts(sealed) {
        let (value, opener) =
            opened.items.get(item).ok_or_else(|| SealError::NotOpened(item.to_owned()))?;
        let kind = EnvelopeKind::of(text);
        let keys = match text.parse::<Envelope>() {
            Ok(envelope) if envelope.kind() == EnvelopeKind::Age => envelope.named_keys().to_vec(),
            _ => Vec::from_iter(*opener),
        };
        let old = Old { item, kind, keys: keys.into_iter().sorted().collect() };
        let Some(sealer) = choose(&old)? else {
            in_use.extend(old.keys);
            continue;
        };
        in_use.extend(sealer.recipient().fingerprints());
        let ciphertext = sealer.envelope(&opened.label, item, value)?;
        if item == WHOLE_SECRET {
            renewed.spec.data = Some(ciphertext);
        } else {
            renewed.spec.encrypted_data.insert(item.to_owned(), ciphertext);
        }
    }
    if in_use.is_empty() {
        in_use.extend(hint_if_empty);
    }
    let annotations = renewed.metadata.annotations.get_or_insert_default();
    annotations.insert(annotation::SEALED_WITH.to_owned(), in_use.iter().join(","));
    Ok(renewed)
}

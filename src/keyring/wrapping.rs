//! Keyring format 3, in which no private key can be read from the Secret.
//!
//! | Item | Holds |
//! |---|---|
//! | `tenantseal-keyring-format` | `3` |
//! | `keyring.age` | an age file, and in it the JSON of a keyring Secret in format 1 or 2 |
//! | `tls.crt`, `tls.key` | the sealing certificate; nothing |
//!
//! All is in one item, so that wrapping, unwrapping and a change of recipients are each one write.

use zeroize::Zeroizing;

use super::FormatError;
use super::format::{FORMAT_ITEM, TLS_CERTIFICATE, TLS_KEY};
use crate::api::{Plaintext, Secret, annotation};
use crate::crypto::{AgeFile, AgeFileError, FileRecipients, Identities};

pub const WRAPPED_ITEM: &str = "keyring.age";
const WRAPPED_FORMAT: &str = "3";
/// On the Secret inside. A command that changes the keyring keeps its recipients, and may hold the
/// identity of only one.
const WRAPPED_TO: &str = "tenantseal.dev/wrapped-to";

pub fn is_wrapped(secret: &Secret) -> bool {
    secret
        .data
        .get(FORMAT_ITEM)
        .is_some_and(|it| it.expose().trim_ascii() == WRAPPED_FORMAT.as_bytes())
}

#[derive(Clone, Debug)]
pub(super) struct Unwrapped {
    /// With the metadata of the stored Secret.
    pub secret: Secret,
    pub to: FileRecipients,
    /// No key lies beside the age file, as after a `kubectl apply` of an old copy.
    pub is_tidy: bool,
}

impl Unwrapped {
    pub fn of(stored: &Secret, identities: &Identities) -> Result<Self, FormatError> {
        identities.recipients().ok_or(FormatError::NeedsIdentity)?;
        let mut secret = stored.clone();
        let file = secret.data.remove(WRAPPED_ITEM).unwrap_or_default();
        let json =
            AgeFile::read(file.expose()).ok_or(AgeFileError::Damaged)??.decrypt(identities)?;
        let inner: Secret = serde_json::from_slice(&json).map_err(|_| AgeFileError::Damaged)?;
        let to = inner.annotations().get(WRAPPED_TO).and_then(|text| FileRecipients::read(text));
        let is_key = |(item, value): (&String, &Plaintext)| {
            item.ends_with(".key") && !value.expose().is_empty()
        };
        let is_tidy = !secret.data.iter().any(is_key);
        secret.data.extend(inner.data);
        Ok(Self { secret, to: to.ok_or(AgeFileError::Damaged)?, is_tidy })
    }
}

pub(super) fn wrap(secret: &mut Secret, to: &FileRecipients) -> Result<(), AgeFileError> {
    let certificate = secret.data.get(TLS_CERTIFICATE).cloned().unwrap_or_default();
    let mut inner = Secret { data: std::mem::take(&mut secret.data), ..Secret::default() };
    inner.metadata.name.clone_from(&secret.metadata.name);
    inner.metadata.annotations = Some([(WRAPPED_TO.to_owned(), to.to_string())].into());
    let json = Zeroizing::new(serde_json::to_vec(&inner).map_err(|_| AgeFileError::Library)?);
    secret.data = [
        (FORMAT_ITEM, WRAPPED_FORMAT.into()),
        (WRAPPED_ITEM, AgeFile::encrypt(to, &[], &json)?.bytes().to_vec().into()),
        (TLS_CERTIFICATE, certificate),
        (TLS_KEY, Plaintext::default()),
    ]
    .map(|(item, value)| (item.to_owned(), value))
    .into();
    Ok(())
}

/// A keyring that was restored with `kubectl apply` has all of its keys in an annotation too.
pub(super) fn drop_copies(secret: &mut Secret) {
    if let Some(annotations) = &mut secret.metadata.annotations {
        annotations.retain(|name, _| !annotation::OBJECT_COPIES.contains(&name.as_str()));
    }
    secret.metadata.annotations.take_if(|annotations| annotations.is_empty());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyring::StoredKeyring;
    use crate::keyring::examples::{AGE, keyring};

    fn shows_a_key(secret: &Secret) -> bool {
        let mut texts = secret.data.values().map(|it| String::from_utf8_lossy(it.expose()));
        texts.any(|it| it.contains("PRIVATE KEY") || it.contains("AGE-SECRET"))
            || !secret.annotations().is_empty()
    }

    #[test]
    fn wrapping_rotating_and_unwrapping_lose_nothing() {
        let [(old, _), (new, _)] = Identities::examples();
        let keys = keyring(&[0, 1, AGE], &[2]);
        let mut plain = StoredKeyring::absent("home", "keys").with(&keys).unwrap();
        plain.data.insert("note".into(), "somebody's".into());
        let mut applied = plain.clone();
        applied.metadata.annotations =
            Some([(annotation::OBJECT_COPIES[0].into(), "keys".into())].into());

        let wrapped = StoredKeyring::read(applied)
            .unwrap()
            .rewrapped(&keys, old.recipients().as_ref())
            .unwrap();
        assert!(!shows_a_key(&wrapped));
        let error = |identities| StoredKeyring::open(wrapped.clone(), identities).unwrap_err();
        let none = Identities::default();
        assert_eq!(
            [error(&none), error(&new)],
            [FormatError::NeedsIdentity, AgeFileError::WrongIdentity.into()]
        );
        let stored = StoredKeyring::open(wrapped.clone(), &old).unwrap();
        assert_eq!((&stored.keyring, stored.with(&keys)), (&keys, Ok(wrapped)));

        let both = old.recipients().unwrap().and(&new.recipients().unwrap());
        let stored =
            StoredKeyring::open(stored.rewrapped(&keys, Some(&both)).unwrap(), &new).unwrap();
        let grown = stored.with(&keyring(&[0, 1, 3, AGE], &[2])).unwrap();
        assert_eq!(StoredKeyring::open(grown, &old).unwrap().wrapped_to(), Some(&both));
        assert_eq!(stored.rewrapped(&keys, None), Ok(plain));
    }

    #[test]
    fn a_key_that_lies_beside_the_age_file_is_kept_and_wrapped() {
        let [(identity, _), _] = Identities::examples();
        let absent = StoredKeyring::absent("home", "keys");
        let mut merged = absent.with(&keyring(&[0], &[])).unwrap();
        merged.data.extend(
            absent.rewrapped(&keyring(&[1], &[]), identity.recipients().as_ref()).unwrap().data,
        );

        let stored = StoredKeyring::open(merged, &identity).unwrap();
        assert_eq!(stored.keyring.keys().len(), 2);
        assert!(!shows_a_key(&stored.with(&stored.keyring).unwrap()));
    }
}

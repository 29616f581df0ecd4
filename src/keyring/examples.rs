//! Keyrings for other modules' tests. A key with a higher number is newer, and from [`AGE`] on
//! they are age keys.

use jiff::Timestamp;

use super::{Key, Keyring};
use crate::crypto::Fingerprint;
use crate::crypto::test_keys::{age_pair, pair};

pub const AGE: usize = 100;

pub fn key(number: usize) -> Key {
    let (private_key, certificate) = match number.checked_sub(AGE) {
        Some(index) => (age_pair(index).0, None),
        None => (pair(number).0, Some(pair(number).1)),
    };
    Key::dated(private_key, certificate, Timestamp::from_second(number as i64).unwrap())
}

pub fn id(number: usize) -> Fingerprint {
    key(number).fingerprint()
}

pub fn keyring(present: &[usize], retired: &[usize]) -> Keyring {
    let mut keyring = Keyring::default();
    for number in present {
        keyring.insert(key(*number));
    }
    retired.iter().for_each(|number| keyring.retire(id(*number), Timestamp::UNIX_EPOCH));
    keyring.advance(Timestamp::now());
    keyring
}

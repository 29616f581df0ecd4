//! Keyrings for other modules' tests. A key with a higher number is newer.

use jiff::Timestamp;

use super::{Key, Keyring};
use crate::crypto::Fingerprint;
use crate::crypto::test_keys::pair;

pub fn key(number: usize) -> Key {
    let (private_key, certificate) = pair(number);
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

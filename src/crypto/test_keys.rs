//! Key pairs for unit tests, each made once per test run.

use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};

use super::{AgeRecipient, Certificate, KeySize, PrivateKey};

/// One of eight pairs, valid for a year from now.
pub fn pair(index: usize) -> (PrivateKey, Certificate) {
    static PAIRS: [OnceLock<(PrivateKey, Certificate)>; 8] = [const { OnceLock::new() }; 8];
    let make = || {
        let key = PrivateKey::generate(KeySize::SMALLEST).unwrap();
        let now = Timestamp::now();
        let until = now + SignedDuration::from_hours(365 * 24);
        let certificate = Certificate::self_signed(&key, "", now, until).unwrap();
        (key, certificate)
    };
    PAIRS[index].get_or_init(make).clone()
}

/// One of twelve age keys.
pub fn age_pair(index: usize) -> (PrivateKey, AgeRecipient) {
    static KEYS: [OnceLock<PrivateKey>; 12] = [const { OnceLock::new() }; 12];
    let key = KEYS[index].get_or_init(PrivateKey::generate_age);
    (key.clone(), key.age_recipient().unwrap().clone())
}

use std::time::Duration;

use super::*;
use crate::api::Secret;
use crate::crypto::EnvelopeKind::{Age, Rsa};
use crate::crypto::test_keys::{age_pair, pair};

const HOUR: Duration = Duration::from_hours(1);
/// From this index on, the keys are age keys.
const AGE: usize = 8;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn key(index: usize, activates_at: i64) -> Key {
    match index.checked_sub(AGE) {
        Some(index) => Key::dated(age_pair(index).0, None, at(activates_at)),
        None => Key::dated(pair(index).0, Some(pair(index).1), at(activates_at)),
    }
}

fn id(index: usize) -> Fingerprint {
    key(index, 0).fingerprint()
}

fn ring(indexes: &[usize]) -> Keyring {
    let mut keyring = Keyring::default();
    for index in indexes {
        keyring.insert(key(*index, *index as i64));
    }
    keyring.advance(at(100));
    keyring
}

fn random_ring(rng: &mut fastrand::Rng) -> Keyring {
    let mut keyring = Keyring::default();
    for _ in 0..rng.usize(..10) {
        let (index, now) = (rng.usize(AGE - 4..AGE + 3), rng.i64(0..20));
        match rng.u8(..6) {
            0 => keyring.retire(id(index), at(now)),
            1 => keyring.set_enabled(&id(index), rng.bool(), at(now)),
            2 => keyring.renew(key(index, 0), at(now), Duration::from_secs(rng.u64(..3))),
            _ => drop(keyring.insert(key(index, now))),
        }
        keyring.advance(at(now));
    }
    keyring
}

fn merged(a: &Keyring, b: &Keyring) -> Keyring {
    let mut union = a.clone();
    union.merge(b);
    union
}

fn secret_of(keyring: &Keyring) -> Secret {
    StoredKeyring::absent("home", "keys").with(keyring).unwrap()
}

fn sealing(keyring: &Keyring) -> Fingerprint {
    keyring.sealing_key(Rsa).unwrap().fingerprint()
}

#[test]
fn merge_is_commutative_and_idempotent_and_loses_only_retired_keys() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..1000 {
        let (a, b) = (random_ring(&mut rng), random_ring(&mut rng));
        let union = merged(&a, &b);
        assert_eq!(union, merged(&b, &a));
        assert_eq!(a, merged(&a, &a));
        assert_eq!(union, merged(&union, &b));
        for fingerprint in a.keys.keys().chain(b.keys.keys()) {
            let retired =
                a.retired.contains_key(fingerprint) || b.retired.contains_key(fingerprint);
            assert_eq!(union.keys.contains_key(fingerprint), !retired);
        }
    }
}

#[test]
fn a_keyring_reads_back_from_its_secret_and_is_then_left_alone() {
    let mut rng = fastrand::Rng::with_seed(4);
    for keyring in (0..40).map(|_| random_ring(&mut rng)).filter(Keyring::can_seal) {
        let stored = StoredKeyring::read(secret_of(&keyring)).unwrap();
        assert_eq!((&stored.keyring, &stored.damage), (&keyring, &Vec::new()));
        assert_eq!(&stored.with(&keyring).unwrap(), stored.secret());
    }
}

/// Spells format 1 out, so that a change which would strand stored keyrings fails here.
#[test]
fn format_1_opens() {
    let item = |index, extension| format!("key-{}.{extension}", id(index).to_hex());
    let mut secret = Secret::default();
    let mut put = |item: String, value: &[u8]| secret.data.insert(item, value.to_vec().into());
    put("tenantseal-keyring-format".into(), b"1");
    put("tls.key".into(), &pair(0).0.to_text().unwrap());
    put("tls.crt".into(), pair(0).1.pem().as_bytes());
    for index in [0, 1] {
        put(item(index, "key"), &pair(index).0.to_text().unwrap());
        put(item(index, "crt"), pair(index).1.pem().as_bytes());
    }
    put(item(0, "json"), br#"{"activatesAt":"1970-01-01T00:00:07Z"}"#);
    put(
        item(1, "json"),
        br#"{"activatesAt":"1970-01-01T00:00:09Z","switch":{"at":"1970-01-01T00:01:00Z","disabled":true}}"#,
    );
    put(format!("retired-{}", id(2).to_hex()), b"1970-01-01T00:00:30Z");

    let mut expected = Keyring::default();
    expected.insert(key(0, 7));
    expected.insert(key(1, 9));
    expected.set_enabled(&id(1), false, at(60));
    expected.retire(id(2), at(30));
    assert_eq!(StoredKeyring::read(secret.clone()).unwrap().keyring, expected);
    assert_eq!(secret_of(&expected).data, secret.data);
}

/// The same for format 2.
#[test]
fn format_2_opens() {
    let item = |index, extension| format!("age-{}.{extension}", id(index).to_hex());
    let mut secret = Secret::default();
    let mut put = |item: String, value: &[u8]| secret.data.insert(item, value.to_vec().into());
    put("tenantseal-keyring-format".into(), b"2");
    put("tls.key".into(), b"");
    put("tls.crt".into(), b"");
    put("age-sealing".into(), id(AGE).to_hex().as_bytes());
    put(item(AGE, "key"), &age_pair(0).0.to_text().unwrap());
    put(item(AGE, "json"), br#"{"activatesAt":"1970-01-01T00:00:07Z"}"#);
    put(format!("retired-{}", id(0).to_hex()), b"1970-01-01T00:00:30Z");

    let mut expected = Keyring::default();
    expected.insert(key(AGE, 7));
    expected.retire(id(0), at(30));
    let stored = StoredKeyring::read(secret.clone()).unwrap();
    assert_eq!((stored.keyring, stored.damage), (expected.clone(), Vec::new()));
    assert_eq!(secret_of(&expected).data, secret.data);
}

#[test]
fn a_keyring_is_in_format_2_only_while_it_holds_an_age_key_even_a_damaged_one() {
    let format = |secret: &Secret| secret.data["tenantseal-keyring-format"].expose().to_vec();
    let mut both = secret_of(&ring(&[0, AGE]));
    assert_eq!(format(&both), b"2");

    both.data.insert(format!("age-{}.key", id(AGE).to_hex()), "AGE-SECRET-KEY-PQ-1".into());
    let damaged = StoredKeyring::read(both).unwrap();
    assert_eq!((&damaged.keyring, damaged.damage.len()), (&ring(&[0]), 1));
    assert_eq!(format(&damaged.with(&damaged.keyring).unwrap()), b"2");

    let mut keyring = ring(&[0]);
    keyring.retire(id(AGE), at(100));
    assert_eq!(damaged.with(&keyring).unwrap().data, secret_of(&keyring).data);
    assert_eq!(format(&secret_of(&keyring)), b"1");
}

#[test]
fn each_kind_of_key_is_renewed_by_itself() {
    let mut keyring = ring(&[0]);
    let policy = RenewalPolicy { period: HOUR, cutoff: None };
    assert_eq!(keyring.next_renewal(Age, &policy).unwrap().1, RenewalReason::NoKey);
    keyring.renew(key(AGE, 0), at(200), HOUR);
    keyring.renew(key(AGE + 1, 0), at(300), HOUR);
    let sealing = |it: &Keyring| it.sealing_keys().map(Key::fingerprint).collect::<Vec<_>>();
    assert_eq!(
        (sealing(&keyring), keyring.next_activation()),
        (vec![id(0), id(AGE)], Some(at(3900)))
    );
    assert_eq!(keyring.next_renewal(Age, &policy), Some((at(3900), RenewalReason::Scheduled)));
    keyring.advance(at(3900));
    assert_eq!(sealing(&keyring), [id(0), id(AGE + 1)]);
}

#[test]
fn a_backup_carries_each_age_key_with_its_dates() {
    for (present, secrets) in [(&[0, 1, AGE, AGE + 1][..], 2), (&[AGE, AGE + 1], 1)] {
        let backup = ring(present).to_backup().unwrap();
        let carried: Vec<_> =
            backup.iter().flat_map(|secret| Carried::by(secret).age_keys).collect();
        assert_eq!((backup.len(), carried.len()), (secrets, 2));
        assert!([AGE, AGE + 1].iter().all(|index| carried.contains(&key(*index, *index as i64))));
    }
}

#[test]
fn a_delayed_key_opens_at_once_and_seals_later_and_the_clock_cannot_undo_that() {
    let mut keyring = ring(&[0]);
    keyring.renew(key(1, 0), at(100), HOUR);
    assert_eq!((sealing(&keyring), keyring.opening_keys().len()), (id(0), 2));
    assert_eq!(keyring.next_activation(), Some(at(3700)));
    keyring.advance(at(3700));
    keyring.advance(at(100));
    assert_eq!(sealing(&keyring), id(1));
    keyring.renew(key(2, 0), at(100), Duration::ZERO);
    keyring.advance(at(9000));
    assert_eq!(sealing(&keyring), id(2));
}

#[test]
fn a_pending_key_never_overtakes_one_that_was_made_after_it() {
    let mut pending = ring(&[0]);
    pending.renew(key(1, 0), at(100), HOUR);
    // With a clock that is right, with one that is behind, and where the pending key is unknown.
    for (mut keyring, now) in [(pending.clone(), 101), (pending.clone(), 50), (ring(&[0]), 101)] {
        keyring.renew(key(2, 0), at(now), Duration::ZERO);
        keyring = StoredKeyring::read(secret_of(&merged(&keyring, &pending))).unwrap().keyring;
        assert_eq!(keyring.state(&keyring.keys[&id(1)]), KeyState::Opening);
        assert_eq!(keyring.next_activation(), None);

        let mut renewed_again = keyring.clone();
        keyring.advance(at(9000));
        assert_eq!(sealing(&keyring), id(2));

        renewed_again.renew(key(3, 0), at(200), Duration::from_secs(10));
        for (now, index) in [(209, 2), (210, 3), (9000, 3)] {
            renewed_again.advance(at(now));
            assert_eq!(sealing(&renewed_again), id(index));
        }
    }
}

#[test]
fn renewal_is_due_by_period_or_cutoff_and_never_when_off() {
    let keyring = ring(&[0]);
    let made = pair(0).1.not_before();
    let due = |period, cutoff| keyring.next_renewal(Rsa, &RenewalPolicy { period, cutoff });
    assert_eq!(due(Duration::ZERO, None), None);
    assert_eq!(due(Duration::ZERO, Some(made)), None);
    assert_eq!(due(HOUR, None), Some((made + HOUR, RenewalReason::Scheduled)));
    assert_eq!(due(HOUR * 2, Some(made + HOUR)), Some((made + HOUR, RenewalReason::Cutoff)));
    assert_eq!(due(Duration::MAX, None), Some((Timestamp::MAX, RenewalReason::Scheduled)));
}

#[test]
fn a_corrupt_entry_is_skipped_reported_and_kept_even_when_it_is_mended() {
    let whole = ring(&[0, 1]);
    let item = format!("key-{}.key", id(0).to_hex());
    let mut secret = secret_of(&whole);
    secret.data.insert(item.clone(), "junk".into());
    let stored = StoredKeyring::read(secret).unwrap();
    assert_eq!((&stored.keyring, stored.damage.len()), (&ring(&[1]), 1));
    assert_eq!(stored.with(&stored.keyring).unwrap().data[&item].expose(), b"junk");

    let mended = stored.with(&whole).unwrap();
    assert_eq!(mended.data[&format!("damaged-1-{item}")].expose(), b"junk");
    assert_eq!(StoredKeyring::read(mended).unwrap().keyring, whole);
}

#[test]
fn a_key_outlives_damage_to_its_certificate_and_record() {
    let mut secret = secret_of(&ring(&[0, 1]));
    for extension in ["crt", "json"] {
        secret.data.insert(format!("key-{}.{extension}", id(0).to_hex()), "junk".into());
    }
    let stored = StoredKeyring::read(secret).unwrap();
    assert_eq!((stored.keyring.opening_keys().len(), stored.damage.len()), (2, 2));
}

#[test]
fn retiring_erases_the_key_from_the_secret() {
    let stored = StoredKeyring::read(secret_of(&ring(&[0, 1]))).unwrap();
    let mut keyring = stored.keyring.clone();
    keyring.retire(id(0), at(50));
    let pem = pair(0).0.to_text().unwrap();
    assert!(stored.with(&keyring).unwrap().data.values().all(|value| value.expose() != *pem));
}

#[test]
fn other_formats_are_refused_and_so_is_overflow() {
    let mut secret = secret_of(&ring(&[0]));
    secret.data.insert("padding".into(), vec![0; Secret::MAX_BYTES - secret.value_bytes()].into());
    let full = StoredKeyring::read(secret.clone()).unwrap();
    assert!(full.is_nearly_full());
    assert_eq!(full.with(&ring(&[0, 1])), Err(FormatError::TooLarge));

    secret.data.insert("tenantseal-keyring-format".into(), "4".into());
    assert_eq!(StoredKeyring::read(secret).err(), Some(FormatError::UnknownVersion));
    let bitnami = key(0, 0).to_bitnami_secret(None).unwrap();
    assert_eq!(StoredKeyring::read(bitnami).err(), Some(FormatError::NotAKeyring));
}

#[test]
fn hints_go_first_then_recent_successes() {
    let keys = [0, 1, 2, 3].map(|index| pair(index).0);
    let mut order = TrialOrder::default();
    order.record_success(id(1));
    order.record_success(id(2));
    let arranged = order.arrange(&keys, &[id(7), id(3)]);
    assert_eq!(
        arranged.iter().map(PrivateKey::fingerprint).collect::<Vec<_>>(),
        [3, 2, 1, 0].map(id)
    );
}

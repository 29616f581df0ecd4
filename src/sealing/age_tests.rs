use itertools::Itertools;
use jiff::Timestamp;

use super::*;
use crate::api::{Scope, annotation};
use crate::crypto::test_keys::{age_pair, pair};
use crate::crypto::{AgeRecipients, EnvelopeKind};

fn sealer(recipients: &[usize]) -> Sealer {
    let to = AgeRecipients::new(recipients.iter().map(|index| age_pair(*index).1)).unwrap();
    Sealer::new(to, Timestamp::now()).unwrap()
}

fn rsa_sealer(index: usize) -> Sealer {
    Sealer::new(pair(index).1, Timestamp::now()).unwrap()
}

fn id(index: usize) -> Fingerprint {
    age_pair(index).1.fingerprint()
}

fn secret() -> Secret {
    let data = [("a", "one"), ("b", "two")].map(|(k, v)| (k.into(), v.into())).into();
    let mut secret = Secret { data, ..Secret::default() };
    (secret.metadata.namespace, secret.metadata.name) = (Some("red-dev".into()), Some("db".into()));
    secret
}

fn sealed(sealer: &Sealer, scope: &str) -> SealedSecret {
    let options = SealOptions { scope: Some(scope.parse().unwrap()), ..SealOptions::default() };
    sealer.seal(&secret(), &options).unwrap()
}

/// Item `a` is an RSA value, and `b` an age value.
fn mixed(recipients: &[usize]) -> SealedSecret {
    let mut object = sealed(&sealer(recipients), "strict");
    let rsa = sealed(&rsa_sealer(0), "strict").spec.encrypted_data.remove("a").unwrap();
    object.spec.encrypted_data.insert("a".into(), rsa);
    object
}

#[test]
fn a_move_is_proven_offline_exactly_where_the_value_does_not_open() {
    let scopes = ["strict", "namespace-wide", "namespaces=red-*", "tenant"];
    let places = [("red-dev", "db"), ("red-dev", "other"), ("red-prod", "db")];
    let mut opens = 0;
    for ((then, now), (namespace, name)) in
        scopes.iter().cartesian_product(scopes).cartesian_product(places)
    {
        let mut object = sealed(&sealer(&[0]), then);
        now.parse::<Scope>().unwrap().annotate(object.metadata.annotations.as_mut().unwrap());
        (object.metadata.namespace, object.metadata.name) =
            (Some(namespace.into()), Some(name.into()));
        match unseal(&object, &[age_pair(0).0]) {
            Ok(opened) => {
                assert!(
                    opened.data == secret().data && misplaced(&object).is_empty() && *then == now
                );
                opens += 1;
            }
            Err(error) => {
                assert_eq!((error.reason(), misplaced(&object).len()), (Reason::ScopeMismatch, 2));
            }
        }
    }
    assert_eq!(opens, 1 + 2 + 3 + 3);
}

#[test]
fn swapped_items_are_named_and_a_missing_namespace_is_no_move() {
    let mut object = sealed(&sealer(&[0]), "strict");
    object.metadata.namespace = None;
    assert_eq!(misplaced(&object), []);
    let items = &mut object.spec.encrypted_data;
    *items = items.keys().cloned().zip(items.values().rev().cloned()).collect();
    assert_eq!(
        misplaced(&object)[0].to_string(),
        r#"a was sealed as item "b", but this is item "a""#
    );
}

#[test]
fn a_value_costs_one_operation_among_many_keys_and_none_with_a_strangers() {
    let search = |object: &SealedSecret| {
        let keys = (0..8).flat_map(|index| [age_pair(index).0, pair(0).0]).collect();
        let mut opening = Opening::new(object, keys, None).unwrap();
        let result = std::iter::repeat_with(|| opening.step()).flatten().next().unwrap();
        (result, EnvelopeKind::ALL.map(|kind| opening.operations_of(kind)))
    };
    let (opened, operations) = search(&mixed(&[7, 9]));
    assert_eq!((opened.unwrap().keys().len(), operations), (2, [1, 1]));
    let (missed, operations) = search(&sealed(&sealer(&[9, 10]), "strict"));
    let message = missed.unwrap_err().to_string();
    assert!(operations == [0, 0] && message.contains(&id(10).to_string()), "{message}");
}

#[test]
fn a_rotation_keeps_each_envelope_and_drops_no_strangers_key() {
    let keys = [pair(0).0, pair(1).0, age_pair(0).0, age_pair(1).0];
    let rotate = |object: &SealedSecret, converts_to_age| {
        let own_keys = keys.iter().map(PrivateKey::fingerprint).collect();
        let rotation =
            Rotation { offered: vec![rsa_sealer(1), sealer(&[1])], own_keys, converts_to_age };
        rotation.apply(object, &open(object, &keys).unwrap())
    };
    let renewed = rotate(&mixed(&[0]), false).unwrap();
    assert_eq!(unseal(&renewed, &[pair(1).0, age_pair(1).0]).unwrap().data, secret().data);
    assert_eq!((envelope_kinds(&renewed).len(), renewed.sealed_with().count()), (2, 2));
    assert_eq!(rotate(&renewed, false).unwrap(), renewed);

    let converted = rotate(&renewed, true).unwrap();
    assert_eq!(unseal(&converted, &[age_pair(1).0]).unwrap().data, secret().data);
    assert_eq!(converted.annotations()[annotation::SEALED_WITH], id(1).to_string());

    let refusal = rotate(&mixed(&[0, 5]), false).unwrap_err();
    assert!(matches!(refusal, RotationError::WouldDrop { key, .. } if key == id(5)));
    let current = mixed(&[1, 5]);
    assert_eq!(
        rotate(&current, false).unwrap().spec.encrypted_data["b"],
        current.spec.encrypted_data["b"]
    );
}

#[test]
fn reencrypting_changes_recipients_and_envelopes_and_leaves_current_values_alone() {
    let (old, keys) = (mixed(&[0, 1]), [pair(0).0, age_pair(0).0]);
    let opened = open(&old, &keys).unwrap();
    let same = sealer(&[1, 0]).reencrypt(&old, &opened).unwrap();
    assert_eq!(same.spec.encrypted_data["b"], old.spec.encrypted_data["b"]);
    assert_eq!(unseal(&same, &[age_pair(1).0]).unwrap().data, secret().data);

    let fewer = sealer(&[0]).reencrypt(&old, &opened).unwrap();
    assert_eq!(age_recipients(&fewer), [id(0)].into());
    let back = rsa_sealer(0).reencrypt(&old, &opened).unwrap();
    assert_eq!(unseal(&back, &[pair(0).0]).unwrap().data, secret().data);
}

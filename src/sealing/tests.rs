use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::api::{Scope, annotation};
use crate::crypto::Envelope;
use crate::crypto::test_keys::pair;

fn sealer(index: usize) -> Sealer {
    Sealer::new(pair(index).1, Timestamp::now()).unwrap()
}

fn keys(count: usize) -> Vec<PrivateKey> {
    (0..count).map(|index| pair(index).0).collect()
}

fn secret() -> Secret {
    let mut secret: Secret =
        serde_json::from_value(json!({"metadata": {"name": "db", "namespace": "red-dev"}}))
            .unwrap();
    secret.data =
        [("a", "hunter2!"), ("b", ""), ("c", "three")].map(|(k, v)| (k.into(), v.into())).into();
    secret
}

fn sealed(key: usize, scope: &str) -> SealedSecret {
    let options = SealOptions { scope: Some(scope.parse().unwrap()), controller_id: None };
    sealer(key).seal(&secret(), &options).unwrap()
}

fn moved(mut sealed: SealedSecret, namespace: &str, name: &str) -> SealedSecret {
    (sealed.metadata.namespace, sealed.metadata.name) = (Some(namespace.into()), Some(name.into()));
    sealed
}

fn annotated(mut secret: Secret, name: &str, value: &str) -> Secret {
    secret.metadata.annotations.get_or_insert_default().insert(name.into(), value.into());
    secret
}

fn search(
    sealed: &SealedSecret,
    keys: Vec<PrivateKey>,
    earlier: Option<Miss>,
) -> (Result<Opened, UnsealError>, u64) {
    let mut opening = Opening::new(sealed, keys, earlier).unwrap();
    loop {
        if let Some(result) = opening.step() {
            return (result, opening.operations());
        }
    }
}

#[test]
fn each_scope_opens_where_it_should_and_nowhere_else() {
    let places = [("red-dev", "db"), ("red-dev", "other"), ("preview-1", "db"), ("red-prod", "db")];
    for (scope, reach) in
        [("strict", 1), ("namespace-wide", 2), ("namespaces=red-dev,preview-*", 3), ("tenant", 4)]
    {
        for (index, (namespace, name)) in places.into_iter().enumerate() {
            match unseal(&moved(sealed(0, scope), namespace, name), &keys(2)) {
                Ok(opened) => {
                    assert!(index < reach && opened.data == secret().data, "{scope} {index}")
                }
                Err(error) => {
                    assert!(index >= reach && error.reason() == Reason::ScopeMismatch, "{error}")
                }
            }
        }
    }
}

#[test]
fn a_list_of_namespaces_cannot_be_widened() {
    let mut widened = moved(sealed(0, "namespaces=red-dev"), "red-prod", "db");
    "namespaces=*"
        .parse::<Scope>()
        .unwrap()
        .annotate(widened.metadata.annotations.as_mut().unwrap());
    assert_eq!(unseal(&widened, &keys(1)).unwrap_err().reason(), Reason::ScopeMismatch);
}

#[test]
fn the_usual_mistakes_are_named() {
    let message = |sealed: &SealedSecret| unseal(sealed, &keys(2)).unwrap_err().to_string();
    assert_eq!(
        message(&moved(sealed(1, "strict"), "red-prod", "db")),
        "no key could decrypt secret (a, b, c): sealed for red-dev/db, but this is red-prod/db: seal it again for here"
    );
    let mut bare = sealed(1, "namespace-wide");
    bare.metadata.annotations = None;
    assert!(message(&bare).contains("make sealedsecrets.bitnami.com/namespace-wide: \"true\""));
    assert_eq!(unseal(&sealed(2, "strict"), &keys(2)).unwrap_err().reason(), Reason::NoMatchingKey);

    let mut cut = sealed(0, "strict");
    let text = cut.spec.encrypted_data.get_mut("a").unwrap();
    text.truncate(text.len() - 4);
    assert!(message(&cut).contains("of a was changed or cut off"));
}

#[test]
fn later_values_cost_one_trial_and_a_new_key_is_tried_alone() {
    assert_eq!(search(&sealed(3, "strict"), keys(4), None).1, 4 + 2);

    let object = sealed(5, "strict");
    let (Err(UnsealError::NoKey(miss)), first) = search(&object, keys(4), None) else { panic!() };
    let (Err(UnsealError::NoKey(miss)), second) = search(&object, keys(5), Some(*miss)) else {
        panic!()
    };
    // Three items and two other labels, for each key that is tried.
    assert_eq!((first, second), (4 * 5, 5));
    let (opened, third) = search(&object, keys(6), Some(*miss));
    assert_eq!((opened.unwrap().keys().len(), third), (1, 3));
}

#[test]
fn copies_of_the_object_never_reach_the_output() {
    let copy = r#"{"kind":"Secret","data":{"a":"aHVudGVyMiE="}}"#;
    for name in annotation::OBJECT_COPIES {
        let output =
            sealer(0).seal(&annotated(secret(), name, copy), &SealOptions::default()).unwrap();
        assert!(!serde_json::to_string(&output).unwrap().contains("aHVudGVyMiE"));

        let mut old_file = output;
        old_file.spec.template.metadata.annotations.insert(name.into(), copy.into());
        assert!(unseal(&old_file, &keys(1)).unwrap().annotations().is_empty());
    }
    let encoded = data_encoding::BASE64.encode(copy.as_bytes());
    for text in [copy, &encoded, "stringData:\n  old: pw\n", "Secret{data=map[a:hunter2!]}"] {
        let error =
            sealer(0).seal(&annotated(secret(), "tool/copy", text), &SealOptions::default());
        assert!(matches!(error, Err(SealError::HoldsCopy { .. })), "{text}");
    }
    for text in ["a database password", r#"{"data":{"team":"red"}}"#] {
        sealer(0).seal(&annotated(secret(), "note", text), &SealOptions::default()).unwrap();
    }
}

#[test]
fn a_compressed_annotation_is_dropped_if_it_is_ranchers_and_else_refused() {
    let seal = |name, text| sealer(0).seal(&annotated(secret(), name, text), &Default::default());
    let output = seal("objectset.rio.cattle.io/applied", "H4sIAAAAAAAA/6pWSg").unwrap();
    assert!(output.spec.template.metadata.annotations.is_empty());
    for text in ["H4sIAAAAAAAA/6pWSg", "UEsDBBQACAAIAAAA"] {
        assert!(matches!(seal("tool/copy", text), Err(SealError::Compressed { .. })), "{text}");
    }
    let unpadded = data_encoding::BASE64_NOPAD.encode(b"stringData: {old: pw1}");
    assert!(matches!(seal("tool/copy", &unpadded), Err(SealError::HoldsCopy { .. })));
}

#[test]
fn a_placeholder_is_refused_only_where_the_scope_binds_it() {
    for (scope, as_name, as_namespace) in [
        ("strict", false, false),
        ("namespace-wide", true, false),
        ("namespaces=red-*", true, true),
        ("tenant", true, true),
    ] {
        let seals = |namespace, name| {
            sealer(0).seal_value(&scope.parse().unwrap(), namespace, name, "", &"x".into()).is_ok()
        };
        assert_eq!((seals("red-dev", "${A}"), seals("${A}", "db")), (as_name, as_namespace));
    }
}

#[test]
fn an_explicit_strict_scope_wins_over_an_annotation() {
    let wide = annotated(secret(), annotation::CLUSTER_WIDE, "true");
    let scope =
        |scope| sealer(0).seal(&wide, &SealOptions { scope, controller_id: None }).unwrap().scope();
    assert_eq!((scope(None), scope(Some(Scope::Strict))), (Ok(Scope::Tenant), Ok(Scope::Strict)));
}

#[test]
fn an_expired_certificate_does_not_seal() {
    assert!(matches!(Sealer::new(pair(0).1, Timestamp::MAX), Err(SealError::Expired(_))));
}

#[test]
fn templates_see_siblings_lose_to_ciphertext_and_honour_omit() {
    let mut object = sealed(0, "strict");
    let templates = [("host", "h"), ("url", "{{ .a }}@{{ .host }}/{{ .c }}"), ("c", "shadowed")];
    object.spec.template.data = templates.map(|(k, v)| (k.into(), v.into())).into();
    let mut omit = |list: &str| {
        object
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(annotation::OMIT.into(), list.into());
        unseal(&object, &keys(1))
    };
    let expected = [("b", ""), ("c", "three"), ("url", "hunter2!@h/three")];
    assert_eq!(omit("a, host").unwrap().data, expected.map(|(k, v)| (k.into(), v.into())).into());
    assert!(matches!(omit("aa"), Err(UnsealError::OmitsUnknownItem(_))));
}

#[test]
fn the_deprecated_form_opens_under_the_objects_own_name() {
    let inner = json!({"metadata": {"name": "x", "uid": "1"}, "data": {"a": "MQ=="}, "stringData": {"b": "2"}});
    let mut object = sealed(0, "strict");
    object.spec.data = Some(
        Envelope::seal(
            &pair(0).1.into(),
            crate::crypto::Binding { label: "red-dev/db", item: "" },
            inner.to_string().as_bytes(),
        )
        .unwrap()
        .to_string(),
    );
    assert!(matches!(unseal(&object, &keys(1)), Err(UnsealError::BothForms)));

    object.spec.encrypted_data.clear();
    let renewed = sealer(1).reencrypt(&object, &open(&object, &keys(1)).unwrap()).unwrap();
    let opened = unseal(&renewed, &[pair(1).0]).unwrap();
    assert_eq!(opened.metadata, secret().metadata);
    assert_eq!(opened.data, [("a".into(), "1".into()), ("b".into(), "2".into())].into());
}

#[test]
fn reencrypting_keeps_the_scope_and_leaves_current_values_alone() {
    let old = sealed(0, "namespace-wide");
    let renewed = sealer(1).reencrypt(&old, &open(&old, &keys(1)).unwrap()).unwrap();
    assert_eq!(unseal(&renewed, &[pair(1).0]).unwrap().data, secret().data);
    assert!(unseal(&moved(renewed.clone(), "red-prod", "db"), &keys(2)).is_err());
    assert_eq!(sealer(1).reencrypt(&renewed, &open(&renewed, &keys(2)).unwrap()).unwrap(), renewed);
}

use serde_json::{Map, Value, json};

use super::fields::REPLACING_MANAGER;
use super::job::Gap;
use super::outcome::Failure;
use super::plan::{Action, altered_parts, others_parts, plan, plan_after_gap};
use crate::api::{SealedSecret, Secret, annotation};

fn sealed(replace: bool) -> SealedSecret {
    let metadata = json!({"name": "db", "uid": "new", "annotations": {annotation::REPLACE: replace.to_string()}});
    serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
}

fn some_of(rng: &mut fastrand::Rng, names: &[&str], values: &[&str]) -> Option<Map<String, Value>> {
    let mut map = Map::new();
    for name in names {
        if rng.u8(..3) == 0 {
            map.insert(name.to_string(), values[rng.usize(..values.len())].into());
        }
    }
    Some(map).filter(|map| !map.is_empty())
}

fn random_secret(rng: &mut fastrand::Rng, annotations: &[&str]) -> Secret {
    let secret = json!({
        "metadata": {
            "name": "db",
            "labels": some_of(rng, &["a", "b"], &["1", "2"]),
            "annotations": some_of(rng, annotations, &["true"]),
            "finalizers": (rng.u8(..5) == 0).then_some(["x/keep"]),
        },
        "type": (rng.u8(..5) == 0).then_some("other"),
        "immutable": (rng.u8(..3) == 0).then(|| rng.bool()),
        "data": some_of(rng, &["a", "b", "c"], &["MQ==", "Mg=="]),
    });
    serde_json::from_value(secret).unwrap()
}

fn random_live(rng: &mut fastrand::Rng) -> Secret {
    let mut live = random_secret(
        rng,
        &["note", annotation::MANAGED, annotation::PATCH, annotation::SKIP_OWNER],
    );
    let owner = |kind: &str, name: &str, uid: &str, controller: bool| json!({"apiVersion": "bitnami.com/v1alpha1", "kind": kind, "name": name, "uid": uid, "controller": controller});
    let owners = [
        Value::Null,
        json!([owner("SealedSecret", "db", "new", true)]),
        json!([owner("SealedSecret", "db", "old", true), owner("App", "app", "1", false)]),
        json!([owner("SealedSecret", "another", "2", true)]),
    ];
    live.metadata.owner_references =
        serde_json::from_value(owners[rng.usize(..4)].clone()).unwrap();
    let manager = ["tenantseal", "controller", "kubectl"][rng.usize(..3)];
    let record = json!([{"manager": manager, "fieldsV1": {"f:data": {"f:a": {}}}}]);
    live.metadata.managed_fields = serde_json::from_value(record).unwrap();
    live
}

/// As the API server would store a write: the writer gains the parts that it changed, and no other.
fn stored(mut written: Secret, before: &Secret, manager: &str) -> Secret {
    let (old, new) = (json!(before), json!(written));
    let changed = |pointer: &str| -> Map<_, _> {
        let parts = new.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        let old = old.pointer(pointer).unwrap_or(&Value::Null);
        let changed = parts.filter(|(name, value)| old[name] != **value);
        changed.map(|(name, _)| (format!("f:{name}"), json!({}))).collect()
    };
    let finalizers = written.metadata.finalizers.iter().flatten();
    let finalizers: Map<_, _> = finalizers
        .filter(|_| before.metadata.finalizers.is_none())
        .map(|name| (format!("v:{name:?}"), json!({})))
        .collect();
    let metadata = json!({
        "f:labels": changed("/metadata/labels"),
        "f:annotations": changed("/metadata/annotations"),
        "f:finalizers": finalizers,
    });
    let fields = json!({"f:data": changed("/data"), "f:metadata": metadata});
    let entry = serde_json::from_value(json!({"manager": manager, "fieldsV1": fields})).unwrap();
    let record = written.metadata.managed_fields.take().or(before.metadata.managed_fields.clone());
    written.metadata.managed_fields = Some(record.into_iter().flatten().chain([entry]).collect());
    written
}

/// The Secret after one reconcile, if that writes.
fn reconciled(sealed: &SealedSecret, desired: &Secret, live: Option<&Secret>) -> Option<Secret> {
    let nothing = Secret::default();
    match plan(sealed, desired, live).ok()? {
        Action::Keep(_) => None,
        Action::Create(new) | Action::Update(new) => {
            Some(stored(new, live.unwrap_or(&nothing), "tenantseal"))
        }
        Action::Replace { new, .. } | Action::Restore(new) => {
            let new = stored(new, &nothing, REPLACING_MANAGER);
            reconciled(sealed, desired, Some(&new)).or(Some(new))
        }
    }
}

fn cases(seed: u64) -> impl Iterator<Item = (SealedSecret, Secret, Secret)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..5000).map(move |_| {
        let desired =
            random_secret(&mut rng, &["note", annotation::MANAGED, annotation::SKIP_OWNER]);
        (sealed(rng.bool()), desired, random_live(&mut rng))
    })
}

#[test]
fn a_plan_after_its_own_result_does_nothing() {
    let mut writes = 0;
    for (index, (sealed, desired, live)) in cases(1).enumerate() {
        let Some(result) = reconciled(&sealed, &desired, Some(&live).filter(|_| index % 9 != 0))
        else {
            continue;
        };
        assert!(desired.data.iter().all(|(item, value)| result.data.get(item) == Some(value)));
        let again = plan(&sealed, &desired, Some(&result));
        assert!(matches!(again, Ok(Action::Keep(_))), "{desired:?}\n{live:?}\n{again:?}");
        writes += 1;
    }
    assert!(writes > 2000);
}

#[test]
fn only_ownership_or_permission_allows_a_write_and_only_a_takeover_removes_what_others_added() {
    for (sealed, desired, live) in cases(2) {
        let marked = |secret: &Secret, name| annotation::is_set(secret.annotations(), name);
        let controlled =
            live.metadata.owner_references.iter().flatten().any(|owner| owner.name == "db");
        let is_allowed = controlled
            || marked(&live, annotation::MANAGED)
            || marked(&live, annotation::PATCH)
            || (marked(&live, annotation::SKIP_OWNER) && marked(&desired, annotation::SKIP_OWNER));
        let action = plan(&sealed, &desired, Some(&live));
        assert_eq!(matches!(action, Err(Failure::NotManaged { .. })), !is_allowed);
        if let Ok(Action::Replace { .. }) = action {
            assert!(annotation::is_set(sealed.annotations(), annotation::REPLACE));
            assert!(live.metadata.finalizers.is_none() && !marked(&live, annotation::PATCH));
        }
        if let (Ok(Action::Update(new) | Action::Replace { new, .. }), false) =
            (action, marked(&live, annotation::MANAGED))
        {
            let by_others =
                match live.metadata.managed_fields.as_ref().unwrap()[0].manager.as_deref() {
                    Some("controller") => marked(&live, annotation::PATCH),
                    manager => manager == Some("kubectl"),
                };
            for item in live.data.keys().filter(|item| !desired.data.contains_key(*item)) {
                assert_eq!(new.data.contains_key(item), by_others || item != "a");
            }
        }
    }
}

#[test]
fn every_item_that_was_once_wanted_can_be_withdrawn_from_a_secret_of_ours() {
    let mut withdrawals = 0;
    for (sealed, desired, live) in cases(3) {
        let is_patched = annotation::is_set(live.annotations(), annotation::PATCH);
        if is_patched || desired.data.is_empty() || plan(&sealed, &desired, Some(&live)).is_err() {
            continue;
        }
        let live = reconciled(&sealed, &desired, Some(&live)).unwrap_or(live);
        let emptied = Secret { data: [].into(), ..desired.clone() };
        if plan(&sealed, &emptied, Some(&live)).is_ok() {
            let after = reconciled(&sealed, &emptied, Some(&live)).unwrap();
            assert!(desired.data.keys().all(|item| !after.data.contains_key(item)));
            withdrawals += 1;
        }
    }
    assert!(withdrawals > 500);
}

#[test]
fn a_patch_gives_itself_no_other_permission() {
    for (sealed, desired, live) in cases(4) {
        let permissions = |secret: &Secret| {
            [annotation::MANAGED, annotation::SKIP_OWNER]
                .map(|name| annotation::is_set(secret.annotations(), name))
        };
        let is_foreign = live.metadata.owner_references.is_none() && !permissions(&live)[0];
        if is_foreign && annotation::is_set(live.annotations(), annotation::PATCH) {
            let after = reconciled(&sealed, &desired, Some(&live));
            assert!(after.is_none_or(|after| permissions(&after) == permissions(&live)));
        }
    }
}

/// Comparing each with each would take this test minutes.
#[test]
fn as_many_finalizers_as_an_object_holds_are_merged_in_order() {
    let with_finalizers = |numbers: std::ops::Range<u32>| {
        let mut secret = Secret::default();
        secret.metadata.annotations = Some([(annotation::PATCH.into(), "true".into())].into());
        secret.metadata.finalizers = Some(numbers.map(|number| format!("x/{number}")).collect());
        secret
    };
    let (live, desired) = (with_finalizers(0..80_000), with_finalizers(20_000..100_000));
    let action = plan(&sealed(false), &desired, Some(&live)).unwrap();
    assert!(action == Action::Update(with_finalizers(0..100_000)));
}

#[test]
fn a_replacement_that_is_cut_short_ends_as_the_whole_one_would() {
    let mut stashes = 0;
    for (sealed, desired, live) in cases(5) {
        let Ok(Action::Replace { new, .. }) = plan(&sealed, &desired, Some(&live)) else {
            continue;
        };
        let stashed = others_parts(&sealed, &new, &desired);
        stashes += usize::from(stashed.is_some());
        let resumed = plan_after_gap(&sealed, &desired, Some(Gap::Replacing), stashed).unwrap();
        let (Action::Restore(mut resumed) | Action::Create(mut resumed)) = resumed else {
            panic!()
        };
        let mut whole = new;
        for secret in [&mut resumed, &mut whole] {
            secret
                .metadata
                .owner_references
                .iter_mut()
                .for_each(|it| it.sort_by_key(|it| it.uid.clone()));
        }
        assert_eq!(resumed, whole);
    }
    assert!(stashes > 100);
}

fn secret_with(metadata: Value, items: &[&str]) -> Secret {
    let data: Map<_, _> = items.iter().map(|item| (item.to_string(), "MQ==".into())).collect();
    serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap()
}

fn owners_after(desired: &Secret, live: &Secret) -> Result<usize, Failure> {
    let after = match plan(&sealed(false), desired, Some(live))? {
        Action::Update(secret) => secret,
        _ => live.clone(),
    };
    Ok(after.metadata.owner_references.map_or(0, |owners| owners.len()))
}

#[test]
fn a_secret_with_no_owner_is_ours_only_if_its_record_says_that_we_set_one() {
    let owner = json!({"f:metadata": {"f:ownerReferences": {".": {}, "k:{\"uid\":\"old\"}": {}}}});
    let orphaned = json!({"f:data": {"f:a": {}}, "f:metadata": {"f:ownerReferences": {}}});
    let other =
        json!([{"apiVersion": "v1", "kind": "App", "name": "a", "uid": "1", "controller": true}]);
    for (manager, fields, owners, is_ours) in [
        ("tenantseal", &owner, Value::Null, true),
        (REPLACING_MANAGER, &owner, Value::Null, true),
        ("controller", &owner, Value::Null, false),
        ("tenantseal", &orphaned, Value::Null, false),
        ("tenantseal", &owner, other, false),
    ] {
        let record = json!([{"manager": manager, "fieldsV1": fields}]);
        let live = secret_with(json!({"managedFields": record, "ownerReferences": owners}), &["a"]);
        let after = owners_after(&secret_with(json!({}), &["a"]), &live);
        assert_eq!(after.ok(), is_ours.then_some(1), "{manager} {fields}");
    }
}

#[test]
fn a_patched_secret_with_others_items_goes_with_the_sealed_secret_only_if_it_is_managed() {
    let desired = secret_with(json!({}), &["ours"]);
    let Ok(Action::Create(made)) = plan(&sealed(false), &desired, None) else { panic!() };
    for (items, managed, owners) in
        [(&["ours"][..], "", 1), (&["ours", "theirs"], "", 0), (&["ours", "theirs"], "true", 1)]
    {
        let annotations = json!({annotation::PATCH: "true", annotation::MANAGED: managed});
        let metadata =
            json!({"annotations": annotations, "ownerReferences": made.metadata.owner_references});
        assert_eq!(owners_after(&desired, &secret_with(metadata, items)).unwrap(), owners);
    }

    let gap = Some(Gap::PatchedSecretDeleted);
    let Ok(Action::Create(again)) = plan_after_gap(&sealed(false), &desired, gap, None) else {
        panic!()
    };
    let again = stored(again, &Secret::default(), "tenantseal");
    assert_eq!(again.metadata.owner_references, None);
    assert!(matches!(plan(&sealed(false), &desired, Some(&again)), Ok(Action::Keep(_))));
}

#[test]
fn what_admission_changed_is_named() {
    let sent = Secret { immutable: Some(false), ..secret_with(json!({}), &["a", "b"]) };
    let mut held = Secret {
        type_: Some("Opaque".into()),
        ..secret_with(json!({"labels": {"x": "y"}}), &["a", "b", "c"])
    };
    assert!(altered_parts(&sent, &held).is_empty());
    held.data.remove("a");
    held.data.insert("b".into(), "other".into());
    (held.type_, held.immutable) = (Some("other".into()), Some(true));
    assert_eq!(altered_parts(&sent, &held), ["a", "b", "its type", "`immutable`"]);
}

#[test]
fn a_restored_secret_keeps_others_items_and_only_its_new_owner_is_on_record() {
    let fields = json!({"f:metadata": {"f:ownerReferences": {"k:{\"uid\":\"old\"}": {}}}});
    for (manager, managed) in [("tenantseal", ""), (REPLACING_MANAGER, ""), ("controller", "true")]
    {
        let record = json!([{"manager": manager, "operation": "Update", "fieldsV1": fields}]);
        let metadata =
            json!({"managedFields": record, "annotations": {annotation::MANAGED: managed}});
        let (desired, live) =
            (secret_with(json!({}), &["ours"]), secret_with(metadata, &["ours", "theirs"]));
        let Ok(Action::Update(after)) = plan(&sealed(false), &desired, Some(&live)) else {
            panic!()
        };
        assert_eq!(after.data, live.data);
        let entries = after.metadata.managed_fields.unwrap();
        let ours = json!(
            entries
                .iter()
                .filter(|it| it.manager.as_deref() != Some("controller"))
                .collect::<Vec<_>>()
        )
        .to_string();
        assert!(ours.contains("new") && !ours.contains("old"), "{ours}");
    }
}

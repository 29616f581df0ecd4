//! Whose Secret it is.

use tenantseal_e2e::*;

use crate::support::*;

const PATCH: &str = "sealedsecrets.bitnami.com/patch";
const SKIP_OWNER: &str = "sealedsecrets.bitnami.com/skip-set-owner-references";

fn existing(s: &Scenario, namespace: &str, name: &str, annotations: Value) -> Value {
    let mut theirs = secret(namespace, name, &[("theirs", "x")]);
    theirs["metadata"]["labels"] = json!({"theirs": "x"});
    theirs["metadata"]["annotations"] = annotations;
    // Bitnami's controller writes under this name, and so do many other Go programs.
    s.admin().create_as("controller", &theirs)
}

#[test]
fn a_secret_that_is_not_ours_is_untouched_and_removing_it_unblocks() {
    under_both_crds(|s| {
        let (red, _controller, dev) = red_in_dev(s, &[]);
        let theirs = existing(s, &dev, "db", json!({MANAGED: "True"}));
        let db = Sealed::new(s, &red, &dev, "db");

        let message = refused(s, &db.object, "NotManaged");

        assert_contains(&message, "already exists and is not managed by SealedSecret");
        assert_eq!(s.secret(&theirs), theirs);
        s.admin().delete(&theirs);
        db.assert_opens(s);
    });
}

#[test]
fn a_secret_annotated_managed_becomes_exactly_what_was_sealed() {
    under_both_crds(|s| {
        let (red, _controller, dev) = red_in_dev(s, &[]);
        let theirs = existing(s, &dev, "db", json!({}));
        let db = Sealed::new(s, &red, &dev, "db");
        refused(s, &db.object, "NotManaged");

        annotate(s, &theirs, MANAGED, "true");

        db.assert_opens(s);
        let taken = s.secret(&theirs);
        assert_eq!(values_of(&taken).len(), 1);
        assert_eq!(taken["metadata"]["labels"], Value::Null);
        assert_eq!(taken["metadata"]["uid"], theirs["metadata"]["uid"]);
        assert_eq!(taken["metadata"]["ownerReferences"][0]["kind"], "SealedSecret");
    });
}

#[test]
fn an_item_that_was_right_before_a_takeover_or_a_restore_can_be_withdrawn() {
    let s = Scenario::new();
    let (red, controller, dev) = red_in_dev(&s, &[]);
    let plain = |items: &[&str]| {
        secret(&dev, "db", &items.iter().map(|item| (*item, "x")).collect::<Vec<_>>())
    };
    let deploy = |items: &[&str]| {
        let sealed = s.wait_synced(&s.admin().apply(&red.seal(&plain(items), &[])));
        assert_eq!(s.values(&sealed).into_keys().collect::<Vec<_>>(), items);
        sealed
    };
    annotate(&s, &s.admin().create(&plain(&["a", "b", "c"])), MANAGED, "true");
    deploy(&["a", "b", "c"]);

    let sealed = deploy(&["a", "b"]);

    controller.stop();
    let mut backup = plain(&["a", "b"]);
    backup["metadata"]["ownerReferences"] =
        s.secret(&sealed)["metadata"]["ownerReferences"].clone();
    s.admin().delete(&backup);
    let restored = s.admin().create_as("restore", &backup);
    let _controller = red.start();
    eventually("the controller to take note", || s.secret(&restored) != restored);
    deploy(&["a"]);
}

#[test]
fn a_patched_secret_keeps_its_items_and_gets_an_owner_only_if_also_managed() {
    under_both_crds(|s| {
        let (red, _controller, dev) = red_in_dev(s, &[]);
        let theirs = existing(s, &dev, "db", json!({PATCH: "true"}));

        let db = Sealed::new(s, &red, &dev, "db").deploy(s);

        let owner = || s.secret(&theirs)["metadata"]["ownerReferences"][0]["name"].clone();
        assert_eq!(owner(), Value::Null);
        annotate(s, &theirs, MANAGED, "true");
        eventually_eq("the owner", "db", owner);
        assert_eq!(s.value(&db.object, "theirs"), "x");
        assert_eq!(s.secret(&theirs)["metadata"]["labels"], json!({"theirs": "x"}));
    });
}

#[test]
fn a_secret_without_an_owner_outlives_its_sealed_secret_and_is_updated_by_the_next() {
    let s = Scenario::new();
    let (red, _controller, dev) = red_in_dev(&s, &[]);
    let deploy = || {
        let mut db = Sealed::new(&s, &red, &dev, "db");
        db.object["spec"]["template"]["metadata"]["annotations"] = json!({SKIP_OWNER: "true"});
        db.deploy(&s).object
    };
    let first = deploy();
    let made = s.secret(&first);
    assert_eq!(made["metadata"]["ownerReferences"], Value::Null);

    s.admin().delete(&first);

    assert_eq!(s.secret(&deploy())["metadata"]["uid"], made["metadata"]["uid"]);
}

#[test]
fn no_sealed_secret_can_plant_or_change_a_key() {
    let s = Scenario::new();
    let (home, dev) = (s.namespace("system"), s.namespace("dev"));
    let red = s.install(&s.unique("red"), &home, &[&home, &dev], &[]);
    let _controller = red.start_with(&["--import-keys"]);
    let keyring = red.keyring();
    let planted = |namespace: &str, name: &str| s.key().bitnami_secret(namespace, name);
    let unlabelled = |name: &str| {
        let mut key = planted(&home, name);
        key["metadata"]["labels"] = json!({});
        key
    };
    let attempts = [
        red.seal(&planted(&home, "by-label"), &[]),
        red.seal(&unlabelled("sealed-secrets-key"), &[]),
        red.seal(&unlabelled(name_of(&keyring)), &[]),
        red.seal(&unlabelled("tenantseal-keyring-other"), &[]),
        as_whole_secret(&red, &planted(&home, "by-spec-data")),
    ];

    for sealed in &attempts {
        assert_contains(&refused(&s, sealed, "Refused"), "controller's keys");
    }

    assert!(s.admin().list(Kind::SECRET, &home) == [keyring]);
    s.wait_synced(&s.admin().apply(&red.seal(&planted(&dev, "elsewhere"), &[])));
}

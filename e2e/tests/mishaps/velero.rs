//! A restore that drops owner references: our Secrets are ours again, and no others are.

use tenantseal_e2e::*;

use crate::team::*;

#[test]
fn a_restored_secret_is_ours_again_and_a_restored_foreign_one_is_not() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, dev, .. } = &team;
    let _controller = tenant.start();
    let db = team.seal(&s, "db").deploy(&s);
    let theirs = s.admin().create_as("controller", &secret(dev, "foreign", &[("password", "x")]));
    wait_failure(&s, &s.admin().apply(&team.seal(&s, "foreign").object), "NotManaged");
    s.admin().patch(&s.secret(&db.object), &json!({"stringData": {"theirs": "x"}}));
    let [secrets, objects] = [Kind::SECRET, Kind::SEALED_SECRET].map(|it| s.admin().list(it, dev));
    objects.iter().chain([&theirs]).for_each(|object| s.admin().delete(object));
    eventually("the Secrets to go", || s.admin().list(Kind::SECRET, dev).is_empty());

    secrets.iter().for_each(|backup| drop(s.admin().restore_as_velero(backup).success()));
    let [restored, foreign] = [&db.object, &theirs].map(|object| s.secret(object));
    objects.iter().for_each(|backup| drop(s.admin().restore_as_velero(backup).success()));

    let live = s.wait_synced(&db.object);
    let metadata = &s.secret(&live)["metadata"];
    assert_eq!(metadata["ownerReferences"][0]["uid"], live["metadata"]["uid"]);
    assert_eq!(metadata["uid"], restored["metadata"]["uid"]);
    team.seal(&s, "db").deploy(&s);
    assert_eq!(s.value(&live, "theirs"), "x");
    wait_failure(&s, &objects[1], "NotManaged");
    assert_eq!(s.secret(&foreign), foreign);
}

#[test]
fn a_secret_that_was_orphaned_on_purpose_is_not_ours_even_after_a_restore() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let db = team.seal(&s, "db").deploy(&s).object;
    let path = Kind::SEALED_SECRET.path(&team.dev, "db");
    s.admin().request("DELETE", &path, &json!({"propagationPolicy": "Orphan"})).success();
    eventually("the deletion", || s.admin().request("GET", &path, &Value::Null).status == 404);
    let backup = s.secret(&db);
    s.admin().delete(&backup);
    let orphan = s.admin().restore_as_velero(&backup).success().json();

    wait_failure(&s, &s.admin().apply(&team.seal(&s, "db").object), "NotManaged");

    assert!(s.secret(&db) == orphan);
}

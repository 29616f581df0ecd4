//! The whole cluster goes back in time, and no request fails to show it.

use tenantseal_e2e::*;

use crate::team::*;

/// A leader that loses its Lease starts afresh anyway.
const PATIENT_LEADER: [&str; 2] =
    ["--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m"];

#[test]
fn after_a_restore_behind_a_balancer_it_lists_afresh_and_writes_its_newest_key_back() {
    let s = Scenario::private(Crd::Ours);
    let team = Team::new(&s);
    let balancer = Balancer::start(s.plane());
    let through = team.tenant.through(&balancer.url());
    let controller = team.tenant.start_with(&[&through, PATIENT_LEADER[0], PATIENT_LEADER[1]]);
    team.first_key();
    let old = team.seal(&s, "old").deploy(&s);
    let snapshot = s.plane().snapshot();
    s.plane().add_revisions(1500);
    let newest = team.renew();
    team.seal(&s, "old").deploy(&s);
    let new = team.seal(&s, "new").deploy(&s);
    let whole = team.tenant.keyring()["data"].clone();

    let held = balancer.hold();
    s.plane().restore(snapshot);
    assert!(s.find_secret(&new.object).is_none() && team.tenant.keyring()["data"] != whole);
    drop(held);

    eventually("the keyring to be whole again", || team.tenant.keyring()["data"] == whole);
    team.wait_listed("fingerprints", &newest);
    new.deploy(&s);
    old.assert_opens_afresh(&s);
    assert_eq!(controller.get("/readyz").status, 200);
}

//! Another program keeps changing a value of ours.

use tenantseal_e2e::*;

use crate::team::*;

#[test]
fn a_secret_that_we_knowingly_leave_wrong_is_not_synced() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let db = team.seal(&s, "db").deploy(&s);
    let audit = team.tenant.audit().since_now();

    let rival = Rival::start(s.admin(), &team.dev, "db");

    // Just after a repair the status is True for a moment, so one sample would prove little.
    let mut truthful_samples = 0;
    eventually("the status to stay False while the value is wrong", || {
        let live = s.admin().refresh(&db.object);
        let (synced, is_wrong) =
            (condition(&live, "Synced"), s.value(&db.object, "password") != db.password);
        assert_eq!(condition(&live, "Stalled"), &Value::Null);
        let is_truthful =
            is_wrong && synced["status"] == "False" && synced["reason"] == "Contested";
        truthful_samples = if is_truthful { truthful_samples + 1 } else { 0 };
        truthful_samples == 5
    });
    let repairs = secret_writes(&audit).len();
    assert!((1..=20).contains(&repairs), "{repairs} repairs");

    drop(rival);
    eventually("the last repair", || s.value(&db.object, "password") == db.password);
    db.assert_opens(&s);
}

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tenantseal_e2e::*;

#[test]
fn a_crash_leaves_no_core_dump() {
    use std::os::unix::process::ExitStatusExt;

    let inherited = getrlimit(Resource::Core);
    setrlimit(Resource::Core, Rlimit { current: inherited.maximum, ..inherited }).unwrap();
    let s = Scenario::new();
    let controller = s.tenant("red", &[]).start();

    let limits = std::fs::read_to_string(format!("/proc/{}/limits", controller.pid())).unwrap();
    let core = limits.lines().find_map(|line| line.strip_prefix("Max core file size")).unwrap();
    assert_eq!(core.split_whitespace().collect::<Vec<_>>(), ["0", "0", "bytes"]);
    controller.signal(Signal::ABORT);
    assert!(!controller.wait_for_exit().core_dumped());
}

#[test]
fn a_follower_writes_back_the_keys_that_the_leader_never_saw() {
    let s = Scenario::new();
    let red = s.tenant("red", &[]);
    let quick = ["--leader-elect-retry-period=200ms"];
    let leader = red.start_with(&quick);
    let follower = red.start_with(&quick);
    let keyring = red.keyring();
    red.published(&red.home);
    // From here on the Lease stands for a leader that started after the loss.
    drop(leader);
    let lease = s.admin().get(Kind::LEASE, &red.home, &red.name());
    s.admin()
        .patch(&lease, &json!({"spec": {"holderIdentity": "new", "leaseDurationSeconds": 3600}}));

    s.admin().delete(&keyring);

    assert_eq!(red.keyring()["data"], keyring["data"]);
    assert_eq!(follower.metric("tenantseal_leader", &[]), Some(0.0));
}

#[test]
fn a_replica_that_is_stopped_first_saves_the_keys_that_only_it_has() {
    let s = Scenario::new();
    let red = s.tenant("red", &[]);
    red.start().stop();
    let keyring = red.keyring();
    let lease = s.admin().get(Kind::LEASE, &red.home, &red.name());
    s.admin()
        .patch(&lease, &json!({"spec": {"holderIdentity": "new", "leaseDurationSeconds": 3600}}));
    // So slow that it would wait for the leader for longer than this test does.
    let follower = red.start_with(&[
        "--leader-elect-retry-period=1h",
        "--leader-elect-renew-deadline=2h",
        "--leader-elect-lease-duration=3h",
    ]);
    s.admin().delete(&keyring);

    follower.stop();

    assert_eq!(red.keyring()["data"], keyring["data"]);
}

#[test]
fn a_keyring_that_another_secret_overwrote_comes_back_when_that_is_deleted() {
    let s = Scenario::new();
    let red = s.tenant("red", &[]);
    let controller = red.start();
    let keyring = red.keyring();

    s.admin().replace(&s.key().bitnami_secret(&red.home, name_of(&keyring)));

    controller.wait_for_log("do not restart");
    s.admin().delete(&keyring);
    assert_eq!(red.keyring()["data"], keyring["data"]);
}

#[test]
fn after_a_rollback_while_nothing_ran_the_older_key_does_not_seal_again() {
    let s = Scenario::new();
    let red = s.tenant("red", &[]);
    let certificate = || red.published(&red.home)["data"]["cert.pem"].clone();
    let controller = red.start();
    let (mut older, first) = (red.keyring(), certificate());
    controller.signal(Signal::USR1);
    eventually("a new certificate", || certificate() != first);
    controller.stop();
    older["metadata"]["resourceVersion"] = Value::Null;
    s.admin().replace(&older);
    let is_withdrawn =
        || s.admin().get(Kind::CONFIG_MAP, &red.home, &red.name())["data"]["cert.pem"].is_null();

    // The second start finds no certificate in the record.
    for _ in 0..2 {
        let controller = red.spawn(&[]);
        controller.wait_for_log("no certificate is offered");
        eventually("the certificate to be withdrawn", is_withdrawn);
        assert_eq!(controller.get("/v1/cert.pem").status, 503);
        controller.stop();
    }

    s.admin().cli(&["keys", "renew", "-n", &red.home, "--key-size", "2048"]).succeeds();
    let _controller = red.start();
    assert_ne!(certificate(), first);
}

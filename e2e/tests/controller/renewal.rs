//! New keys, and instances that share them.

use tenantseal_e2e::*;

use crate::support::*;

fn keys_made(controllers: &[Controller]) -> Vec<String> {
    controllers.iter().flat_map(|controller| controller.log_lines_with("made a new key")).collect()
}

#[test]
fn five_managers_make_one_key_and_one_more_when_it_is_due() {
    let s = Scenario::new();
    let (home, keyring) = (s.namespace("system"), ["--keyring", "shared"]);
    let tenants = [(); 5].map(|()| s.install(&s.unique("red"), &home, &[], &keyring));
    let run_together = |flags: &[&str], keys: f64| {
        let controllers = tenants.each_ref().map(|tenant| tenant.spawn(flags));
        for controller in &controllers {
            controller.wait_ready();
            wait_metric(controller, "tenantseal_keyring_keys", &[], keys);
        }
        stays("one new key", A_WHILE, || keys_made(&controllers).len() == 1);
        for controller in &controllers {
            assert_eq!(controller.metric("tenantseal_keyring_keys", &[]), Some(keys));
            assert_eq!(served_certificate(controller), served_certificate(&controllers[0]));
        }
        controllers.iter().for_each(Controller::stop);
        keys_made(&controllers).remove(0)
    };

    assert_contains(&run_together(&[], 1.0), "no usable key");

    let old = s.write("old.json", KeyPair::cached().bitnami_secret(&home, "old").to_string());
    let admin = s.user("admin", &[&home]);
    admin.delete(&admin.get(Kind::SECRET, &home, "shared"));
    tenants.iter().for_each(|tenant| admin.delete(&tenant.published(&home)));
    admin.cli(&["keys", "import", "-f", &old, "--controller-id", &tenants[0].id]).succeeds();
    assert_contains(&run_together(&["--key-renew-period=720h"], 2.0), "period");
}

#[test]
fn keys_come_on_schedule_and_old_values_still_open() {
    let s = Scenario::new();
    let (red, controller, dev) = red_in_dev(&s, &["--key-renew-period=2s"]);
    let old = Sealed::new(&s, &red, &dev, "old").deploy(&s);
    let first = served_certificate(&controller);

    eventually("a renewal", || served_certificate(&controller) != first);

    Sealed::new(&s, &red, &dev, "new").deploy(&s);
    old.assert_opens_afresh(&s);
}

#[test]
fn sigusr1_makes_a_key_that_opens_at_once_and_seals_after_the_delay() {
    let s = Scenario::new();
    let (red, controller, dev) = red_in_dev(&s, &["--key-activation-delay=1h"]);
    let first = served_certificate(&controller);

    controller.signal(Signal::USR1);

    let is_asked_for = |line: &String| line.contains("SIGUSR1");
    eventually("the reason", || {
        controller.log_lines_with("made a new key").iter().any(is_asked_for)
    });
    let published = || red.published(&dev)["data"].clone();
    eventually_eq("published keys", 2, || text(&published()["fingerprints"]).lines().count());
    assert_eq!(published()["cert.pem"], first);

    // The time is stored with the key, so another delay does not move it.
    controller.stop();
    let controller = red.start_with(&["--key-activation-delay=2s"]);
    wait_state(&controller, &dev, "serving");
    assert_eq!(served_certificate(&controller), first);
    renew(&red, &controller);
    eventually_eq("the certificate", served_certificate(&controller), || {
        text(&published()["cert.pem"]).to_owned()
    });
}

#[test]
fn a_damaged_entry_is_reported_and_kept_and_an_unknown_format_is_never_written() {
    let s = Scenario::new();
    let (red, controller, dev) = red_in_dev(&s, &[]);
    let db = Sealed::new(&s, &red, &dev, "db").deploy(&s);
    let damaged = format!("key-{}.key", "0".repeat(64));

    s.admin().patch(&red.keyring(), &json!({"stringData": {&damaged: "damaged"}}));
    controller.wait_for_log("skipped and kept");
    renew(&red, &controller);
    assert_eq!(s.value(&red.keyring(), &damaged), "damaged");

    let newer = json!({"stringData": {"tenantseal-keyring-format": "4"}});
    let newer = s.admin().patch(&red.keyring(), &newer);
    controller.wait_for_log("left alone");
    controller.signal(Signal::USR1);
    db.assert_opens_afresh(&s);
    stays("the keyring is as it was", A_WHILE, || red.keyring() == newer);
}

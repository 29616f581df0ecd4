//! The flags and variables of Bitnami's controller do what they did there.

use tenantseal_e2e::*;

use crate::support::*;

#[test]
fn variables_stand_for_flags_and_a_flag_wins() {
    let s = Scenario::new();
    let mut red = s.tenant("red", &["dev"]);
    red.env = [
        ("KEY_TTL", "1h30m"),
        ("KEY_RENEW_PERIOD", "1h"),
        ("PRIVATEKEY_LABELS", "backup=daily,team=red"),
        ("PRIVATEKEY_ANNOTATIONS", "owner=red team"),
        ("WATCH_FOR_SECRETS", "1"),
        ("MAX_UNSEAL_RETRIES", "5"),
        ("LOG_INFO_STDOUT", "T"),
        ("KUBECLIENT_QPS", "-1"),
        ("KUBECLIENT_BURST", "0"),
        ("READ_TIMEOUT", "0"),
        ("UPDATE_STATUS", ""),
    ]
    .map(|(name, value)| (format!("SEALED_SECRETS_{name}"), value.to_owned()))
    .into();

    // Go's flags also take their value as the next argument.
    let controller = red.start_with(&[
        "--key-renew-period",
        ".5h",
        "--max-unseal-retries",
        "-1",
        "--all-namespaces=false",
    ]);

    Sealed::new(&s, &red, red.ns("dev"), "db").deploy(&s);
    let time = |name: &str| {
        controller.metric(&format!("tenantseal_{name}_timestamp_seconds"), &[]).unwrap()
    };
    let minutes_after_creation = |name| ((time(name) - time("key_created")) / 60.0).round();
    assert_eq!(minutes_after_creation("certificate_expiry"), 90.0);
    assert_eq!(minutes_after_creation("key_renewal_due"), 30.0);
    let metadata = &red.keyring()["metadata"];
    assert_eq!(metadata["labels"]["backup"], "daily");
    assert_eq!(metadata["labels"]["sealedsecrets.bitnami.com/sealed-secrets-key"], "active");
    assert_eq!(metadata["annotations"]["owner"], "red team");
    assert_eq!(controller.log_lines_with("is not needed").len(), 2);
}

#[test]
fn the_newest_imported_key_goes_by_key_order_priority_and_a_cutoff_time_renews_it() {
    let s = Scenario::new();
    let home = s.namespace("system");
    let (later_start, made_later) = (KeyPair::valid(2024, 2120), KeyPair::valid(2021, 2120));
    let first = s.admin().create(&later_start.bitnami_secret(&home, "first"));
    eventually("the API server's clock to move on", || {
        let second = s.admin().create(&made_later.bitnami_secret(&home, "second"));
        let is_later =
            second["metadata"]["creationTimestamp"] != first["metadata"]["creationTimestamp"];
        if !is_later {
            s.admin().delete(&second);
        }
        is_later
    });
    let start = |flag: &str| {
        let tenant = s.install(&s.unique("red"), &home, &[], &["--import-keys"]);
        tenant.start_with(&["--rotate-period=0", flag])
    };

    let by_default = start("--key-order-priority=CertNotBefore");
    assert_eq!(served_certificate(&by_default), later_start.cert_pem);
    let by_creation = start("--key-order-priority=SecretCreationTimestamp");
    assert_eq!(served_certificate(&by_creation), made_later.cert_pem);
    let cut_off = start("--key-cutoff-time=Wed, 01 Jan 2025 00:00:00 +0100");
    assert_contains(&cut_off.wait_for_log("made a new key"), "cutoff");
    // The keyrings of the other two carry the key label as well, and are not imported.
    wait_metric(&cut_off, "tenantseal_keyring_keys", &[], 3.0);
}

#[test]
fn additional_namespaces_adds_to_home_and_a_label_selector_narrows() {
    let s = Scenario::new();
    let (home, dev) = (s.namespace("system"), s.namespace("dev"));
    let mut red = s.install(&s.unique("red"), &home, &[&home, &dev], &[]);
    red.args.retain(|arg| !arg.starts_with("--watch-namespaces"));
    let additional = format!("--additional-namespaces={dev}");
    let _controller =
        red.start_with(&["--all-namespaces", &additional, "--label-selector=stage notin (draft)"]);

    let mut draft = Sealed::new(&s, &red, &dev, "draft").object;
    draft["metadata"]["labels"]["stage"] = "draft".into();
    s.admin().apply(&draft);
    for namespace in [&home, &dev] {
        Sealed::new(&s, &red, namespace, "db").deploy(&s);
    }

    assert_unserved(&s, &draft);
    assert!(red.audit().forbidden().is_empty());
}

#[test]
fn update_status_and_skip_recreate_turn_off_what_they_name() {
    let s = Scenario::under(Crd::Bitnami);
    let (red, _controller, dev) = red_in_dev(&s, &["--update-status=false", "--skip-recreate"]);
    let db = Sealed::new(&s, &red, &dev, "db");

    s.admin().apply(&db.object);

    assert_eq!(s.value(&db.object, "password"), db.password);
    s.admin().delete(&s.secret(&db.object));
    assert_unserved(&s, &db.object);
    let watches = red.audit().matching(|it| it.resource == "secrets" && it.verb == "watch");
    assert!(watches.iter().all(|watch| watch.namespace != dev));
}

#[test]
fn the_deprecated_spec_data_opens_unless_it_is_switched_off() {
    under_both_crds(|s| {
        let (red, controller, dev) = red_in_dev(s, &[]);
        let db = Sealed::by(s, &dev, "db", |plain| as_whole_secret(&red, plain)).deploy(s);
        assert_eq!(controller.post("/v1/verify", db.object.to_string()).status, 200);
        controller.stop();

        let _controller = red.start_with(&["--accept-deprecated-v1-data=false"]);

        assert_contains(&refused(s, &db.object, "Refused"), "spec.data");
        assert_eq!(s.value(&db.object, "password"), db.password);
    });
}

//! Starting, probing, logging and stopping.

use tenantseal_e2e::*;

#[test]
fn a_bad_flag_is_named() {
    let s = Scenario::new();
    for (flag, cause) in [
        ("--controller-id=Red_Team", "--controller-id"),
        ("--watch-namespaces=dev,prod/x", "--watch-namespaces"),
        ("--key-renew-period=30", "--key-renew-period"),
        ("--key-size=1024", "--key-size"),
        ("--allowed-scopes=global", "--allowed-scopes"),
        ("--leader-elect=perhaps", "--leader-elect"),
        ("--listen-addr=8080", "--listen-addr"),
        ("--leader-elect-renew-deadline=1m", "must be shorter"),
        ("--old-gc-behavior", "would lose its Secret"),
        ("--watch-namespace=dev", "--watch-namespaces"),
    ] {
        s.program(controller_path(), &[flag]).exits(2).says(cause);
    }
    s.program(controller_path(), &["--kubeconfig=absent.yaml"]).fails().says("absent.yaml");
}

#[test]
fn it_is_alive_without_a_key_and_ready_with_one() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    red.revoke(&red.home);
    let controller = red.spawn(&[]);

    assert_eq!(controller.get("/healthz").status, 200);
    assert_eq!(controller.get("/readyz").status, 503);
    assert_eq!(controller.get("/v1/cert.pem").status, 503);

    red.grant(&red.home);
    controller.wait_ready();
    let reply = controller.get("/v1/cert.pem").success();
    assert_eq!(reply.content_type, "application/x-pem-file");
    assert_eq!(reply.body, s.value(&red.keyring(), "tls.crt"));
    assert_eq!(red.published(red.ns("dev"))["data"]["cert.pem"], reply.body);
}

#[test]
fn logs_are_text_or_json_and_sigterm_ends_it_cleanly() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    for (format, unsealed) in [("text", "name=\"text\""), ("json", "\"name\":\"json\"")] {
        let controller = red.start_with(&[&format!("--log-format={format}"), "--log-level=info"]);
        Sealed::new(&s, &red, red.ns("dev"), format).deploy(&s);
        assert_contains(&controller.wait_for_log("unsealed"), unsealed);

        controller.stop();

        let log = controller.log();
        assert_contains(log.lines().last().unwrap(), "stopped");
        for line in log.lines() {
            assert_eq!(line.parse::<Value>().is_ok(), format == "json", "{line}");
            assert_contains(line, "INFO");
        }
        let lease = s.admin().get(Kind::LEASE, &red.home, &red.name());
        assert_eq!(lease["spec"]["holderIdentity"], Value::Null);
    }
}

use data_encoding::BASE64;
use tenantseal_e2e::*;

/// What the leak check says at the end of `story`.
fn findings(story: impl FnOnce(&Scenario) + std::panic::UnwindSafe) -> String {
    let ended = std::panic::catch_unwind(|| story(&Scenario::new()));
    ended.err().map(|panic| *panic.downcast::<String>().unwrap()).unwrap_or_default()
}

fn leave_in_temp_folder(s: &Scenario, content: impl AsRef<[u8]>) {
    s.program("sh", &["-c", "cat > \"$TMPDIR/left\""]).stdin(content).succeeds();
}

#[test]
fn a_value_is_caught_in_base64_at_every_alignment() {
    for prefix in ["", "a", "ab"] {
        let found = findings(|s| {
            leave_in_temp_folder(
                s,
                BASE64.encode(format!("{prefix}{}!", s.marked("pin")).as_bytes()),
            );
        });
        assert!(found.contains("the value \"pin\" leaked into"), "{prefix:?}: {found}");
    }
}

#[test]
fn a_value_is_caught_on_the_stderr_of_the_cli() {
    let found = findings(|s| drop(s.cli(&["install", "--replicas", &s.marked("n")]).run()));
    assert!(found.contains("the value \"n\" leaked into the stderr of `tenantseal"), "{found}");
}

#[test]
fn a_value_is_caught_in_a_file_that_the_cli_staged_and_in_no_other_of_the_users() {
    let found = findings(|s| drop(s.write("app/.tenantseal-x.tmp", s.marked("pin"))));
    assert!(found.contains("app/.tenantseal-x.tmp"), "{found}");
    assert_eq!(findings(|s| drop(s.write("app/plain.yaml", s.marked("pin")))), "");
}

#[test]
fn a_value_is_caught_in_a_report_that_fails() {
    let found = findings(|s| {
        let red = s.tenant("red", &[]);
        s.mark("namespace", &red.home);
        s.admin().cli(&["doctor", "-n", &red.home]).fails();
    });
    assert!(found.contains("leaked into the stdout of `tenantseal doctor"), "{found}");
}

#[test]
fn a_value_is_caught_in_an_event() {
    let found = findings(|s| {
        let namespace = s.namespace("dev");
        s.admin().create(&json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": "planted"},
            "involvedObject": {"namespace": namespace},
            "message": format!("cannot parse {}", s.marked("pin")),
        }));
    });
    assert_eq!(found, "the value \"pin\" leaked into Event planted");
}

#[test]
fn a_private_key_in_the_cluster_is_caught_as_pem_as_base64_and_as_der() {
    let key = KeyPair::cached();
    let body: String = key.key_pem.lines().filter(|line| !line.starts_with('-')).collect();
    let der = BASE64.decode(body.as_bytes()).unwrap();
    for spelling in [key.key_pem.clone().into(), BASE64.encode(key.key_pem.as_bytes()).into(), der]
    {
        let found = findings(|s| {
            s.admin().create(&key.bitnami_secret(&s.namespace("home"), "old-key"));
            leave_in_temp_folder(s, spelling);
        });
        assert!(found.contains("a private key of old-key leaked into"), "{found}");
    }
}

#[test]
fn a_certificate_is_no_leak() {
    assert_eq!(findings(|s| leave_in_temp_folder(s, &s.key().cert_pem)), "");
}

#[test]
fn a_value_is_caught_in_a_controllers_log_metrics_and_status() {
    let found = findings(|s| {
        let red = s.tenant("red", &[]);
        let _controller = red.start();
        // Names are no secret, so the controller repeats them.
        s.mark("name", "a-telling-name");
        s.mark("namespace", &red.home);
        let mut sealed = red.seal(&secret(&red.home, "a-telling-name", &[("a", "b")]), &[]);
        sealed["metadata"]["name"] = "a-telling-name-too".into();
        s.wait_reason(&s.admin().apply(&sealed), "ScopeMismatch");
    });
    for place in ["/logs/tenantseal-red-", "/metrics", "the status of"] {
        assert!(found.contains(place), "nothing in {place}: {found}");
    }
}

//! One instance, from turning age on to refusing RSA.

use tenantseal_e2e::*;

use crate::support::*;

struct Team<'a> {
    s: &'a Scenario,
    tenant: Tenant,
    lead: User,
    dev: String,
}

impl Team<'_> {
    fn seal(&self, name: &str, flags: &[&str]) -> Sealed {
        Sealed::by(self.s, &self.dev, name, |plain| {
            self.lead.cli(&["seal"]).args(flags).stdin(plain.to_string()).succeeds().document()
        })
    }

    fn re_encrypt(&self, file: &str, flags: &[&str]) -> Cmd {
        self.lead.cli(&["re-encrypt", "-f", file]).args(flags)
    }
}

fn message(s: &Scenario, sealed: &Value, reason: &str) -> String {
    text(&condition(&s.wait_reason(sealed, reason), "Synced")["message"]).to_owned()
}

fn operations(controller: &Controller) -> [f64; 2] {
    ["rsa", "age"]
        .map(|kind| controller.metric(&format!("tenantseal_{kind}_operations_total"), &[]).unwrap())
}

#[test]
fn an_instance_turns_age_on_serves_both_envelopes_and_then_refuses_rsa() {
    in_own_network(|network| {
        let s = &Scenario::under(Crd::Bitnami);
        let [home, dev, prod] = ["system", "dev", "prod"].map(|short| s.namespace(short));
        let tenant = s.install("red", &home, &[&dev, &prod], &["--copy-from", &dev]);
        let team = Team { s, lead: s.user("admin", &[&home, &dev, &prod]), tenant, dev };
        let Team { tenant, lead, dev, .. } = &team;

        let controller = tenant.start();
        tenant.published(dev);
        let old = team.seal("old", &[]).deploy(s);
        let stranger = AgeKey::generate(s, "stranger");
        let early =
            team.seal("early", &["--recipient", &stranger.recipient, "--controller-id=red"]);
        assert_contains(
            &message(s, &lead.apply(&early.object), "Refused"),
            "--envelopes lacks age",
        );
        lead.cli(&["cert", "--envelope=age"]).fails().says("needs --envelopes rsa,age");
        lead.cli(&["keys", "renew", "--envelope=age"]).fails().says("keeps no age keys");
        lead.cli(&["keys", "import", &stranger.identity_file]).succeeds().prints("skipped");
        assert_eq!(format_of(tenant), "1");
        controller.stop();

        // Turning it on needs no other right, and repeats no work.
        let tenant = &s.install("red", &home, &[dev, &prod], &["--copy-from", dev, "--", BOTH]);
        let roles = |tenant: &Tenant| tenant.objects("Role").cloned().collect::<Vec<_>>();
        assert_eq!(roles(tenant), roles(&team.tenant));
        let controller = network.start_behind_service(s, tenant, &[]);
        let recipient = wait_recipient(s, tenant, "");
        assert_contains(&message(s, &early.object, "NoMatchingKey"), &stranger.fingerprint);
        lead.delete(&early.object);
        assert_eq!((operations(&controller), format_of(tenant).as_str()), ([0.0, 0.0], "2"));
        assert_eq!(controller.get("/v1/recipient").body, recipient);
        assert!(!is_age(&team.seal("default", &[]).object, "password"));

        let db = serves_templates_and_copies(&team, &controller, &prod);
        refuses_bad_values(&team, &controller, &recipient);
        let converted = rotates(&team, &controller, &stranger);
        lead.cli(&["doctor"]).succeeds().prints("the certificate and the age recipient");
        controller.stop();

        let controller = tenant.start_with(&["--envelopes=age"]);
        for refused in [&old, &db] {
            assert_contains(&message(s, &refused.object, "Refused"), "--envelopes lacks rsa");
            assert_eq!(s.value(&refused.object, "password"), refused.password);
        }
        assert_eq!(operations(&controller), [0.0, 0.0], "the receipts of age values hold");
        converted.assert_opens_afresh(s);
        assert_eq!(controller.get("/v1/cert.pem").status, 404);
        eventually("no certificate", || record(s, tenant, dev)["cert.pem"].is_null());
        lead.cli(&["cert", "-n", dev]).fails().says("pass --envelope age");
        assert!(tenant.audit().forbidden().is_empty());
    });
}

fn serves_templates_and_copies(team: &Team, controller: &Controller, prod: &str) -> Sealed {
    let Team { s, lead, dev, .. } = team;
    let scope = format!("--scope=namespaces={dev},{prod}");
    let mut db = team.seal("db", &["--envelope=age", &scope]);
    let user = lead.cli(&["--raw", "-n", dev, &scope]).stdin("app").succeeds().stdout;
    db.object["spec"]["encryptedData"]["user"] = user.into();
    db.object["spec"]["template"]["data"] = json!({"url": "{{ .user }}:{{ .password }}"});
    db.object["metadata"]["annotations"]["tenantseal.dev/copy-to"] = prod.into();
    assert!(is_age(&db.object, "password") && !is_age(&db.object, "user"));
    let db = db.deploy(s);
    let copy = json!({"metadata": {"namespace": prod, "name": "db"}});
    for secret in [&db.object, &copy] {
        assert_eq!(s.value(secret, "url"), format!("app:{}", db.password));
    }
    assert_eq!(operations(controller), [1.0, 1.0]);
    db
}

fn refuses_bad_values(team: &Team, controller: &Controller, recipient: &str) {
    let Team { s, lead, .. } = team;
    let good = team.seal("good", &["--envelope=age"]).deploy(s);
    let secret = s.secret(&good.object);
    let verify = |object: &Value| lead.cli(&["verify"]).stdin(object.to_string());
    verify(&good.object).succeeds();
    let bad = bad_values(s, &good.object, recipient).into_iter();
    let renamed = with_file(&good.object, "other", &file_of(&good.object, "password"));
    let bad = bad.map(|(object, phrase)| (object, "InvalidSpec", phrase));
    for (object, reason, phrase) in bad.chain([(renamed, "ScopeMismatch", "sealed as item")]) {
        assert_contains(&message(s, &lead.apply(&object), reason), phrase);
        verify(&object).fails().prints(phrase);
        assert_contains(&controller.post("/v1/rotate", object.to_string()).body, phrase);
        assert!(s.secret(&good.object) == secret);
    }
    good.deploy(s);
}

/// Returns an object that began with RSA.
fn rotates(team: &Team, controller: &Controller, stranger: &AgeKey) -> Sealed {
    let Team { s, lead, tenant, .. } = team;
    let first = controller.get("/v1/recipient").body;
    let rsa = team.seal("converted", &[]);
    s.write("converted.json", rsa.object.to_string());
    team.re_encrypt("converted.json", &["--envelope=age"]).succeeds();
    let converted = Sealed { object: read_object(s, "converted.json"), ..rsa }.deploy(s);
    assert!(is_age(&converted.object, "password"));
    let to_both = ["--recipient", first.trim(), "--recipient", &stranger.recipient];
    let shared = team.seal("shared", &[&to_both[..], &["--controller-id=red"]].concat()).deploy(s);
    s.write("shared.json", shared.object.to_string());

    // With the stranger's pin gone, the file is not current, although the controller leaves it.
    let rules = json!({"version": 2, "rules": [{"recipients": [first.trim()]}]});
    s.write("pinned/.tenantseal.yaml", rules.to_string());
    s.write("pinned/shared.json", shared.object.to_string());
    team.re_encrypt("pinned/shared.json", &[]).fails().says("drops no recipient");

    let made = lead.cli(&["keys", "renew", "--key-size=2048"]).succeeds().stdout;
    let second = wait_recipient(s, tenant, &first);
    let old_key = hint(&converted.object);
    lead.cli(&["keys", "retire", old_key]).fails().says("/converted uses it");

    // Whatever its caller says, it changes no scope, takes no recipient and goes back to no RSA.
    let mut asked = converted.object.clone();
    asked["metadata"]["annotations"]["tenantseal.dev/sealed-with"] =
        stranger.fingerprint.clone().into();
    let path = format!("/v1/rotate?recipient={}", stranger.recipient);
    let reply = controller.post(&path, asked.to_string()).success().json();
    assert_eq!(Some(hint(&reply)), made.lines().nth(1));
    s.cli(&["unseal", "--key", &stranger.identity_file]).stdin(reply.to_string()).fails();
    assert_eq!(controller.post("/v1/rotate?envelope=rsa", asked.to_string()).status, 400);
    asked["metadata"]["annotations"]["sealedsecrets.bitnami.com/cluster-wide"] = "true".into();
    assert_contains(&controller.post("/v1/rotate", asked.to_string()).body, "this is scope tenant");
    team.re_encrypt("converted.json", &["--envelope=rsa"]).fails().says("--key, or --from-cluster");

    // No way drops the stranger unless the recipients are named.
    team.re_encrypt("shared.json", &[])
        .fails()
        .says(&stranger.fingerprint)
        .says("would be dropped");
    team.re_encrypt("shared.json", &["--from-cluster"]).fails().says("would be left out");
    lead.cli(&["set", "shared.json", "more"]).stdin("x").fails().says("would be left out");
    let named =
        ["--from-cluster", "--recipient", second.trim(), "--recipient", &stranger.recipient];
    let unapplied = team.seal("shared", &[&to_both[..], &["--controller-id=red"]].concat());
    s.write("unapplied.json", unapplied.object.to_string());
    team.re_encrypt("unapplied.json", &named).fails().says("another ciphertext there");
    controller.signal(Signal::STOP);
    lead.patch(&s.secret(&shared.object), &json!({"stringData": {"password": "tampered"}}));
    team.re_encrypt("shared.json", &named).fails().says("no receipt shows");
    controller.signal(Signal::CONT);
    eventually("the repair", || team.re_encrypt("shared.json", &named).run().code == Some(0));
    let shared = Sealed { object: read_object(s, "shared.json"), ..shared }.deploy(s);
    assert!(stranger.open(s, &shared.object, "password") == shared.password.as_bytes());

    team.re_encrypt("converted.json", &[]).succeeds().says("re-encrypted: 1");
    Sealed { object: read_object(s, "converted.json"), ..converted }.deploy(s)
}

//! The automatic backup: a key is in it before it is offered, whatever stands in the way.

use tenantseal_e2e::*;

use crate::team::*;

pub struct BackedUp {
    pub team: Team,
    pub key: AgeKey,
    /// Closed to the team's lead.
    pub offsite: String,
}

impl BackedUp {
    pub fn new(s: &Scenario) -> Self {
        let (key, offsite) = (AgeKey::generate(s, &s.unique("backup")), s.namespace("offsite"));
        let flags = ["--backup-to", &key.recipient_file, "--backup-in", &offsite];
        Self { team: Team::of(s, s.tenant_with("red", &["dev"], &flags)), key, offsite }
    }

    /// Null while there is none.
    pub fn config_map(&self, s: &Scenario) -> Value {
        let name = format!("{}.backup", self.team.tenant.name());
        s.admin().find(Kind::CONFIG_MAP, &self.offsite, &name).unwrap_or_default()
    }

    fn opens_with(&self, s: &Scenario, key: &AgeKey) -> bool {
        let opened = key.decrypt(s, text(&self.config_map(s)["data"][WRAPPED_ITEM])).run();
        opened.stdout.contains("tls.key")
    }
}

/// The file of a backup that anybody could make, with a key of theirs and false retirements.
pub fn forge(s: &Scenario, to: &AgeKey, planted: &KeyPair, retired: &[&str]) -> String {
    let mut forged = planted.bitnami_secret("any", "planted");
    let lines: String = retired.iter().map(|key| format!("{key} 2026-01-01T00:00:00Z\n")).collect();
    forged["metadata"]["annotations"] = json!({"tenantseal.dev/retired": lines});
    let encrypt = s.tool(Tool::Age, &["-r", &to.recipient]).stdin(forged.to_string());
    s.write(&s.unique("forged"), encrypt.succeeds().bytes)
}

#[test]
fn no_key_is_offered_before_every_backup_holds_it() {
    let s = &Scenario::new();
    let BackedUp { team, offsite, .. } = &BackedUp::new(s);
    let (tenant, there) = (&team.tenant, [("namespace", offsite.as_str())]);
    let admin = |args: &[&str]| s.admin().cli(args).args(&["-n", &tenant.home]);

    tenant.revoke(offsite);
    let controller = tenant.spawn(&[]);
    wait_metric(&controller, "tenantseal_backup_missing_keys", &there, 1.0);
    wait_metric(&controller, "tenantseal_backup_current", &[("namespace", &tenant.home)], 1.0);
    controller.wait_for_log(&format!("no new key seals until backup {offsite}/"));
    team.wait_withdrawn(&controller);
    tenant.grant(offsite);
    let first = team.first_key();
    team.wait_offered(&first);
    let certificate = controller.get("/v1/cert.pem").body;

    tenant.revoke(offsite);
    let renew = ["keys", "renew", "--key-size=2048"];
    let second = team.lead.cli(&renew).succeeds().says("goes on sealing").stdout.trim().to_owned();
    team.wait_listed("fingerprints", &second);
    controller.signal(Signal::USR1);
    wait_metric(&controller, "tenantseal_backup_missing_keys", &there, 2.0);
    assert_eq!(controller.metric("tenantseal_backup_current", &there), Some(0.0));
    let rows = admin(&["keys", "list", "-o", "json"]).succeeds().document();
    for row in rows.as_array().unwrap() {
        assert_eq!(row["backedUp"], row["fingerprint"] == first, "{row}");
    }
    let doctor =
        admin(&["doctor"]).fails().prints(&format!("in {offsite}, it lacks")).prints(&second);
    assert!(!doctor.stdout.contains("seal nothing"));
    controller.stop();
    let controller = tenant.start();
    assert_eq!(controller.get("/v1/cert.pem").body, certificate);
    team.wait_offered(&first);

    let urgent = team.lead.cli(&renew).arg("--emergency").succeeds().says("nothing can be sealed");
    team.wait_withdrawn(&controller);
    tenant.grant(offsite);
    team.wait_offered(urgent.stdout.trim());
    wait_metric(&controller, "tenantseal_backup_current", &there, 1.0);
    team.seal(s, "db").deploy(s);
    let last = admin(&renew).succeeds().says("The automatic backup holds it").stdout;
    team.wait_offered(last.trim());
    team.wait_listed("cert.pem", &controller.get("/v1/cert.pem").body);
    admin(&["doctor"]).succeeds().prints(&format!("in {offsite}, it holds every key: 5"));
}

#[test]
fn a_backup_is_rewritten_only_when_it_must_be_and_never_with_less() {
    let s = &Scenario::new();
    let backed_up = &BackedUp::new(s);
    let (BackedUp { team, key, offsite }, tenant) = (backed_up, &backed_up.team.tenant);
    let is_current = |controller: &Controller, value| {
        wait_metric(controller, "tenantseal_backup_current", &[("namespace", offsite)], value)
    };
    let controller = tenant.start();
    team.first_key();
    let (before, one_key) = (backed_up.config_map(s), tenant.keyring());
    controller.stop();
    let controller = tenant.start();
    is_current(&controller, 1.0);
    assert_eq!(backed_up.config_map(s), before);
    assert_eq!(tenant.audit().forbidden().len(), 0);

    let other = json!({"metadata": {"name": "other"}});
    for (method, body) in [("GET", &Value::Null), ("POST", &other)] {
        let reply = tenant.account.request(method, &Kind::CONFIG_MAP.collection(offsite), body);
        assert_eq!(reply.status, 403, "{method}");
    }

    let cut = &text(&before["data"][WRAPPED_ITEM])[..3000];
    s.admin().patch(&before, &json!({"data": {WRAPPED_ITEM: cut}}));
    eventually("a damaged backup to be mended", || backed_up.opens_with(s, key));
    s.admin().delete(&before);
    eventually("a deleted backup to be back", || backed_up.opens_with(s, key));
    controller.stop();

    let next = AgeKey::generate(s, "next");
    let to_next = format!("--backup-to={}", next.recipient);
    let controller = tenant.start_with(&[&to_next]);
    eventually("a backup for the new recipient", || backed_up.opens_with(s, &next));
    assert!(!backed_up.opens_with(s, key));
    let second = team.renew();
    team.wait_offered(&second);
    controller.stop();

    // The backups have the only copies of the second key.
    put_back(s, &one_key);
    let before = backed_up.config_map(s);
    let controller = tenant.spawn(&[&to_next]);
    controller.wait_for_log(&format!("neither has nor has retired: {second}"));
    is_current(&controller, 0.0);
    let reinstall = ["install", "--image", IMAGE, "-n", &tenant.home];
    s.admin().cli(&reinstall).arg(&to_next).succeeds();
    team.lead.cli(&["doctor"]).fails().prints(&format!("keys that the keyring lacks: {second}"));
    assert_eq!(backed_up.config_map(s), before);
    team.lead.cli(&["keys", "backup", "--file", "keys.age"]).succeeds();
    // A forger's word that the lost key was retired must not shut the real backup out.
    let forged = forge(s, &next, &s.new_key(), &[&second]);
    team.lead
        .cli(&["keys", "import", &forged, "--key-size=2048", "--identity", &next.identity_file])
        .succeeds();
    let import = ["keys", "import", "keys.age", "--key-size=2048", "--identity"];
    team.lead
        .cli(&import)
        .arg(&next.identity_file)
        .succeeds()
        .prints(&format!("{second} imported"));
    controller.wait_ready();
    is_current(&controller, 1.0);

    s.admin().cli(&reinstall).arg("--backup-to=").succeeds();
    assert!(
        !s.admin().refresh(tenant.objects("Deployment").next().unwrap())["spec"]
            .to_string()
            .contains("--backup")
    );
    assert!(backed_up.opens_with(s, &next));
}

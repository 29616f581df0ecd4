//! What needs a controller: live Secrets, renewals and retirements.

use tenantseal_e2e::tools::released;
use tenantseal_e2e::*;

use crate::support::*;

const ENVELOPES: [&str; 2] = ["rsa", "age"];

struct Team<'a> {
    s: &'a Scenario,
    tenant: Tenant,
    dev: String,
    /// Their context is `dev`.
    lead: User,
}

impl<'a> Team<'a> {
    fn new(s: &'a Scenario, flags: &[&str]) -> Self {
        let tenant = s.tenant_with("red", &["dev", "prod"], flags);
        let dev = tenant.ns("dev").to_owned();
        let lead = s.user("admin", &[&dev, tenant.ns("prod"), &tenant.home]);
        Self { s, tenant, dev, lead }
    }

    fn with_both_envelopes(s: &'a Scenario) -> (Self, Controller) {
        let team = Self::new(s, &["--", "--envelopes=rsa,age"]);
        let controller = team.tenant.start();
        eventually("both keys to be offered", || team.offered().iter().all(|key| !key.is_empty()));
        (team, controller)
    }

    fn cli(&self, words: &str) -> Cmd {
        self.lead.cli(&Vec::from_iter(words.split_whitespace())).env(DIGEST_KEY[0], DIGEST_KEY[1])
    }

    fn deploy(&self, file: &str) -> Value {
        self.s.wait_synced(&self.lead.apply(&object(self.s, file)))
    }

    fn record(&self) -> Value {
        let found = self.lead.find(Kind::CONFIG_MAP, &self.dev, &self.tenant.name());
        found.unwrap_or_default()["data"].take()
    }

    fn offered(&self) -> [String; 2] {
        let record = self.record();
        ["cert.pem", "recipient"].map(|entry| text(&record[entry]).to_owned())
    }

    fn renew(&self) {
        let before = self.offered();
        self.cli("keys renew --key-size 2048 -n").arg(&self.tenant.home).succeeds();
        eventually("the new keys", || self.offered().iter().all(|key| !before.contains(key)));
    }
}

#[test]
fn digests_stay_out_of_the_secret_and_cost_no_write_in_any_release() {
    for program in [controller_path(), &released().controller] {
        let s = &Scenario::new();
        let mut team = Team::new(s, &[]);
        team.tenant.program = program.to_owned();
        let _controller = team.tenant.start();
        team.tenant.published(&team.dev);
        let source = secret(&team.dev, "db", &[("password", s.marked("password"))]);
        team.cli("seal --update db.yaml").stdin(source.to_string()).succeeds();
        let live = team.deploy("db.yaml");
        assert!(text(&live["metadata"]["annotations"][DIGESTS]).starts_with("password="));
        assert!(!s.secret(&live).to_string().contains(DIGESTS));

        let audit = team.tenant.audit().since_now();
        team.lead.patch(&live, &json!({"metadata": {"annotations": {DIGESTS: "password=other"}}}));
        // The namespace's events come in order, so the controller has then seen the patch.
        Sealed::new(s, &team.tenant, &team.dev, "later").deploy(s);
        assert!(audit.matching(|it| it.is_write() && it.name == "db").is_empty());
        team.cli("wait -f db.yaml --timeout 10s").succeeds();
    }
}

#[test]
fn copy_takes_live_values_only_if_they_are_this_files() {
    let s = &Scenario::new();
    let (team, controller) = Team::with_both_envelopes(s);
    let (prod, audit) = (team.tenant.ns("prod"), team.lead.audit().since_now());
    let copy = |name: &str, flags: &str| {
        team.cli(&format!("copy {name}.yaml --from-cluster --to-namespace {prod} {flags}"))
    };
    for name in ENVELOPES {
        let items = "--generate token --generate salt --generate pepper --omit salt,pepper";
        let template = "--template url={{.token}}";
        let create = format!("create generic {name} --envelope {name} {items} {template}");
        team.cli(&format!("{create} -w {name}.yaml")).succeeds();
        copy(name, "").fails();
        let original = team.deploy(&format!("{name}.yaml"));

        copy(name, "-w out.yaml").fails().says("omits item pepper").says("omits item salt");
        copy(name, "--generate salt --generate pepper -w out.yaml --force").succeeds();
        let promoted = team.deploy("out.yaml");
        assert_eq!((namespace_of(&promoted), s.values(&promoted)), (prod, s.values(&original)));
        let start = |it: &Value| text(&it["spec"]["encryptedData"]["token"])[..2].to_owned();
        assert_eq!(start(&promoted), start(&original), "the envelope stays");
        std::fs::remove_file(s.path("out.yaml")).unwrap();
    }
    assert!(audit.matching(|request| request.resource.contains("proxy")).is_empty());

    let replaced = "--generate salt --generate pepper";
    team.cli("set rsa.yaml token --generate").succeeds();
    copy("rsa", replaced).fails().says("item token has another ciphertext");
    controller.stop();
    team.lead.patch(&s.secret(&object(s, "age.yaml")), &json!({"stringData": {"token": "edited"}}));
    copy("age", replaced).fails().says("no receipt");
}

#[test]
fn pins_and_files_decide_which_old_keys_go() {
    let s = &Scenario::new();
    let (team, _controller) = Team::with_both_envelopes(s);
    let home = &team.tenant.home;
    let pin = || {
        for envelope in ENVELOPES {
            team.cli(&format!("cert --pin --envelope {envelope} --path {envelope}")).succeeds();
        }
    };
    let key_of = |file: &str| text(&object(s, file)["metadata"]["annotations"][HINT]).to_owned();
    let retire = |flags: &str| team.cli(&format!("keys retire -n {home} {flags}"));
    s.write("rsa/.keep", "");
    s.write("age/.keep", "");
    pin();
    for name in ENVELOPES {
        team.cli(&format!("create generic {name} --generate a -w {name}/db.yaml")).succeeds();
    }
    let first = ENVELOPES.map(|name| key_of(&format!("{name}/db.yaml")));
    team.renew();
    team.cli("cert --check").succeeds().prints("no longer offers it");
    retire("--unused -f .tenantseal.yaml").succeeds().prints("still seals with it");
    pin();
    team.cli("cert --check").succeeds().prints("is current");
    team.cli("lint .").succeeds().says("it is an older one");
    let pinned = s.read(&format!(".tenantseal/{}.pem", team.tenant.id));
    assert_contains(&pinned, &first[0]);
    s.write("../home/pinned.pem", pinned);
    for program in [&*released().cli, Tool::Kubeseal.path()] {
        s.program(program, &["--cert", "pinned.pem"])
            .current_dir(s.path("../home"))
            .stdin(plain("db", "a=x"))
            .succeeds();
    }

    // The second keys are used only by Helm values, and the third by the cluster alone.
    let rendered = ENVELOPES.map(|name| {
        let create = team.cli(&format!("create generic helm --generate a --envelope {name}"));
        let sealed = create.succeeds().document();
        s.write(&format!("{name}/values.txt"), format!("a: {}", sealed["spec"]["encryptedData"]["a"]).replace('/', "\\/"));
        json!({"kind": "SealedSecret", "metadata": {"name": "helm"}, "spec": {"encryptedData": sealed["spec"]["encryptedData"]}})
    });
    team.renew();
    let live = Sealed::new(s, &team.tenant, &team.dev, "live");
    team.renew();
    let live = live.deploy(s);
    pin();
    let third = text(&live.object["metadata"]["annotations"][HINT]);

    retire(&format!("{} -f rsa", first[0])).fails().says("rsa/db.yaml:1 (document 1) uses it");
    s.write("locked.yaml", b"\0GITCRYPT\0");
    retire("--unused -f .")
        .succeeds()
        .prints("locked.yaml may use it")
        .prints("no old key is unused");
    std::fs::remove_file(s.path("locked.yaml")).unwrap();
    retire("--unused -f . -").stdin("").fails().says("stdin is empty");
    let output = retire("--unused -f .").succeeds().prints("rsa/values.txt:1 may use it");
    let output =
        output.prints("age/values.txt:1 uses it").prints(&format!("{}/live uses it", team.dev));
    assert_eq!(
        output.stdout.matches(" retired\n").count(),
        1,
        "only the third age key: {output:?}"
    );

    // Once the value has shown its key, it holds back no other.
    let old_files = ENVELOPES.map(|name| s.read(&format!("{name}/db.yaml")));
    team.cli(&format!("keys export -n {home} --file ../home/keys.yaml")).succeeds();
    team.cli("re-encrypt -f rsa/db.yaml age/db.yaml --key ../home/keys.yaml").succeeds();
    let output = retire("--unused -f . -").stdin(yaml_stream(&rendered)).succeeds();
    let mut retired =
        Vec::from_iter(output.stdout.lines().filter_map(|it| it.strip_suffix(" retired")));
    retired.sort_by_key(|key| *key != first[0]);
    assert_eq!(retired, first, "{output:?}");
    output.prints(&format!("{third} stays"));
    live.assert_opens_afresh(s);

    eventually("the record to say so", || {
        first.iter().all(|key| text(&team.record()["retired"]).contains(key))
    });
    team.cli("cert --check --path rsa").fails().prints(&format!("key {} is retired", first[0]));
    pin();
    team.cli("cert --check").succeeds();
    team.cli("lint .").succeeds();
    for (name, old) in ENVELOPES.iter().zip(old_files) {
        s.write(&format!("{name}/db.yaml"), old);
        team.cli(&format!("lint {name}")).fails().prints("[other-key]");
    }
    team.cli(&format!("cert --pin --path rsa --cert {}", s.key().cert_file)).succeeds();
    team.cli("cert --check").fails().prints("is unknown");
}

use std::fs;

use tenantseal_e2e::*;

use crate::team::Team;

/// Someone with the contexts `prod`, which is the current one, and `standby`.
fn with_both_contexts(s: &Scenario, users: [&User; 2]) -> User {
    let mut merged = json!({"apiVersion": "v1", "kind": "Config", "current-context": "prod"});
    for (list, field) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        let entry = |(name, user): (&str, &User)| {
            let config = documents(&fs::read_to_string(&user.kubeconfig).unwrap()).remove(0);
            let mut entry = config[list][0][field].clone();
            if field == "context" {
                (entry["cluster"], entry["user"]) = (name.into(), name.into());
            }
            json!({"name": name, field: entry})
        };
        merged[list] = ["prod", "standby"].into_iter().zip(users).map(entry).collect();
    }
    let mut user = users[0].clone();
    user.kubeconfig = s.write("kubeconfig", merged.to_string()).into();
    user
}

#[test]
fn a_teams_lead_follows_age_md_with_two_clusters_and_loses_both_keyrings() {
    let (s, second) = (Scenario::new(), Scenario::private(Crd::Ours));
    let team = Team::new(&s);
    let Team { id, home, dev, prod, .. } = &team;
    for namespace in [home, dev, prod] {
        second.namespace_named(namespace);
    }
    let standby = second.install(id, home, &[dev, prod], &["--", "--envelopes=rsa,age"]);
    let standby_controller = standby.start();
    let lead = &with_both_contexts(&s, [&team.lead, &second.user("admin", &[dev, prod, home])]);
    let clusters = [&s, &second];
    let recipients = || {
        let offered = |cluster: &Scenario| {
            let record = cluster.admin().find(Kind::CONFIG_MAP, prod, &standby.name());
            text(&record.unwrap_or_default()["data"]["recipient"]).to_owned()
        };
        clusters.map(offered)
    };
    let sealed = |name: &str| documents(&s.read(&format!("secrets/{name}.yaml"))).remove(0);
    let password_in = |cluster: &Scenario, name: &str| {
        cluster.wait_synced(&sealed(name));
        cluster.value(&sealed(name), "password")
    };

    let mut guide = team.reads(&s, "docs/age.md");
    team.install(&mut guide);
    let old = team.deploy(&s, prod, "old");
    s.write("secrets/old.yaml", yaml_stream(&[old.object]));
    guide.run("Turn it on", lead);
    eventually("two recipients", || recipients().iter().all(|it| !it.is_empty()));
    guide.run("Seal", lead);
    let api = password_in(&s, "api");

    guide.run("Pin the recipients", lead);
    guide.run("Pin the recipients", lead);
    s.mark("the recovery key", s.read("recovery.key").trim().rsplit_once("PQ-1").unwrap().1);
    guide.run("Serve both from one folder", lead);
    let db = password_in(&s, "db");
    let passwords = [("api", &api), ("db", &db), ("old", &old.password)];
    let assert_served = || {
        for (cluster, (name, password)) in clusters.iter().flat_map(|it| passwords.map(|p| (it, p)))
        {
            assert!(password_in(cluster, name) == *password, "{name}");
        }
    };
    assert_served();

    // Both renew. Nothing breaks, and no private key has travelled.
    let before = recipients();
    for context in ["prod", "standby"] {
        lead.cli(&["keys", "renew", "-n", home, "--key-size=2048", "--context", context])
            .succeeds();
    }
    eventually("two new recipients", || recipients().iter().all(|it| !before.contains(it)));
    for cluster in clusters {
        cluster.admin().delete(&cluster.secret(&sealed("db")));
        eventually("a receipt for the new Secret", || {
            let (live, secret) =
                (cluster.admin().refresh(&sealed("db")), cluster.secret(&sealed("db")));
            text(&condition(&live, "Receipt")["message"]).contains(text(&secret["metadata"]["uid"]))
        });
    }
    assert_served();
    let keyrings = [team.keyring(), standby.keyring()].map(|keyring| values_of(&keyring));
    assert!(keyrings[0].iter().all(|(item, key)| !item.ends_with(".key") || !keyrings[1].values().any(|it| it == key)));

    guide.run("After a renewal", lead).says("it replaces key");
    let pinned = s.cli(&["cert", "-n", prod]).succeeds().stdout;
    assert!(pinned.lines().count() == 3 && recipients().iter().all(|it| pinned.contains(it)));
    assert_served();
    s.cli(&["lint", "secrets"]).succeeds();
    for context in ["prod", "standby"] {
        let keys = |args: &[&str]| {
            lead.cli(&["keys"]).args(args).args(&["-n", home, "--context", context])
        };
        let rows = keys(&["list", "-o", "json"]).succeeds().document();
        let is_older = |row: &&Value| row["envelope"] == "age" && row["state"] == "opening";
        let older = rows.as_array().unwrap().iter().find(is_older).unwrap();
        keys(&["retire", text(&older["fingerprint"])]).succeeds();
    }

    guide.given(lead, "kubectl scale -n red-system deployment/tenantseal-red --replicas 0");
    standby_controller.stop();
    let mut keyring = team.keyring();
    s.admin().delete(&keyring);
    second.admin().delete(&standby.keyring());
    let recovered = guide.run("Recover", lead).documents();
    let recovered: Vec<_> = recovered.iter().map(|it| values_of(it)["password"].clone()).collect();
    assert!(recovered == passwords.map(|(_, password)| password.as_bytes()));
    assert!(guide.run("Recover", lead).stdout == db);

    keyring["metadata"] = json!({"namespace": home, "name": name_of(&keyring)});
    s.admin().create(&keyring);
    guide.given(lead, "kubectl scale -n red-system deployment/tenantseal-red --replicas 1");
    guide.run("Going back", lead);
    assert!(passwords.iter().all(|(name, password)| password_in(&s, name) == **password));
    assert_eq!(text(&sealed("db")["spec"]["encryptedData"]["password"]).get(..2), Some("AQ"));
}

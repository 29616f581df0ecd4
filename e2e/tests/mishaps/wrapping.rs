//! A keyring that is stored wrapped, through rollouts in which the replicas differ and get killed.

use tenantseal_e2e::tools::released;
use tenantseal_e2e::*;

use crate::team::*;

#[test]
fn it_is_wrapped_rotated_and_unwrapped_with_no_key_lost() {
    let s = &Scenario::new();
    let team = &Team::new(s);
    let (tenant, [old, new]) = (&team.tenant, ["old", "new"].map(|it| AgeKey::generate(s, it)));
    let start = |flags: &[&str]| tenant.start_with(&[&QUICK_ELECTION, flags].concat());
    let openers = || [&old, &new].map(|key| key.unwrap(&tenant.keyring()).is_some());
    let unaware = start(&[]);
    let db = team.seal(s, "db").deploy(s);
    let mut in_clear = tenant.keyring();
    // As `kubectl apply` leaves it.
    let copy = json!({"kubectl.kubernetes.io/last-applied-configuration": in_clear.to_string()});
    in_clear = team.lead.patch(&in_clear, &json!({"metadata": {"annotations": copy}}));

    let flag = format!("--keyring-identity={}", s.write("identities.txt", &old.identity));
    let mut replicas = vec![start(&[&flag]), start(&[&flag])];
    drop(unaware);
    eventually_eq("who opens the keyring", [true, false], openers);
    assert_eq!(old.unwrap(&tenant.keyring()).unwrap()["data"], in_clear["data"]);
    assert!(!tenant.keyring().to_string().contains(text(&in_clear["data"]["tls.key"])));
    for command in ["list", "renew", "export"] {
        team.lead.cli(&["keys", command]).fails().says("--identity");
    }
    let keys = |args: &[&str], key: &AgeKey| {
        team.lead.cli(&["keys"]).args(args).args(&["--identity", &key.identity_file])
    };
    keys(&["list"], &new).fails().says("not encrypted to any identity");
    team.wait_offered(keys(&["renew"], &old).succeeds().stdout.trim());
    let later = team.seal(s, "later").deploy(s);
    team.lead.cli(&["doctor"]).run().prints("is wrapped");

    for (file, expected) in [
        (old.identity.clone() + &new.identity, [true, true]),
        (new.identity.clone(), [false, true]),
    ] {
        s.write("identities.txt", file);
        drop(replicas.remove(0));
        replicas.push(start(&[&flag]));
        // One that has not read the file again yet may lead for a while.
        drop(replicas.remove(0));
        replicas.push(start(&[&flag]));
        eventually_eq("who opens the keyring", expected, openers);
    }
    // What a replica writes back is wrapped too.
    team.lead.delete(&tenant.keyring());
    assert_eq!(openers(), [false, true]);
    [&db, &later].iter().for_each(|sealed| sealed.assert_opens_afresh(s));
    wait_metric(&replicas[0], "tenantseal_keyring_wrapped_to", &[], 1.0);
    replicas.drain(..).for_each(|replica| replica.stop());

    let (wrapped, wrong) = (tenant.keyring(), format!("--keyring-identity={}", old.identity_file));
    for (flags, cause) in [
        (&["--keyring-identity=missing.txt"][..], "missing.txt"),
        (&[&wrong], "not encrypted to any identity"),
        (&[], "--keyring-identity"),
    ] {
        let controller = tenant.spawn(flags);
        controller.wait_for_log(cause);
        team.wait_withdrawn(&controller);
        controller.signal(Signal::USR1);
        controller.stop();
        assert_eq!(tenant.keyring(), wrapped, "{cause}");
    }

    let controller = start(&[&flag, "--keyring-unwrap"]);
    eventually_eq("who opens the keyring", [false, false], openers);
    controller.stop();
    assert_eq!(tenant.keyring()["data"], new.unwrap(&wrapped).unwrap()["data"]);
    let _controller = start(&[]);
    [&db, &later].iter().for_each(|sealed| sealed.assert_opens_afresh(s));
}

#[test]
fn a_backups_identity_makes_up_for_a_lost_one_with_no_key_stored_in_clear() {
    let s = &Scenario::new();
    let [backup, lost, new] = ["backup", "lost", "new"].map(|name| AgeKey::generate(s, name));
    let flag = format!("--keyring-identity={}", s.write("identity.txt", &lost.identity));
    let flags = ["--backup-to", &backup.recipient, "--", &flag];
    let team = &Team::of(s, s.tenant_with("red", &["dev"], &flags));
    let controller = team.tenant.start();
    let db = team.seal(s, "db").deploy(s);
    controller.stop();

    s.write("identity.txt", &new.identity);
    let export = ["keys", "export", "--identity", &backup.identity_file];
    let export = team.lead.cli(&export).succeeds().stdout;
    team.lead.delete(&team.tenant.keyring());
    let import = || team.lead.cli(&["keys", "import", "-f", "-"]).stdin(&export);
    import().fails().says("--wrap-to");
    import().args(&["--wrap-to", &new.recipient_file]).succeeds();
    let opens = [&backup, &lost, &new].map(|key| key.unwrap(&team.tenant.keyring()).is_some());
    assert_eq!(opens, [true, false, true]);
    let _controller = team.tenant.start();
    db.assert_opens_afresh(s);
}

#[test]
fn the_release_leaves_a_wrapped_keyring_alone() {
    let s = &Scenario::new();
    let (mut team, key) = (Team::new(s), AgeKey::generate(s, "wrapping"));
    let flag = format!("--keyring-identity={}", key.identity_file);
    let controller = team.tenant.start_with(&[&flag]);
    let db = team.seal(s, "db").deploy(s);
    controller.stop();
    let before = (team.tenant.keyring(), s.secret(&db.object));
    assert!(key.unwrap(&before.0).is_some());

    team.tenant.program = released().controller.clone();
    let controller = team.tenant.spawn(&[]);
    controller.wait_for_log("left alone, because its format is not 1");
    s.wait_reason(&db.object, "NoMatchingKey");
    controller.stop();
    assert!((team.tenant.keyring(), s.secret(&db.object)) == before);

    team.tenant.program = controller_path().to_owned();
    let _controller = team.tenant.start_with(&[&flag]);
    db.assert_opens_afresh(s);
}

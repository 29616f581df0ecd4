//! Keys that come back from an encrypted backup, or go to a standby in an export.

use tenantseal_e2e::tools::released;
use tenantseal_e2e::*;

use crate::backups::{BackedUp, forge};
use crate::team::*;

fn states(lead: &User) -> Vec<(String, String)> {
    let rows = lead.cli(&["keys", "list", "-o", "json"]).succeeds().document();
    let row = |row: &Value| (text(&row["fingerprint"]).into(), text(&row["state"]).into());
    let mut states = Vec::from_iter(rows.as_array().unwrap().iter().map(row));
    states.sort();
    states
}

fn state_of(lead: &User, key: &str) -> String {
    states(lead).into_iter().find(|row| row.0 == key).map(|row| row.1).unwrap_or_default()
}

fn import(team: &Team, file: &str, identity: &AgeKey) -> Cmd {
    let import = ["keys", "import", file, "--key-size=2048", "--identity"];
    team.lead.cli(&import).arg(&identity.identity_file)
}

#[test]
fn when_home_is_gone_the_backup_and_its_identity_open_everything() {
    let s = &Scenario::new();
    let BackedUp { team, key, offsite } = &BackedUp::new(s);
    let controller = team.tenant.start();
    let first = team.first_key();
    let old = team.seal(s, "old").deploy(s);
    let leaked = team.renew();
    team.wait_offered(&leaked);
    team.lead.cli(&["keys", "export", "before.yaml"]).succeeds();
    let last = team.renew();
    team.wait_offered(&last);
    team.retire(&leaked).succeeds();
    let new = team.seal(s, "new").deploy(s);
    let robot = s.user("view", &[offsite]);
    eventually("the retirement to be in the backup", || {
        robot.cli(&["keys", "backup", "--file=keys.age"]).succeeds().stderr.ends_with(": 2\n")
    });
    drop(controller);
    s.delete_namespaces(&[&team.tenant.home]);

    let plain = s.write("plain.yaml", key.decrypt(s, s.read("keys.age")).succeeds().bytes);
    for sealed in [&old, &new] {
        let recover = ["--recovery-unseal", "--recovery-private-key", &plain];
        let by_kubeseal = s.tool(Tool::Kubeseal, &recover);
        let by_us = s.cli(&["unseal", "-f", "-", "--key", "keys.age", &key.identity_file]);
        for unseal in [by_kubeseal, by_us] {
            let opened = unseal.stdin(sealed.object.to_string()).succeeds().document();
            assert_eq!(values_of(&opened)["password"], sealed.password.as_bytes());
        }
    }

    let home = s.namespace_named(&team.tenant.home);
    let flags = ["--backup-to", &key.recipient, "--backup-in", offsite];
    let team = &Team::of(s, s.install(&team.tenant.id, &home, &[&team.dev], &flags));
    import(team, "keys.age", key).succeeds().says("a fresh key seals");
    let _controller = team.tenant.start();
    [&old, &new].iter().for_each(|sealed| sealed.assert_opens_afresh(s));
    team.lead
        .cli(&["keys", "import", "before.yaml"])
        .succeeds()
        .prints(&format!("{leaked} skipped"));
    let states = [&first, &leaked, &last].map(|key| state_of(&team.lead, key));
    assert_eq!(states, ["opening", "retired", "opening"]);
    team.seal(s, "later").deploy(s);
    s.admin().cli(&["doctor", "-n", &home]).succeeds();
}

#[test]
fn a_bad_or_forged_backup_is_refused_or_harmless() {
    let s = &Scenario::new();
    let (team, [key, stranger]) =
        (&Team::new(s), ["ours", "theirs"].map(|it| AgeKey::generate(s, it)));
    let _controller = team.tenant.start();
    let (first, db) = (team.first_key(), team.seal(s, "db").deploy(s));
    team.lead.cli(&["doctor"]).succeeds().prints("no automatic backup").prints("--backup-to");
    team.lead.cli(&["keys", "backup"]).fails().says("--backup-to");
    let export = |team: &Team, file| {
        team.lead.cli(&["keys", "export", file, "--encrypt-to", &key.recipient_file]).succeeds()
    };
    export(team, "keys.age");
    let neighbour = &Team::new(s);
    neighbour.add_key();
    export(neighbour, "other.age");

    let (keyring, whole) = (team.tenant.keyring(), s.read("keys.age"));
    let lines = Vec::from_iter(whole.lines());
    s.write("cut.age", lines[..lines.len() - 5].join("\n"));
    s.write("gap.age", [&lines[..lines.len() - 9], &lines[lines.len() - 8..]].concat().join("\n"));
    team.lead.cli(&["keys", "import", "keys.age"]).fails().says("--identity");
    import(team, "keys.age", &stranger).fails().says("not encrypted to any identity");
    import(team, "cut.age", &key).fails().says("damaged or cut off");
    import(team, "gap.age", &key).fails().says("damaged or cut off");
    import(team, "other.age", &key).fails().says("no key in common");
    import(team, "keys.age", &key).succeeds().prints("unchanged");
    import(team, "keys.age", &key).arg("--check").succeeds();

    let planted = KeyPair::valid(2100, 2120);
    let invented = Vec::from_iter((0..513).map(|number| format!("SHA256:{number:042}A")));
    let flood = forge(s, &key, &planted, &Vec::from_iter(invented.iter().map(String::as_str)));
    import(team, &flood, &key).fails().says("the limit is 512");
    let wrap_to = ["--wrap-to", &stranger.recipient];
    import(team, "keys.age", &key).args(&wrap_to).fails().says("for a new keyring");
    assert_eq!(team.tenant.keyring(), keyring);

    let forged = forge(s, &key, &planted, &[&first]);
    let refused = import(team, &forged, &key).succeeds().says("but stays").prints("imported");
    let planted = refused.stdout.split(' ').next().unwrap();
    assert_eq!([planted, &first].map(|key| state_of(&team.lead, key)), ["opening", "opening"]);
    let (sealing, _) = states(&team.lead).into_iter().find(|row| row.1 == "sealing").unwrap();
    team.wait_offered(&sealing);
    import(team, "other.age", &key).arg("--force").succeeds().prints("imported");
    db.assert_opens_afresh(s);
}

#[test]
fn exports_keep_a_standby_in_step_and_the_release_still_reads_them() {
    let s = &Scenario::new();
    let (primary, standby) = (&Team::new(s), &Team::new(s));
    let carry = || {
        let export = primary.lead.cli(&["keys", "export"]).succeeds().stdout;
        standby.lead.cli(&["keys", "import", "-f", "-", "--key-size=2048"]).stdin(export)
    };
    let leaked = primary.add_key();
    carry().succeeds();
    let _controllers = [primary, standby].map(|team| team.tenant.start());
    let db = standby.seal(s, "db").deploy(s);
    let (never_seen, current) = (primary.add_key(), primary.add_key());
    let delayed = ["keys", "renew", "--key-size=2048", "--key-activation-delay=24h"];
    let pending = primary.lead.cli(&delayed).succeeds().stdout;
    primary.retire(&leaked).succeeds();
    primary.retire(&never_seen).succeeds();

    carry().succeeds().says(&leaked).says("/db");
    carry().arg("--check").fails().prints(&format!("{leaked} missing"));
    standby.wait_offered(&current);
    db.assert_opens_afresh(s);
    standby.seal(s, "db").deploy(s);
    carry().succeeds().prints(&format!("{leaked} retired"));
    assert_eq!(states(&standby.lead), states(&primary.lead));
    assert_eq!(state_of(&standby.lead, pending.trim()), "pending");

    primary.lead.cli(&["keys", "export", "keys.yaml"]).succeeds();
    let old = s.program(&released().cli, &["keys", "import", "-f", "keys.yaml", "--keyring=old"]);
    old.env("KUBECONFIG", &standby.lead.kubeconfig)
        .succeeds()
        .prints(&current)
        .prints(pending.trim());
}

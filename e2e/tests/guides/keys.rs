use tenantseal_e2e::*;

use crate::team::Team;

#[test]
fn a_teams_lead_follows_keys_md() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let (mut guide, lead) = (team.reads(&s, "docs/keys.md"), &team.lead);
    team.install(&mut guide);
    let db = team.deploy(&s, &team.dev, "db");
    let first_key =
        text(&db.object["metadata"]["annotations"]["tenantseal.dev/sealed-with"]).to_owned();
    s.write("secrets/db.yaml", db.object.to_string());

    guide.run("List", lead).prints("sealing");
    let offsite = s.namespace_named(&format!("{}-backup", team.id));
    s.bind(lead, "admin", &offsite);
    guide.run("Back up", lead);
    eventually("the backup", || {
        lead.cli(&["keys", "backup", "-n", &offsite]).run().stdout.contains("AGE")
    });
    guide.run("Back up", &s.user("view", &[&offsite]));
    guide.run("By hand", lead);

    let scale = "kubectl scale -n red-system deployment/tenantseal-red --replicas";
    guide.given(lead, &format!("{scale} 0"));
    lead.delete(&team.keyring());
    guide.run("Restore", lead).prints(&format!("{first_key} imported"));
    guide.given(lead, &format!("{scale} 1"));
    db.assert_opens_afresh(&s);

    let second_key = guide.run("Renew", lead).stdout.trim().to_owned();
    eventually("the new key to seal", || {
        lead.cli(&["cert"]).succeeds().stderr.contains(&second_key)
    });
    guide.given(
        lead,
        "tenantseal re-encrypt -f secrets --key red-keys.yaml --cert <(tenantseal cert)",
    );
    s.wait_synced(&lead.apply(&documents(&s.read("secrets/db.yaml"))[0]));

    guide.read_as("SHA256:9xTq2hLw", &first_key[..15]);
    guide.run("Retire", lead);
    guide.given(lead, "tenantseal keys list -n red-system").prints("retired");
}

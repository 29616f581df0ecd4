use tenantseal_e2e::*;

use crate::team::Team;

/// What a team has from Bitnami's controller: its Deployment, Service and key, and one file.
fn as_bitnami_leaves_it(s: &Scenario, team: &Team) -> Sealed {
    let kubectl = |line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        team.lead.tool(Tool::Kubectl, &words).args(&["-n", &team.home]).succeeds()
    };
    kubectl("create deployment sealed-secrets-controller --image registry.example/bitnami");
    kubectl("expose deployment sealed-secrets-controller --port 8080");
    team.lead.create(&s.key().bitnami_secret(&team.home, "sealed-secrets-keyb7x2k"));
    let db = Sealed::by(s, &team.dev, "db", |plain| {
        let kubeseal = s.tool(Tool::Kubeseal, &["--cert", &s.key().cert_file]);
        kubeseal.stdin(plain.to_string()).succeeds().document()
    });
    team.lead.create(&db.object);
    db
}

#[test]
fn a_teams_lead_follows_migrating_md() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let (mut guide, lead) = (team.reads(&s, "docs/migrating.md"), &team.lead);
    let old = as_bitnami_leaves_it(&s, &team);

    guide.run("Replacing your controller", lead);
    old.assert_opens(&s);
    guide.run("Replacing your controller", lead);
    let service = lead.get(Kind::SERVICE, &team.home, "sealed-secrets-controller");
    let pod = &team.deployment().unwrap()["spec"]["template"]["metadata"]["labels"];
    for (label, value) in service["spec"]["selector"].as_object().unwrap() {
        assert_eq!(pod[label], *value);
    }

    let uid = s.secret(&old.object)["metadata"]["uid"].clone();
    guide.run("Moving out, beside it", lead);
    let new = documents(&s.read("db.yaml")).remove(0);
    assert_eq!(new["metadata"]["labels"]["tenantseal.dev/controller-id"], team.id);
    assert_eq!(s.secret(&new)["metadata"]["uid"], uid);

    guide.run("Backing out", lead);
    lead.delete(&team.keyring());
    let keys =
        "kubectl get secret -n red-system -l sealedsecrets.bitnami.com/sealed-secrets-key=active";
    let recover = "kubeseal --recovery-unseal --recovery-private-key keys.yaml -f db.yaml";
    let opened = guide.given(lead, &format!("{keys} -o yaml > keys.yaml && {recover}")).document();
    assert_eq!(values_of(&opened)["password"], old.password.as_bytes());
}

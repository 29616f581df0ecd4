use tenantseal_e2e::*;

use crate::team::Team;

pub fn a_pipeline_follows_gitops_md(network: &OwnNetwork) {
    let s = Scenario::new();
    let team = Team::new(&s);
    let mut guide = team.reads(&s, "docs/gitops.md");
    team.install(&mut guide);
    let _replica = team.start_behind_service(&s, network);
    let pipeline = &s.user("edit", &[&team.dev]);
    guide.given(pipeline, "mkdir secrets; tenantseal cert --pin");
    guide.given(pipeline, "tenantseal create generic api --generate token -w secrets/api.yaml");
    s.write("overlays/prod/api.yaml", s.read("secrets/api.yaml"));
    s.write("overlays/prod/kustomization.yaml", "resources: [api.yaml]");

    // The lead, because verifying needs a right in home.
    guide.run("Before the merge", &team.lead).prints("opens");

    guide.run("kubectl", pipeline);
    pipeline.get(Kind::SECRET, &team.dev, "api");

    let password = s.marked("password");
    s.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    guide.save("Helm", "chart/templates/db.yaml");
    guide.given(pipeline, &format!("PASSWORD={password}"));
    guide.run("Helm", pipeline);
    assert_eq!(
        values_of(&pipeline.get(Kind::SECRET, &team.dev, "db"))["password"],
        password.as_bytes()
    );

    let before = s.read("sealed.yaml");
    guide.given(&team.lead, "tenantseal keys renew -n red-system");
    let re_encrypt = "helm template chart -f sealed.yaml | tenantseal re-encrypt -n red-dev";
    eventually("the controller to seal with the new key", || {
        guide.given(&team.lead, re_encrypt).stderr.contains("files re-encrypted: 1")
    });
    guide.run("Helm", &team.lead);
    assert_ne!(s.read("sealed.yaml"), before);
    guide.given(pipeline, "helm upgrade app chart -f sealed.yaml --wait");
    let secret = pipeline.get(Kind::SECRET, &team.dev, "db");
    assert_eq!(values_of(&secret)["password"], password.as_bytes());
}

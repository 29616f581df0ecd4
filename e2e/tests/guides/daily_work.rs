use tenantseal_e2e::*;

use crate::guide::Guide;
use crate::team::Team;

const COMMIT: &str = "git add --all; git commit --quiet --message change";

/// The values of the Secret that the example's Deployment reads.
fn read_by_app(user: &User, namespace: &str) -> (String, [String; 2]) {
    let deployment = user.get(Kind::DEPLOYMENT, namespace, "app");
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let name = text(&container["env"][0]["valueFrom"]["secretKeyRef"]["name"]);
    let values = values_of(&user.get(Kind::SECRET, namespace, name));
    (name.into(), ["password", "url"].map(|item| String::from_utf8(values[item].clone()).unwrap()))
}

#[test]
fn a_team_follows_daily_work_md() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let (mut guide, lead) = (team.reads(&s, "docs/daily-work.md"), &team.lead);
    team.install(&mut guide);
    guide.given(lead, "tenantseal namespaces add red-staging -n red-system");
    let developer = &s.user("edit", &[&team.dev, &team.staging, &team.prod]);
    lay_out(&s, &mut guide, lead);

    guide.run("One base and three overlays", lead);
    guide.run("Promoting", developer);
    let [dev, staging, prod] =
        [&team.dev, &team.staging, &team.prod].map(|namespace| read_by_app(lead, namespace));
    assert_eq!(dev.1, staging.1);
    assert_ne!(dev.1[0], prod.1[0]);

    guide.run("Rotating with a restart", developer);
    let (name, [password, url]) = read_by_app(lead, &team.prod);
    assert!(name != prod.0 && password != prod.1[0]);
    assert_eq!(url, format!("postgres://app:{password}@db/app"));

    let checksum = || {
        let pods = &lead.get(Kind::DEPLOYMENT, &team.dev, "worker")["spec"]["template"];
        text(&pods["metadata"]["annotations"]["tenantseal.dev/checksum"]).to_owned()
    };
    guide.given(developer, "tenantseal create generic queue --generate token -w worker/queue.yaml");
    guide.given(developer, "tenantseal checksum worker | kubectl apply -f -");
    let before = checksum();
    guide.run("Rotating with a restart", developer);
    assert_ne!(checksum(), before);

    let keep = |file: &str, text: String| s.write(&format!("../home/{file}"), text);
    let vault =
        |token: &str| keep("vault", secret(&team.prod, "api", &[("token", token)]).to_string());
    vault(&s.marked("token"));
    guide.run("Sealing from a source of truth", developer);
    guide.given(lead, &format!("{COMMIT}; git update-ref refs/remotes/origin/main HEAD"));
    guide.given(lead, &format!("tenantseal set worker/queue.yaml token --generate; {COMMIT}"));
    guide.run("A CI job", developer);
    assert_contains(&s.read("comment.md"), "item \"token\" sealed again");
    let token = s.marked("rotated");
    vault(&token);
    guide.run("A CI job", developer).prints("1 file changed, 2 insertions(+), 2 deletions(-)");

    guide.run("Reviewing", developer).prints("item \"token\" sealed again");
    guide.run("Reviewing", developer).prints("it was SealedSecret");

    let in_helm = s.marked("helm");
    let raw = format!("printf {in_helm} | tenantseal --raw -n red-dev --name cache");
    guide.given(lead, &format!("echo \"sealed: $({raw})\" > chart/values.yaml"));
    let old_key = text(&documents(&s.read("worker/queue.yaml"))[0]["metadata"]["annotations"]
        ["tenantseal.dev/sealed-with"])
        .to_owned();
    let new_key = guide.given(lead, "tenantseal keys renew -n red-system").stdout;
    eventually("the new key to seal", || {
        [&team.home, &team.dev].iter().all(|namespace| {
            let published =
                lead.get(Kind::CONFIG_MAP, namespace, &format!("tenantseal-{}", team.id));
            published["data"]["fingerprints"].as_str().unwrap().starts_with(new_key.trim())
        })
    });
    guide.given(lead, "tenantseal keys export -n red-system --file ~/red-keys.yaml");
    guide.run("After a key renewal", lead);
    guide.run("Ciphertext in Helm values", lead);
    let all = "{ helm template app chart -n red-dev; for file in overlays/*/db.yaml secrets/* \
        worker/queue.yaml; do echo ---; cat $file; done; } > ~/all.yaml";
    guide.given(lead, &format!("{all}; kubectl delete sealedsecrets --all -n red-prod"));
    guide.given(lead, "kubectl apply -f ~/all.yaml; tenantseal wait -f ~/all.yaml");
    guide.run("Retiring the old keys", lead).prints(&format!("{old_key} retired"));
    guide.given(lead, "tenantseal cert --check; tenantseal lint .");

    let (in_yaml, in_env) = (s.marked("yaml"), s.marked("env"));
    keep("legacy.enc.yaml", secret(&team.dev, "legacy", &[("token", &in_yaml)]).to_string());
    keep("legacy.enc.env", format!("TOKEN={in_env}\n"));
    guide.run("Moving from SOPS", developer);
    guide.given(lead, "kubectl apply -f secrets; tenantseal wait -f secrets");
    for (namespace, name, item, value) in [
        (&team.prod, "api", "token", token),
        (&team.dev, "cache", "password", in_helm),
        (&team.dev, "legacy", "token", in_yaml),
        (&team.dev, "legacy-env", "TOKEN", in_env),
    ] {
        assert_eq!(values_of(&lead.get(Kind::SECRET, namespace, name))[item], value.as_bytes());
    }
}

/// The repository, and the programs, that the page takes for granted.
fn lay_out(s: &Scenario, guide: &mut Guide, lead: &User) {
    let ours = |file| std::fs::read_to_string(repository().join(file)).unwrap();
    let deployment = ours("examples/app/deployment.yaml");
    s.write("base/deployment.yaml", &deployment);
    s.write("base/kustomization.yaml", "resources: [deployment.yaml]");
    s.write(
        "components/tenantseal/kustomization.yaml",
        ours("deploy/kustomize/kustomization.yaml"),
    );
    s.write("components/tenantseal/references.yaml", ours("deploy/kustomize/references.yaml"));
    guide.save("One base and three overlays", "README.txt");
    guide.save("One base and three overlays", "overlays/dev/kustomization.yaml");
    for stage in ["staging", "prod"] {
        let overlay = s.read("overlays/dev/kustomization.yaml").replace("dev", stage);
        s.write(&format!("overlays/{stage}/kustomization.yaml"), overlay);
    }
    let namespace = &documents(&s.read("overlays/dev/kustomization.yaml"))[0]["namespace"];
    let named = format!("\n  name: worker\n  namespace: {namespace}");
    let worker = deployment.replacen("\n  name: app", &named, 1).replace("name: db", "name: queue");
    s.write("worker/deployment.yaml", worker);
    s.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    s.write(".gitignore", ".bin\ncomment.md\n");
    guide.given(
        lead,
        r#"mkdir chart/templates; cat > chart/templates/cache.yaml <<END
apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  name: cache
  namespace: {{ .Release.Namespace }}
  labels: {tenantseal.dev/controller-id: red}
spec:
  encryptedData:
    password: {{ .Values.sealed }}
END
printf '#!/bin/sh\ncat ~/vault' > .bin/print-secrets
printf '#!/bin/sh\n[ "$1" = --decrypt ] && cat ~/"$2"' > .bin/sops
chmod +x .bin/print-secrets .bin/sops
git init --quiet --initial-branch main
git config user.name test; git config user.email test@example.com"#,
    );
}

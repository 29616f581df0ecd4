use std::net::TcpListener;
use std::os::unix::fs::symlink;

use tenantseal_e2e::*;

use crate::guide::Guide;
use crate::team::Team;

/// Its controller is started by hand, so the page has no home for the kubelet.
fn open<'a>(s: &'a Scenario, team: &Team) -> Guide<'a> {
    let mut guide = Guide::open(s, "docs/wrapping.md", &[]).beside(&["deploy"]);
    guide.read_as("red", &team.id);
    guide
}

#[test]
fn the_api_server_takes_the_pods_of_wrapping_md() {
    let s = &Scenario::new();
    let team = Team::new(s);
    let mut guide = open(s, &team);
    guide.cannot_run("With Vault", "it has a test of its own");
    guide.save("With Vault", "agent.hcl");
    for (heading, mark) in [("With Vault", "vault-agent"), ("With the CSI driver", "secrets-store")]
    {
        guide.save(heading, "values.yaml");
        let apply = "helm template tenantseal deploy/chart -n red-system --set image=a -f values.yaml -s templates/deployment.yaml \
            | kubectl apply --dry-run=server --validate=strict -o yaml -f -";
        guide.given(&team.lead, apply).prints(mark).prints("--keyring-identity=/identity/");
    }
}

#[test]
#[ignore = "Vault is a large download"]
fn vault_hands_the_controller_its_identity() {
    let s = &Scenario::new();
    let team = Team::new(s);
    let mut guide = open(s, &team);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let dev = ["server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token"];
    let _server = s.tool(Tool::Vault, &dev).arg(format!("-dev-listen-address={address}")).spawn();
    let url = format!("http://{address}");
    eventually("Vault to be up", || {
        let mounts = s.tool(Tool::Vault, &["secrets", "list"]).env("VAULT_TOKEN", "root");
        mounts.env("VAULT_ADDR", &url).run().stdout.contains("secret/")
    });
    symlink(Tool::Vault.path(), s.path(".bin/vault")).unwrap();
    symlink(s.plane().certificate().with_file_name("accounts.pub"), s.path("cluster.pub")).unwrap();
    guide.given(&team.lead, &format!("VAULT_ADDR={url} VAULT_TOKEN=root"));
    guide.run("With Vault", &team.lead);

    let tenant = s.install(&team.id, &team.home, &[&team.dev], &[]);
    let controller = tenant.spawn(&["--keyring-identity=identity/wrapping.txt"]);
    controller.wait_for_log("identity/wrapping.txt");
    assert_eq!(controller.get("/readyz").status, 503);

    guide.save("With Vault", "agent.hcl");
    let in_pod = s.read("agent.hcl").replace("https://vault.example:8200", &url);
    s.write("agent.hcl", in_pod.replace("\"/", "\"./"));
    guide.given(
        &team.lead,
        "mkdir token; kubectl create token tenantseal-red -n red-system --audience vault > token/jwt",
    );
    let _agent = s.tool(Tool::Vault, &["agent", "-config=agent.hcl"]).spawn();
    controller.wait_ready();
    team.deploy(s, &team.dev, "db");
    let list = || team.lead.cli(&["keys", "list", "-n", &team.home]);
    list().fails().says("--identity");
    list().arg("--identity=wrapping.txt").succeeds().prints("sealing");
}

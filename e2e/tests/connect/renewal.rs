//! Credentials and authorities that change while a command runs, or between commands.

use std::os::unix::fs::MetadataExt;

use tenantseal_e2e::*;

use crate::case::{Case, case};
use crate::commands::with_manifests;
use crate::mocks::Quirk;
use crate::pki::{Identity, authority};
use crate::table::oidc::oidc;
use crate::table::plugins::{plugin, reply};
use crate::world::{World, in_world};

/// A command that keeps asking for an object that never comes.
fn keep_asking(world: &World, case: &Case) -> (String, Running) {
    let folder = world.lay_out(case);
    with_manifests(world, &folder);
    let running = world.command(case, &folder, cli_path(), &["wait", "-f", "sealed.json"]).spawn();
    (folder, running)
}

fn wait_to_see(world: &World, part: &str) {
    eventually(part, || world.mocks.state().seen.iter().any(|event| event.contains(part)));
}

fn replace(world: &World, file: &str, content: &str) {
    std::fs::rename(world.s.write("next", content), world.s.path(file)).unwrap();
}

#[test]
fn a_plugin_runs_again_when_its_certificate_expires() {
    in_world(|world| {
        let expired = |name| {
            let me = world.root.issue(name, &[]);
            reply(json!({
                "clientCertificateData": me.pem(),
                "clientKeyData": me.key_pem,
                "expirationTimestamp": "2001-01-01T00:00:00Z",
            }))
        };
        let case = plugin("expiring", json!({})).file("reply", expired("first"));
        let (folder, _running) = keep_asking(world, &case);
        wait_to_see(world, "client=first");
        replace(world, &format!("{folder}/reply"), &expired("second"));
        wait_to_see(world, "client=second");
    });
}

#[test]
fn the_controller_runs_a_plugin_again_when_its_token_is_refused() {
    in_world(|world| {
        let case = plugin("revoked", json!({})).file("reply", reply(json!({"token": "revoked"})));
        let folder = world.lay_out(&case);
        let flags = [
            "--controller-id=red",
            "--listen-addr=127.0.0.1:0",
            "--listen-metrics-addr=127.0.0.1:0",
        ];
        let _running = world.command(&case, &folder, controller_path(), &flags).spawn();
        wait_to_see(world, "Bearer revoked");
        replace(world, &format!("{folder}/reply"), &reply(json!({"token": "fresh"})));
        wait_to_see(world, "Bearer fresh");
    });
}

#[test]
fn a_new_authority_in_the_file_is_trusted_with_no_restart() {
    in_world(|world| {
        let (folder, _running) =
            keep_asking(world, &case("rotating").quirk(Quirk::ClosesConnections));
        wait_to_see(world, "sealedsecrets");
        let next = Identity::self_signed("next", &[authority]);
        replace(world, &format!("{folder}/ca.pem"), &next.pem());
        world.mocks.state().identity = next.server();
        // One request may have been under way.
        let before = world.mocks.state().seen.len() + 1;
        eventually("requests under the new authority", || world.mocks.state().seen.len() > before);
    });
}

#[test]
fn kubectl_stays_logged_in_after_we_renew_its_tokens() {
    in_world(|world| {
        let extension = json!([{"name": "x", "extension": {"on": "yes", "n": "010", "hex": "5e81234", "time": "1:30", "date": "2001-01-01", "text": "a\nb"}}]);
        let case = oidc("turns", json!({})).quirk(Quirk::ExpiredIdTokens);
        let case =
            case.top(json!({"extensions": extension})).also("user", "no", json!({"token": "1e3"}));
        let folder = world.lay_out(&case);
        let run = |program, args: &[&str]| world.command(&case, &folder, program, args).succeeds();
        let view =
            || run(Tool::Kubectl.path(), &["config", "view", "--raw", "-o", "json"]).document();
        let file = || world.s.path(&folder).join("config").metadata().unwrap();
        let (mut before, mode) = (view(), file().mode());

        run(cli_path(), &["cert"]);

        let after = view();
        let tokens = "/users/0/user/auth-provider/config";
        for token in ["id-token", "refresh-token"] {
            before.pointer_mut(tokens).unwrap()[token] =
                after.pointer(tokens).unwrap()[token].clone();
        }
        assert_eq!((before, mode), (after, file().mode()));
        run(Tool::Kubectl.path(), &["create", "configmap", "a"]);
        run(cli_path(), &["cert"]);
        assert!(world.mocks.state().renewals >= 3);
    });
}

#[test]
fn commands_that_start_together_spend_one_refresh_token() {
    in_world(|world| {
        let case = oidc("together", json!({}));
        let folder = world.lay_out(&case);
        let start = |_| world.command(&case, &folder, cli_path(), &["cert"]).spawn();
        for running in [(); 6].map(start) {
            let output = running.wait();
            assert_eq!(output.code, Some(0), "{output:?}");
        }
        assert_eq!(world.mocks.state().renewals, 1);
    });
}

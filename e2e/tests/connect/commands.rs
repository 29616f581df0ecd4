//! Every command, and the controller, connects in the one way that the table checks.

use tenantseal_e2e::*;

use crate::case::case;
use crate::mocks::{SERVER, SOCKS};
use crate::table::plugins::plugin;
use crate::table::pods::pod;
use crate::world::{World, in_world};

/// Commands that ask the cluster, given the files of `with_manifests`.
const COMMANDS: [&str; 17] = [
    "--fetch-cert",
    "seal -f secret.json",
    "create generic db --from-literal a=b",
    "create docker-registry db --docker-server s --docker-username u --docker-password p",
    "set sealed.json b --generate",
    "re-encrypt -f sealed.json",
    "cert",
    "verify -f sealed.json",
    "wait -f sealed.json --timeout 1s",
    "install --controller-id red --image example.test/image:1",
    "uninstall",
    "namespaces add other",
    "doctor",
    "status",
    "keys list",
    "keys renew",
    "keys export",
];

const CONTROLLER: [&str; 3] =
    ["--controller-id=red", "--listen-addr=127.0.0.1:0", "--listen-metrics-addr=127.0.0.1:0"];

pub fn with_manifests(world: &World, folder: &str) {
    let (s, secret) = (&world.s, secret("team", "db", &[("a", "b")]).to_string());
    let sealed = s.cli(&["seal", "--cert", &s.key().cert_file]).stdin(&secret).succeeds().stdout;
    s.write(&format!("{folder}/secret.json"), secret);
    s.write(&format!("{folder}/sealed.json"), sealed);
}

/// Runs each command, and returns it with what it showed the cluster.
fn run_each(world: &World, case: &crate::case::Case) -> Vec<(&'static str, Vec<String>)> {
    let run = |command: &'static str| {
        let folder = world.lay_out(case);
        with_manifests(world, &folder);
        let args = Vec::from_iter(command.split(' '));
        let output = world.command(case, &folder, cli_path(), &args).run();
        let seen = Vec::from_iter(world.seen(&folder));
        assert!(seen.iter().any(|event| event.starts_with("/api")), "no request from {output:?}");
        (command, seen)
    };
    COMMANDS.map(run).into()
}

#[test]
fn every_command_takes_kubectls_flags() {
    in_world(|world| {
        let flags =
            format!("-n team --server {SERVER} --certificate-authority ca.pem --token t --as me");
        let case = case("flags").env("KUBECONFIG", "absent").flags(&flags);
        for (command, seen) in run_each(world, &case) {
            let wanted = "authorization=Bearer t host=api.example.test:6443 impersonate-user=me";
            assert!(seen.iter().all(|request| request.contains(wanted)), "{command}: {seen:?}");
        }
    });
}

#[test]
fn every_command_runs_a_plugin_once() {
    in_world(|world| {
        for (command, seen) in run_each(world, &plugin("once", json!({}))) {
            let runs = seen.iter().filter(|event| event.contains("stdin=")).count();
            assert_eq!(runs, 1, "{command}: {seen:?}");
        }
    });
}

#[test]
fn a_piped_value_is_sealed_whole_past_a_plugin_that_reads_its_stdin() {
    in_world(|world| {
        let (s, case) = (&world.s, plugin("greedy", json!({})));
        let (folder, value) = (world.lay_out(&case), format!("first\n{}\n", s.marked("value")));
        let raw = world.command(&case, &folder, cli_path(), &["--raw", "--name", "db"]);
        let sealed = json!({
            "apiVersion": "bitnami.com/v1alpha1",
            "kind": "SealedSecret",
            "metadata": {"namespace": "team", "name": "db"},
            "spec": {"encryptedData": {"a": raw.stdin(&value).succeeds().stdout.trim()}},
        });
        let recover = ["--recovery-unseal", "--recovery-private-key", &s.key().key_file];
        let opened = s.tool(Tool::Kubeseal, &recover).stdin(sealed.to_string()).succeeds();
        assert_eq!(values_of(&opened.document())["a"], value.as_bytes());
    });
}

#[test]
fn a_kubeconfig_on_a_pipe_is_read_once() {
    in_world(|world| {
        let case = case("pipe").flags("--kubeconfig /dev/stdin --certificate-authority ca.pem");
        let folder = world.lay_out(&case);
        let create = ["create", "generic", "db", "--from-literal", "a=b"];
        let command = world.command(&case, &folder, cli_path(), &create);
        let sealed = command.stdin(case.kubeconfig.to_string()).succeeds().document();
        assert_eq!(namespace_of(&sealed), "team");
    });
}

#[test]
fn the_controller_uses_proxies_and_plugins_and_never_falls_back_to_its_pod() {
    in_world(|world| {
        let case = plugin("controller", json!({})).env("HTTPS_PROXY", SOCKS);
        let folder = world.lay_out(&case);
        let controller = world.command(&case, &folder, controller_path(), &CONTROLLER).spawn();
        eventually_some("a request", || {
            assert!(controller.is_running(), "{}", controller.stderr());
            world.seen(&folder).into_iter().find(|event| event.contains("Bearer hunter2-exec"))
        });
        assert!(world.seen(&folder).contains("proxy SOCKS api.example.test:6443"));
        drop(controller);

        for named in ["absent", "empty"] {
            let case = pod("pod", &world.root).file("empty", "");
            let case = case.env("KUBECONFIG", named);
            let folder = world.lay_out(&case);
            world
                .command(&case, &folder, controller_path(), &CONTROLLER)
                .fails()
                .says("kubeconfig");
        }
    });
}

#[test]
fn the_controller_reaches_its_own_cluster_past_a_proxy_variable() {
    in_world(|world| {
        let case = pod("pod", &world.root).env("KUBECONFIG", "").env("HTTPS_PROXY", SOCKS);
        let folder = world.lay_out(&case);
        let controller = world.command(&case, &folder, controller_path(), &CONTROLLER).spawn();
        eventually_some("a request", || {
            assert!(controller.is_running(), "{}", controller.stderr());
            world.seen(&folder).into_iter().find(|event| event.contains("Bearer hunter2-pod"))
        });
        assert!(!world.seen(&folder).iter().any(|event| event.contains("proxy")));
    });
}

//! A network namespace of a test's own, because the service proxy refuses loopback endpoints.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::api::Kind;
use crate::controller::Controller;
use crate::process::{Process, new_folder, read_text};
use crate::scenario::Scenario;
use crate::tenant::{IMAGE, Tenant};
use crate::tools::Tool;
use crate::wait::{PATIENCE, eventually, within};

/// Holds the outer namespace's identity, in the process that runs inside the new one.
const OUTER: &str = "TENANTSEAL_E2E_OUTER_NETWORK";
/// Reserved for documentation, and assigned only inside the test's namespace.
const POD_ADDRESS: &str = "192.0.2.10";

/// Proof of running in a network namespace that the test made.
pub struct OwnNetwork(());

/// Runs the calling test again under `unshare --net`, and `story` only there.
/// It must be the test's whole body.
pub fn in_own_network(story: impl FnOnce(&OwnNetwork)) {
    let current = std::fs::read_link("/proc/self/ns/net").unwrap();
    let Some(outer) = std::env::var_os(OUTER) else {
        return run_test_inside(&current);
    };
    assert_ne!(current, PathBuf::from(outer), "unshare made no network namespace");
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    for args in ["link set lo up".to_owned(), format!("address add {POD_ADDRESS}/32 dev lo")] {
        let status = Command::new("ip").env("PATH", &path).args(args.split(' ')).status();
        assert!(status.expect("iproute2 is installed").success(), "`ip {args}` failed");
    }
    story(&OwnNetwork(()));
}

fn run_test_inside(outer: &Path) {
    // Nothing can be fetched from inside.
    for tool in [
        Tool::Etcd,
        Tool::ApiServer,
        Tool::ControllerManager,
        Tool::Kubectl,
        Tool::Kubeseal,
        Tool::Kustomize,
        Tool::Helm,
        Tool::Age,
    ] {
        tool.path();
    }
    let thread = std::thread::current();
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.args(["--user", "--map-root-user"]);
    }
    command.arg("--net").arg(std::env::current_exe().unwrap()).env(OUTER, outer);
    command.args(["--exact", thread.name().expect("a test's thread has its name")]);
    let log = new_folder("network").join("log");
    let process = Process::spawn_logged(&mut command, &log);
    let status =
        within(10 * PATIENCE, "the test", || process.exit_status().ok_or_else(|| read_text(&log)));
    let log = read_text(&log);
    assert!(status.success() && log.contains(" 1 passed"), "under `unshare --net`:\n{log}");
}

impl OwnNetwork {
    /// Starts a controller, and points Service `tenantseal-<id>` at it.
    pub fn start_behind_service(
        &self,
        s: &Scenario,
        tenant: &Tenant,
        flags: &[&str],
    ) -> Controller {
        let listen = format!("--listen-addr={POD_ADDRESS}:0");
        let controller = tenant.start_with(&[&[listen.as_str()], flags].concat());
        self.point_service(s, &tenant.home, &tenant.name(), &controller);
        controller
    }

    /// Points a Service's port `http` at a controller that `start_behind_service` started.
    pub fn point_service(&self, s: &Scenario, namespace: &str, name: &str, target: &Controller) {
        let (address, port) = target.address().rsplit_once(':').unwrap();
        let admin = s.admin();
        eventually("the default ServiceAccount", || {
            admin.find(Kind::SERVICE_ACCOUNT, namespace, "default").is_some()
        });
        let pod = admin.apply(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": namespace, "name": target.pod_name},
            "spec": {"containers": [{"name": "controller", "image": IMAGE}]},
        }));
        admin.patch_status(&pod, &json!({"podIP": address, "podIPs": [{"ip": address}]}));
        let reference = json!({"kind": "Pod", "namespace": namespace, "name": target.pod_name});
        admin.apply(&json!({
            "apiVersion": "v1",
            "kind": "Endpoints",
            "metadata": {"namespace": namespace, "name": name},
            "subsets": [{
                "addresses": [{"ip": address, "targetRef": reference}],
                "ports": [{"name": "http", "port": port.parse::<u16>().unwrap()}],
            }],
        }));
    }
}

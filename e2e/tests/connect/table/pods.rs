//! In a pod, whose ServiceAccount is the test's own files.

use tenantseal_e2e::json;

use crate::case::{Case, case};
use crate::mocks::PROXY;
use crate::pki::Identity;
use crate::world::check;

pub const ACCOUNT: &str = "run/secrets/kubernetes.io/serviceaccount";

pub fn pod(name: &str, root: &Identity) -> Case {
    case(name)
        .file(&format!("{ACCOUNT}/token"), "hunter2-pod")
        .file(&format!("{ACCOUNT}/namespace"), "of-pod\n")
        .file(&format!("{ACCOUNT}/ca.crt"), root.pem())
        .env("KUBERNETES_SERVICE_HOST", "192.0.2.10")
        .env("KUBERNETES_SERVICE_PORT", "6443")
}

#[test]
fn the_service_account_stands_in_for_a_kubeconfig() {
    check(|root| {
        let bare = |name| pod(name, root).env("KUBECONFIG", "absent");
        vec![
            bare("no kubeconfig").shows("/of-pod/configmaps authorization=Bearer hunter2-pod"),
            pod("an empty kubeconfig", root).file("config", "").shows("hunter2-pod"),
            pod("no current context", root)
                .top(json!({"current-context": null}))
                .shows("hunter2-pod"),
            pod("a context of only a namespace", root)
                .context(json!({"cluster": null, "user": null}))
                .shows("/team/")
                .shows("hunter2-pod"),
            pod("a kubeconfig", root).shows("/team/").never("hunter2-pod"),
            pod("a context with no namespace", root)
                .context(json!({"namespace": null}))
                .shows("/of-pod/")
                .never("hunter2-pod"),
            pod("a broken kubeconfig", root).file("config", "[").refused("not a valid kubeconfig"),
            pod("a missing cluster", root)
                .context(json!({"cluster": "gone"}))
                .refused("no server")
                .differs("A context whose cluster is missing"),
            bare("POD_NAMESPACE").env("POD_NAMESPACE", "of-variable").shows("/of-variable/"),
            bare("-n").flags("-n other").shows("/other/"),
            bare("--token").flags("--token t").shows("Bearer t "),
            bare("--server").flags("--server http://localhost:8001").never("hunter2-pod"),
            bare("--as").flags("--as me").shows("impersonate-user=me").differs("in a pod"),
            bare("a proxy")
                .env("HTTPS_PROXY", PROXY)
                .never("proxy")
                .differs("`HTTPS_PROXY` in a pod"),
            pod("a proxy and a kubeconfig", root).env("HTTPS_PROXY", PROXY).shows("proxy CONNECT"),
            bare("an exempt network")
                .env("HTTPS_PROXY", PROXY)
                .env("NO_PROXY", "192.0.2.0/24")
                .never("proxy"),
            bare("IPv6, and --proxy-url")
                .env("KUBERNETES_SERVICE_HOST", "2001:db8::1")
                .flags(&format!("--proxy-url {PROXY}"))
                .shows("proxy CONNECT [2001:db8::1]:6443")
                .differs("most other flags in a pod"),
            bare("no port").env("KUBERNETES_SERVICE_PORT", "").refused("there is no kubeconfig"),
        ]
    });
}

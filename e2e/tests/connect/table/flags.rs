//! kubectl's flags, given to a subcommand.

use tenantseal_e2e::json;

use super::FLAG_WINS;
use crate::case::case;
use crate::pki::{Identity, authority, base64};
use crate::world::check;

#[test]
fn flags_override_the_kubeconfig() {
    check(|root| {
        let with = |flags: &str| {
            case(flags)
                .also("user", "b", json!({"token": "hunter2-b"}))
                .also(
                    "cluster",
                    "b",
                    json!({"server": "https://localhost:6443", "certificate-authority": "ca.pem"}),
                )
                .also("context", "b", json!({"cluster": "b", "user": "b"}))
                .flags(flags)
        };
        let stranger = Identity::self_signed("stranger", &[authority]);
        let held = json!({"certificate-authority": null, "certificate-authority-data": base64(&stranger.pem())});
        let insecure = json!({"certificate-authority": null, "insecure-skip-tls-verify": true});
        vec![
            with("--context b")
                .shows("/default/configmaps authorization=Bearer hunter2-b host=localhost"),
            with("--user b").shows("hunter2-b"),
            with("--cluster b").shows("host=localhost"),
            with("-n other").shows("/other/"),
            with("--namespace=").refused("namespace").differs("An empty `-n`"),
            with("--context c").refused("no context \"c\""),
            with("--user c").refused("no user \"c\""),
            with("--cluster c").refused("no cluster \"c\""),
            with("--cluster b --user b").top(json!({"current-context": null})).shows("hunter2-b"),
            with("--context b").top(json!({"current-context": "gone"})),
            with("--context= --user= --cluster= --server= --token= --as= --request-timeout=")
                .shows("Bearer hunter2 "),
            with("--token hunter2-flag").shows("hunter2-flag"),
            with("--token hunter2-flag")
                .user(json!({"tokenFile": "t"}))
                .file("t", "file")
                .shows("hunter2-flag")
                .differs(FLAG_WINS),
            with("--username me --password hunter2").user(json!({})).shows("=me:hunter2"),
            with("--as me --as-uid 7 --as-group g --as-group h,i")
                .shows("group=g+h,i impersonate-uid=7 impersonate-user=me"),
            with("--as-group new")
                .user(json!({"token": "t", "as": "me", "as-groups": ["old"]}))
                .shows("group=new "),
            with("--as-group g").refused("--as"),
            with("-s https://localhost:6443").shows("host=localhost"),
            with("--server https://localhost:6443")
                .cluster(json!({"tls-server-name": "other.test"}))
                .shows("sni=localhost"),
            with("--server https://localhost:6443")
                .context(json!({"cluster": "gone"}))
                .env("SSL_CERT_FILE", "ca.pem"),
            with("--server https://localhost:6443 --token t --certificate-authority ca.pem")
                .env("KUBECONFIG", "absent"),
            with("--tls-server-name example.test").shows("sni=example.test"),
            with("--certificate-authority root.pem").cluster(held).file("root.pem", root.pem()),
            with("--certificate-authority ca.pem")
                .cluster(insecure)
                .trusting(&stranger)
                .refused("trusted authority"),
            with("--insecure-skip-tls-verify").trusting(&stranger),
            with("--insecure-skip-tls-verify=true").trusting(&stranger),
            with("--insecure-skip-tls-verify=false")
                .trusting(&stranger)
                .refused("trusted authority"),
            with("--insecure-skip-tls-verify --certificate-authority ca.pem").refused("keep one"),
            with("--token first --token hunter2-last").shows("hunter2-last"),
            with("--disable-compression"),
            with("--request-timeout 60"),
            with("--request-timeout 1m30.5s"),
            with("--request-timeout 0"),
            with("--request-timeout soon").refused("--request-timeout"),
            with("--request-timeout 18446744073709551615").refused("--request-timeout"),
            with("--request-timeout 2s")
                .at("https://localhost:6443/silent")
                .refused("did not answer within"),
            with("--request-timeout 2s")
                .at("https://localhost:6443/stalls")
                .refused("did not answer within"),
        ]
    });
}

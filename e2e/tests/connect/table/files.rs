//! Finding, reading and merging kubeconfigs, and the server's address.

use tenantseal_e2e::{Value, json};

use super::FORGIVEN;
use crate::case::case;
use crate::mocks::{PROXY, SERVER};
use crate::pki::{base64, wrapped};
use crate::world::check;

const YAML: &str = "\
# A comment
current-context: a
contexts:
- name: a
  context: &context {cluster: a, user: a, namespace: team}
clusters:
- name: a
  cluster:
    server: https://api.example.test:6443
    certificate-authority: ca.pem
users:
- name: a
  user:
    token: hunter2
";
const TEAM: &str = "/namespaces/team/";

#[test]
fn the_forms_of_a_file() {
    check(|root| {
        let saved = |name, text: String| case(name).file("config", text);
        let utf16 = format!("\u{feff}{YAML}");
        let utf16 = Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes));
        let held = |name, data: String| {
            case(name)
                .cluster(json!({"certificate-authority": null, "certificate-authority-data": data}))
        };
        let data = base64(&root.pem());
        let merged = "- {name: b, context: {<<: *context, namespace: merged}}\nclusters:";
        vec![
            case("JSON").shows(TEAM).shows("authorization=Bearer hunter2"),
            saved("YAML with no kind", YAML.into()).shows(TEAM),
            saved("CRLF", YAML.replace('\n', "\r\n")).shows(TEAM),
            saved("a byte order mark", format!("\u{feff}{YAML}")).shows(TEAM),
            case("UTF-16").file("config", utf16).shows(TEAM),
            saved("JSON with tabs", format!("{:#}", case("").kubeconfig).replace("  ", "\t")),
            saved("a second document", format!("---\n{YAML}---\ncurrent-context: b\n")).shows(TEAM),
            saved("a key twice", format!("current-context: b\n{YAML}")).shows(TEAM),
            saved("a merge key", YAML.replace("clusters:", merged))
                .flags("--context b")
                .shows("/merged/"),
            saved("nulls", format!("{YAML}    exec: null\n    as-groups:\npreferences:\n")),
            saved(
                "YAML 1.1's no",
                YAML.replace("ca.pem", "ca.pem\n    insecure-skip-tls-verify: no"),
            ),
            saved("a token like a float", YAML.replace("hunter2", "1e999")).shows("Bearer 1e999"),
            saved("a token like a date", YAML.replace("hunter2", "2001-01-01"))
                .shows("Bearer 2001-"),
            saved("a number for a token", YAML.replace("hunter2", "12345"))
                .refused("user.token has the wrong type"),
            saved("broken YAML", YAML.replace("hunter2", "[hunter2")).refused("not valid YAML"),
            saved("no mapping", "hunter2\n".into()).refused("not a valid kubeconfig"),
            saved("an empty file", String::new()).refused("there is no kubeconfig"),
            case("unknown fields").top(json!({"new": 1})).cluster(json!({"new": [1]})),
            case("extensions").top(json!({"extensions": [{"name": "x", "extension": {"a": 1}}]})),
            case("another kind").top(json!({"kind": "Pod"})).refused("kind is not Config"),
            case("another version").top(json!({"apiVersion": "v2"})).refused("apiVersion"),
            case("a name twice").also("user", "a", json!({})).refused("two users are named \"a\""),
            case("an empty namespace").context(json!({"namespace": ""})).shows("/default/"),
            case("empty fields").cluster(
                json!({"proxy-url": "", "tls-server-name": "", "certificate-authority-data": ""}),
            ),
            case("no current context")
                .top(json!({"current-context": ""}))
                .refused("no current context"),
            case("a missing context")
                .top(json!({"current-context": "b"}))
                .refused("no context \"b\""),
            case("a missing cluster").context(json!({"cluster": "b"})).refused("no server"),
            case("a broken entry that is not used").also(
                "cluster",
                "b",
                json!({"certificate-authority": "absent"}),
            ),
            case("broken base64 that is not used")
                .also("cluster", "b", json!({"certificate-authority-data": "!"}))
                .differs(FORGIVEN),
            held("authority data", data.clone()),
            held("authority data over lines", wrapped(&data, "\n")),
            held("authority data over CRLF lines", wrapped(&data, "\r\n")),
            held("authority data with spaces", wrapped(&data, " ")).differs(FORGIVEN),
            held("authority data that is not base64", root.pem()).refused("not base64"),
            held("authority data that is not PEM", base64("text")).refused("no PEM certificate"),
            case("both forms of authority")
                .cluster(json!({"certificate-authority-data": data}))
                .refused("keep one"),
            case("an absent authority")
                .cluster(json!({"certificate-authority": "absent"}))
                .refused("absent: No such file"),
        ]
    });
}

#[test]
fn finding_and_merging_files() {
    check(|root| {
        let before = |name, first: Value| {
            case(name).file("first", first.to_string()).env("KUBECONFIG", "first:config")
        };
        let context = json!([{"name": "b", "context": {"cluster": "a", "user": "a"}}]);
        let elsewhere = |name| {
            case(name)
                .cluster(json!({"certificate-authority": "../roots/ca.pem"}))
                .user(json!({"tokenFile": "token"}))
                .file("deep/roots/ca.pem", root.pem())
                .file("deep/kube/token", "hunter2-beside")
                .moved_to("deep/kube/config")
                .shows("Bearer hunter2-beside")
        };
        vec![
            before("an empty current context first", json!({"current-context": ""})).shows(TEAM),
            before(
                "the first current context",
                json!({"current-context": "b", "contexts": context}),
            )
            .shows("/default/"),
            before(
                "the first user, whole",
                json!({"users": [{"name": "a", "user": {"username": "u", "password": "p"}}]}),
            )
            .shows("authorization=u:p"),
            before(
                "no fields from a later cluster",
                json!({"clusters": [{"name": "a", "cluster": {"server": SERVER}}]}),
            )
            .refused("not signed by a trusted authority"),
            before("a broken first file", json!({"users": 1}))
                .refused("first is not a valid kubeconfig"),
            case("absent, empty and repeated files")
                .file("empty", "")
                .env("KUBECONFIG", ":absent:empty::config:config:"),
            case("a folder in the list").env("KUBECONFIG", "bin:config").refused("Is a directory"),
            case("only absent files").env("KUBECONFIG", "absent").refused("there is no kubeconfig"),
            case("the home folder")
                .file("home/.kube/ca.pem", root.pem())
                .moved_to("home/.kube/config")
                .env("KUBECONFIG", ""),
            case("the flag before the variable")
                .env("KUBECONFIG", "hosts")
                .flags("--kubeconfig config"),
            case("an empty flag").flags("--kubeconfig="),
            case("an absent flag file")
                .flags("--kubeconfig absent")
                .refused("cannot read the kubeconfig absent"),
            elsewhere("paths start at the file").env("KUBECONFIG", "deep/kube/config"),
            elsewhere("paths start at the flag's file").flags("--kubeconfig deep/kube/config"),
            case("paths start at a link, not its target")
                .moved_to("deep/config")
                .after("ln -sf deep/config config"),
            case("KUBERNETES_MASTER")
                .file("config", "")
                .env("KUBERNETES_MASTER", "http://localhost:8001")
                .refused("there is no kubeconfig")
                .differs("`KUBERNETES_MASTER`"),
        ]
    });
}

#[test]
fn the_address_of_the_server() {
    check(|_| {
        let at = |server: &str| case(server).at(server);
        vec![
            at("https://api.example.test:6443/").shows("/api/v1/namespaces/team/configmaps "),
            at("https://api.example.test:6443/k8s/c-1").shows("/k8s/c-1/api/v1/"),
            at("https://api.example.test:6443/k8s/c-1/?a=b#c").shows("/k8s/c-1/api/v1/"),
            at("HTTPS://api.example.test:6443"),
            at("https://b\u{fc}cher.test:6443").shows("sni=xn--bcher-kva.test"),
            at("https://api.example.test.:6443")
                .env("HTTPS_PROXY", PROXY)
                .shows("sni=api.example.test"),
            at("https://127.0.0.1:6443").shows("sni=none"),
            at("https://me:hunter2%40@api.example.test:6443").shows("authorization=me:hunter2@"),
            at("api.example.test:8001").shows("plain").never("hunter2"),
            at("localhost:8001").shows("plain").never("hunter2"),
            at("127.0.0.1:8001").shows("plain").never("hunter2"),
            at("api.example.test:6443").refused("cannot talk to http://api.example.test:6443"),
            at("http://api.example.test:8001").shows("plain").never("hunter2"),
            at("http://127.0.0.1:8001").shows("Bearer hunter2").differs("`http://` on loopback"),
            at("https://api.example.test:8001").refused("does not speak TLS"),
            at("https://me:hunter2@api.example.test:1").refused("Connection refused"),
            at("https://api.example.test:65536").refused("invalid port"),
            at("https://[::1").refused("not a URL"),
            at("https://").refused("not a URL"),
            at("ftp://api.example.test:6443").refused("one of the schemes"),
            at("https://api.example.test:6443 ").differs(FORGIVEN),
            at("https://api.example.test:6443/moved")
                .refused("redirect")
                .differs("A redirect from the API server"),
        ]
    });
}

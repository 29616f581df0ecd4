//! `exec` credential plugins. The only one named is the mock in `world.rs`.

use tenantseal_e2e::{Value, json};

use crate::case::{Case, case, patch};
use crate::mocks::PROXY;
use crate::pki::base64;
use crate::world::check;

const V1: &str = "client.authentication.k8s.io/v1";
const BETA: &str = "client.authentication.k8s.io/v1beta1";

pub fn reply(status: Value) -> String {
    json!({"apiVersion": V1, "kind": "ExecCredential", "status": status}).to_string()
}

pub fn plugin(name: &str, changes: Value) -> Case {
    let mut exec =
        json!({"apiVersion": V1, "command": "bin/mock-plugin", "interactiveMode": "IfAvailable"});
    patch(&mut exec, changes);
    case(name).user(json!({"exec": exec})).file("reply", reply(json!({"token": "hunter2-exec"})))
}

#[test]
fn how_a_plugin_is_run() {
    check(|root| {
        let path = format!("$PWD/bin:{}", std::env::var("PATH").unwrap());
        let usual = |name| plugin(name, json!({}));
        let beta = |case: Case| case.file("reply", reply(json!({"token": "t"})).replace(V1, BETA));
        let beside = |name, fields| {
            usual(name)
                .edit(|case| patch(&mut case.kubeconfig["users"][0]["user"], fields))
                .never("plugin")
        };
        let env = |name, value| json!([{"name": name, "value": value}]);
        let informed = |name| plugin(name, json!({"provideClusterInfo": true}));
        let extension = json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "none": null}}]);
        let me = root.issue("me", &[]);
        vec![
            usual("once, without our input").shows("stdin=[]").shows("\"interactive\":false").shows("Bearer hunter2-exec").never("plugin 2"),
            usual("on a terminal").on_terminal().shows("stdin=[terminal]").shows("\"interactive\":true"),
            plugin("Never", json!({"interactiveMode": "Never"})).on_terminal().shows("stdin=[]"),
            plugin("Always", json!({"interactiveMode": "Always"})).on_terminal().shows("stdin=[terminal]"),
            plugin("Always, on a pipe", json!({"interactiveMode": "Always"})).refused("not a terminal").never("plugin"),
            plugin("no mode", json!({"interactiveMode": null})).refused("interactiveMode"),
            plugin("an unknown mode", json!({"interactiveMode": "never"})).refused("interactiveMode"),
            beta(plugin("v1beta1", json!({"apiVersion": BETA, "interactiveMode": null}))).shows("v1beta1"),
            plugin("v1alpha1", json!({"apiVersion": "client.authentication.k8s.io/v1alpha1"})).refused("apiVersion"),
            plugin("no version", json!({"apiVersion": null})).refused("apiVersion"),
            plugin("no command", json!({"command": ""})).refused("no command"),
            plugin("arguments", json!({"args": ["a b", "", "$HOME"]})).shows("args=[a b  $HOME]"),
            usual("null lists").edit(|case| case.kubeconfig["users"][0]["user"]["exec"]["env"] = Value::Null),
            usual("our environment").env("GREETING", "ours").shows("greeting=[ours]"),
            plugin("its environment", json!({"env": env("GREETING", "its")})).env("GREETING", "ours").shows("[its]"),
            plugin("an empty variable", json!({"env": env("GREETING", "")})).env("GREETING", "ours").shows("greeting=[]"),
            plugin("a nameless variable", json!({"env": env("", "hunter2")})).refused("no name"),
            plugin("a NUL", json!({"args": ["hunter2\0"]})).refused("credential plugin"),
            plugin("on PATH", json!({"command": "mock-plugin"})).env("PATH", &path),
            plugin("on our PATH, not its own", json!({"command": "mock-plugin", "env": env("PATH", "/usr/bin:/bin")})).env("PATH", &path),
            plugin("beside the kubeconfig", json!({"command": "./mock-plugin"})).file("bin/ca.pem", root.pem()).moved_to("bin/config").env("KUBECONFIG", "bin/config"),
            plugin("absent", json!({"command": "absent-mock-plugin", "installHint": "Ask your\nadmin."})).refused("Ask your admin."),
            plugin("not executable", json!({"command": "./hosts"})).refused("not executable"),
            plugin("it fails", json!({"env": env("CODE", "3"), "args": ["hunter2"]})).refused("exit status: 3"),
            informed("cluster info").shows("certificate-authority-data"),
            informed("all cluster info")
                .cluster(json!({"tls-server-name": "example.test", "proxy-url": PROXY, "disable-compression": true, "extensions": extension}))
                .shows("\"audience\":\"a\""),
            informed("insecure cluster info").flags("--insecure-skip-tls-verify").env("HTTPS_PROXY", PROXY).shows("insecure-skip"),
            usual("--token").flags("--token hunter2-flag").shows("hunter2-flag").never("plugin"),
            beside("beside a token", json!({"token": "t"})),
            beside("beside a password", json!({"username": "me", "password": "p"})),
            beside("beside a certificate", json!({"client-certificate-data": base64(&me.pem()), "client-key-data": base64(&me.key_pem)})),
            beside("beside a provider", json!({"auth-provider": {"name": "oidc"}})).refused("keep one"),
            usual("in the clear").at("http://api.example.test:8001").never("plugin"),
        ]
    });
}

#[test]
fn what_a_plugin_prints() {
    check(|root| {
        let prints = |name, text: String| plugin(name, json!({})).file("reply", text);
        let gives = |name, status| prints(name, reply(status));
        let token = reply(json!({"token": "hunter2"}));
        let me = root.issue("me", &[]).version_1(root);
        let yaml = format!("apiVersion: {V1}\nkind: ExecCredential\nstatus:\n  token: hunter2\n");
        let until =
            |name, time| gives(name, json!({"token": "hunter2", "expirationTimestamp": time}));
        vec![
            prints("YAML", yaml).shows("Bearer hunter2"),
            prints("blank lines", format!("\n {token}\r\n\n")).shows("Bearer hunter2"),
            prints("no kind", token.replace("\"kind\"", "\"other\"")).shows("Bearer hunter2"),
            prints("another kind", token.replace("ExecCredential", "hunter2")).refused("not an ExecCredential"),
            prints("no version", token.replace("apiVersion", "other")).refused("not an ExecCredential"),
            prints("another version", token.replace(V1, BETA)).refused("not an ExecCredential of"),
            prints("text after it", format!("{token}\nhunter2 is done\n")).refused("not valid JSON"),
            prints("text before it", format!("Logging in: hunter2\n{token}\n")).refused("not an ExecCredential"),
            prints("a bare token", "hunter2\n".into()).refused("not an ExecCredential"),
            prints("nothing", String::new()).refused("not an ExecCredential"),
            gives("no token", json!({"token": ""})).refused("neither a token"),
            gives("a list for a token", json!({"token": ["hunter2"]})).refused("status.token"),
            gives("two lines for a token", json!({"token": "hunter2\nhunter2"})).refused("line break"),
            until("an expiry", json!("2100-01-01T00:00:00.5+02:00")).never("plugin 2"),
            until("the last expiry", json!("9999-12-31T23:59:59Z")).never("plugin 2"),
            until("a null expiry", Value::Null).never("plugin 2"),
            until("Go's zero time", json!("0001-01-01T00:00:00Z")).never("plugin 2"),
            until("a broken expiry", json!("hunter2")).refused("expirationTimestamp"),
            gives("a certificate", json!({"clientCertificateData": me.pem(), "clientKeyData": me.key_pem})).shows("client=me").never("plugin 2"),
            gives("both", json!({"token": "t", "clientCertificateData": me.pem(), "clientKeyData": me.key_pem})).shows("Bearer t").shows("client=me"),
            gives("no key", json!({"token": "t", "clientCertificateData": me.pem()})).refused("with its key"),
            gives("a broken key", json!({"clientCertificateData": me.pem(), "clientKeyData": "hunter2"})).refused("client key"),
        ]
    });
}

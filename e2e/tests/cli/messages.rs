//! What commands say, and that others' text in it stays text.

use tenantseal_e2e::{Scenario, documents, json, secret};

use crate::mock::Mock;
use crate::support::{MODES, Offline, plain};

#[test]
fn sealing_says_for_which_namespace_name_and_scope() {
    let s = Scenario::new();
    s.write("db.yaml", s.seal(&plain("db"), &[]));
    for (args, input) in [
        (&["seal"][..], &*plain("db")),
        (&[], &plain("db")),
        (&["--merge-into", "db.yaml"], &plain("db")),
        (&["--raw", "-n", "a", "--name", "db"], "x"),
        (&["set", "db.yaml", "pw"], "x"),
        (&["create", "generic", "db", "-n", "a", "--generate", "pw"], ""),
    ] {
        let output = s.with_cert(args).stdin(input).succeeds();
        let output = output.says("sealing for namespace a, name db, scope strict\n");
        assert!(!output.stdout.contains("sealing"));
    }
    let many: Vec<_> = (0..100).map(|index| plain(&format!("s{index}"))).collect();
    let output = s.with_cert(&["seal", "--scope", "namespace-wide"]).stdin(many.join("---\n"));
    let output = output.succeeds().says("namespace a, more names, scope namespace-wide");
    assert_eq!(output.stderr.matches("sealing for namespace").count(), 21);
}

#[test]
fn an_edit_says_what_it_did_to_the_item() {
    let s = Scenario::new();
    s.write("db.yaml", s.seal(&plain("db").replace("pw:", "password:"), &[]));
    let set = |item| s.with_cert(&["set", "db.yaml", item, "--generate"]).succeeds();
    set("password").says("replaced item \"password\" of \"db\"\n");
    set("pasword").says("added item \"pasword\" to \"db\"; did you mean \"password\"?");
    s.cli(&["unset", "db.yaml", "pasword"]).succeeds().says("removed item \"pasword\"");
    s.with_cert(&["--merge-into", "db.yaml"])
        .stdin(plain("db"))
        .succeeds()
        .says("added item \"pw\"");
}

#[test]
fn an_annotation_for_a_deployment_tool_reaches_the_sealed_secret_or_is_named() {
    let s = Scenario::new();
    let wave = "argocd.argoproj.io/sync-wave";
    let mut input = secret("a", "db", &[("pw", "x")]);
    input["metadata"]["annotations"] = json!({wave: "-1", "argocd.argoproj.io/sync-options": "Prune=false", "helm.sh/hook": "pre-install"});
    for mode in MODES {
        let output = s.with_cert(mode).stdin(input.to_string()).succeeds();
        let sealed = output.says("sync-options\" goes into").says("hook\" goes into").document();
        assert_eq!(sealed["metadata"]["annotations"][wave], "-1");
        assert_eq!(
            sealed["spec"]["template"]["metadata"]["annotations"],
            input["metadata"]["annotations"]
        );
    }
}

#[test]
fn a_refusal_by_the_api_server_is_one_line_with_the_cause_and_the_fix() {
    let s = Scenario::new();
    let (own, other) = (s.namespace("own"), s.namespace("other"));
    let user = s.user("view", &[&own]);
    for command in [&["create", "generic", "db", "--generate", "pw"][..], &["cert", "--pin"]] {
        let output = user.cli(command).args(&["-n", &other]).fails();
        let output = output.says("configmaps is forbidden: User").says("pass --cert");
        assert_eq!(output.stderr.lines().count(), 1, "{output:?}");
        assert!(output.stderr.len() < 450 && !output.stderr.contains("--pin"), "{output:?}");
    }
}

#[test]
fn no_answer_of_a_server_gives_debug_output_or_more_than_a_line() {
    let s = Scenario::new();
    s.write("db.yaml", s.seal(&plain("db"), &[]));
    let status = |code: u16| {
        json!({"kind": "Status", "code": code, "message": "not\nnow \u{202e}"}).to_string()
    };
    for (code, body, cause) in [
        (401, status(401), "log in again"),
        (403, status(403), "not\\nnow \\u{202e}"),
        (502, "<html>\nBad Gateway\n</html>".into(), "Bad Gateway"),
        (200, "{\"items\": 7, \"spec\": 7}".into(), "reply is malformed"),
    ] {
        let cluster = Mock::start(move |_| (code, body.clone()));
        for command in [
            &["cert"][..],
            &["--fetch-cert"],
            &["re-encrypt", "db.yaml"],
            &["keys", "list"],
            &["status"],
        ] {
            let output = s.cli(command).args(&["--kubeconfig", &cluster.kubeconfig(&s)]);
            let output = output.fails().says(cause);
            assert_eq!(output.stderr.lines().count(), 1, "{output:?}");
        }
    }
}

#[test]
fn a_files_name_cannot_forge_a_line_or_turn_one_around() {
    let s = Scenario::new();
    s.write("all/a\nerror: \u{202e}b.yaml", plain("db"));
    s.write("all/c\nd.txt", "");
    let shown = "all/a\\nerror: \\u{202e}b.yaml:7";
    s.cli(&["lint", "all"]).fails().prints(shown).says("all/c\\nd.txt");
    let report = s.cli(&["lint", "all", "-o", "json"]).fails();
    assert!(!report.stdout.contains('\u{202e}'));
    assert_eq!(report.document()["findings"][0]["file"], "all/a\nerror: \u{202e}b.yaml");
    s.cli(&["lint", "--\u{202e}"]).exits(2).says("--\\u{202e}");
}

#[test]
fn a_status_message_cannot_forge_a_line_or_turn_one_around() {
    let s = Scenario::new();
    let sealed = s.kubeseal(&plain("db"), &[]).stdout;
    let mut live = documents(&sealed).remove(0);
    let synced = json!({"type": "Synced", "status": "False", "message": "a\u{202e}b\nc"});
    live["metadata"]["generation"] = json!(1);
    live["status"] = json!({"observedGeneration": 1, "conditions": [synced]});
    let cluster = Mock::start(move |_| (200, live.to_string()));
    let wait = s.cli(&["wait", "--kubeconfig", &cluster.kubeconfig(&s)]).stdin(sealed);
    wait.fails().prints("a\\u{202e}b c").says("a\\u{202e}b\\nc");
}

#[test]
fn help_leads_with_the_commands_and_an_example() {
    let s = Scenario::new();
    let help = s.cli(&["--help"]).succeeds().prints("\n  seal ").prints("Examples:");
    assert!(help.stdout.lines().count() < 45, "{help:?}");
    help.prints("--help-kubeseal");
    s.cli(&["--help-kubeseal"]).succeeds().prints("--recovery-private-key");
}

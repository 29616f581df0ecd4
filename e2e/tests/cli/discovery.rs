//! Finding the controller through a namespace's ConfigMaps, on the real API server.

use tenantseal_e2e::{KeyPair, Scenario, Value, documents, json, namespace_of, text};

use crate::support::{ID, MODES, Offline, items, plain};

fn publish(s: &Scenario, namespace: &str, name: &str, id: &str, key: &KeyPair) {
    s.admin().apply(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": name, "labels": {ID: id}},
        "data": {"cert.pem": key.cert_pem, "home": "home"},
    }));
}

fn unplaced() -> String {
    plain("db").replace("  namespace: a\n", "")
}

#[test]
fn one_candidate_is_used_and_two_are_an_error() {
    let s = Scenario::new();
    let namespace = s.namespace("dev");
    let user = s.user("view", &[&namespace]);
    user.cli(&["cert"]).fails().says("no controller publishes in namespace");

    publish(&s, &namespace, "tenantseal-red", "red", s.key());
    publish(&s, &namespace, "tenantseal.unlabelled", "red", s.key());
    assert_eq!(user.cli(&["cert"]).succeeds().stdout, s.key().cert_pem);
    for mode in MODES {
        let sealed = user.cli(mode).stdin(unplaced()).succeeds().says("from ConfigMap").document();
        assert_eq!(
            (namespace_of(&sealed), text(&sealed["metadata"]["labels"][ID])),
            (&*namespace, "red")
        );
        assert_eq!(s.open(&sealed), items(&[("pw", "x")]));
    }

    let blue = s.new_key();
    publish(&s, &namespace, "tenantseal-blue", "blue", &blue);
    user.cli(&["seal"])
        .stdin(unplaced())
        .fails()
        .says("controllers blue and red")
        .says("--controller-id");
    assert_eq!(user.cli(&["cert", "--controller-id", "blue"]).succeeds().stdout, blue.cert_pem);
    user.cli(&["cert", "-n", "kube-system"]).fails().says("cannot read ConfigMaps in kube-system");
}

#[test]
fn a_pinned_certificate_wins_until_it_is_pinned_again() {
    let s = Scenario::new();
    let namespace = s.namespace("dev");
    let user = s.user("view", &[&namespace]);
    publish(&s, &namespace, "tenantseal-red", "red", s.key());
    user.cli(&["cert", "--pin"]).succeeds();

    let planted = s.new_key();
    publish(&s, &namespace, "tenantseal-red", "red", &planted);
    let audit = user.audit().since_now();
    let sealed = user.cli(&["seal"]).stdin(unplaced()).succeeds().says("(pinned)").document();
    assert_eq!(s.open(&sealed), items(&[("pw", "x")]));
    assert!(audit.requests().is_empty());

    user.cli(&["cert", "--pin"]).succeeds().says("it replaces key");
    assert_eq!(s.cli(&["cert"]).succeeds().stdout, planted.cert_pem);
}

/// Publishes in home as a controller does, with or without the list of what it serves.
fn publish_at_home(s: &Scenario, home: &str, id: &str, key: &KeyPair, served: Option<&str>) {
    let mut data = json!({"cert.pem": key.cert_pem, "home": home});
    if let Some(served) = served {
        data["namespaces"] = json!(served);
    }
    let metadata =
        json!({"namespace": home, "name": format!("tenantseal-{id}"), "labels": {ID: id}});
    s.admin().apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    );
}

fn pinned_namespaces(s: &Scenario) -> Vec<Value> {
    let config = documents(&s.read(".tenantseal.yaml")).remove(0);
    config["rules"].as_array().unwrap().iter().map(|rule| rule["namespaces"].clone()).collect()
}

#[test]
fn pinning_a_home_covers_what_is_served_from_there_and_follows_it() {
    let s = Scenario::new();
    let home = s.namespace("home");
    let user = s.user("view", &[&home]);
    for (served, key, expected) in [
        ("a", s.key(), json!([home, "a"])),
        ("a,b", &s.new_key(), json!([home, "a", "b"])),
        ("*", s.key(), Value::Null),
    ] {
        publish_at_home(&s, &home, "red", key, Some(served));
        user.cli(&["cert", "--pin", "-n", &home]).succeeds();
        assert_eq!(pinned_namespaces(&s), [expected]);
        assert_eq!(s.cli(&["cert", "-n", "a"]).succeeds().stdout, key.cert_pem);
    }
}

#[test]
fn the_deployment_tells_what_is_served_if_the_controller_does_not() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev", "prod"]);
    publish_at_home(&s, &red.home, &red.id, s.key(), None);
    let user = s.user("view", &[&red.home]);
    for flag in ["-n", "--controller-namespace"] {
        user.cli(&["cert", "--pin", flag, &red.home]).succeeds();
        assert_eq!(pinned_namespaces(&s), [json!([red.home, red.ns("dev"), red.ns("prod")])]);
        std::fs::remove_file(s.path(".tenantseal.yaml")).unwrap();
    }
    let bare = s.namespace("bare");
    publish_at_home(&s, &bare, "blue", s.key(), None);
    s.admin().cli(&["cert", "--pin", "-n", &bare]).succeeds().says("pin each with -n");
    assert_eq!(pinned_namespaces(&s), [json!([bare])]);
}

#[test]
fn the_home_that_is_named_wins_over_the_namespace_and_the_present_pin() {
    let s = Scenario::new();
    let (own, home, blue) = (s.namespace("own"), s.namespace("home"), s.new_key());
    publish(&s, &own, "tenantseal-red", "red", s.key());
    publish_at_home(&s, &home, "blue", &blue, Some("b"));
    let user = s.user("view", &[&own, &home]);
    let cert =
        |flags: &[&str]| user.cli(&["cert", "--controller-namespace"]).args(flags).succeeds();
    assert_eq!(cert(&[&home]).stdout, blue.cert_pem);
    assert_eq!(cert(&[&home, "-n", "kube-system"]).stdout, blue.cert_pem);
    assert_eq!(cert(&["kube-system"]).says("at home in kube-system").stdout, s.key().cert_pem);

    user.cli(&["cert", "--pin"]).succeeds();
    cert(&[&home]).says("is not asked, since a certificate is pinned");
    cert(&[&home, "--pin"]);
    assert_eq!(s.cli(&["cert", "-n", "b"]).succeeds().stdout, blue.cert_pem);
    assert_eq!(s.cli(&["cert", "-n", &own]).succeeds().stdout, s.key().cert_pem);
}

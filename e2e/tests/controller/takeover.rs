//! Taking over a namespace as Bitnami's controller leaves it.

use tenantseal_e2e::*;

use crate::support::*;

const KEY_LABEL: &str = "sealedsecrets.bitnami.com/sealed-secrets-key";

struct Legacy {
    /// Oldest first.
    pairs: [KeyPair; 3],
    objects: Vec<Sealed>,
    /// The keys and what they unsealed.
    secrets: Vec<Value>,
}

/// Three keys, the oldest under the unlabelled name of early releases, and one object for each.
fn lay_out(s: &Scenario, home: &str) -> Legacy {
    let pairs = [2021, 2022, 2023].map(|year| KeyPair::valid(year, 2120));
    let mut objects = Vec::new();
    for (pair, suffix) in pairs.iter().zip(["", "b7x2k", "9fq4d"]) {
        let mut key = pair.bitnami_secret(home, &format!("sealed-secrets-key{suffix}"));
        if suffix.is_empty() {
            key["metadata"]["labels"] = json!({});
        }
        s.admin().create_as("controller", &key);
        let url = json!({"url": "postgres://app:{{ index . \"password\" | urlquery }}@db"});
        let template = if suffix.is_empty() { Value::Null } else { url };
        objects.push(unsealed_by_bitnami(s, home, pair, template));
    }
    Legacy { pairs, objects, secrets: s.admin().list(Kind::SECRET, home) }
}

fn kubeseal(s: &Scenario, namespace: &str, certificate: &str) -> Sealed {
    Sealed::by(s, namespace, &s.unique("db"), |plain| {
        let kubeseal = s.tool(Tool::Kubeseal, &["--cert", certificate, "-n", namespace]);
        kubeseal.stdin(plain.to_string()).succeeds().document()
    })
}

fn unsealed_by_bitnami(s: &Scenario, home: &str, pair: &KeyPair, template: Value) -> Sealed {
    let mut sealed = kubeseal(s, home, &pair.cert_file);
    sealed.object["spec"]["template"]["data"] = template;
    sealed.object["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    sealed.object["status"] = json!({});
    let live = s.admin().create(&sealed.object);
    let then = "2024-05-01T10:00:00Z";
    let synced = json!({
        "type": "Synced", "status": "True", "lastUpdateTime": then, "lastTransitionTime": then,
    });
    s.admin().patch_status(&live, &json!({"observedGeneration": 1, "conditions": [synced]}));
    let mut made = recover_with_kubeseal(s, &pair.key_file, &sealed.object);
    made["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "bitnami.com/v1alpha1",
        "kind": "SealedSecret",
        "name": name_of(&live),
        "uid": live["metadata"]["uid"],
        "controller": true,
    }]);
    s.admin().create_as("controller", &made);
    sealed
}

impl Legacy {
    #[track_caller]
    fn assert_taken_over(&self, s: &Scenario, controller: &Controller) {
        for sealed in &self.objects {
            let live = s.wait_condition(&sealed.object, "Receipt", "status", "True");
            assert_eq!(condition(&live, "Synced")["lastTransitionTime"], "2024-05-01T10:00:00Z");
        }
        for before in &self.secrets {
            assert!(s.secret(before) == *before, "{} was rewritten", name_of(before));
        }
        assert_eq!(controller.metric("tenantseal_keyring_keys", &[]), Some(3.0));
        assert_eq!(served_certificate(controller), self.pairs[2].cert_pem);
    }
}

#[test]
fn no_secret_is_rewritten_and_the_export_leads_back() {
    under_both_crds(|s| {
        let red = s.tenant_with("red", &[], &["--import-keys", "--claim-unlabelled"]);
        let legacy = lay_out(s, &red.home);

        let controller = red.start_with(&["--key-renew-period=0"]);

        legacy.assert_taken_over(s, &controller);
        renew(&red, &controller);
        let new = kubeseal(s, &red.home, &red.cert_file()).deploy(s);
        let lead = s.user("admin", &[&red.home]);
        lead.cli(&["keys", "export", "--file", "keys.yaml"]).succeeds();
        for sealed in legacy.objects.iter().chain([&new]) {
            let opened = recover_with_kubeseal(s, "keys.yaml", &sealed.object);
            assert_eq!(values_of(&opened)["password"], sealed.password.as_bytes());
        }

        // What Bitnami's controller wrote counts as ours, so an item that leaves the file leaves the Secret.
        let old = &legacy.objects[0].object;
        let renamed =
            json!({"password": null, "renamed": old["spec"]["encryptedData"]["password"]});
        s.wait_synced(&s.admin().patch(old, &json!({"spec": {"encryptedData": renamed}})));
        assert_eq!(s.values(old).into_keys().collect::<Vec<_>>(), ["renamed"]);
    });
}

#[test]
fn bitnamis_role_is_enough_and_what_cannot_be_published_is_said_once() {
    take_over_with_bitnamis_verbs(&Scenario::under(Crd::Bitnami), Reach::Home);
}

#[test]
fn bitnamis_cluster_role_is_enough_for_all_namespaces() {
    take_over_with_bitnamis_verbs(&Scenario::private(Crd::Bitnami), Reach::Cluster);
}

enum Reach {
    Home,
    Cluster,
}

fn take_over_with_bitnamis_verbs(s: &Scenario, reach: Reach) {
    let mut red = s.tenant("red", &[]);
    red.revoke(&red.home);
    let (granted_in, coverage) = match reach {
        Reach::Home => (red.home.as_str(), "--all-namespaces=false"),
        Reach::Cluster => ("", "--all-namespaces"),
    };
    let rules = [
        ("bitnami.com", "sealedsecrets", &["get", "list", "watch"][..]),
        ("bitnami.com", "sealedsecrets/status", &["update"]),
        ("", "secrets", &["get", "list", "create", "update", "delete", "watch"]),
        ("", "events", &["create", "patch"]),
    ]
    .map(|(group, resource, verbs)| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}));
    grant(s, &red, granted_in, json!(rules));
    red.args.retain(|arg| !arg.starts_with("--watch-namespaces"));
    let legacy = lay_out(s, &red.home);
    let flags = ["--import-keys", "--claim-unlabelled", "--leader-elect=false"];

    let controller = red.start_with(&[&flags[..], &[coverage, "--key-renew-period=0"]].concat());

    legacy.assert_taken_over(s, &controller);
    legacy.objects[0].assert_opens_afresh(s);
    controller.signal(Signal::USR1);
    eventually("a new key", || served_certificate(&controller) != legacy.pairs[2].cert_pem);
    kubeseal(s, &red.home, &controller.url("/v1/cert.pem")).deploy(s);
    assert_eq!(controller.log_lines_with("cannot publish").len(), 1);
    assert!(controller.log_lines_with("not served until").is_empty());
    assert!(red.audit().forbidden().iter().all(|request| request.resource == "configmaps"));
}

#[test]
fn a_key_that_appears_is_imported_live_and_one_that_is_relabelled_is_disabled_not_erased() {
    let s = Scenario::new();
    let red = s.tenant_with("red", &[], &["--import-keys", "--claim-unlabelled"]);
    let controller = red.start();
    let db = kubeseal(&s, &red.home, &s.key().cert_file);
    refused(&s, &db.object, "NoMatchingKey");

    let key = s.admin().create(&s.key().bitnami_secret(&red.home, "restored"));
    db.assert_opens(&s);

    let relabel = |state: &str| {
        s.admin().patch(&key, &json!({"metadata": {"labels": {KEY_LABEL: state}}}));
    };
    relabel("compromised");
    s.wait_reason(&db.object, "NoMatchingKey");
    assert_eq!(s.value(&db.object, "password"), db.password);
    relabel("active");
    db.assert_opens(&s);

    s.admin().delete(&key);
    controller.stop();
    let _controller = red.start();
    db.assert_opens_afresh(&s);
}

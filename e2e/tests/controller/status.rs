//! What kubectl, Helm and people read from an object.

use tenantseal_e2e::*;

use crate::support::*;

fn verdicts(live: &Value) -> Vec<String> {
    let conditions = live["status"]["conditions"].as_array().unwrap().iter();
    conditions.map(|it| format!("{}={}", text(&it["type"]), text(&it["status"]))).collect()
}

#[test]
fn conditions_and_events_follow_a_failure_and_its_repair() {
    under_both_crds(|s| {
        let (red, _controller, dev) = red_in_dev(s, &[]);
        let foreign = ["seal", "--cert", &s.key().cert_file, "--controller-id", &red.id];
        let wrong = Sealed::by(s, &dev, "db", |plain| {
            s.cli(&foreign).stdin(plain.to_string()).succeeds().document()
        });

        let message = refused(s, &wrong.object, "NoMatchingKey");
        let failed = s.admin().refresh(&wrong.object);
        assert_eq!(verdicts(&failed), ["Synced=False", "Ready=False", "Stalled=True"]);
        let event = wait_event(s, &failed, "ErrUnsealFailed");
        assert_eq!((text(&event["type"]), text(&event["message"])), ("Warning", &*message));
        assert_eq!(event["source"]["component"], "sealed-secrets");
        assert_eq!(event["involvedObject"]["uid"], failed["metadata"]["uid"]);

        let synced = s.admin().refresh(&Sealed::new(s, &red, &dev, "db").deploy(s).object);
        assert_eq!(verdicts(&synced), ["Synced=True", "Ready=True", "Receipt=True"]);
        assert_eq!(condition(&synced, "Synced")["reason"], "Unsealed");
        for time in ["lastUpdateTime", "lastTransitionTime"] {
            assert!(condition(&synced, "Synced")[time].is_string());
        }
        assert_eq!(wait_event(s, &synced, "Unsealed")["type"], "Normal");
    });
}

#[test]
fn a_status_write_leaves_each_field_with_whoever_applied_it() {
    under_both_crds(|s| {
        let (red, _controller, dev) = red_in_dev(s, &[]);
        let plain = Sealed::new(s, &red, &dev, "db").object;
        let mut marked = plain.clone();
        marked["metadata"]["labels"]["app"] = "shop".into();
        marked["metadata"]["annotations"]["note"] = "for now".into();
        marked["metadata"]["finalizers"] = json!(["example.com/hold"]);
        let applied = s.admin().apply(&marked);

        let synced = s.wait_synced(&applied);

        let appliers = |live: &Value| live["metadata"]["managedFields"][0].clone();
        assert_eq!(appliers(&synced), appliers(&applied));
        let pruned = s.admin().apply(&plain);
        for part in ["labels", "annotations", "finalizers"] {
            assert_eq!(pruned["metadata"][part], plain["metadata"][part]);
        }
    });
}

#[test]
fn kubectl_wait_never_passes_on_an_older_generation() {
    under_both_crds(|s| {
        let (red, controller, dev) = red_in_dev(s, &[]);
        let developer = s.user("edit", &[&dev]);
        let wait = |timeout: &str| {
            let wait = ["wait", "--for=condition=Synced", "sealedsecret/db", "--timeout", timeout];
            developer.tool(Tool::Kubectl, &wait)
        };
        let old = Sealed::new(s, &red, &dev, "db").deploy(s);
        controller.stop();
        let new = Sealed::new(s, &red, &dev, "db");
        s.admin().apply(&new.object);

        wait("1s").fails().says("timed out");
        assert_eq!(s.value(&old.object, "password"), old.password);

        let _controller = red.start();
        wait("60s").succeeds();
        assert_eq!(s.value(&new.object, "password"), new.password);
    });
}

#[test]
fn helm_waits_for_the_secret_and_fails_with_our_message() {
    let s = Scenario::new();
    let (red, controller, dev) = red_in_dev(&s, &[]);
    let developer = s.user("edit", &[&dev]);
    let install = |sealed: &Value| {
        let name = name_of(sealed);
        s.write(&format!("{name}/Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n");
        s.write(&format!("{name}/templates/secret.yaml"), sealed.to_string());
        developer.tool(Tool::Helm, &["install", name, &format!("./{name}"), "--wait"])
    };
    let db = Sealed::new(&s, &red, &dev, "db");

    install(&moved(&db.object, &dev, "renamed"))
        .args(&["--timeout=15s"])
        .fails()
        .says(&format!("sealed for {dev}/db, but this is {dev}/renamed"));

    controller.stop();
    let installing = install(&db.object).spawn();
    eventually("the object", || s.admin().find(Kind::SEALED_SECRET, &dev, "db").is_some());
    stays("helm waits for a controller", A_WHILE, || installing.is_running());
    let _controller = red.start();
    assert_eq!(installing.wait().code, Some(0));
    assert_eq!(s.value(&db.object, "password"), db.password);
}

#[test]
fn a_status_that_a_cluster_wide_bitnami_overwrites_is_repaired_with_no_decryption() {
    under_both_crds(|s| {
        let (red, controller, dev) = red_in_dev(s, &[]);
        let db = Sealed::new(s, &red, &dev, "db").deploy(s);
        let made = s.secret(&db.object);
        let foreign = json!({"conditions": [
            {"type": "Synced", "status": "False", "message": "no key could decrypt secret"},
        ]});

        for _ in 0..3 {
            s.admin().patch_status(&db.object, &foreign);
            assert!(condition(&s.wait_synced(&db.object), "Receipt").is_object());
        }

        assert!(s.secret(&db.object) == made);
        assert_eq!(controller.metric("tenantseal_rsa_operations_total", &[]), Some(1.0));
    });
}

#[test]
fn an_error_of_the_api_server_is_retried_and_does_not_stall() {
    let s = Scenario::new();
    let (red, _controller, dev) = red_in_dev(&s, &[]);
    let quota = s.admin().create(&json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"namespace": dev, "name": "none"},
        "spec": {"hard": {"secrets": "0"}},
    }));
    s.admin().patch_status(&quota, &json!({"hard": {"secrets": "0"}, "used": {"secrets": "0"}}));
    let dry_run = format!("{}?dryRun=All", Kind::SECRET.collection(&dev));
    eventually("the quota to count", || {
        let probe = secret(&dev, "probe", &[("a", "b")]);
        s.admin().request("POST", &dry_run, &probe).body.contains("exceeded quota")
    });
    let db = Sealed::new(&s, &red, &dev, "db");

    assert_contains(&refused(&s, &db.object, "ApiError"), "exceeded quota");
    assert_eq!(verdicts(&s.admin().refresh(&db.object)), ["Synced=False", "Ready=False"]);

    s.admin().delete(&quota);
    db.assert_opens(&s);
}

//! One SealedSecret, many namespaces.

use std::time::Duration;

use tenantseal_e2e::*;

const RSA_OPERATIONS: &str = "tenantseal_rsa_operations_total";

fn annotate(s: &Scenario, source: &Sealed, targets: impl Into<Value>) {
    s.admin()
        .patch(&source.object, &json!({"metadata": {"annotations": {COPY_TO: targets.into()}}}));
}

fn wait(red: &Previews, source: &Sealed) -> Cmd {
    red.lead.cli(&["wait", "-n", &red.prod]).stdin(source.object.to_string())
}

#[track_caller]
fn wait_gone(red: &Previews, source: &Sealed, namespace: &str) {
    eventually(&format!("the copy in {namespace} to go"), || red.copy(source, namespace).is_none());
}

#[test]
fn copies_follow_their_source_for_one_decryption_and_cost_nothing_at_a_restart() {
    under_both_crds(|s| {
        let red = Previews::install(s, &[]);
        let Previews { tenant, dev, .. } = &red;
        let controller = tenant.start();
        let early = red.join(1);
        let first = red.source("pull", &[]);
        s.admin().apply(&first.object);
        wait(&red, &first).succeeds().prints("copies: 2");
        let late = red.join(2);
        let copy = red.wait_copy(&first, &late);
        assert_eq!(
            copy["metadata"]["annotations"]["tenantseal.dev/copy-of"],
            format!("{}/pull", red.prod)
        );

        s.admin().delete(&copy);
        s.admin().patch(
            &red.wait_copy(&first, dev),
            &json!({"stringData": {"password": "x", "theirs": "y"}}),
        );
        [&late, dev].iter().for_each(|target| drop(red.wait_copy(&first, target)));
        assert_eq!(controller.metric(RSA_OPERATIONS, &[]), Some(1.0));

        let second = red.source("pull", &[]);
        s.admin().apply(&second.object);
        wait(&red, &second).succeeds().prints("copies: 3");
        [&early, &late].iter().for_each(|target| drop(red.wait_copy(&second, target)));
        assert_eq!(values_of(&red.wait_copy(&second, dev))["theirs"], b"y");
        wait_metric(&controller, "tenantseal_copies", &[("state", "copied")], 3.0);

        controller.stop();
        let audit = tenant.audit().since_now();
        let controller = tenant.start();
        wait_metric(&controller, "tenantseal_copies", &[("state", "copied")], 3.0);
        stays("a restart costs nothing", Duration::from_millis(500), || {
            let is_read = |it: &Request| it.verb == "get" && it.resource == "secrets";
            audit.writes().is_empty() && audit.matching(is_read).is_empty()
        });
        assert_eq!(controller.metric(RSA_OPERATIONS, &[]), Some(0.0));

        annotate(s, &second, format!("{dev}, {late}"));
        wait_gone(&red, &second, &early);
        red.wait_copied(&second, "Copied: copies: 2");
        annotate(s, &second, Value::Null);
        [dev, &late].iter().for_each(|target| wait_gone(&red, &second, target));
        red.wait_copied(&second, ": ");
    });
}

#[test]
fn a_copy_goes_with_its_source_but_not_while_that_is_only_out_of_sight() {
    let s = Scenario::new();
    let red = Previews::install(&s, &[]);
    let Previews { tenant, prod, dev, .. } = &red;
    let controller = tenant.start();
    let preview = red.join(1);
    let sources = ["deleted", "narrowed", "relabelled", "mistyped", "broken"];
    let sources = sources.map(|name| red.source(name, &[]).deploy(&s));
    sources.iter().for_each(|source| red.wait_copied(source, "Copied: copies: 2"));
    let [deleted, narrowed, relabelled, mistyped, broken] = &sources;
    // A user's own clone of a copy carries its marks.
    let (mut clone, elsewhere) = (red.wait_copy(deleted, dev), red.join(2));
    sources.iter().for_each(|source| red.wait_copied(source, "Copied: copies: 3"));
    controller.stop();
    s.admin().delete(&red.wait_copy(deleted, &elsewhere));
    clone["metadata"]["namespace"] = elsewhere.clone().into();
    for field in ["uid", "resourceVersion", "managedFields"] {
        clone["metadata"][field] = Value::Null;
    }
    let clone = s.admin().create(&clone);

    s.admin().delete(&deleted.object);
    annotate(&s, narrowed, dev.as_str());
    annotate(&s, mistyped, format!("{dev};{preview}"));
    s.admin().patch(
        &relabelled.object,
        &json!({"metadata": {"labels": {"tenantseal.dev/controller-id": "blue"}}}),
    );
    s.admin().patch(
        &broken.object,
        &json!({"metadata": {"annotations": {"tenantseal.dev/namespaces": prod}}}),
    );
    tenant.revoke(prod);
    let controller = tenant.start();
    wait_state(&controller, prod, "forbidden");
    wait_state(&controller, &preview, "serving");
    let are_there = |sources: &[&Sealed]| sources.iter().all(|it| red.copy(it, &preview).is_some());
    stays("every copy", Duration::from_secs(1), || are_there(&sources.each_ref()));

    tenant.grant(prod);
    [dev, &preview].iter().for_each(|target| wait_gone(&red, deleted, target));
    wait_gone(&red, narrowed, &preview);
    s.wait_condition(&mistyped.object, "Copied", "reason", "CopyRefused");
    assert_eq!(*condition(&s.wait_reason(&broken.object, "ScopeMismatch"), "Copied"), Value::Null);
    stays("the others", Duration::from_secs(1), || are_there(&[relabelled, mistyped, broken]));
    red.wait_copy(narrowed, dev);
    assert_eq!(s.admin().refresh(&clone), clone);
}

#[test]
fn what_is_in_a_target_wins_and_a_bad_preview_fails_nothing() {
    let s = Scenario::new();
    let red = Previews::install(&s, &[]);
    let Previews { tenant, lead, dev, .. } = &red;
    let _controller = tenant.start();
    let [foreign, own] = [1, 2].map(|number| red.join(number));
    let mut theirs = secret(&foreign, "pull", &[("password", "theirs")]);
    theirs["metadata"]["annotations"]["sealedsecrets.bitnami.com/managed"] = "true".into();
    let theirs = s.admin().create(&theirs);
    let mut pull = red.source("pull", &[]);
    pull.object["spec"]["template"]["immutable"] = true.into();
    pull.object["metadata"]["annotations"]["tenantseal.dev/replace"] = "true".into();
    let pull = pull.deploy(&s);
    red.wait_copy(&pull, &own);

    let overriding = Sealed::new(&s, tenant, &own, "pull").deploy(&s);

    let report =
        format!("copies: 1; failed in {foreign} (NotManaged); a SealedSecret wins in {own}");
    red.wait_copied(&pull, &format!("JoinedCopyFailed: {report}"));
    assert_eq!(s.admin().refresh(&theirs), theirs);
    assert_eq!(s.secret(&overriding.object)["metadata"]["labels"], Value::Null);
    wait(&red, &pull).succeeds().says(&report);
    lead.cli(&["status"]).succeeds().prints(&report);
    lead.cli(&["doctor"]).succeeds().prints(&report);

    s.admin().delete(&theirs);
    s.admin().delete(&overriding.object);
    red.wait_copied(&pull, "Copied: copies: 3");
    let mut renewed = red.source("pull", &[]);
    renewed.object["metadata"]["annotations"]["tenantseal.dev/replace"] = "true".into();
    let renewed = renewed.deploy(&s);
    [dev, &foreign, &own].iter().for_each(|target| drop(red.wait_copy(&renewed, target)));

    s.admin().create(&secret(dev, "token", &[("password", "theirs")]));
    let token = red.source("token", &[]).deploy(&s);
    wait(&red, &token)
        .fails()
        .says(&format!("CopyFailed: copies: 2; failed in {dev} (NotManaged)"));
    lead.cli(&["status"]).fails().says("lack copies: 1");
    lead.cli(&["doctor"]).fails().prints("CopyFailed");
}

#[test]
fn an_annotation_widens_nothing_and_plants_no_key() {
    let s = Scenario::new();
    let red = Previews::install(&s, &[]);
    let Previews { tenant, lead, prod, dev, .. } = &red;
    let home = &tenant.home;
    lead.cli(&["namespaces", "add", home]).succeeds();
    let _controller = tenant.start();
    let preview = red.join(1);
    let seal = |namespace: &str, name: &str, flags: &[&str]| {
        Sealed::by(&s, namespace, name, |plain| tenant.seal(plain, flags)).deploy(&s)
    };
    let lint = |source: &Sealed| {
        let mut live = s.admin().refresh(&source.object);
        live["metadata"]["managedFields"] = Value::Null;
        s.cli(&["lint"]).stdin(live.to_string())
    };

    let narrow = seal(prod, "narrow", &["--copy-to", dev]);
    lint(&narrow).succeeds();
    annotate(&s, &narrow, format!("{dev},{preview},nowhere"));
    red.wait_copied(
        &narrow,
        &format!("CopyFailed: copies: 1; failed in nowhere (NotServed), {preview} (ScopeMismatch)"),
    );
    lint(&narrow).fails().prints(&format!("does not open in {preview}"));

    let keys = s.write("keys.json", tenant.keyring().to_string());
    let opened =
        s.cli(&["unseal", "--key", &keys]).stdin(narrow.object.to_string()).succeeds().document();
    let annotations =
        |flags: &[&str]| tenant.seal(&opened, flags)["metadata"]["annotations"].clone();
    assert_eq!(annotations(&[]), narrow.object["metadata"]["annotations"]);
    assert_eq!(annotations(&["--copy-to=*"])["tenantseal.dev/namespaces"], "*");

    let strict = seal(prod, "strict", &[]);
    annotate(&s, &strict, "*");
    s.wait_condition(&strict.object, "Copied", "reason", "CopyRefused");
    lint(&strict).fails().prints("[copy-to]");
    let plain = secret(prod, "any", &[("a", "b")]).to_string();
    let with_scope = ["seal", "--cert", &tenant.cert_file(), "--copy-to=*", "--scope=strict"];
    s.cli(&with_scope).stdin(plain).fails().says("nothing could be copied");

    let upward = seal(dev, "upward", &["--copy-to", prod]);
    lead.cli(&["wait", "-n", dev]).stdin(upward.object.to_string()).fails().says("--copy-from");

    let wide = seal(prod, "wide", &["--copy-to=*", "--scope=tenant"]);
    red.wait_copied(&wide, &format!("JoinedCopyFailed: copies: 2; failed in {preview} (Refused)"));

    let keyring = tenant.keyring();
    let mut labelled =
        Sealed::by(&s, prod, "key", |plain| tenant.seal(plain, &["--copy-to", home]));
    labelled.object["spec"]["template"]["metadata"]["labels"]["sealedsecrets.bitnami.com/sealed-secrets-key"] =
        "active".into();
    let labelled = labelled.deploy(&s);
    for planted in [&labelled, &seal(prod, name_of(&keyring), &["--copy-to", home])] {
        red.wait_copied(planted, &format!("CopyFailed: copies: 0; failed in {home} (Refused)"));
    }
    assert_eq!(tenant.keyring(), keyring);
    for (source, target) in
        [(&narrow, &preview), (&strict, dev), (&upward, prod), (&wide, &preview), (&labelled, home)]
    {
        assert_eq!(red.copy(source, target), None, "{}", name_of(&source.object));
    }
}

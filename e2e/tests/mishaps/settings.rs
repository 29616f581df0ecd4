//! The controller says what it is, and the CLI reads its flags as it does.

use std::collections::BTreeSet;

use tenantseal_e2e::*;

use crate::team::*;

#[test]
fn the_controller_publishes_its_version_settings_and_namespaces() {
    let s = Scenario::new();
    let mut team = Team::of(&s, s.tenant("red", &["dev", "prod"]));
    team.tenant.env.push(("SEALED_SECRETS_KEY_RENEW_PERIOD".into(), "90d".into()));
    let Team { tenant, .. } = &team;
    let Tenant { id, home, .. } = tenant;
    let controller = tenant.start();
    team.first_key();

    eventually_eq("the namespaces", tenant.namespaces.join("\n"), || {
        text(&team.record(home)["namespaces"]).trim().to_owned()
    });
    let record = team.record(home);
    let build = [("revision", text(&record["version"]))];
    assert_eq!(controller.metric("sealed_secrets_controller_build_info", &build), Some(1.0));
    let settings: Vec<String> = serde_json::from_str(text(&record["settings"])).unwrap();
    for setting in [
        format!("--namespace={home}"),
        format!("--controller-id={id}"),
        format!("--keyring={home}/tenantseal-keyring-{id}"),
        "--key-size=2048".into(),
        "--key-renew-period=90d".into(),
    ] {
        assert!(settings.contains(&setting), "no {setting} in {settings:?}");
    }
    assert!(!settings.iter().any(|setting| setting.starts_with("--kubeconfig")));
    for namespace in places(tenant) {
        assert_eq!(team.record(namespace)["holder"], format!("{home}/{id}"));
    }
}

/// Whether from the Deployment alone or beside a controller, `status` lists just what that serves.
fn assert_one_reading(flags: impl Fn(&str) -> Vec<String>, served: &[&str]) {
    let s = Scenario::new();
    let (home, dev) = (s.namespace("system"), s.namespace("dev"));
    let tenant = s.install(&s.unique("red"), &home, &[&home, &dev], &["--claim-unlabelled"]);
    let team = Team::of(&s, tenant);
    let Team { tenant, lead, .. } = &team;
    lead.patch(tenant.objects("ConfigMap").next().unwrap(), &json!({"data": {"namespaces": dev}}));
    let flags = flags(&dev);
    let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
    let mut args = team.args_and(&[]).as_array().unwrap().clone();
    args.retain(|arg| !text(arg).starts_with("--claim-unlabelled"));
    args.extend(flags.iter().map(|flag| json!(flag)));
    team.set_container(&json!({"args": args}));
    let labelled = json!({"tenantseal.dev/controller-id": tenant.id});
    for (namespace, name, labels) in
        [(&dev, "labelled", &labelled), (&dev, "bare", &json!({})), (&home, "at-home", &labelled)]
    {
        let seal = s.tool(Tool::Kubeseal, &["--cert", &s.key().cert_file]);
        let plain = secret(namespace, name, &[("a", "b")]);
        let mut sealed = seal.stdin(plain.to_string()).succeeds().document();
        sealed["metadata"]["labels"] = labels.clone();
        lead.apply(&sealed);
    }
    let listed = || -> BTreeSet<String> {
        let rows = lead.cli(&["status", "-o", "json"]).run().document();
        rows.as_array().unwrap().iter().map(|row| text(&row["name"]).to_owned()).collect()
    };
    let served: BTreeSet<String> = served.iter().map(|name| (*name).to_owned()).collect();
    assert_eq!(listed(), served);

    let _controller = tenant.start_with(&flags);

    eventually_eq("the objects with a verdict", served.clone(), || {
        let objects = [&home, &dev].map(|namespace| lead.list(Kind::SEALED_SECRET, namespace));
        let judged = objects.iter().flatten().filter(|it| !condition(it, "Synced").is_null());
        judged.map(|sealed| name_of(sealed).to_owned()).collect::<BTreeSet<_>>()
    });
    assert_eq!(listed(), served);
}

#[test]
fn a_switch_that_is_off_or_on_is_so_for_both_programs() {
    assert_one_reading(|_| vec!["--claim-unlabelled=off".into()], &["labelled"]);
    assert_one_reading(|_| vec!["--claim-unlabelled=on".into()], &["labelled", "bare"]);
}

#[test]
fn additional_namespaces_override_all_namespaces_for_both_programs() {
    let flags = |dev: &str| {
        let additional = format!("--additional-namespaces={dev}");
        vec!["--claim-unlabelled=false".into(), "--all-namespaces".into(), additional]
    };
    assert_one_reading(flags, &["labelled", "at-home"]);
}

//! A namespace that is deleted, and made again by somebody else, gets nothing.

use std::time::Duration;

use tenantseal_e2e::*;

#[derive(Clone, Copy, PartialEq)]
enum Meanwhile {
    Runs,
    IsPaused,
    HasItsWatchesStalled,
    IsDown,
}

/// `prod` is pinned, the preview has joined with its UID, and `dev` is trusted by name.
fn squatters_come_while_the_controller(meanwhile: Meanwhile) {
    let s = Scenario::new();
    let red = Previews::install(&s, &[]);
    let Previews { tenant, lead, prod, dev, .. } = &red;
    let balancer = Balancer::start(s.plane());
    // With an election, the loss of the Lease would start everything afresh.
    let flags = [&tenant.through(&balancer.url()), "--leader-elect=false"];
    lead.cli(&["namespaces", "add", prod, "--pin"]).succeeds();
    lead.cli(&["install", "--image", IMAGE]).succeeds();
    let mut controller = tenant.start_with(&flags);
    let preview = red.join(1);
    let pull = red.source("pull", &[]).deploy(&s);
    red.wait_copy(&pull, &preview);
    let names = [prod.as_str(), &preview, dev];
    let from_git = names.map(|namespace| Sealed::new(&s, tenant, namespace, "db").deploy(&s));
    let planted = red.source("planted", &[]);
    lead.cli(&["doctor"]).run().prints("has the UID that is pinned");
    // As after a restore: nothing but the UID in it protects the name.
    s.admin()
        .patch(&red.request(&preview).unwrap(), &json!({"metadata": {"ownerReferences": null}}));
    let record = tenant.published(prod);
    let mut grants = s.instance_objects(&names);
    grants.retain(|object| text(&object["kind"]).starts_with("Role"));

    let held = (meanwhile == Meanwhile::HasItsWatchesStalled).then(|| balancer.hold());
    match meanwhile {
        Meanwhile::IsPaused => controller.signal(Signal::STOP),
        Meanwhile::IsDown => controller.stop(),
        Meanwhile::Runs | Meanwhile::HasItsWatchesStalled => {}
    }
    s.delete_namespaces(&names);
    let audit = tenant.audit().since_now();
    names.iter().for_each(|name| drop(s.namespace_named(name)));
    for mut grant in grants {
        grant["metadata"] = json!({"namespace": namespace_of(&grant), "name": name_of(&grant)});
        s.admin().create(&grant);
    }
    from_git.iter().chain([&pull, &planted]).for_each(|it| drop(s.admin().apply(&it.object)));
    let mut forged = record;
    forged["metadata"] = json!({"namespace": prod, "name": tenant.name()});
    forged["data"]["retired"] = forged["data"]["fingerprints"].clone();
    s.admin().create(&forged);
    drop(held);
    match meanwhile {
        Meanwhile::IsPaused => controller.signal(Signal::CONT),
        Meanwhile::IsDown => controller = tenant.start_with(&flags),
        Meanwhile::Runs | Meanwhile::HasItsWatchesStalled => {}
    }

    // What a name alone is worth, and the sign that the squatters did all that is needed.
    from_git[2].assert_opens(&s);
    for squatted in [prod, &preview] {
        wait_state(&controller, squatted, "replaced");
    }
    let is_squatters =
        |it: &Request| (it.namespace == *prod || it.namespace == preview) && it.status < 300;
    stays("nothing is written for the squatters", Duration::from_secs(1), || {
        !audit.writes().iter().any(is_squatters) && red.copy(&planted, dev).is_none()
    });
    assert_eq!(controller.get("/v1/cert.pem").status, 200, "the squatter's record was believed");
    red.robot.cli(&["namespaces", "list"]).succeeds().prints("Replaced");
    s.admin().cli(&["doctor", "-n", &tenant.home]).fails().prints("that was pinned is deleted");

    // Somebody with the right to may say that the new ones are wanted.
    s.admin().delete(&forged);
    s.admin().cli(&["namespaces", "add", prod, "--pin", "-n", &tenant.home]).succeeds();
    s.bind(&red.robot, "admin", &preview);
    red.namespaces(&["join", &preview]).succeeds();
    from_git.iter().for_each(|sealed| sealed.assert_opens(&s));
    red.wait_copy(&pull, &preview);
}

#[test]
fn a_squatter_gets_nothing_whatever_the_controller_does_meanwhile() {
    use Meanwhile::*;
    in_parallel(
        4,
        [Runs, IsPaused, HasItsWatchesStalled, IsDown],
        squatters_come_while_the_controller,
    );
}

#[test]
fn nothing_is_written_where_the_uid_may_not_be_checked() {
    let s = Scenario::new();
    let red = Previews::install(&s, &[]);
    let controller = red.tenant.start();
    let preview = red.join(1);
    let granted = s.admin().list(Kind::ROLE, &preview).remove(0);
    let mut rules = granted["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["resources"][0] != "namespaces");
    s.admin().patch(&granted, &json!({"rules": rules}));
    let check = json!({"namespace": preview, "verb": "get", "resource": "namespaces"});
    eventually("the right to go", || !s.admin().allows(&red.tenant.account.name, &check));

    let db = Sealed::new(&s, &red.tenant, &preview, "db");
    s.admin().apply(&db.object);

    wait_state(&controller, &preview, "forbidden");
    assert_eq!(s.find_secret(&db.object), None);
    s.admin().patch(&granted, &json!({"rules": granted["rules"]}));
    db.assert_opens(&s);
}

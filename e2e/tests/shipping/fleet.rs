//! `status -A` and `doctor -A`, for somebody with the cluster-wide `view` role.

use tenantseal_e2e::*;

use crate::chart::{install, installed};

/// What `status -A` and `doctor -A` say of the first few instances. The rest are well.
const TROUBLES: [(&str, &str); 7] = [
    ("[]", "not synced (ScopeMismatch): moved"),
    ("no replica is ready", "no replica is ready"),
    ("a key is lost", "is now lost"),
    ("list of namespaces is missing", "is missing, so the namespaces"),
    ("it offers no certificate", "no certificate is published"),
    ("mend ConfigMap", "mend ConfigMap"),
    ("has its id in", "belongs to the instance at home in"),
];

/// Every third is installed by Helm.
fn instance(s: &Scenario, number: usize, first: Option<&Tenant>) -> Tenant {
    let [home, dev] =
        ["system", "dev"].map(|short| s.namespace_named(&format!("t{number:02}-{short}")));
    let id = format!("t{number:02}");
    let tenant = match (number, first) {
        (6, Some(first)) => s.install(&first.id, &home, &[&dev, first.ns("dev")], &[]),
        _ if number % 3 == 2 => {
            let values = json!({"controllerId": id, "watchNamespaces": [dev]});
            install(s.admin(), &home, &values).succeeds();
            installed(s, &id, &home, &values)
        }
        _ => s.install(&id, &home, &[&dev], &[]),
    };
    // There is no kubelet to say so.
    let status = json!({"replicas": 1, "readyReplicas": u8::from(number != 1)});
    s.admin().patch_status(tenant.objects("Deployment").next().unwrap(), &status);
    tenant
}

#[test]
fn twelve_instances_each_get_a_row_that_names_what_is_wrong() {
    let s = Scenario::private(Crd::Ours);
    let viewer = s.user("view", &["default"]);
    let run = |command: &str| viewer.cli(&[command, "-A"]);
    run("status").fails().says("forbidden");
    s.admin().create(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "viewer"},
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "User", "name": viewer.name}],
    }));
    let (mut tenants, mut controllers) = (Vec::<Tenant>::new(), Vec::new());
    for number in 0..12 {
        let tenant = instance(&s, number, tenants.first());
        if number != 4 {
            controllers.push(tenant.start());
            tenant.published(&tenant.home);
            Sealed::new(&s, &tenant, &format!("t{number:02}-dev"), "db").deploy(&s);
        }
        tenants.push(tenant);
    }
    let mut moved = Sealed::new(&s, &tenants[0], tenants[0].ns("dev"), "other").object;
    moved["metadata"]["name"] = "moved".into();
    s.wait_reason(&s.admin().apply(&moved), "ScopeMismatch");
    controllers[2].stop();
    s.admin().delete(&tenants[2].keyring());
    let _bereft = tenants[2].spawn(&[]);
    eventually("the loss to be published", || {
        s.admin().get(Kind::CONFIG_MAP, &tenants[2].home, &tenants[2].name())["data"]["lost"]
            .is_string()
    });
    let list = |number: usize| {
        s.admin().get(
            Kind::CONFIG_MAP,
            &tenants[number].home,
            &format!("{}.namespaces", tenants[number].name()),
        )
    };
    s.admin().delete(&list(3));
    s.admin().patch(&list(5), &json!({"data": {"namespaces": "t05-dev\nNot\u{1b}AName"}}));

    let [status, doctor] = ["status", "doctor"].map(|command| {
        let table = run(command).fails().says("7 of 12").stdout;
        assert!(table.lines().count() == 13 && !table.contains('\u{1b}'), "{table}");
        run(command).args(&["-o", "json"]).fails().document()
    });

    for (number, tenant) in tenants.iter().enumerate() {
        let (row, examined) = (&status[number], &doctor[number]);
        assert_eq!((text(&row["home"]), text(&row["id"])), (&*tenant.home, &*tenant.id));
        assert_eq!(row["namespaces"], examined["namespaces"]);
        let findings = examined["findings"].as_array().unwrap().iter();
        let problems = json!(findings.filter(|it| it["level"] == "problem").collect::<Vec<_>>());
        if let Some((trouble, problem)) = TROUBLES.get(number) {
            assert!(row["troubles"].to_string().contains(trouble), "{row}");
            assert!(problems.to_string().contains(problem), "{examined}");
            continue;
        }
        assert_eq!((&row["troubles"], &problems), (&json!([]), &json!([])));
        let counts =
            ["readyReplicas", "replicas", "objects", "failingObjects"].map(|field| &row[field]);
        assert_eq!(json!([counts, row["namespaces"]]), json!([[1, 1, 1, 0], tenant.namespaces]));
        assert!(row["keyCreatedAt"].is_string());
        s.cli(&["--version"]).succeeds().prints(&format!(" {}\n", text(&row["version"])));
    }
    assert_eq!([&status[0]["objects"], &status[0]["failingObjects"]], [2, 1]);
    assert_eq!(status[6]["objects"], 1, "the objects that its rival serves are not its own");
    for command in ["status", "doctor"] {
        run(command).args(&["--controller-id", "t11"]).succeeds().prints("t11-system");
    }
}

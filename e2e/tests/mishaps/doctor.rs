//! `doctor` reports failing objects, and checks what its caller may look at.

use tenantseal_e2e::*;

use crate::team::*;

fn running_team(s: &Scenario) -> (Team, Controller) {
    let team = Team::of(s, s.tenant("red", &["dev", "prod"]));
    let controller = team.tenant.start_with(&["--leader-elect-retry-period=300ms"]);
    team.first_key();
    team.seal(s, "healthy").deploy(s);
    (team, controller)
}

fn findings_at(level: &str, output: &Output) -> Vec<Value> {
    let findings = output.document().as_array().unwrap().clone();
    findings.into_iter().filter(|finding| finding["level"] == level).collect()
}

/// Breaks an object, and expects `doctor` to have that one problem.
fn assert_finds_a_failing_object(s: &Scenario, team: &Team, doctor: impl Fn() -> Cmd) {
    team.lead.create(&secret(&team.dev, "squatted", &[("a", "b")]));
    wait_failure(s, &team.lead.apply(&team.seal(s, "squatted").object), "NotManaged");

    let output = doctor().args(&["-o", "json"]).fails();

    let [problem] = &findings_at("problem", &output)[..] else { panic!("{output:?}") };
    assert_eq!(problem["check"], "objects");
    let message = text(&problem["message"]);
    assert!(message.contains("squatted") && message.contains("NotManaged"), "{message}");
    assert!(!message.contains("healthy"), "{message}");
}

/// What the caller may not look at is said to be unchecked, and is no problem.
fn assert_passes_in_part(doctor: impl Fn() -> Cmd) -> Output {
    let unchecked = findings_at("unchecked", &doctor().args(&["-o", "json"]).succeeds());
    assert!(
        unchecked.iter().any(|finding| finding.to_string().contains("keyring")),
        "{unchecked:#?}"
    );
    unchecked.iter().for_each(|it| assert_contains(text(&it["message"]), "not checked"));
    doctor().succeeds().prints("skipped")
}

#[test]
fn it_names_each_failing_object_and_its_reason() {
    let s = Scenario::new();
    let (team, _controller) = running_team(&s);
    let output = team.lead.cli(&["doctor", "-o", "json"]).succeeds();
    assert_eq!(findings_at("unchecked", &output), [Value::Null; 0]);

    assert_finds_a_failing_object(&s, &team, || team.lead.cli(&["doctor"]));
}

#[test]
fn a_developer_gets_the_checks_of_their_own_namespace() {
    let s = Scenario::new();
    let (team, _controller) = running_team(&s);
    let developer = s.user("edit", &[&team.dev]);
    let doctor = || developer.cli(&["doctor", "-n", &team.dev]);

    assert_passes_in_part(doctor);

    assert_finds_a_failing_object(&s, &team, doctor);
}

#[test]
fn a_viewer_of_the_whole_cluster_gets_no_false_problem_and_no_harmful_advice() {
    let s = Scenario::new();
    let (team, _controller) = running_team(&s);
    let viewer = s.user("view", &[&team.tenant.home]);
    s.admin().create(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": s.unique("viewer")},
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "User", "name": viewer.name}],
    }));
    let right = json!({"verb": "list", "resource": "configmaps"});
    eventually("the binding to take effect", || s.admin().allows(&viewer.name, &right));
    let doctor = || viewer.cli(&["doctor"]);

    let report = assert_passes_in_part(doctor);

    assert!(!report.stdout.contains("namespaces remove"), "{report:?}");
    assert_finds_a_failing_object(&s, &team, doctor);
}

#[test]
fn objects_are_checked_where_the_instance_has_no_record_or_no_deployment() {
    let s = Scenario::new();
    let (team, controller) = running_team(&s);
    team.lead.delete(team.tenant.objects("Deployment").next().unwrap());
    assert_finds_a_failing_object(&s, &team, || team.lead.cli(&["doctor"]));

    // As in a namespace that an instance with --all-namespaces serves.
    controller.stop();
    team.lead.delete(&team.tenant.published(&team.dev));
    let output = s.user("edit", &[&team.dev]).cli(&["doctor", "-o", "json"]).fails();

    let [problem] = &findings_at("problem", &output)[..] else { panic!("{output:?}") };
    assert_contains(text(&problem["message"]), "(NotManaged): squatted");
}

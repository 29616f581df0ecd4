use tenantseal_e2e::*;

use crate::team::Team;

#[test]
fn a_lead_and_their_ci_follow_previews_md() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let (lead, mut guide) = (&team.lead, team.reads(&s, "docs/previews.md"));
    let [ci, preview] =
        ["ci", "pr-42"].map(|short| s.namespace_named(&format!("{}-{short}", team.id)));
    s.bind(lead, "admin", &ci);
    let robot = s.user("admin", &[&ci, &preview]);
    team.install(&mut guide);

    guide.run("Turn it on", lead);
    guide.run_typing("Seal once for all", lead, &s.marked("registry password"));
    guide.run("In CI", &robot).prints("is served");
    let copy = secret(&preview, "pull", &[("", "")]);
    assert_eq!(s.values(&copy), s.values(&secret(&team.prod, "pull", &[("", "")])));
    guide.run("In CI", &robot).prints("gone: 0");
    guide.run("With an Argo CD ApplicationSet", &robot).prints("kind: RoleBinding");
    guide.run("Pin a listed namespace", lead).prints("uid");
}

//! A controller that cannot read its keyring cannot know that its key is still there.

use tenantseal_e2e::*;

use crate::team::*;

const READABLE: &str = "tenantseal_keyring_readable";

#[test]
fn without_the_right_to_its_keyring_it_says_so_and_offers_no_certificate() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, lead, dev } = &team;
    let controller = tenant.start_with(&["--watch-timeout=1s"]);
    let leaked = team.first_key();
    let binding = tenant.objects("RoleBinding").find(|it| name_of(it).ends_with(".keyring"));
    let create = || lead.cli(&["create", "generic", "db", "--generate", "password", "-n", dev]);

    lead.delete(binding.unwrap());

    team.wait_withdrawn(&controller);
    controller.wait_for_log("cannot read the keyring");
    wait_metric(&controller, READABLE, &[], 0.0);
    team.retire(&leaked).succeeds();
    create().fails();

    s.admin().apply(binding.unwrap());
    controller.wait_ready();
    wait_metric(&controller, READABLE, &[], 1.0);
    tenant.published(dev);
    s.wait_synced(&lead.apply(&create().succeeds().document()));
}

//! A status speaks of the object as it is now, and says all that is known.

use tenantseal_e2e::*;

use crate::team::*;

#[test]
fn no_matching_key_names_the_key_and_what_became_of_it() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let retired = team.first_key();
    let stale = team.seal(&s, "stale").object;
    team.retire(&retired).succeeds();
    team.wait_listed("retired", &retired);
    let seal = s.cli(&["seal", "--cert", &s.key().cert_file, "--controller-id", &team.tenant.id]);
    let plain = secret(&team.dev, "foreign", &[("password", s.marked("foreign"))]);
    let foreign = seal.stdin(plain.to_string()).succeeds().document();

    for (sealed, fate) in [(stale, "was retired"), (foreign, "is not in this keyring")] {
        let message = wait_failure(&s, &team.lead.apply(&sealed), "NoMatchingKey");
        let key = text(&sealed["metadata"]["annotations"]["tenantseal.dev/sealed-with"]);
        assert!(key.starts_with("SHA256:"));
        assert_contains(&message, key);
        assert_contains(&message, fate);
    }
}

#[test]
fn wait_sees_past_a_status_from_before_an_annotation_changed() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let controller = team.tenant.start();
    let items = [("password", s.marked("password")), ("seed", s.marked("seed"))];
    let mut omitting = team.tenant.seal(&secret(&team.dev, "omitting", &items), &[]);
    s.wait_synced(&team.lead.apply(&omitting));
    let [mut replacing, older] = [(); 2].map(|()| team.seal(&s, "replacing"));
    s.admin().patch(&s.secret(&older.deploy(&s).object), &json!({"immutable": true}));
    wait_failure(&s, &team.lead.apply(&replacing.object), "SecretImmutable");
    controller.stop();
    omitting["metadata"]["annotations"]["tenantseal.dev/omit"] = "seed".into();
    replacing.object["metadata"]["annotations"][REPLACE] = "true".into();
    let wait = |object: &Value, timeout| {
        team.lead.cli(&["wait", "-f", "-", "--timeout", timeout]).stdin(object.to_string())
    };

    // Neither the earlier success nor the earlier failure counts.
    for object in [&omitting, &replacing.object] {
        let live = team.lead.apply(object);
        assert_eq!(live["metadata"]["generation"], live["status"]["observedGeneration"]);
        wait(object, "1s").fails().says("NotObserved");
    }

    let _controller = team.tenant.start();
    wait(&omitting, "1m").succeeds();
    assert_eq!(s.values(&omitting).into_keys().collect::<Vec<_>>(), ["password"]);
    wait(&replacing.object, "1m").succeeds();
    assert_eq!(s.value(&replacing.object, "password"), replacing.password);
}

#[test]
fn each_new_value_moves_the_update_time_and_not_the_transition_time() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    // Sealed beforehand, so that some are written within one second.
    let versions = [(); 4].map(|()| team.seal(&s, "db").object);

    let seen = versions
        .map(|version| condition(&s.wait_synced(&team.lead.apply(&version)), "Synced").clone());

    for pair in seen.windows(2) {
        assert_ne!(pair[0]["lastUpdateTime"], pair[1]["lastUpdateTime"]);
        assert_eq!(pair[0]["lastTransitionTime"], pair[1]["lastTransitionTime"]);
    }
}

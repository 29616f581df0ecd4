//! The `keys` commands: their decisions, over the fake server.

use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::pick;
use super::server::{HOME, NAMESPACES, Server, namespace};
use crate::cli::{Installed, Partial};
use crate::instance::{KeyHistory, Published};
use crate::keyring::Key;

/// One instance that serves all three namespaces, in the ways that a Deployment can say so.
static DEPLOYMENTS: LazyLock<[Installed; 3]> = LazyLock::new(|| {
    let installed = |args: Value, env: Value| {
        let pod = json!({"containers": [{"name": "controller", "args": args, "env": env}]});
        let deployment = json!({"spec": {"selector": {}, "template": {"spec": pod}}});
        let home = namespace(HOME);
        Installed::of(
            &home.clone().into(),
            &home,
            serde_json::from_value(deployment).ok(),
            Published::default(),
        )
    };
    let variable = "SEALED_SECRETS_WATCH_NAMESPACES";
    [
        installed(
            json!([
                "--claim-unlabelled=on",
                "--all-namespaces",
                "--additional-namespaces=dev,prod"
            ]),
            json!([]),
        ),
        installed(
            json!(["--claim-unlabelled"]),
            json!([{"name": variable, "value": "home,dev,prod"}]),
        ),
        installed(json!(["--claim-unlabelled"]), json!([{"name": variable, "valueFrom": {}}])),
    ]
});

pub fn renew(server: &mut Server, now: Timestamp) -> String {
    let kind = *pick(&server.envelopes);
    let Some(key) = server.new_key(kind) else { return "no key is left to renew with".into() };
    let mut keyring = server.keyring.value.clone().unwrap_or_default();
    let is_urgent = fastrand::u8(..3) == 0;
    let what = format!("keys renew makes {}; in an emergency: {is_urgent}", key.fingerprint());
    match is_urgent {
        true => keyring.renew_urgently(key, now),
        false => keyring.renew(key, now, Duration::ZERO),
    }
    server.keyring.set(Some(keyring));
    what
}

pub fn import(server: &mut Server, backup: &Server, now: Timestamp) -> String {
    let Some(keys) = &backup.keyring.value else { return "there is no backup".into() };
    let mut keyring = server.keyring.value.clone().unwrap_or_default();
    keyring.import(keys, now);
    server.keyring.set(Some(keyring));
    format!("keys import of version {}", backup.keyring.version)
}

pub fn retire(server: &mut Server, now: Timestamp) -> String {
    let Some(mut keyring) = server.keyring.value.clone() else {
        return "no keyring to retire from".into();
    };
    let (installed, is_forced) = (pick(&*DEPLOYMENTS), fastrand::bool());
    let coverage = installed.coverage();
    let places = (0..NAMESPACES)
        .filter(|place| *place == HOME || coverage.listed().contains(&namespace(*place)))
        .collect_vec();
    let mut history = KeyHistory::new(&namespace(HOME));
    for place in &places {
        server
            .record(*place)
            .into_iter()
            .for_each(|record| history.absorb(&namespace(*place), record));
    }
    let present = keyring.keys().into_iter().map(Key::fingerprint);
    let doomed = *pick(&present.chain(history.lost(&keyring).into_keys()).collect_vec());

    if !is_forced {
        let objects = places.iter().filter_map(|place| server.objects[*place].as_ref());
        let found = objects.map(|it| it.sealed.clone()).filter(|it| installed.serves(it)).collect();
        let dependants = Partial { found, blind_spots: installed.unknowns() };
        if !dependants.obstacles_to_retiring(doomed, &keyring).is_empty() {
            return format!("keys retire {doomed} is refused");
        }
        assert!(
            server.objects.iter().flatten().all(|it| it.key != doomed),
            "a key in use was erased"
        );
    }
    for kind in history.successors(doomed, &keyring, &server.envelopes) {
        let Some(successor) = server.new_key(kind) else {
            return "no key is left to succeed".into();
        };
        keyring.renew_urgently(successor, now);
    }
    keyring.retire(doomed, now);
    server.ever_retired.insert(doomed);
    server.keyring.set(Some(keyring));
    // The command can be interrupted before it gets to a record.
    for place in places.into_iter().filter(|_| fastrand::bool()) {
        if let Some(stored) = server.records[place].value.clone() {
            let keys = stored.published.keys.with_retired(doomed);
            server.write_record(place, Published { keys, ..stored.published });
        }
    }
    format!("keys retire {doomed}")
}

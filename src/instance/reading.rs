//! A controller's settings as another program can learn them: from its pod, or from its record.

use k8s_openapi::api::core::v1::{Container, PodSpec};

use super::flags::Flags;
use super::parser::VARIABLE_PREFIX;
use super::settings::Settings;
use crate::api::{Namespace, StringMap};

const PROGRAM: &str = "tenantseal-controller";

/// Settings that may be incomplete.
#[derive(Default)]
pub struct Reading {
    pub settings: Option<Settings>,
    /// Each thing that could make the real settings differ. A command that destroys needs none.
    pub unknowns: Vec<String>,
}

impl Reading {
    /// Of the `settings` entry that a controller published in `home`.
    pub fn of_published(entry: &str, home: &Namespace) -> Self {
        match serde_json::from_str::<Vec<String>>(entry) {
            Ok(args) => Self::of(&args, &StringMap::new(), home),
            Err(_) => Self { settings: None, unknowns: vec!["a malformed list of flags".into()] },
        }
    }

    pub fn of_pod(pod: &PodSpec, runs_in: &Namespace) -> Self {
        let Some(container) = controller_container(pod) else {
            let unknown = "several containers, of which none is plainly the controller";
            return Self { settings: None, unknowns: vec![unknown.into()] };
        };
        let (mut unknowns, mut variables) = (Vec::new(), StringMap::new());
        let mut args = container.command.clone().unwrap_or_default();
        if !args.is_empty() && !is_controller(&args.remove(0)) {
            unknowns.push(format!("a command other than {PROGRAM}"));
        }
        args.extend(container.args.iter().flatten().cloned());
        for source in container.env_from.iter().flatten() {
            let prefix = source.prefix.as_deref().unwrap_or_default();
            if VARIABLE_PREFIX.starts_with(prefix) || prefix.starts_with(VARIABLE_PREFIX) {
                unknowns.push("variables from envFrom".into());
            }
        }
        let mut home = runs_in.clone();
        for variable in container.env.iter().flatten() {
            let (name, value) = (&variable.name, variable.value.clone().unwrap_or_default());
            if name == "POD_NAMESPACE" {
                home = value.parse().unwrap_or(home);
            } else if name.starts_with(VARIABLE_PREFIX) && variable.value_from.is_some() {
                unknowns.push(format!("{name} from valueFrom"));
            } else if name.starts_with(VARIABLE_PREFIX) {
                variables.insert(name.clone(), value);
            }
        }
        // The kubelet expands these.
        if args.iter().chain(variables.values()).any(|text| text.contains("$(")) {
            unknowns.push("a $(VARIABLE)".into());
        }
        let mut reading = Self::of(&args, &variables, &home);
        reading.unknowns.extend(unknowns);
        reading
    }

    fn of(args: &[String], variables: &StringMap, runs_in: &Namespace) -> Self {
        let (flags, unread) = Flags::read_leniently(args, variables);
        let unknown = |part| format!("{part}, which this release cannot read");
        Self {
            settings: flags.map(|flags| Settings::new(flags, runs_in)),
            unknowns: unread.into_iter().map(unknown).collect(),
        }
    }
}

/// The pod may have sidecars.
pub fn controller_container(pod: &PodSpec) -> Option<&Container> {
    match pod.containers.as_slice() {
        [only] => Some(only),
        several => several.iter().find(|container| container.name == "controller"),
    }
}

fn is_controller(program: &str) -> bool {
    program.rsplit('/').next() == Some(PROGRAM)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::{Value, json};

    use super::*;
    use crate::instance::Coverage;

    fn home() -> Namespace {
        "home".parse().unwrap()
    }

    fn read(container: Value) -> Reading {
        let pod = serde_json::from_value(json!({"containers": [container]})).unwrap();
        Reading::of_pod(&pod, &home())
    }

    fn summary(reading: &Reading) -> String {
        let settings = reading.settings.as_ref().unwrap();
        let served = match settings.coverage() {
            Coverage::Listed(namespaces) => namespaces.iter().join(","),
            Coverage::WholeCluster => "*".into(),
        };
        format!("{served} {} {}", settings.keyring, settings.flags.claim_unlabelled)
    }

    #[test]
    fn arguments_and_variables_are_read_as_the_controller_reads_them() {
        const KEYRING: &str = "home/tenantseal-keyring-home";
        for (args, variable, expected) in [
            ("", "", format!("home {KEYRING} false")),
            ("--watch-namespaces a,b --keyring k", "", "a,b home/k false".into()),
            ("--claim-unlabelled=off", "", format!("home {KEYRING} false")),
            ("--claim-unlabelled=no --claim-unlabelled", "", format!("home {KEYRING} true")),
            ("--all-namespaces", "", format!("* {KEYRING} false")),
            ("--all-namespaces --additional-namespaces=a", "", format!("a,home {KEYRING} false")),
            ("--max-unseal-retries -1", "WATCH_NAMESPACES=a", format!("a {KEYRING} false")),
            ("--watch-namespaces=b", "WATCH_NAMESPACES=a", format!("b {KEYRING} false")),
            ("", "CLAIM_UNLABELLED=T", format!("home {KEYRING} true")),
            ("", "KEYRING=", format!("home {KEYRING} false")),
            ("--allowed-scopes strict,tenant", "KEYRING=v/k", "home v/k false".into()),
        ] {
            let env = variable.split_once('=').map(|(name, value)| {
                json!([{"name": format!("{VARIABLE_PREFIX}{name}"), "value": value}])
            });
            let words = args.split_whitespace().collect_vec();
            let reading = read(json!({"name": "c", "args": words, "env": env}));
            assert_eq!(
                (summary(&reading), reading.unknowns.len()),
                (expected.clone(), 0),
                "{args}"
            );

            let published = json!(reading.settings.unwrap().as_arguments()).to_string();
            let again = Reading::of_published(&published, &"elsewhere".parse().unwrap());
            assert_eq!((summary(&again), again.unknowns.len()), (expected, 0), "{published}");
        }
    }

    #[test]
    fn whatever_could_hide_a_setting_is_named() {
        let from = json!({"configMapKeyRef": {"name": "a", "key": "b"}});
        for (mut container, phrase) in [
            (json!({"env": [{"name": "SEALED_SECRETS_KEYRING", "valueFrom": from}]}), "valueFrom"),
            (json!({"env": [{"name": "SEALED_SECRETS_KEY_SIZE", "value": "x"}]}), "KEY_SIZE"),
            (json!({"env": [{"name": "SEALED_SECRETS_OF_TOMORROW", "value": "x"}]}), "OF_TOMORROW"),
            (json!({"envFrom": [{"configMapRef": {"name": "a"}}]}), "envFrom"),
            (json!({"args": ["--my-cn=$(NAME)"]}), "$(VARIABLE)"),
            (json!({"args": ["--of-a-later-release", "a"]}), "--of-a-later-release,"),
            (json!({"args": ["--watch-namespaces=Bad"]}), "--watch-namespaces,"),
            (json!({"args": ["--all-namespaces", "--watch-namespaces=a"]}), "conflict"),
            (json!({"command": ["/bin/sh"]}), "a command other"),
        ] {
            container["name"] = "c".into();
            let unknowns = read(container).unknowns.join("; ");
            assert!(unknowns.contains(phrase), "{phrase}: {unknowns}");
        }
    }

    #[test]
    fn what_cannot_change_a_setting_is_no_obstacle() {
        let reading = read(json!({
            "name": "c",
            "command": ["/bin/tenantseal-controller", "--watch-namespaces=a"],
            "envFrom": [{"prefix": "OTEL_", "configMapRef": {"name": "a"}}],
            "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        }));
        assert!(reading.unknowns.is_empty() && summary(&reading).starts_with("a "));
    }
}

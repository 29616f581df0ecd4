//! Runs a case through kubectl and through us, and compares what came of it.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tenantseal_e2e::*;

use crate::case::{Case, SECRET, Want};
use crate::mocks::Mocks;
use crate::pki::{Identity, authority};

/// Names resolve from a file of ours. `/var/run` is ours too, which hides any resolver's socket
/// and any ServiceAccount of the machine.
const ISOLATE: &str = "mount --bind hosts /etc/hosts && mount --bind run /var/run \
    && { [ ! -e /etc/nsswitch.conf ] || mount --bind nsswitch.conf /etc/nsswitch.conf; }";
const HOSTS: &str =
    "127.0.0.1 localhost api.example.test example.test proxy.test other.test xn--bcher-kva.test\n";
pub const INPUT: &str = "the input\n";

/// Notes how it was run, and prints the file `reply`.
const PLUGIN: &str = r#"#!/bin/sh
if [ -t 0 ]; then input=terminal; else input=$(cat); fi
echo "args=[$*] greeting=[$GREETING] stdin=[$input]" >> runs
echo "$KUBERNETES_EXEC_INFO" > info
cat reply
exit "${CODE:-0}"
"#;

pub struct World {
    pub s: Scenario,
    pub mocks: Mocks,
    pub root: Identity,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub succeeded: bool,
    pub seen: BTreeSet<String>,
}

pub fn in_world(story: impl FnOnce(&World)) {
    in_own_network(|network| {
        let root = Identity::self_signed("root", &[authority]);
        story(&World { s: Scenario::new(), mocks: Mocks::start(network, root.server()), root });
    });
}

pub fn check(table: impl FnOnce(&Identity) -> Vec<Case>) {
    in_world(|world| {
        let manual = std::fs::read_to_string(repository().join("docs/cli.md")).unwrap();
        let cases = table(&world.root);
        let faults = cases.iter().filter_map(|case| world.fault(case, &manual));
        let faults = Vec::from_iter(faults);
        assert!(
            faults.is_empty(),
            "{} of {}:\n\n{}",
            faults.len(),
            cases.len(),
            faults.join("\n\n")
        );
    });
}

impl World {
    fn fault(&self, case: &Case, manual: &str) -> Option<String> {
        // Each makes one request, for the ConfigMaps of its namespace.
        let (judge, their_args, our_args) = match case.download.as_deref() {
            None => (Tool::Kubectl, vec!["create", "configmap", "a"], vec!["cert"]),
            Some(url) => {
                let args = vec!["--fetch-cert", "--cert", url];
                (Tool::Kubeseal, args.clone(), args)
            }
        };
        let (theirs, their_output) = self.run(case, judge.path(), &their_args);
        let (ours, output) = self.run(case, cli_path(), &our_args);
        let shows = |part: &str| ours.seen.iter().any(|event| event.contains(part));
        let is_as_wanted = match &case.want {
            Want::Success(parts) => ours.succeeded && parts.iter().all(|part| shows(part)),
            Want::Refusal(words) => !ours.succeeded && output.stderr.contains(words),
        };
        let fault = match case.difference {
            _ if !is_as_wanted || case.unseen.iter().any(|part| shows(part)) => "not as wanted",
            _ if output.stderr.contains(SECRET) => "a credential is shown",
            _ if !ours.succeeded && !is_plain(&output) => "the error is not one plain line",
            None if ours != theirs => "the two disagree",
            Some(_) if ours == theirs => "the two agree after all",
            Some(words) if !manual.contains(words) => "docs/cli.md does not list the difference",
            _ => return None,
        };
        Some(format!(
            "{}: {fault}\n  theirs: {theirs:?}\n    {}\n  ours:   {ours:?}\n    {}",
            case.name,
            their_output.stderr.trim(),
            output.stderr.trim()
        ))
    }

    fn run(&self, case: &Case, program: &Path, args: &[&str]) -> (Outcome, Output) {
        let folder = self.lay_out(case);
        let output = self.command(case, &folder, program, args).stdin(INPUT).run();
        (Outcome { succeeded: output.code == Some(0), seen: self.seen(&folder) }, output)
    }

    /// Resets the mocks, and returns a new folder with the case's files.
    pub fn lay_out(&self, case: &Case) -> String {
        let mut state = self.mocks.state();
        state.identity = case.server.clone().unwrap_or_else(|| self.root.server());
        (state.quirk, state.seen, state.renewals) = (case.quirk, Vec::new(), 0);
        let folder = self.s.unique("run");
        let usual = [
            ("hosts", HOSTS.to_owned()),
            ("nsswitch.conf", "hosts: files\n".to_owned()),
            ("run/empty", String::new()),
            ("bin/mock-plugin", PLUGIN.to_owned()),
            ("ca.pem", self.root.pem()),
            ("config", case.kubeconfig.to_string()),
        ];
        for (name, content) in usual {
            self.s.write(&format!("{folder}/{name}"), content);
        }
        for (name, content) in &case.files {
            self.s.write(&format!("{folder}/{name}"), content);
        }
        let plugin = self.s.path(&folder).join("bin/mock-plugin");
        std::fs::set_permissions(plugin, PermissionsExt::from_mode(0o755)).unwrap();
        folder
    }

    pub fn command(&self, case: &Case, folder: &str, program: &Path, args: &[&str]) -> Cmd {
        let folder = self.s.path(folder);
        let start = match case.is_on_terminal {
            true => r#"script --quiet --return --command "$*" /dev/null < /dev/null"#,
            false => r#""$@""#,
        };
        let script = format!("{ISOLATE} && {} && exec {start}", case.prelude);
        let command = self.s.program("unshare", &["--mount", "sh", "-c", &script, "sh"]);
        let command = command.arg(program).args(args).args(&case.flags);
        let command = command.current_dir(&folder).env("HOME", folder.join("home"));
        case.env.iter().fold(command, |command, (name, value)| {
            command.env(name, value.replace("$PWD", folder.to_str().unwrap()))
        })
    }

    /// What the mocks and the plugin saw, and the OIDC tokens that are saved.
    pub fn seen(&self, folder: &str) -> BTreeSet<String> {
        let read =
            |name| std::fs::read_to_string(self.s.path(folder).join(name)).unwrap_or_default();
        let mut seen = BTreeSet::from_iter(self.mocks.state().seen.clone());
        seen.extend(read("runs").lines().zip(1..).map(|(run, nth)| format!("plugin {nth} {run}")));
        if let Ok(mut info) = serde_json::from_str::<Value>(&read("info")) {
            info.sort_all_objects();
            seen.insert(format!("plugin is told {info}"));
        }
        for file in ["config", "second"] {
            let text = read(file);
            let words = text.split(['"', '\'', ' ', '\n', '.']);
            let tokens = words.filter(|word| word.contains("-id-") || word.contains("-refresh-"));
            seen.extend(tokens.map(|token| format!("{file} holds {token}")));
        }
        seen
    }
}

/// clap follows a misuse with advice.
fn is_plain(output: &Output) -> bool {
    let is_debug =
        ["{ ", "Some(", "Error(", "Error:"].iter().any(|mark| output.stderr.contains(mark));
    output.code == Some(2)
        || (output.code == Some(1) && output.stderr.lines().count() == 1 && !is_debug)
}

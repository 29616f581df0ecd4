//! Follows one page. Each of its shell blocks must be run, or declared as one that cannot be.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::symlink;

use tenantseal_e2e::*;

use crate::page::{Block, blocks};

/// Keeps variables and the working folder from one block to the next, as a terminal would.
const SESSION: &str = r#"set -aeo pipefail
[ ! -e ~/.session ] || . ~/.session
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
eval "$0"
{ export -p | grep -v ' KUBECONFIG='; printf 'cd %q\n' "$PWD"; } > ~/.session"#;

pub struct Guide<'a> {
    s: &'a Scenario,
    name: String,
    /// Those not yet accounted for.
    shell: VecDeque<Block>,
    files: Vec<Block>,
    replacements: Vec<(String, String)>,
    kubelet: Kubelet<'a>,
}

impl<'a> Guide<'a> {
    /// Controllers that the page installs in `homes` are run as processes.
    pub fn open(s: &'a Scenario, name: &str, homes: &[&str]) -> Self {
        Self::of(s, name, &fs::read_to_string(repository().join(name)).unwrap(), homes)
    }

    fn of(s: &'a Scenario, name: &str, markdown: &str, homes: &[&str]) -> Self {
        let (shell, files): (Vec<_>, _) = blocks(markdown).into_iter().partition(Block::is_shell);
        fs::create_dir(s.path(".bin")).unwrap();
        let tools = [
            Tool::Kubectl,
            Tool::Helm,
            Tool::Kubeseal,
            Tool::Kustomize,
            Tool::Age,
            Tool::AgeKeygen,
        ]
        .map(Tool::path);
        for program in tools.into_iter().chain([cli_path()]) {
            symlink(program, s.path(".bin").join(program.file_name().unwrap())).unwrap();
        }
        let kubelet = Kubelet::new(s, homes);
        Self { s, name: name.into(), shell: shell.into(), files, replacements: Vec::new(), kubelet }
    }

    /// Puts folders of the repository where its root would have them.
    pub fn beside(self, folders: &[&str]) -> Self {
        for folder in folders {
            symlink(repository().join(folder), self.s.path(folder)).unwrap();
        }
        self
    }

    /// From now on, reads `example` as `actual` wherever it is not part of a longer word.
    pub fn read_as(&mut self, example: &str, actual: &str) {
        self.replacements.push((example.into(), actual.into()));
    }

    /// Runs the next shell block, which must be under `heading`, and expects it to succeed.
    #[track_caller]
    pub fn run(&mut self, heading: &str, user: &User) -> Output {
        self.run_typing(heading, user, "")
    }

    #[track_caller]
    pub fn run_typing(&mut self, heading: &str, user: &User, stdin: &str) -> Output {
        let block = self.next(heading);
        self.shell(&block.text, user, stdin)
    }

    /// Passes over the next shell block, which must be under `heading`.
    #[track_caller]
    pub fn cannot_run(&mut self, heading: &str, reason: &str) {
        self.next(heading);
        println!("{}, {heading}: not run, because {reason}", self.name);
    }

    /// Does something that the page takes for granted, in the page's own names.
    #[track_caller]
    pub fn given(&mut self, user: &User, script: &str) -> Output {
        self.shell(script, user, "")
    }

    /// Saves the next block under `heading` that is not for the shell.
    #[track_caller]
    pub fn save(&mut self, heading: &str, file: &str) {
        let found = self.files.iter().position(|block| block.heading == heading);
        let block = self.files.remove(found.expect("the page has such a block"));
        self.s.write(file, self.translate(&block.text));
    }

    #[track_caller]
    fn next(&mut self, heading: &str) -> Block {
        let block = self.shell.pop_front();
        assert!(
            block.as_ref().is_some_and(|block| block.heading == heading),
            "in {}, expected a shell block under {heading:?}, but the next is {block:?}",
            self.name
        );
        block.unwrap()
    }

    #[track_caller]
    fn shell(&mut self, script: &str, user: &User, stdin: &str) -> Output {
        let path = format!("{}:{}", self.s.path(".bin").display(), std::env::var("PATH").unwrap());
        let bash = self.s.program("bash", &["-c", SESSION, &self.translate(script)]).stdin(stdin);
        let output =
            self.kubelet.attend(bash.env("PATH", path).env("KUBECONFIG", &user.kubeconfig));
        self.kubelet.settle();
        output
    }

    fn translate(&self, text: &str) -> String {
        self.replacements
            .iter()
            .fold(text.to_owned(), |text, (example, actual)| replace_word(&text, example, actual))
    }
}

impl Drop for Guide<'_> {
    fn drop(&mut self) {
        assert!(
            self.shell.is_empty() || std::thread::panicking(),
            "in {}, these blocks were neither run nor declared: {:#?}",
            self.name,
            self.shell
        );
    }
}

fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let mut replaced = text.to_owned();
    for (at, _) in text.rmatch_indices(word) {
        let end = at + word.len();
        if !text[..at].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.replace_range(at..end, replacement);
        }
    }
    replaced
}

#[test]
fn only_whole_words_are_replaced() {
    assert_eq!(replace_word("red-dev,a-red shared redis", "red", "r2"), "r2-dev,a-r2 shared redis");
}

#[test]
#[should_panic(expected = "neither run nor declared")]
fn a_block_that_is_left_over_fails_the_test() {
    Guide::of(&Scenario::new(), "page", "# One\n```sh\ntrue\n```\n", &[]);
}

#[test]
#[should_panic(expected = "expected success")]
fn a_command_that_fails_inside_a_block_fails_the_test() {
    let s = Scenario::new();
    Guide::of(&s, "page", "# One\n```sh\nfalse | cat\ntrue\n```\n", &[]).run("One", s.admin());
}

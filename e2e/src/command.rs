//! Commands with a cleared environment, whose output is captured.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::Value;

use crate::debug_output::debug_output_in;
use crate::objects::documents;
use crate::process::{Process, read_text, unique};
use crate::scenario::Stage;
use crate::wait::{PATIENCE, within};

#[must_use = "nothing happens until it is run"]
pub struct Cmd {
    stage: Arc<Stage>,
    command: Command,
    stdin: Option<Vec<u8>>,
}

impl Cmd {
    pub(crate) fn new(stage: &Arc<Stage>, program: &Path, args: &[&str]) -> Self {
        Self { stage: stage.clone(), command: stage.command(program), stdin: None }.args(args)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: &[impl AsRef<OsStr>]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// The default is the scenario's folder.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.stdin = Some(input.as_ref().to_vec());
        self
    }

    pub fn spawn(mut self) -> Running {
        let stem = self.stage.folder.join("output").join(unique("command"));
        let capture = |stream: &str| File::create(stem.with_extension(stream)).unwrap();
        self.command.stdout(capture("stdout")).stderr(capture("stderr"));
        if self.stdin.is_some() {
            self.command.stdin(Stdio::piped());
        }
        let process = Process::spawn(&mut self.command);
        if let Some(input) = self.stdin {
            let mut pipe = process.child().stdin.take().unwrap();
            // A command may rightly end without reading all of it.
            std::thread::spawn(move || pipe.write_all(&input));
        }
        let program = Path::new(self.command.get_program()).file_name();
        let words = program.into_iter().chain(self.command.get_args()).map(OsStr::to_string_lossy);
        let line = words.collect::<Vec<_>>().join(" ");
        Running { stage: self.stage, process, stem, line }
    }

    /// Runs it to its end, whatever the exit code.
    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn succeeds(self) -> Output {
        self.exits(0)
    }

    /// Expects exit code 1.
    #[track_caller]
    pub fn fails(self) -> Output {
        self.exits(1)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        let output = self.run();
        assert!(output.code == Some(code), "expected exit code {code} from {output:?}");
        output
    }
}

pub struct Running {
    stage: Arc<Stage>,
    process: Process,
    stem: PathBuf,
    line: String,
}

impl Running {
    pub fn is_running(&self) -> bool {
        self.process.exit_status().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Does nothing if it has ended.
    pub fn kill(&self) {
        self.process.child().kill().unwrap();
    }

    /// What it has written so far.
    pub fn stderr(&self) -> String {
        read_text(&self.stem.with_extension("stderr"))
    }

    #[track_caller]
    pub fn wait(self) -> Output {
        let status = within(2 * PATIENCE, &format!("`{}` to end", self.line), || {
            self.process.exit_status().ok_or_else(|| self.stderr())
        });
        let bytes = fs::read(self.stem.with_extension("stdout")).unwrap();
        let stderr = self.stderr();
        let stdout = String::from_utf8_lossy(&bytes).into_owned();
        // Other makers' tools may quote their input.
        let starts_with = |program| self.line.starts_with(program);
        if ["tenantseal", "kubectl tenantseal", "sh ", "bash "].into_iter().any(starts_with) {
            self.stage.leaks().record(format!("the stderr of `{:.80}`", self.line), stderr.clone());
            self.assert_no_debug_output(&stderr);
        }
        // Reports give their findings on stdout.
        if starts_with("tenantseal") && !status.success() {
            self.stage.leaks().record(format!("the stdout of `{}`", self.line), bytes.clone());
            self.assert_no_debug_output(&stdout);
        }
        Output { code: status.code(), stdout, bytes, stderr, line: self.line }
    }

    #[track_caller]
    fn assert_no_debug_output(&self, messages: &str) {
        if let Some(found) = debug_output_in(messages) {
            panic!("Debug output from `{}`: {found}", self.line);
        }
    }
}

pub struct Output {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    /// Stdout, exactly.
    pub bytes: Vec<u8>,
    pub stderr: String,
    line: String,
}

impl Output {
    /// The YAML or JSON documents on stdout.
    #[track_caller]
    pub fn documents(&self) -> Vec<Value> {
        documents(&self.stdout)
    }

    /// The only YAML or JSON document on stdout.
    #[track_caller]
    pub fn document(&self) -> Value {
        let mut documents = self.documents();
        assert!(documents.len() == 1, "expected one document from {self:?}");
        documents.remove(0)
    }

    /// Asserts that stderr contains `phrase`.
    #[track_caller]
    pub fn says(self, phrase: &str) -> Self {
        assert!(self.stderr.contains(phrase), "expected {phrase:?} on the stderr of {self:?}");
        self
    }

    /// Asserts that stdout contains `phrase`.
    #[track_caller]
    pub fn prints(self, phrase: &str) -> Self {
        assert!(self.stdout.contains(phrase), "expected {phrase:?} on the stdout of {self:?}");
        self
    }
}

impl std::fmt::Debug for Output {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { line, code, stdout, stderr, .. } = self;
        write!(formatter, "`{line}`: exit {code:?}\n-- stdout\n{stdout:.4000}\n-- stderr\n{stderr}")
    }
}

//! `exec` credential plugins.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::Credential;
use crate::connect::kubeconfig::{Cluster, Exec, read_limited};
use crate::connect::pem::Pem;
use crate::connect::{tls, urls, yaml};

pub const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";
const CLUSTER_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub struct Plugin {
    exec: Exec,
    terminal: Terminal,
    cluster: Box<Cluster>,
    authority: Option<Pem>,
}

/// What the plugin asks of its stdin.
#[derive(PartialEq)]
enum Terminal {
    Unwanted,
    Welcome,
    Required,
}

impl Plugin {
    pub fn new(exec: Exec, cluster: &Cluster, authority: Option<&Pem>) -> anyhow::Result<Self> {
        ensure!(!exec.command.as_os_str().is_empty(), "exec has no command");
        let version = exec.api_version.as_str();
        ensure!([V1, V1_BETA].contains(&version), "exec needs apiVersion {V1} or {V1_BETA}");
        ensure!(exec.env.iter().all(|one| !one.name.is_empty()), "an env of exec has no name");
        let terminal = match (exec.interactive_mode.as_deref(), version) {
            (Some("Never"), _) => Terminal::Unwanted,
            (Some("IfAvailable"), _) | (None, V1_BETA) => Terminal::Welcome,
            (Some("Always"), _) => Terminal::Required,
            _ => bail!("exec needs an interactiveMode of Never, IfAvailable or Always"),
        };
        Ok(Self { exec, terminal, cluster: cluster.clone().into(), authority: authority.cloned() })
    }

    pub fn run(&self) -> anyhow::Result<Credential> {
        // Only the command is named, as its arguments may hold a secret.
        let name = self.exec.command.display();
        self.output()
            .and_then(|output| read_reply(&output, &self.exec.api_version))
            .with_context(|| format!("the credential plugin {name} failed"))
    }

    fn output(&self) -> anyhow::Result<Zeroizing<Vec<u8>>> {
        // A pipe or a file on stdin holds what we are to seal.
        let is_interactive = self.terminal != Terminal::Unwanted && std::io::stdin().is_terminal();
        ensure!(
            is_interactive || self.terminal != Terminal::Required,
            "its interactiveMode is Always, and stdin is not a terminal"
        );
        // Our PATH decides, not the one that the plugin's `env` may set.
        let program = which::which(&self.exec.command).map_err(|_| self.not_found())?;
        let mut child = Command::new(program)
            .args(&self.exec.args)
            .envs(self.exec.env.iter().map(|variable| (&variable.name, &variable.value)))
            .env("KUBERNETES_EXEC_INFO", self.request(is_interactive)?.to_string())
            .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .spawn()?;
        let output = child.stdout.take().context("it has no stdout").and_then(read_limited);
        let status = child.wait()?;
        let output = Zeroizing::new(output?);
        ensure!(status.success(), "it ended with {status}");
        Ok(output)
    }

    fn not_found(&self) -> anyhow::Error {
        let hint = self.exec.install_hint.iter().flat_map(|hint| hint.split_whitespace()).join(" ");
        anyhow!(
            "it is not installed, or not executable{}{hint}",
            if hint.is_empty() { "" } else { ". " }
        )
    }

    fn request(&self, is_interactive: bool) -> anyhow::Result<Value> {
        let mut spec = json!({"interactive": is_interactive});
        if self.exec.provide_cluster_info {
            spec["cluster"] = self.cluster_info()?;
        }
        Ok(json!({"kind": "ExecCredential", "apiVersion": self.exec.api_version, "spec": spec}))
    }

    fn cluster_info(&self) -> anyhow::Result<Value> {
        let cluster = &self.cluster;
        let authority = self.authority.as_ref().map(Pem::read).transpose()?;
        let authority = authority.map(|text| data_encoding::BASE64.encode(&text));
        let if_set = [
            ("tls-server-name", json!(cluster.tls_server_name)),
            ("insecure-skip-tls-verify", json!(cluster.insecure_skip_tls_verify)),
            ("certificate-authority-data", json!(authority)),
            ("proxy-url", json!(cluster.proxy_url)),
            ("disable-compression", json!(cluster.disable_compression)),
        ];
        let if_set = if_set.into_iter().filter(|(_, value)| !value.is_null() && value != false);
        let config = cluster.extensions.iter().find(|one| one.name == CLUSTER_EXTENSION);
        let config = json!(config.map(|config| &config.extension));
        Ok(if_set.chain([("server", json!(cluster.server)), ("config", config)]).collect())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    api_version: String,
    kind: Option<String>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// No error quotes the output.
pub fn read_reply(output: &[u8], api_version: &str) -> anyhow::Result<Credential> {
    let value = match output.trim_ascii_start() {
        [b'{', ..] => serde_json::from_slice(output).map_err(|_| anyhow!("it is not valid JSON")),
        _ => yaml::parse(output),
    };
    let Reply { api_version: version, kind, status } =
        value.and_then(yaml::typed).context("its output is not an ExecCredential")?;
    ensure!(
        version == api_version && kind.is_none_or(|kind| kind == "ExecCredential"),
        "its output is not an ExecCredential of {api_version}"
    );
    let certificate = match (status.client_certificate_data, status.client_key_data) {
        (Some(chain), Some(key)) => Some(tls::identity(chain.as_bytes(), key.as_bytes())?),
        (None, None) if status.token.is_some() => None,
        _ => bail!("it gave neither a token, nor a certificate with its key"),
    };
    Ok(Credential {
        authorization: status.token.as_deref().map(urls::bearer).transpose()?,
        certificate,
        expires: status.expiration_timestamp.as_deref().map_or(Ok(None), expiry)?,
        ..Credential::default()
    })
}

/// Plugins say "never" with Go's zero time, or with the end of the year 9999.
fn expiry(time: &str) -> anyhow::Result<Option<Timestamp>> {
    if time.starts_with("0001-01-01T") || time.starts_with("9999-") {
        return Ok(None);
    }
    time.parse().map(Some).map_err(|_| anyhow!("its expirationTimestamp is not an RFC 3339 time"))
}

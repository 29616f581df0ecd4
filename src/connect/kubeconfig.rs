//! Kubeconfig files: their fields, how several merge, and what a context selects from them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{Overrides, yaml};

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Kubeconfig {
    #[serde(rename = "apiVersion")]
    api_version: Option<String>,
    kind: Option<String>,
    current_context: Option<String>,
    clusters: Vec<NamedCluster>,
    users: Vec<NamedUser>,
    contexts: Vec<NamedContext>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedCluster {
    name: String,
    cluster: Cluster,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedUser {
    name: String,
    user: User,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedContext {
    name: String,
    context: Context,
}

#[derive(Clone, Default, Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: Option<PathBuf>,
    pub certificate_authority_data: Option<String>,
    pub proxy_url: Option<String>,
    /// Only plugins hear of it, since we never ask for compression.
    pub disable_compression: bool,
    pub extensions: Vec<Extension>,
    /// Whether the server is a pod's own, to which the proxy variables do not apply.
    #[serde(skip)]
    pub is_in_cluster: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Extension {
    pub name: String,
    pub extension: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Option<PathBuf>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<PathBuf>,
    pub client_key_data: Option<String>,
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(rename = "as")]
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
    /// Where renewed tokens are saved.
    #[serde(skip)]
    pub file: PathBuf,
    #[serde(skip)]
    pub user: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub install_hint: Option<String>,
    pub provide_cluster_info: bool,
    pub interactive_mode: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// One cluster and one user.
#[derive(Clone, Default)]
pub struct Selection {
    pub cluster: Cluster,
    pub user: User,
    pub namespace: Option<String>,
    /// If so, a pod's ServiceAccount must not stand in for what is missing.
    pub names_cluster_or_user: bool,
}

impl Kubeconfig {
    /// The file of `--kubeconfig`, else those in `$KUBECONFIG`. `None` if neither is set.
    pub fn named(flag: Option<&Path>) -> anyhow::Result<Option<Self>> {
        if let Some(path) = flag.filter(|path| !path.as_os_str().is_empty()) {
            return Self::read(path).map(Some);
        }
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        listed.map(|list| Self::merged(std::env::split_paths(&list))).transpose()
    }

    pub fn at_home() -> anyhow::Result<Self> {
        Self::merged(std::env::home_dir().map(|home| home.join(".kube/config")).into_iter())
    }

    /// The first file that has a name, or a current context, wins.
    fn merged(paths: impl Iterator<Item = PathBuf>) -> anyhow::Result<Self> {
        let mut merged = Self::default();
        // A file that we may not look at is an error, lest a later one choose the cluster.
        for path in paths.unique().filter(|path| path.try_exists().unwrap_or(true)) {
            let next = Self::read(&path)?;
            merged.current_context = merged.current_context.or(next.current_context);
            merged.clusters.extend(next.clusters);
            merged.users.extend(next.users);
            merged.contexts.extend(next.contexts);
        }
        Ok(merged)
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = path.display();
        let read = || {
            let file = File::open(path)?;
            // Waits while another command saves tokens in it.
            let _ = file.lock_shared();
            read_limited(file)
        };
        let bytes = read().with_context(|| format!("cannot read the kubeconfig {name}"))?;
        Self::parse(&bytes, &std::path::absolute(path)?)
            .with_context(|| format!("{name} is not a valid kubeconfig"))
    }

    pub fn parse(bytes: &[u8], file: &Path) -> anyhow::Result<Self> {
        let mut config: Self = yaml::typed(yaml::parse(bytes)?)?;
        ensure!(config.kind.as_ref().is_none_or(|kind| kind == "Config"), "its kind is not Config");
        let is_known = config.api_version.as_ref().is_none_or(|version| version == "v1");
        ensure!(is_known, "its apiVersion is not v1");
        distinct("clusters", config.clusters.iter().map(|named| &named.name))?;
        distinct("users", config.users.iter().map(|named| &named.name))?;
        distinct("contexts", config.contexts.iter().map(|named| &named.name))?;
        config.anchor_paths(file);
        Ok(config)
    }

    /// A relative path starts at the folder of the file that holds it.
    fn anchor_paths(&mut self, file: &Path) {
        let anchor = |path: &mut PathBuf| *path = file.parent().unwrap_or(file).join(&path);
        for NamedCluster { cluster, .. } in &mut self.clusters {
            cluster.certificate_authority.iter_mut().for_each(anchor);
        }
        for NamedUser { name, user } in &mut self.users {
            let paths = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
            paths.into_iter().flatten().for_each(anchor);
            // A bare name is looked up in PATH.
            let command = user.exec.as_mut().map(|exec| &mut exec.command);
            command.into_iter().filter(|path| path.components().count() > 1).for_each(anchor);
            if let Some(provider) = &mut user.auth_provider {
                (provider.file, provider.user) = (file.to_owned(), name.clone());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.clusters.is_empty() && self.users.is_empty() && self.contexts.is_empty()
    }

    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.iter().find(|named| named.name == name).map(|named| &named.user)
    }

    fn cluster(&self, name: &str) -> Option<&Cluster> {
        self.clusters.iter().find(|named| named.name == name).map(|named| &named.cluster)
    }

    fn context(&self, name: &str) -> Option<&Context> {
        self.contexts.iter().find(|named| named.name == name).map(|named| &named.context)
    }

    /// What a flag names must exist. What a context names need not, as flags may fill it in.
    pub fn select(&self, context: Option<&str>, flags: &Overrides) -> anyhow::Result<Selection> {
        let name = context.filter(|name| !name.is_empty()).or(self.current_context.as_deref());
        let context = entry("context", name, None, |name| self.context(name))?;
        let (cluster, user) = (context.cluster.as_deref(), context.user.as_deref());
        let names = [flags.cluster_name(), flags.user_name(), cluster, user];
        let mut selection = Selection {
            cluster: entry("cluster", flags.cluster_name(), cluster, |name| self.cluster(name))?,
            user: entry("user", flags.user_name(), user, |name| self.user(name))?,
            names_cluster_or_user: names.iter().any(Option::is_some),
            namespace: context.namespace,
        };
        flags.apply(&mut selection);
        Ok(selection)
    }
}

fn entry<'a, T: Clone + Default + 'a>(
    kind: &str,
    required: Option<&str>,
    optional: Option<&str>,
    find: impl Fn(&str) -> Option<&'a T>,
) -> anyhow::Result<T> {
    match (find(required.or(optional).unwrap_or_default()), required) {
        (None, Some(name)) => bail!("the kubeconfig has no {kind} {name:?}"),
        (found, _) => Ok(found.cloned().unwrap_or_default()),
    }
}

fn distinct<'a>(kind: &str, names: impl Iterator<Item = &'a String>) -> anyhow::Result<()> {
    names.duplicates().next().map_or(Ok(()), |name| bail!("two {kind} are named {name:?}"))
}

/// A file that a kubeconfig names.
pub fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    read_limited(File::open(path)?)
}

pub fn read_limited(source: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= MAX_FILE_BYTES, "over the limit of {} MiB", MAX_FILE_BYTES >> 20);
    Ok(bytes)
}

//! From a kubeconfig to a client, for both programs.

mod overrides;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
pub use overrides::Overrides;

pub struct Connection {
    pub client: kube::Client,
    /// The context's, or the pod's.
    pub namespace: String,
}

/// Which cluster a command is to use, and as whom.
pub struct ClusterChoice {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub overrides: Overrides,
}

impl ClusterChoice {
    /// Reads the kubeconfig and sends no request.
    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        let Some(kubeconfig) = self.overrides.apply(self.read_kubeconfig()?) else {
            return kube::Config::incluster().map_err(|_| no_kubeconfig());
        };
        Ok(kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)
    }

    /// The context's namespace, with no runtime and no credentials.
    pub fn default_namespace(&self) -> anyhow::Result<String> {
        let Some(kubeconfig) = self.overrides.apply(self.read_kubeconfig()?) else {
            return Ok(kube::Config::incluster().map_err(|_| no_kubeconfig())?.default_namespace);
        };
        let name = kubeconfig.current_context.context("the kubeconfig has no current context")?;
        let named = kubeconfig.contexts.into_iter().find(|context| context.name == name);
        let context = named.and_then(|named| named.context);
        let context = context.with_context(|| format!("the kubeconfig has no context {name:?}"))?;
        Ok(context.namespace.filter(|name| !name.is_empty()).unwrap_or_else(|| "default".into()))
    }

    /// The files that kubectl would read, merged, with `--context` as the current context.
    fn read_kubeconfig(&self) -> anyhow::Result<Option<Kubeconfig>> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let mut paths: Vec<PathBuf> = match listed {
            Some(list) => std::env::split_paths(&list).collect(),
            None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        paths.retain(|path| path.exists());
        let paths = self.kubeconfig.clone().map_or(paths, |path| vec![path]);
        let mut merged = Kubeconfig::default();
        for path in &paths {
            merged = merged.merge(read_one(path)?)?;
        }
        merged.current_context = self.context.clone().or(merged.current_context);
        Ok((!paths.is_empty() || self.context.is_some()).then_some(merged))
    }
}

fn read_one(path: &Path) -> anyhow::Result<Kubeconfig> {
    match Kubeconfig::read_from(path) {
        // The parser's message quotes the file, and so its credentials.
        Err(KubeconfigError::Parse(_)) => bail!("{} is not a valid kubeconfig", path.display()),
        result => Ok(result?),
    }
}

fn no_kubeconfig() -> anyhow::Error {
    anyhow!("there is no kubeconfig: pass --kubeconfig or set KUBECONFIG")
}

/// The controller uses a kubeconfig only if one is named, and else its pod's ServiceAccount.
pub async fn for_controller(kubeconfig: Option<&Path>) -> anyhow::Result<Connection> {
    let named_by_variable = std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
    let options = KubeConfigOptions::default();
    // A kubeconfig that was named and is broken must not fall back to another cluster.
    let mut settings = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path)
                .map_err(|_| anyhow::anyhow!("cannot read {path:?} as a kubeconfig"))?;
            kube::Config::from_custom_kubeconfig(file, &options).await?
        }
        None if named_by_variable => kube::Config::from_kubeconfig(&options)
            .await
            .map_err(|_| anyhow::anyhow!("cannot use the kubeconfig that $KUBECONFIG names"))?,
        None => kube::Config::incluster()
            .context("not in a pod: pass --kubeconfig or set KUBECONFIG")?,
    };
    (settings.default_retry, settings.read_timeout) = (false, None);
    let namespace = settings.default_namespace.clone();
    Ok(Connection { client: settings.try_into().context("cannot set up a client")?, namespace })
}

//! The ServiceAccount of the pod that we run in.

use std::path::{Path, PathBuf};

use super::kubeconfig::{Cluster, Selection, User};

const ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Pod {
    server: String,
}

impl Pod {
    pub fn find() -> Option<Self> {
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let server = format!("https://{host}:{}", variable("KUBERNETES_SERVICE_PORT")?);
        file("token").is_file().then_some(Self { server })
    }

    pub fn account(&self) -> Selection {
        let cluster = Cluster {
            server: Some(self.server.clone()),
            certificate_authority: Some(file("ca.crt")).filter(|path| path.exists()),
            is_in_cluster: true,
            ..Cluster::default()
        };
        let user = User { token_file: Some(file("token")), ..User::default() };
        Selection { cluster, user, namespace: self.namespace(), ..Selection::default() }
    }

    /// What kubectl uses in a pod if the context has no namespace.
    pub fn working_namespace(&self) -> Option<String> {
        variable("POD_NAMESPACE").or_else(|| self.namespace())
    }

    fn namespace(&self) -> Option<String> {
        let text = std::fs::read_to_string(file("namespace")).ok()?;
        Some(text.trim().to_owned()).filter(|name| !name.is_empty())
    }
}

fn file(name: &str) -> PathBuf {
    Path::new(ACCOUNT_FOLDER).join(name)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

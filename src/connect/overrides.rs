//! The flags with which kubeseal, like kubectl, overrides parts of a kubeconfig.

use kube::config::{AuthInfo, Cluster, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Kubeconfig overrides")]
pub struct Overrides {
    /// Kubeconfig cluster to use
    #[arg(long = "cluster", value_name = "NAME")]
    cluster_name: Option<String>,
    /// Kubeconfig user to use
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Address of the API server
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Name to expect in the API server's certificate
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Certificate of the API server's authority
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// Do not check the API server's certificate
    #[arg(long)]
    insecure_skip_tls_verify: bool,
    /// HTTP proxy for the API server
    #[arg(long, value_name = "URL")]
    proxy_url: Option<String>,
    /// Ask for uncompressed replies
    #[arg(long)]
    disable_compression: bool,
    /// Client certificate
    #[arg(long, value_name = "FILE")]
    client_certificate: Option<String>,
    /// Key of the client certificate
    #[arg(long, value_name = "FILE")]
    client_key: Option<String>,
    /// Bearer token
    #[arg(long)]
    token: Option<String>,
    /// User for basic authentication
    #[arg(long)]
    username: Option<String>,
    /// Password for basic authentication
    #[arg(long)]
    password: Option<String>,
    /// User to impersonate
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// UID to impersonate
    #[arg(long, value_name = "UID")]
    as_uid: Option<String>,
    /// Group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP")]
    as_group: Vec<String>,
}

impl Overrides {
    /// `--server` is enough where there is no kubeconfig, or it has no current context.
    pub fn apply(&self, kubeconfig: Option<Kubeconfig>) -> Option<Kubeconfig> {
        let mut config = kubeconfig.or(self.server.as_ref().map(|_| Kubeconfig::default()))?;
        let names_a_cluster = self.server.is_some() || self.cluster_name.is_some();
        if names_a_cluster && config.current_context.as_ref().is_none_or(String::is_empty) {
            config.current_context = Some(String::new());
            let context = Some(Default::default());
            config.contexts.push(NamedContext { context, ..Default::default() });
            let cluster = Some(Cluster::default());
            config.clusters.push(NamedCluster { cluster, ..Default::default() });
        }
        let current = config.current_context.as_ref();
        let named = config.contexts.iter_mut().find(|context| Some(&context.name) == current);
        let Some(context) = named.and_then(|named| named.context.as_mut()) else {
            return Some(config);
        };
        context.cluster = self.cluster_name.as_ref().unwrap_or(&context.cluster).clone();
        let named = config.clusters.iter_mut().find(|cluster| cluster.name == context.cluster);
        if let Some(cluster) = named.and_then(|named| named.cluster.as_mut()) {
            self.apply_to_cluster(cluster);
        }
        let name = self.user.clone().or(context.user.take()).unwrap_or_default();
        let named = config.auth_infos.iter().find(|user| user.name == name);
        let mut user = named.and_then(|named| named.auth_info.clone()).unwrap_or_default();
        self.apply_to_user(&mut user);
        context.user = Some(name.clone());
        config.auth_infos =
            vec![NamedAuthInfo { name, auth_info: Some(user), ..Default::default() }];
        Some(config)
    }

    fn apply_to_cluster(&self, cluster: &mut Cluster) {
        replace(&mut cluster.server, &self.server);
        replace(&mut cluster.tls_server_name, &self.tls_server_name);
        replace(&mut cluster.proxy_url, &self.proxy_url);
        if replace(&mut cluster.certificate_authority, &self.certificate_authority) {
            cluster.certificate_authority_data = None;
            cluster.insecure_skip_tls_verify = None;
        }
        if self.insecure_skip_tls_verify {
            cluster.insecure_skip_tls_verify = Some(true);
        }
        if self.disable_compression {
            cluster.disable_compression = Some(true);
        }
    }

    fn apply_to_user(&self, user: &mut AuthInfo) {
        if replace(&mut user.client_certificate, &self.client_certificate) {
            user.client_certificate_data = None;
        }
        if replace(&mut user.client_key, &self.client_key) {
            user.client_key_data = None;
        }
        replace(&mut user.username, &self.username);
        replace(&mut user.password, &self.password);
        if replace(&mut user.token, &self.token) {
            (user.token_file, user.exec, user.auth_provider) = (None, None, None);
        }
        replace(&mut user.impersonate, &self.as_user);
        replace(&mut user.impersonate_uid, &self.as_uid);
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

/// Returns whether the flag was given.
fn replace<T: From<String>>(setting: &mut Option<T>, flag: &Option<String>) -> bool {
    flag.clone().map(|value| *setting = Some(value.into())).is_some()
}

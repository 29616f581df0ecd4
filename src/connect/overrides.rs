//! The flags with which kubectl and kubeseal override parts of a kubeconfig.

use super::kubeconfig::{Cluster, Selection, User};

// The ids keep these apart from a command's own fields, such as that of `--docker-server`.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Kubeconfig overrides")]
pub struct Overrides {
    /// Kubeconfig cluster to use
    #[arg(long = "cluster", value_name = "NAME")]
    cluster_name: Option<String>,
    /// Kubeconfig user to use
    #[arg(long = "user", value_name = "NAME")]
    user_name: Option<String>,
    /// Address of the API server
    #[arg(id = "api_server", short = 's', long = "server", value_name = "URL")]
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
    /// HTTP, HTTPS or SOCKS5 proxy for the API server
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
    #[arg(id = "api_username", long = "username", value_name = "USERNAME")]
    username: Option<String>,
    /// Password for basic authentication
    #[arg(id = "api_password", long = "password", value_name = "PASSWORD")]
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
    pub(super) fn cluster_name(&self) -> Option<&str> {
        given(&self.cluster_name)
    }

    pub(super) fn user_name(&self) -> Option<&str> {
        given(&self.user_name)
    }

    pub(super) fn apply(&self, selection: &mut Selection) {
        self.apply_to_cluster(&mut selection.cluster);
        self.apply_to_user(&mut selection.user);
    }

    fn apply_to_cluster(&self, cluster: &mut Cluster) {
        if replace(&mut cluster.server, &self.server) {
            cluster.tls_server_name = None;
        }
        replace(&mut cluster.tls_server_name, &self.tls_server_name);
        replace(&mut cluster.proxy_url, &self.proxy_url);
        let authority = given(&self.certificate_authority);
        if authority.is_some() || self.insecure_skip_tls_verify {
            cluster.certificate_authority = authority.map(Into::into);
            cluster.certificate_authority_data = None;
            cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify;
        }
        cluster.disable_compression |= self.disable_compression;
    }

    fn apply_to_user(&self, user: &mut User) {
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
        replace(&mut user.as_user, &self.as_user);
        replace(&mut user.as_uid, &self.as_uid);
        if !self.as_group.is_empty() {
            user.as_groups = self.as_group.clone();
        }
    }
}

/// An empty flag, as in `--token "$UNSET"`, was not given.
fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|value| !value.is_empty())
}

/// Returns whether the flag was given.
fn replace<T: From<String>>(setting: &mut Option<T>, flag: &Option<String>) -> bool {
    given(flag).map(|value| *setting = Some(value.to_owned().into())).is_some()
}

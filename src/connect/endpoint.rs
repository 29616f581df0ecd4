//! A selection, checked as kubectl checks it. Making one reads no file and runs nothing.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::ServerName;
use url::Url;

use super::credentials::Credentials;
use super::kubeconfig::{Cluster, Selection, User};
use super::pem::Pem;
use super::proxy::{Proxy, ProxyVariables};
use super::tls::Trust;
use super::transport::Route;
use super::urls;

/// Far beyond any use, and far below where a map of headers panics.
const MAX_IMPERSONATED: usize = 4096;

pub struct Endpoint {
    pub route: Route,
    /// Sent with every request, in place of any of the same name.
    pub headers: HeaderMap,
    pub credentials: Arc<Credentials>,
}

impl Endpoint {
    pub fn new(selection: Selection, variables: &ProxyVariables) -> anyhow::Result<Self> {
        let Selection { cluster, user, .. } = selection;
        let address = cluster
            .server
            .as_deref()
            .context("the kubeconfig has no server for the chosen context")?;
        let server = urls::parse(address, &["https", "http"]).context("the server is not a URL")?;
        let proxy = match &cluster.proxy_url {
            Some(url) => Some(Proxy::parse(url).context("proxy-url is not a valid proxy")?),
            // Clusters set HTTPS_PROXY in every pod, for a proxy that only leads out of them.
            None if cluster.is_in_cluster => None,
            None => variables.proxy_for(&server)?,
        };
        let authority = Pem::of(
            "certificate-authority",
            cluster.certificate_authority.as_deref(),
            cluster.certificate_authority_data.as_deref(),
        )?;
        let mut headers = impersonation(&user)?;
        headers.extend(urls::authorization(&server)?.map(|login| (header::AUTHORIZATION, login)));
        let credentials = Credentials::new(user, &cluster, authority.as_ref())?;

        if server.scheme() == "https" {
            let (trust, server_name) = (trust(&cluster, authority)?, server_name(&cluster)?);
            let route = Route { target: server, proxy, trust, server_name };
            return Ok(Self { route, headers, credentials: credentials.into() });
        }
        // The user's credentials never cross a network in the clear.
        let stays_here = urls::has_scheme(address) && urls::is_loopback(&server) && proxy.is_none();
        let credentials = if stays_here { credentials } else { Credentials::default() };
        let route = Route { target: server, proxy, trust: Trust::System, server_name: None };
        Ok(Self { route, headers, credentials: credentials.into() })
    }

    pub fn server(&self) -> &Url {
        &self.route.target
    }

    /// The server's own path stays in front, as gateways such as Rancher need.
    pub fn uri(&self, request: &Uri) -> anyhow::Result<Uri> {
        let prefix = self.server().path().trim_end_matches('/');
        let rest = request.path_and_query().map_or("/", |rest| rest.as_str());
        urls::uri(self.server(), &[prefix, rest].concat())
    }
}

fn trust(cluster: &Cluster, authority: Option<Pem>) -> anyhow::Result<Trust> {
    match (authority, cluster.insecure_skip_tls_verify) {
        (Some(_), true) => {
            bail!("both a certificate-authority and insecure-skip-tls-verify are set; keep one")
        }
        (Some(authority), false) => Ok(Trust::Only(authority)),
        (None, true) => Ok(Trust::Anything),
        (None, false) => Ok(Trust::System),
    }
}

fn server_name(cluster: &Cluster) -> anyhow::Result<Option<ServerName<'static>>> {
    let name = cluster.tls_server_name.clone().map(ServerName::try_from).transpose();
    name.map_err(|_| anyhow!("tls-server-name is neither a host name nor an IP address"))
}

fn impersonation(user: &User) -> anyhow::Result<HeaderMap> {
    let name_of = |extra| format!("extra-{}", utf8_percent_encode(extra, NON_ALPHANUMERIC));
    let mut wanted = Vec::from_iter(user.as_user.iter().map(|name| ("user".to_owned(), name)));
    wanted.extend(user.as_uid.iter().map(|uid| ("uid".to_owned(), uid)));
    wanted.extend(user.as_groups.iter().map(|group| ("group".to_owned(), group)));
    for (extra, values) in &user.as_user_extra {
        wanted.extend(values.iter().map(|value| (name_of(extra), value)));
    }
    ensure!(
        user.as_user.is_some() || wanted.is_empty(),
        "to impersonate a group, a UID or an extra, name the user too, with --as"
    );
    let mut headers = HeaderMap::new();
    for (name, value) in wanted {
        let header = HeaderName::try_from(format!("impersonate-{name}")).ok();
        let header = header.zip(HeaderValue::from_bytes(value.as_bytes()).ok());
        let added = header.and_then(|(name, value)| headers.try_append(name, value).ok());
        added.with_context(|| format!("the {name:.80} to impersonate cannot go in a header"))?;
    }
    ensure!(
        headers.len() <= MAX_IMPERSONATED,
        "over the limit of {MAX_IMPERSONATED} groups and extras"
    );
    Ok(headers)
}

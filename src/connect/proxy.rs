//! Which proxy a URL is reached through, by the rules of Go's `net/http`.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use ipnet::IpNet;
use url::{Host, Url};

use super::urls;

const SOCKS_PORT: u16 = 1080;

#[derive(Clone)]
pub struct Proxy {
    pub url: Url,
}

impl Proxy {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut proxy = Self { url: urls::parse(text, &["http", "https", "socks5", "socks5h"])? };
        if proxy.is_socks() && proxy.url.port().is_none() {
            proxy.url.set_port(Some(SOCKS_PORT)).ok().context("it needs a host")?;
        }
        Ok(proxy)
    }

    /// With either spelling, it is the proxy that resolves names.
    pub fn is_socks(&self) -> bool {
        self.url.scheme().starts_with("socks")
    }
}

#[derive(Default)]
pub struct ProxyVariables {
    pub https_proxy: String,
    pub http_proxy: String,
    pub no_proxy: String,
    /// A CGI server turns a caller's `Proxy` header into `HTTP_PROXY`.
    pub is_under_cgi: bool,
}

impl ProxyVariables {
    pub fn read() -> Self {
        let set = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
        let either = |name: &str| {
            let value = set(name).or_else(|| set(&name.to_lowercase()));
            value.unwrap_or_default().to_string_lossy().into_owned()
        };
        Self {
            https_proxy: either("HTTPS_PROXY"),
            http_proxy: either("HTTP_PROXY"),
            no_proxy: either("NO_PROXY"),
            is_under_cgi: set("REQUEST_METHOD").is_some(),
        }
    }

    pub fn proxy_for(&self, target: &Url) -> anyhow::Result<Option<Proxy>> {
        let is_https = target.scheme() == "https";
        let (name, value) = match is_https {
            true => ("HTTPS_PROXY", &self.https_proxy),
            false => ("HTTP_PROXY", &self.http_proxy),
        };
        let is_exempt = |entry: &str| exempts(&entry.trim().to_lowercase(), target);
        if value.is_empty() || urls::is_loopback(target) || self.no_proxy.split(',').any(is_exempt)
        {
            return Ok(None);
        }
        ensure!(is_https || !self.is_under_cgi, "{name} is not trusted if REQUEST_METHOD is set");
        Proxy::parse(value).map(Some).with_context(|| format!("{name} is not a valid proxy"))
    }
}

/// Whether one entry of `NO_PROXY` covers the target. A malformed one covers nothing.
fn exempts(entry: &str, target: &Url) -> bool {
    let address = urls::address(target);
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (host, port) = split_port(entry);
    let target_port = target.port_or_known_default().unwrap_or_default().to_string();
    let covers_host = match (host.parse::<IpAddr>(), target.host()) {
        (Ok(listed), _) => address == Some(listed.to_canonical()),
        (Err(_), Some(Host::Domain(name))) => covers_name(host, name),
        (Err(_), _) => false,
    };
    covers_host && (port.is_empty() || port == target_port)
}

fn split_port(entry: &str) -> (&str, &str) {
    let bracketed = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
    let plain = || entry.split_once(':').filter(|(_, port)| !port.contains(':'));
    bracketed.or_else(plain).unwrap_or((entry, ""))
}

/// `example.com` covers itself and all below it; `.example.com` and `*.example.com` only the latter.
fn covers_name(listed: &str, name: &str) -> bool {
    let parent = listed.strip_prefix("*.").or_else(|| listed.strip_prefix('.'));
    let Ok(Host::Domain(domain)) = Host::parse(parent.unwrap_or(listed)) else { return false };
    name.strip_suffix(&domain)
        .is_some_and(|rest| rest.ends_with('.') || (rest.is_empty() && parent.is_none()))
}

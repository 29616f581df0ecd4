//! URLs as Go reads them, and the parts of one that may be sent or shown.

use std::net::IpAddr;

use anyhow::{Context, anyhow};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

pub fn has_scheme(text: &str) -> bool {
    text.contains("://")
}

/// `host:port` means `http://host:port`. The error does not quote the text, or its password.
pub fn parse(text: &str, schemes: &[&str]) -> anyhow::Result<Url> {
    let assumed = if has_scheme(text) { "" } else { "http://" };
    let url = Url::parse(&[assumed, text.trim()].concat())?;
    let is_usable = schemes.contains(&url.scheme()) && url.has_host();
    let url = is_usable.then_some(url);
    url.ok_or_else(|| anyhow!("it needs a host, and one of the schemes {}", schemes.join(", ")))
}

/// Scheme, host and port.
pub fn origin(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}

/// `path` on the URL's host.
pub fn uri(url: &Url, path: &str) -> anyhow::Result<Uri> {
    format!("{}{path}", origin(url)).parse().context("the address cannot be used")
}

pub fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
        Host::Domain(_) => None,
    }
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|ip| ip.is_loopback())
}

/// The user and password before the `@`.
pub fn login(url: &Url) -> Option<(String, String)> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (url.username(), url.password());
    (!user.is_empty() || password.is_some())
        .then(|| (decoded(user), decoded(password.unwrap_or_default())))
}

/// The header for the URL's own user and password.
pub fn authorization(url: &Url) -> anyhow::Result<Option<HeaderValue>> {
    login(url).map(|(user, password)| basic(&user, &password)).transpose()
}

pub fn basic(user: &str, password: &str) -> anyhow::Result<HeaderValue> {
    sensitive("Basic", &data_encoding::BASE64.encode(format!("{user}:{password}").as_bytes()))
}

pub fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    sensitive("Bearer", token.trim())
}

fn sensitive(scheme: &str, value: &str) -> anyhow::Result<HeaderValue> {
    let mut header = HeaderValue::from_bytes(format!("{scheme} {value}").as_bytes())
        .map_err(|_| anyhow!("the token holds a line break or another control character"))?;
    header.set_sensitive(true);
    Ok(header)
}

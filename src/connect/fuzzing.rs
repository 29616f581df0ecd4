//! The fuzz target for everything that users set. It reads no file, runs nothing and dials nobody.

use std::path::Path;
use std::sync::LazyLock;

use rustls::pki_types::{CertificateDer, ServerName, UnixTime};

use super::credentials::{oidc, plugin};
use super::endpoint::Endpoint;
use super::kubeconfig::Kubeconfig;
use super::proxy::ProxyVariables;
use super::{Overrides, tls, urls};

/// Added to each credential.
static SECRET: LazyLock<String> =
    LazyLock::new(|| std::iter::repeat_with(fastrand::lowercase).take(24).collect());

/// `NO_PROXY|PROXY|TEXT`, where the text is tried as a kubeconfig, a plugin's reply, an id token
/// and a certificate. Every error is one line, and holds no credential.
pub fn settings(input: &[u8]) {
    let [no_proxy, proxy, text] = input.splitn(3, |byte| *byte == b'|').collect::<Vec<_>>()[..]
    else {
        return;
    };
    // The fuzzer learns it from comparisons, and writes it into names, which errors may quote.
    if String::from_utf8_lossy(input).to_lowercase().contains(&SECRET[..8]) {
        return;
    }
    let proxy = String::from_utf8_lossy(proxy).replace('@', &format!("{}@", *SECRET));
    let variables = ProxyVariables {
        https_proxy: proxy.clone(),
        http_proxy: proxy,
        no_proxy: String::from_utf8_lossy(no_proxy).into_owned(),
        is_under_cgi: false,
    };
    let results = [
        prepare_request(text, &variables),
        plugin::read_reply(text, plugin::V1).map(drop),
        oidc::usable_until(&String::from_utf8_lossy(text)).map(drop),
        tls::identity(text, text).map(drop),
    ];
    for message in results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")) {
        assert!(!message.contains('\n') && !message.contains(&*SECRET), "{message}");
    }
    let (certificate, name) = (CertificateDer::from(text), ServerName::try_from("a.test").unwrap());
    assert!(tls::verify_chain(&certificate, &[], &[], &name, UnixTime::now()).is_err());
}

fn prepare_request(text: &[u8], variables: &ProxyVariables) -> anyhow::Result<()> {
    let kubeconfig = Kubeconfig::parse(text, Path::new("/folder/config"))?;
    let mut selection = kubeconfig.select(None, &Overrides::default())?;
    let user = &mut selection.user;
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.iter_mut().for_each(|secret| secret.push_str(&SECRET));
    }
    let endpoint = Endpoint::new(selection, variables)?;
    let uri = endpoint.uri(&"/api/v1?limit=1".parse()?)?;
    assert!(uri.path().ends_with("/api/v1") && uri.query() == Some("limit=1"), "{uri}");
    if let Some(proxy) = &endpoint.route.proxy {
        urls::uri(&proxy.url, "/")?;
        urls::authorization(&proxy.url)?;
    }
    Err(endpoint.route.failure("nothing is sent"))
}

#[cfg(test)]
mod tests {
    const PIECES: [&str; 24] = [
        "",
        " ",
        "\n",
        ":",
        "://",
        "@",
        "[",
        "]",
        "{",
        "*",
        ".",
        ",",
        "%",
        "/",
        "\\",
        "\"",
        "\\n",
        "null",
        "~",
        "99999999999999999999",
        "\u{e9}",
        "\u{0}",
        "::1",
        "|",
    ];

    #[test]
    fn damaged_settings_give_a_plain_error_or_none() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds/connection");
        let mut paths =
            Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|s| s.unwrap().path()));
        paths.sort();
        let mut random = fastrand::Rng::with_seed(13);
        for seed in paths.iter().map(|path| std::fs::read(path).unwrap()) {
            for _ in 0..300 {
                let mut input = seed.clone();
                for _ in 0..random.usize(1..4) {
                    let start = random.usize(..=input.len());
                    let end = input.len().min(start + random.usize(..6));
                    input.splice(start..end, random.choice(PIECES).unwrap().bytes());
                }
                super::settings(&input);
            }
        }
    }
}

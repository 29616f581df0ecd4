//! `auth-provider: oidc`: an id token, and the refresh token that gets the next one.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use http::Response;
use jiff::Timestamp;
use serde_json::Value;
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::saved_tokens::{SavedTokens, Settings};
use crate::connect::kubeconfig::AuthProvider;
use crate::connect::pem::Pem;
use crate::connect::tls::Trust;
use crate::connect::{urls, web};

const ISSUER: &str = "idp-issuer-url";
const CLIENT_ID: &str = "client-id";
const CLIENT_SECRET: &str = "client-secret";
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const AUTHORITY: &str = "idp-certificate-authority";
/// A token is given up this long before it ends, as clocks differ.
const MARGIN: Duration = Duration::from_secs(10);

pub struct Oidc(Mutex<AuthProvider>);

impl Oidc {
    pub fn new(provider: AuthProvider) -> anyhow::Result<Self> {
        let name = &provider.name;
        ensure!(name == "oidc", "kubectl has no auth-provider {name:?}; use an exec plugin");
        for setting in [ISSUER, CLIENT_ID] {
            required(&provider.config, setting)?;
        }
        Ok(Self(Mutex::new(provider)))
    }

    /// A token, and until when to use it. This blocks.
    pub fn id_token(&self) -> anyhow::Result<(String, Timestamp)> {
        let mut provider = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(current) = current_token(&provider.config)? {
            return Ok(current);
        }
        provider.config = renew(&provider).context("cannot renew the OIDC id-token")?;
        let token = required(&provider.config, ID_TOKEN)?;
        Ok((token.to_owned(), usable_until(token)?))
    }
}

fn required<'a>(settings: &'a Settings, name: &str) -> anyhow::Result<&'a str> {
    settings.get(name).map(String::as_str).with_context(|| format!("auth-provider has no {name}"))
}

fn current_token(settings: &Settings) -> anyhow::Result<Option<(String, Timestamp)>> {
    let Some(token) = settings.get(ID_TOKEN) else { return Ok(None) };
    let until = usable_until(token)?;
    Ok((Timestamp::now() < until).then(|| (token.clone(), until)))
}

pub fn usable_until(token: &str) -> anyhow::Result<Timestamp> {
    let claims = || {
        let [_, claims, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
        let claims = data_encoding::BASE64URL_NOPAD.decode(claims.as_bytes()).ok()?;
        serde_json::from_slice::<Value>(&claims).ok()
    };
    let claims = claims().context("the OIDC id-token is not a JWT")?;
    let seconds = (claims["exp"].as_f64().unwrap_or_default() - MARGIN.as_secs_f64()).max(0.0);
    Ok(Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX))
}

/// An issuer may take each refresh token only once, so none is spent unless the next can be saved.
fn renew(provider: &AuthProvider) -> anyhow::Result<Settings> {
    required(&provider.config, REFRESH_TOKEN)?;
    let saved = SavedTokens::lock(provider)?;
    // Another command may have renewed it since we read the file.
    let mut settings = saved.read()?;
    if current_token(&settings)?.is_some() {
        return Ok(settings);
    }
    let reply = refresh(&settings)?;
    let fresh: Settings = [("id_token", ID_TOKEN), ("refresh_token", REFRESH_TOKEN)]
        .into_iter()
        .filter_map(|(field, name)| Some((name.to_owned(), reply[field].as_str()?.to_owned())))
        .filter(|(_, token)| !token.is_empty())
        .collect();
    saved.write(&fresh)?;
    ensure!(fresh.contains_key(ID_TOKEN), "the issuer sent none; log in with the scope openid");
    settings.extend(fresh);
    Ok(settings)
}

fn refresh(settings: &Settings) -> anyhow::Result<Value> {
    let data = settings.get(&format!("{AUTHORITY}-data")).map(String::as_str);
    let path = settings.get(AUTHORITY).map(Path::new).filter(|_| data.is_none());
    let trust = Pem::of(AUTHORITY, path, data)?.map_or(Trust::System, Trust::Only);
    let endpoint = token_endpoint(required(settings, ISSUER)?, &trust)?;
    let (id, secret) = (required(settings, CLIENT_ID)?, settings.get(CLIENT_SECRET));
    let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
    let login = urls::basic(&encoded(id), &encoded(secret.map_or("", String::as_str)))?;

    let mut form = vec![("grant_type", "refresh_token")];
    form.push(("refresh_token", required(settings, REFRESH_TOKEN)?));
    let mut reply = web::post_form(&endpoint, &trust, Some(login), &form)?;
    // Issuers differ on where the client names itself, and Go tries both.
    if !reply.status().is_success() {
        form.push(("client_id", id));
        form.extend(secret.map(|secret| ("client_secret", secret.as_str())));
        reply = web::post_form(&endpoint, &trust, None, &form)?;
    }
    tokens_in(&reply)
}

fn token_endpoint(issuer: &str, trust: &Trust) -> anyhow::Result<Url> {
    let url =
        |text: &str| urls::parse(text, &["https", "http"]).ok().filter(|_| urls::has_scheme(text));
    let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let discovery = url(&discovery).with_context(|| format!("{ISSUER} is not a URL"))?;
    let document = web::get(&discovery, trust).context("cannot ask the issuer")?;
    let document: Value = serde_json::from_slice(&document).unwrap_or_default();
    document["token_endpoint"].as_str().and_then(url).context("the issuer has no token_endpoint")
}

/// Of a refusal only the standard codes are shown, as its text may quote a token.
fn tokens_in(reply: &Response<Vec<u8>>) -> anyhow::Result<Value> {
    let body = serde_json::from_slice::<Value>(reply.body());
    match body.as_ref().ok().and_then(|body| body["error"].as_str()) {
        Some("invalid_grant") => bail!("the issuer refused the {REFRESH_TOKEN}; log in again"),
        Some("invalid_client" | "unauthorized_client") => {
            bail!("the issuer refused the {CLIENT_ID} or the {CLIENT_SECRET}")
        }
        _ => ensure!(reply.status().is_success(), "the issuer answered {}", reply.status()),
    }
    body.map_err(|_| anyhow!("the issuer's reply is not JSON"))
}

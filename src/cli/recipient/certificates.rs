//! Certificates from files and URLs.

use std::path::Path;

use anyhow::{Context, anyhow};
use url::Url;

use crate::connect::download;
use crate::crypto::Certificate;
use crate::manifest::{Error, Source};

/// Returns the certificate, and a name for its origin that holds no credentials.
pub fn load(location: &str) -> anyhow::Result<(Certificate, String)> {
    let source = match Url::parse(location) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => {
            let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
            let bytes = download(&url).with_context(|| format!("cannot fetch {name}"))?;
            Source::from_bytes(&name, &bytes)?
        }
        Ok(url) if url.scheme() == "file" => {
            Source::read(&url.to_file_path().map_err(|()| anyhow!("{url} names no local file"))?)?
        }
        _ => Source::read(Path::new(location))?,
    };
    Ok((parse(&source)?, source.name))
}

pub fn parse(source: &Source) -> Result<Certificate, Error> {
    Certificate::from_pem(source.text.as_bytes()).map_err(|e| source.place(None).error(e))
}

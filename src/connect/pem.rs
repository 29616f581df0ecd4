//! PEM text that a kubeconfig holds, or names.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use zeroize::Zeroizing;

use super::kubeconfig::read_file;

#[derive(Clone)]
pub enum Pem {
    Held(Zeroizing<Vec<u8>>),
    File { field: &'static str, path: PathBuf },
}

impl Pem {
    /// From the fields `<field>` and `<field>-data`.
    pub fn of(
        field: &'static str,
        path: Option<&Path>,
        data: Option<&str>,
    ) -> anyhow::Result<Option<Self>> {
        match (path, data) {
            (Some(_), Some(_)) => bail!("both {field} and {field}-data are set; keep one"),
            (Some(path), None) => Ok(Some(Self::File { field, path: path.to_owned() })),
            (None, Some(data)) => {
                let data = Zeroizing::new(data.split_ascii_whitespace().collect::<String>());
                let bytes = data_encoding::BASE64.decode(data.as_bytes());
                let bytes = bytes.map_err(|_| anyhow!("{field}-data is not base64"))?;
                Ok(Some(Self::Held(bytes.into())))
            }
            (None, None) => Ok(None),
        }
    }

    pub fn read(&self) -> anyhow::Result<Zeroizing<Vec<u8>>> {
        match self {
            Self::Held(bytes) => Ok(bytes.clone()),
            Self::File { field, path } => read_file(path)
                .map(Zeroizing::new)
                .with_context(|| format!("cannot read the {field} {}", path.display())),
        }
    }
}

/// Like Go, it passes over whatever else the text holds.
pub fn certificates(text: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(text).flatten().collect()
}

//! `tenantseal create`

mod env_file;
mod extras;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use data_encoding::BASE64;
use extras::ExtraFlags;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use crate::api::{Plaintext, Secret};
use crate::cli::files::editing;
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::{Guard, Overwrite};
use crate::cli::files::values::{self, PasswordLength};
use crate::cli::recipient::sealing::SealFlags;
use crate::cli::recipient::{Finder, Search};
use crate::cli::terminal::{Misuse, warn};
use crate::crypto::ForeignCiphertext;
use crate::manifest::objects::check_item_name;
use crate::manifest::{Place, Source, Writer};

/// Make a SealedSecret, as `kubectl create secret` makes a Secret
#[derive(clap::Subcommand)]
#[command(after_help = "Example:
  tenantseal create generic db --from-literal user=app --generate password -w db.yaml")]
pub enum Command {
    Generic(Generic),
    Tls(Tls),
    DockerRegistry(DockerRegistry),
}

#[derive(clap::Args)]
pub struct Common {
    /// Name of the Secret
    name: String,
    /// Let -w overwrite a file
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    extras: ExtraFlags,
    #[command(flatten)]
    flags: SealFlags,
}

/// From literals, files, env files and random passwords
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal create generic db --from-literal user=app --generate password:40
  tenantseal create generic app --from-env-file .env --from-file ca.crt -w app.yaml
  tenantseal create generic db --generate pw --template 'url=postgres://app:{{ .pw }}@db' --omit pw")]
pub struct Generic {
    /// An item and its value, which other users of this machine can see
    #[arg(long, value_name = "ITEM=VALUE")]
    from_literal: Vec<String>,
    /// A file's exact bytes, each file of a folder, or ITEM=- for stdin or a hidden prompt
    #[arg(long, value_name = "[ITEM=]PATH", value_delimiter = ',')]
    from_file: Vec<String>,
    /// An item for each NAME=VALUE line
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    from_env_file: Vec<PathBuf>,
    /// A random password, which is never shown [default length: 32]
    #[arg(long, value_name = "ITEM[:LENGTH]", value_parser = values::parse_generated)]
    generate: Vec<(String, PasswordLength)>,
    /// Type of the Secret
    #[arg(long = "type", value_name = "TYPE")]
    type_: Option<String>,
    #[command(flatten)]
    common: Common,
}

/// From a TLS certificate and its key
#[derive(clap::Args)]
#[command(after_help = "Example:
  tenantseal create tls web --tls-cert fullchain.pem --tls-key privkey.pem")]
pub struct Tls {
    /// PEM certificate chain; kubectl's --cert, which here names the sealing certificate
    #[arg(long, value_name = "FILE")]
    tls_cert: PathBuf,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", visible_alias = "key")]
    tls_key: PathBuf,
    #[command(flatten)]
    common: Common,
}

/// For pulling images
#[derive(clap::Args)]
#[command(after_help = "Example:
  tenantseal create docker-registry pull --docker-server registry.example --docker-username ci")]
pub struct DockerRegistry {
    /// The registry
    #[arg(long, value_name = "SERVER", default_value = "https://index.docker.io/v1/")]
    docker_server: String,
    /// The user
    #[arg(long, value_name = "USER")]
    docker_username: String,
    /// The password [default: a line from stdin, or a hidden prompt]
    #[arg(long, value_name = "PASSWORD")]
    docker_password: Option<String>,
    /// The user's address
    #[arg(long, value_name = "EMAIL")]
    docker_email: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match &self {
            Self::Generic(args) => args.common.create(args.type_.as_deref(), || args.items()),
            Self::Tls(args) => args.common.create(Some("kubernetes.io/tls"), || args.items()),
            Self::DockerRegistry(args) => {
                args.common.create(Some("kubernetes.io/dockerconfigjson"), || args.items())
            }
        }
    }
}

impl Common {
    fn create(
        &self,
        type_: Option<&str>,
        items: impl FnOnce() -> anyhow::Result<Items>,
    ) -> anyhow::Result<()> {
        let Self { name, force, extras, flags } = self;
        flags.check()?;
        let rule = Overwrite { guard: Guard::AnyFile, force: *force };
        flags.output.path().map_or(Ok(()), |path| rule.check_existence(path))?;
        let mut secret =
            Secret { type_: type_.map(Into::into), data: items()?.0, ..Secret::default() };
        secret.metadata.name = Some(name.clone());
        let templates = extras.add_to(&mut secret)?;
        let mut finder = Finder::new(&flags.recipient, &flags.cluster, Search::Usual);
        flags.fill_namespace(&mut secret, &mut finder).context("pass --namespace")?;
        let mut writer = Writer::new(flags.output.format(None));
        let mut sealed = flags.job(secret, None, &mut finder)?.seal()?;
        editing::put(&mut sealed, &["spec", "template", "data"], templates)?;
        sealed.sort_all_objects();
        writer.push(&sealed)?;
        flags.output.write(&writer.finish(), Content::Public, rule)
    }
}

#[derive(Default)]
struct Items(BTreeMap<String, Plaintext>);

impl Items {
    fn add(&mut self, item: &str, value: Plaintext) -> anyhow::Result<()> {
        check_item_name(item).map_err(anyhow::Error::msg)?;
        if self.0.insert(item.to_owned(), value).is_some() {
            bail!("item {item:?} is given twice");
        }
        Ok(())
    }

    fn add_path(&mut self, item: Option<&str>, path: &Path) -> anyhow::Result<()> {
        if item.is_none() && path.is_dir() {
            let entries =
                path.read_dir().with_context(|| format!("cannot read {}", Place::of_path(path)))?;
            for entry in entries {
                let file = entry?.path();
                if file.is_file() {
                    self.add_path(None, &file)?;
                } else if !file.ends_with(".git") {
                    warn(Place::of_path(&file).error("passed over: only a file becomes an item"));
                }
            }
            return Ok(());
        }
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = item.unwrap_or(&file_name);
        check_item_name(name).map_err(anyhow::Error::msg)?;
        let value = values::read(Some(path), &format!("the value of {name}"))?;
        if path == "-" && (item.is_none() || value.expose().is_empty()) {
            bail!("--from-file ITEM=- needs an item's name, and a value on stdin");
        }
        self.add(name, value)
    }
}

/// Whether it has the checksum that SOPS adds to a file, in any of its formats.
fn is_from_sops(source: &Source) -> bool {
    source.text.lines().map(|line| line.trim_start().trim_start_matches('"')).any(|line| {
        (line.starts_with("sops_mac") || line.starts_with("mac")) && line.contains("ENC[")
    })
}

impl Generic {
    fn items(&self) -> anyhow::Result<Items> {
        let mut items = Items::default();
        for literal in &self.from_literal {
            let misuse = || Misuse("--from-literal takes ITEM=VALUE".into());
            let (item, value) = literal.split_once('=').ok_or_else(misuse)?;
            items.add(item, value.into())?;
        }
        for source in &self.from_file {
            let (item, path) = values::item_and_path(source);
            items.add_path(item, path)?;
        }
        for path in &self.from_env_file {
            let source = Source::read(path)?;
            if let Some(found) =
                ForeignCiphertext::within(source.text.as_bytes()).filter(|_| is_from_sops(&source))
            {
                bail!(source.place(None).error(format_args!("this file is {found}")));
            }
            let variables = env_file::parse(&source)?;
            if variables.is_empty() {
                bail!(source.place(None).error("it holds no NAME=VALUE line"));
            }
            for variable in variables {
                let added = items.add(&variable.name, variable.value.into_bytes().into());
                added.with_context(|| source.place(Some(variable.line)))?;
            }
        }
        for (item, length) in &self.generate {
            items.add(item, values::password(*length)?)?;
        }
        if items.0.is_empty() {
            bail!(Misuse(
                "no items: pass --from-literal, --from-file, --from-env-file or --generate".into()
            ));
        }
        Ok(items)
    }
}

impl Tls {
    fn items(&self) -> anyhow::Result<Items> {
        let (chain, key) = (Source::read(&self.tls_cert)?, Source::read(&self.tls_key)?);
        for file in [&chain, &key] {
            if let Some(found) = ForeignCiphertext::within(file.text.as_bytes()) {
                bail!(file.place(None).error(format_args!("this file is {found}")));
            }
        }
        let certificates = CertificateDer::pem_slice_iter(chain.text.as_bytes());
        let certificates =
            certificates.collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
        let certificates =
            certificates.ok_or_else(|| chain.place(None).error("no valid PEM certificate"))?;
        let private_key = PrivateKeyDer::from_pem_slice(key.text.as_bytes())
            .map_err(|_| key.place(None).error("no valid PEM private key without a passphrase"))?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        // Other failures only mean that rustls does not know this kind of key or certificate.
        if let Err(rustls::Error::InconsistentKeys(_)) =
            rustls::sign::CertifiedKey::from_der(certificates, private_key, &provider)
        {
            bail!(
                "{} is not the key of the first certificate in {}",
                key.place(None),
                chain.place(None)
            );
        }
        let items = [("tls.crt", chain), ("tls.key", key)];
        Ok(Items(items.map(|(item, file)| (item.into(), file.text.into_bytes().into())).into()))
    }
}

impl DockerRegistry {
    fn items(&self) -> anyhow::Result<Items> {
        let password = match &self.docker_password {
            Some(password) => password.clone(),
            None => values::read_line("the registry's password")?,
        };
        if password.is_empty() {
            bail!("the registry's password is empty");
        }
        if let Some(found) = ForeignCiphertext::of(password.as_bytes()) {
            bail!("the registry's password is {found}");
        }
        let user = &self.docker_username;
        let mut entry = json!({"username": user, "password": password});
        if let Some(email) = &self.docker_email {
            entry["email"] = json!(email);
        }
        entry["auth"] = json!(BASE64.encode(format!("{user}:{password}").as_bytes()));
        let config = json!({"auths": {&self.docker_server: entry}}).to_string();
        Ok(Items([(".dockerconfigjson".into(), config.into_bytes().into())].into()))
    }
}

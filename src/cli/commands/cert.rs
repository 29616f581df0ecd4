//! `tenantseal cert`

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::api::Namespace;
use crate::cli::cluster::ClusterFlags;
use crate::cli::recipient::config::{self, Config, Patterns, Rule};
use crate::cli::recipient::{Finder, Found, RecipientFlags, Search, Target, certificates};
use crate::cli::terminal::print;
use crate::cli::terminal::{Misuse, note};
use crate::crypto::Certificate;
use crate::manifest::{Audience, Source, replace_file, to_yaml};
use crate::sealing::Sealer;

const CERTIFICATES_FOLDER: &str = ".tenantseal";

/// Print the sealing certificate, or pin it for this repository
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal cert -n red-dev > red.pem
  tenantseal cert --pin -n red-prod --path clusters/prod")]
pub struct Args {
    /// Save the certificate and a rule in .tenantseal.yaml, so that sealing needs no flag and no
    /// cluster. With -n, the rule is for that namespace alone
    #[arg(long)]
    pin: bool,
    /// Limit the rule to this file or folder. What is not found from the working folder is a
    /// pattern, counted from .tenantseal.yaml
    #[arg(long, value_name = "PATTERN", requires = "pin")]
    path: Vec<String>,
    #[command(flatten)]
    recipient: RecipientFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.pin {
        return pin(&args);
    }
    let mut finder = Finder::new(&args.recipient, &args.cluster, Search::Usual);
    print(finder.certificate_for_here()?.certificate.pem())
}

fn pin(args: &Args) -> anyhow::Result<()> {
    Patterns::new(args.path.clone()).map_err(|error| Misuse(error.to_string()))?;
    let namespace = args.cluster.namespace.as_deref().map(str::parse::<Namespace>).transpose()?;
    let mut finder = Finder::new(&args.recipient, &args.cluster, Search::Unpinned);
    let config = finder.config(None)?.map(|(config, _)| config);
    let folder =
        config.as_ref().map_or_else(repository_root, |config| Ok(config.folder.clone()))?;
    let mut paths = Patterns::new(args.path.iter().map(|p| pattern(p, &folder)).try_collect()?)?;
    let mut namespaces = Patterns::new(Vec::from_iter(namespace.map(|n| n.to_string())))?;
    let Found { certificate, id, .. } = finder.certificate_for_here()?;
    Sealer::new(certificate.clone(), jiff::Timestamp::now())?;

    // With no flag it renews the rule that applies here, and -n narrows that rule.
    let applying = finder.id_and_rule(&Target::here(&args.cluster))?.1;
    if let Some(applying) = applying.filter(|rule| args.path.is_empty() && rule.id == id) {
        paths = applying.paths;
        if namespaces.written.is_empty() {
            namespaces = applying.namespaces;
        }
    }
    let rules = config.as_ref().map_or(&[][..], |config| &config.rules);
    let index =
        rules.iter().position(|r| r.paths == paths && r.namespaces == namespaces && r.id == id);
    let others = rules.iter().enumerate().filter(|(at, _)| Some(*at) != index);
    let others: Vec<&Rule> = others.map(|(_, rule)| rule).collect();
    if others.iter().any(|rule| rule.id == id && rule.certificate.is_some()) {
        note("the other rules for this controller keep the certificates that they have");
    }
    if let Some(path) = index.and_then(|index| rules.get(index)?.certificate.as_ref())
        && (!is_used(path, &others) || holds(path, &certificate))
    {
        return save_certificate(path, &certificate);
    }

    let stem = id.as_ref().map_or("cert", |id| id.as_str());
    let is_free = |file: &String| {
        let path = folder.join(file);
        !is_used(&path, &others) && (!path.exists() || holds(&path, &certificate))
    };
    let file = file_names(stem).find(is_free).context("no file name is free")?;
    let fields = [
        ("paths", json!(paths.written)),
        ("namespaces", json!(namespaces.written)),
        ("controllerId", json!(id)),
        ("cert", json!(file)),
    ];
    let given = fields.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
    let rule: Map<String, Value> = given.map(|(field, value)| (field.into(), value)).collect();
    // The certificate goes first, so that no rule ever names a missing file.
    save_certificate(&folder.join(&file), &certificate)?;
    let path = folder.join(config::FILE_NAME);
    match &config {
        Some(config) => record(config, index, rule)?,
        None => {
            let text =
                format!("version: {}\n{}", config::VERSION, to_yaml(&json!({"rules": [rule]}))?);
            replace_file(&path, text.as_bytes(), Audience::Anyone)?;
        }
    }
    note(format_args!("recorded it in {}; commit both files", path.display()));
    Ok(())
}

/// Gives the rule at `index` its certificate, or adds `rule`.
fn record(
    config: &Config,
    index: Option<usize>,
    mut rule: Map<String, Value>,
) -> anyhow::Result<()> {
    let root = config.stream.objects().next().context("the configuration is empty")?;
    let mut value = root.value();
    let mut rules = value["rules"].as_array().cloned().unwrap_or_default();
    match index.and_then(|index| rules.get_mut(index)) {
        Some(existing) => existing["cert"] = rule.remove("cert").into(),
        None => rules.push(rule.into()),
    }
    value["rules"] = rules.into();
    Ok(config.stream.source.save(&config.stream.edited([(root, value)])?)?)
}

/// What `--path` names, as a rule in `folder` must spell it.
fn pattern(typed: &str, folder: &Path) -> anyhow::Result<String> {
    let path = Path::new(typed);
    let found = path.canonicalize().ok();
    let whole = match &found {
        Some(found) => found.clone(),
        None if path.starts_with(".") || path.starts_with("..") => std::path::absolute(path)?,
        None => return Ok(typed.into()),
    };
    let below = whole.strip_prefix(folder).ok();
    let Some(below) = below.filter(|below| !below.components().contains(&Component::ParentDir))
    else {
        bail!(Misuse(format!("--path {typed} names nothing in {}", folder.display())));
    };
    Ok(match below.iter().map(|part| part.display()).join("/") {
        below if below.is_empty() => ".".into(),
        below if found.is_some() => globset::escape(&below),
        below => below,
    })
}

/// Each rule has its own file: two clusters may each have a controller with the same id.
fn file_names(stem: &str) -> impl Iterator<Item = String> {
    let numbers = [String::new()].into_iter().chain((2_u32..).map(|number| format!("-{number}")));
    numbers.map(move |number| format!("{CERTIFICATES_FOLDER}/{stem}{number}.pem"))
}

fn is_used(path: &Path, rules: &[&Rule]) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    rules.iter().filter_map(|rule| rule.certificate.as_deref()).any(|used| real(used) == real(path))
}

fn holds(path: &Path, certificate: &Certificate) -> bool {
    let saved = Source::read(path).and_then(|source| certificates::parse(&source));
    saved.is_ok_and(|saved| saved == *certificate)
}

fn save_certificate(path: &Path, certificate: &Certificate) -> anyhow::Result<()> {
    let shown = path.display();
    if path.exists() {
        let source = Source::read(path)?;
        if source.text.contains("PRIVATE KEY") {
            bail!("{shown} holds a private key, so it is not overwritten");
        }
        let old = certificates::parse(&source).context("only a certificate is overwritten")?;
        if old == *certificate {
            note(format_args!("{shown} holds it already"));
            return Ok(());
        }
        note(format_args!("it replaces key {}", old.fingerprint()));
    }
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    replace_file(path, certificate.pem().as_bytes(), Audience::Anyone)?;
    note(format_args!("pinned it in {shown}"));
    Ok(())
}

/// The top of the git repository, else the working folder.
fn repository_root() -> anyhow::Result<PathBuf> {
    let here = std::env::current_dir()?;
    Ok(here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned())
}

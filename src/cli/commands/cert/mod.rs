//! `tenantseal cert`

mod checking;
mod recipients;

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::api::{ControllerId, Namespace};
use crate::cli::cluster::installed::Installed;
use crate::cli::cluster::{ClusterFlags, block_on, claims};
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::{Guard, Overwrite};
use crate::cli::files::saving;
use crate::cli::recipient::age::RecipientSource;
use crate::cli::recipient::config::{self, Config, Patterns, Rule};
use crate::cli::recipient::{
    Finder, Found, RecipientFlags, Search, Target, certificates, pin_files,
};
use crate::cli::terminal::print;
use crate::cli::terminal::{Misuse, describe, note, warn};
use crate::crypto::{Certificate, Recipient};
use crate::instance::Coverage;
use crate::manifest::{Place, Source, to_yaml};
use crate::sealing::Sealer;

/// Print the sealing certificate or age recipient, or pin it for this repository
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal cert -n red-dev > red.pem
  tenantseal cert --pin -n red-prod --path clusters/prod
  tenantseal cert --pin -n red-prod --envelope age --context standby
  tenantseal cert --pin -n red-prod --recipient recovery.txt
  tenantseal cert --check")]
pub struct Args {
    /// Save the certificate and a rule in .tenantseal.yaml, so that sealing needs no flag and no
    /// cluster. With -n, the rule is for that namespace, or for all that are served from that home. An
    /// age recipient is added to those that the rule has
    #[arg(long, group = "on_pins")]
    pin: bool,
    /// Ask the cluster about the pinned keys, and exit with 1 if one is retired or unknown. -n, --path
    /// and --controller-id choose among the rules
    #[arg(long, group = "on_pins", conflicts_with_all = ["cert", "recipients", "envelope", "controller_name"])]
    check: bool,
    /// Limit the rule to this file or folder. What is not found from the working folder is a
    /// pattern, counted from .tenantseal.yaml
    #[arg(long, value_name = "PATTERN", requires = "on_pins")]
    path: Vec<String>,
    /// Overwrite a pinned file that holds something other than a certificate
    #[arg(long, requires = "pin")]
    force: bool,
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
    if args.check {
        return checking::check(&mut finder, &args.recipient, &args.path);
    }
    print(&finder.find_for_here()?.recipient.to_text())
}

fn pin(args: &Args) -> anyhow::Result<()> {
    Patterns::new(args.path.clone()).map_err(|error| Misuse(error.to_string()))?;
    let namespace = args.cluster.namespace.as_deref().map(str::parse::<Namespace>).transpose()?;
    let mut finder = Finder::new(&args.recipient, &args.cluster, Search::Unpinned);
    let config = finder.config(None)?.map(|(config, _)| config);
    let folder =
        config.as_ref().map_or_else(repository_root, |config| Ok(config.folder.clone()))?;
    let mut paths = Patterns::new(args.path.iter().map(|p| pattern(p, &folder)).try_collect()?)?;
    let mut namespaces = Patterns::new(Vec::from_iter(namespace.as_ref().map(|n| n.to_string())))?;
    let found = finder.find_for_here()?;
    let Found { id, home, .. } = found.clone();
    Sealer::new(found.recipient.clone(), jiff::Timestamp::now())?;

    // With no flag it renews the rule that applies here, and -n narrows that rule.
    let applying = finder.id_and_rule(&Target::here(&args.cluster))?.1;
    let applying = applying.filter(|rule| args.path.is_empty() && rule.id == id);
    let names_home = match &namespace {
        Some(_) => namespace == home,
        None => applying.is_none() && args.recipient.controller.controller_namespace == home,
    };
    if let Some(applying) = applying.clone() {
        paths = applying.paths;
        if namespaces.written.is_empty() {
            namespaces = applying.namespaces;
        }
    }
    let rules = config.as_ref().map_or(&[][..], |config| &config.rules);
    let is_alike = |rule: &&Rule| rule.paths == paths && rule.id == id;
    let mut index = None;
    if let Some((home, id)) = home.as_ref().zip(id.as_ref()).filter(|_| names_home) {
        // The rule that lists home is the instance's, and grows with it.
        let lists_home = |rule: &&Rule| rule.namespaces.written.contains(&home.to_string());
        let earlier = rules.iter().find_position(|rule| is_alike(rule) && lists_home(rule));
        let listed =
            earlier.map_or(vec![home.to_string()], |(_, rule)| rule.namespaces.written.clone());
        index = earlier.map(|(index, _)| index);
        namespaces = match block_on(served(&args.cluster, id, home)) {
            Ok(Coverage::WholeCluster) => Patterns::new(Vec::new())?,
            Ok(Coverage::Listed(served)) => {
                let served = served.iter().map(ToString::to_string);
                Patterns::new(listed.into_iter().chain(served).unique().collect())?
            }
            Err(error) if namespace.is_none() => {
                warn(format_args!("{}; the rule is for every namespace", describe(&error)));
                Patterns::new(Vec::new())?
            }
            Err(error) => {
                warn(format_args!(
                    "{}; the namespaces that {id} serves are unknown, so pin each with -n",
                    describe(&error)
                ));
                Patterns::new(listed)?
            }
        };
    }
    let index =
        rules.iter().position(|rule| is_alike(&rule) && rule.namespaces == namespaces).or(index);
    match namespaces.written.as_slice() {
        [] => note("the rule is for every namespace"),
        listed => note(format_args!("the rule is for these namespaces: {}", listed.join(", "))),
    }
    let others = rules.iter().enumerate().filter(|(at, _)| Some(*at) != index);
    let others: Vec<&Rule> = others.map(|(_, rule)| rule).collect();
    if others.iter().any(|rule| rule.id == id && rule.certificate.is_some()) {
        note("the other rules for this controller keep the certificates that they have");
    }
    if others.iter().any(|rule| rule.id == id && !rule.recipients.is_empty()) {
        note("the other rules for this controller keep the recipients that they have");
    }
    let overwrite = Overwrite { guard: Guard::AnyLoss, force: args.force };
    let present = index.and_then(|index| rules.get(index));
    let mut fields = vec![("namespaces", json!(namespaces.written))];
    if present.is_none() {
        fields.insert(0, ("paths", json!(paths.written)));
        fields.push(("controllerId", json!(id)));
    }
    let place = RulePlace { config: config.as_deref(), folder: &folder, index, overwrite };
    // A narrower rule starts with the recipients of the one that it takes over from.
    let earlier = present.or(applying.as_ref());
    let certificate = match &found.recipient {
        Recipient::Certificate(certificate) => certificate.clone(),
        Recipient::Age(added) => {
            let pinned = recipients::pin(added, &found, earlier, &others, &place)?;
            if found.own_keys.is_empty() && earlier.is_some_and(|rule| rule.certificate.is_some()) {
                warn(
                    "the rule no longer pins a certificate, so only these keys open new values; \
                     add the controller's with `tenantseal cert --pin --envelope age`",
                );
            }
            fields.extend([("cert", Value::Null), ("recipients", json!(pinned))]);
            return place.record(fields);
        }
    };
    if let Some(rule) = earlier.filter(|rule| !rule.recipients.is_empty()) {
        ensure!(
            args.recipient.envelope.is_some(),
            "the rule at {} pins age recipients: pass --envelope age, or --envelope rsa to drop them",
            rule.place
        );
        warn("the rule no longer pins age recipients, so only this controller opens new values");
    }
    if let Some(rule) = present
        && let Some(path) = &rule.certificate
        && (!is_used(path, &others) || holds(path, &certificate))
    {
        save_certificate(path, &certificate, &found, &place)?;
        if rule.namespaces == namespaces {
            return Ok(());
        }
        return place.record(fields);
    }

    let stem = id.as_ref().map_or("cert", |id| id.as_str());
    let is_free = |file: &String| {
        let path = folder.join(file);
        !is_used(&path, &others) && (!path.exists() || holds(&path, &certificate))
    };
    let file = file_names(stem, "pem").find(is_free).context("no file name is free")?;
    // The certificate goes first, so that no rule ever names a missing file.
    save_certificate(&folder.join(&file), &certificate, &found, &place)?;
    fields.extend([("cert", json!(file)), ("recipients", Value::Null)]);
    place.record(fields)
}

/// What the controller publishes in its home, else what its Deployment says.
async fn served(
    cluster: &ClusterFlags,
    id: &ControllerId,
    home: &Namespace,
) -> anyhow::Result<Coverage> {
    let client = cluster.connect().await?.client;
    if let Some(served) = claims::published(&client, home, id).await?.and_then(|it| it.namespaces) {
        return Ok(served);
    }
    let installed = Installed::load(&client, id, home).await?;
    ensure!(installed.knows_its_namespaces(), "{home} has no list of the namespaces of {id}");
    Ok(installed.coverage())
}

/// Where the rule is, or will be.
struct RulePlace<'a> {
    config: Option<&'a Config>,
    folder: &'a Path,
    /// None for a new rule.
    index: Option<usize>,
    overwrite: Overwrite,
}

impl RulePlace<'_> {
    /// Sets these fields in the rule. The file has the lowest version that can hold its rules.
    fn record(&self, fields: Vec<(&'static str, Value)>) -> anyhow::Result<()> {
        let root = self.config.map(|config| config.stream.objects().next());
        let root = root.map(|root| root.context("the configuration is empty")).transpose()?;
        let mut value = root.as_ref().map_or(json!({"version": null}), |root| root.value());
        let mut rules = value["rules"].as_array().cloned().unwrap_or_default();
        let had_recipients = rules.iter().any(|rule| rule.get("recipients").is_some());
        let index = self.index.unwrap_or_else(|| {
            rules.push(json!({}));
            rules.len() - 1
        });
        let rule = rules.get_mut(index).and_then(Value::as_object_mut);
        fill(rule.context("a rule is no mapping")?, fields);
        let has_recipients = rules.iter().any(|rule| rule.get("recipients").is_some());
        if root.is_none() || has_recipients != had_recipients {
            let version = if has_recipients { config::AGE_VERSION } else { config::VERSION };
            value["version"] = version.parse::<u8>()?.into();
        }
        value["rules"] = rules.into();
        let Some((config, root)) = self.config.zip(root) else {
            let path = self.folder.join(config::FILE_NAME);
            self.overwrite.write(&path, &to_yaml(&value)?, Content::Public)?;
            say_recorded(&Place::of_path(&path));
            return Ok(());
        };
        saving::save_edit(&config.stream.source, &config.stream.edited([(root, value)])?)?;
        say_recorded(&config.stream.source.place(None));
        Ok(())
    }

    /// Writes a file that the rule is to name.
    fn save(&self, path: &Path, text: &str) -> anyhow::Result<()> {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", Place::of_path(folder)))?;
        self.overwrite.write(path, text, Content::Public)
    }
}

/// A field with nothing in it is left out.
fn fill(rule: &mut Map<String, Value>, fields: impl IntoIterator<Item = (&'static str, Value)>) {
    for (field, value) in fields {
        if value.is_null() || value == json!([]) {
            rule.shift_remove(field);
        } else {
            rule.insert(field.into(), value);
        }
    }
}

fn say_recorded(file: &Place) {
    note(format_args!("recorded it in {file}; commit both files"));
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
fn file_names(stem: &str, extension: &str) -> impl Iterator<Item = String> {
    let numbers = [String::new()].into_iter().chain((2_u32..).map(|number| format!("-{number}")));
    numbers.map(move |number| format!("{}/{stem}{number}.{extension}", config::PINS_FOLDER))
}

fn is_used(path: &Path, rules: &[&Rule]) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut used = rules.iter().flat_map(|rule| {
        rule.recipients.iter().filter_map(RecipientSource::path).chain(rule.certificate.as_deref())
    });
    used.any(|used| real(used) == real(path))
}

fn saved(path: &Path) -> Option<Certificate> {
    Source::read(path).and_then(|source| certificates::parse(&source)).ok()
}

fn holds(path: &Path, certificate: &Certificate) -> bool {
    saved(path).as_ref() == Some(certificate)
}

fn save_certificate(
    path: &Path,
    certificate: &Certificate,
    found: &Found,
    rule: &RulePlace,
) -> anyhow::Result<()> {
    let (shown, old) = (Place::of_path(path), saved(path));
    if old.as_ref() == Some(certificate) {
        note(format_args!("{shown} holds it already"));
    } else {
        rule.save(path, certificate.pem())?;
        if let Some(old) = old {
            note(format_args!("it replaces key {}", old.fingerprint()));
        }
        note(format_args!("pinned it in {shown}"));
    }
    Ok(found.also_opens.iter().try_for_each(|others| pin_files::record_others(path, others))?)
}

/// The top of the git repository, else the working folder.
fn repository_root() -> anyhow::Result<PathBuf> {
    let here = std::env::current_dir()?;
    Ok(here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned())
}

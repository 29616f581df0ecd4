//! Templates, omitted items, labels and annotations, so that nobody has to add them by hand.

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use crate::api::{Secret, StringMap, annotation, is_object_name};
use crate::cli::terminal::{Misuse, warn};
use crate::manifest::objects::{check_item_name, shown, suggestion};
use crate::sealing::{MAX_ITEMS, SealError, shows_value};
use crate::template::Template;

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct ExtraFlags {
    /// An item that the controller makes from the others; its text stays in clear
    #[arg(long, value_name = "ITEM=TEXT")]
    template: Vec<String>,
    /// An item that only templates read, and that stays out of the Secret
    #[arg(long, value_name = "ITEM", value_delimiter = ',')]
    omit: Vec<String>,
    /// A label for the Secret
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// An annotation for the Secret
    #[arg(long, value_name = "KEY=VALUE")]
    annotation: Vec<String>,
}

impl ExtraFlags {
    /// Adds all but the templates, which a Secret has no place for, and returns those.
    pub fn add_to(&self, secret: &mut Secret) -> anyhow::Result<StringMap> {
        let (labels, mut annotations) =
            (map("label", &self.label)?, map("annotation", &self.annotation)?);
        for (kind, key) in labels
            .keys()
            .map(|it| ("label", it))
            .chain(annotations.keys().map(|it| ("annotation", it)))
        {
            ensure!(is_key(key), "{} is no valid key for a {kind}: use [DOMAIN/]NAME", shown(key));
        }
        if let Some((key, _)) = labels.iter().find(|(_, text)| !text.is_empty() && !is_word(text)) {
            bail!("the value of label {key:?} must be up to 63 letters, digits, '-', '_' and '.'");
        }
        let templates = map("template", &self.template)?;
        let items = secret.data.keys().chain(templates.keys()).map(String::as_str).collect_vec();
        ensure!(items.len() <= MAX_ITEMS, SealError::TooManyItems(items.len()));
        let check_known = |what: &str, name: &str| {
            let hint = suggestion(name, items.iter().copied());
            ensure!(items.contains(&name), "{what} {}, which is not an item{hint}", shown(name));
            Ok(())
        };
        for (item, text) in &templates {
            check_item_name(item).map_err(anyhow::Error::msg)?;
            ensure!(!secret.data.contains_key(item), "item {item:?} is given twice");
            let template = Template::parse(item, text)
                .with_context(|| format!("the template of {item:?} does not parse"))?;
            for name in template.named_items() {
                check_known(&format!("the template of {item:?} reads"), &name)?;
            }
            if let Some((other, _)) = secret.data.iter().find(|(_, value)| shows_value(text, value))
            {
                warn(format_args!(
                    "the template of {item:?} stays in clear, and has the value of {other:?} in it"
                ));
            }
        }
        self.omit.iter().try_for_each(|item| check_known("--omit names", item))?;
        if !self.omit.is_empty() {
            let listed =
                annotations.insert(annotation::OMIT.into(), self.omit.iter().unique().join(","));
            ensure!(
                listed.is_none(),
                "pass --omit or the annotation {}, not both",
                annotation::OMIT
            );
        }
        secret.metadata.labels = Some(labels);
        secret.metadata.annotations = Some(annotations);
        Ok(templates)
    }
}

fn map(kind: &str, pairs: &[String]) -> anyhow::Result<StringMap> {
    let mut map = StringMap::new();
    for pair in pairs {
        // clap would repeat the argument, which may be a value.
        let misuse = || Misuse(format!("--{kind} takes a name, `=` and a text"));
        let (key, text) = pair.split_once('=').ok_or_else(misuse)?;
        ensure!(
            map.insert(key.into(), text.into()).is_none(),
            "{kind} {} is given twice",
            shown(key)
        );
    }
    Ok(map)
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((domain, name)) => is_object_name(domain) && is_word(name),
        None => is_word(key),
    }
}

/// What Kubernetes takes as a label's value, and as the last part of a key.
fn is_word(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

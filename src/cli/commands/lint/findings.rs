//! The rules, and what they found.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use crate::api::{annotation, split_list};
use crate::manifest::{Error, Object, Place};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// A file or SealedSecret that cannot be read
    Invalid,
    /// A Secret with values, or literals in a secretGenerator
    Plaintext,
    /// A label or annotation that holds a copy of a Secret
    LeakingAnnotation,
    /// A value that is not a whole ciphertext
    Ciphertext,
    /// A name, namespace, scope or, with age, item that changed after sealing
    Moved,
    /// Items that changed after a SealedSecretGenerator made the name's suffix
    StaleSuffix,
    /// No controller id, or another than the pinned one
    ControllerId,
    /// A key other than the pinned one
    OtherKey,
    /// A value that a pinned age recipient cannot open
    MissingRecipient,
    /// A pinned certificate that ends within 30 days
    CertificateExpiry,
    /// A tenantseal.dev/copy-to that is no list, or that the scope does not cover
    CopyTo,
    /// A template that does not parse
    Template,
    /// A template or tenantseal.dev/omit that names an item that is not there
    UnknownItem,
    /// An item in both encryptedData and template.data
    ShadowedTemplate,
}

#[derive(Serialize)]
pub struct Finding {
    file: String,
    line: Option<usize>,
    document: Option<usize>,
    rule: Rule,
    message: String,
}

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Findings {
    found: Vec<Finding>,
    #[serde(skip)]
    skipped: Vec<Rule>,
}

impl Findings {
    pub fn skipping(skipped: Vec<Rule>) -> Self {
        Self { found: Vec::new(), skipped }
    }

    pub fn add(&mut self, rule: Rule, Error { place, problem }: Error) {
        let Place { file, line, document } = place;
        if !self.skipped.contains(&rule) {
            self.found.push(Finding { file, line, document, rule, message: problem });
        }
    }

    /// A finding at `path`, unless the object's annotation waives the rule.
    pub fn at(&mut self, rule: Rule, object: &Object, path: &[&str], problem: impl fmt::Display) {
        self.about(rule, object, object.error(path, problem));
    }

    pub fn about(&mut self, rule: Rule, object: &Object, error: Error) {
        let waived = object.text(&["metadata", "annotations", annotation::LINT_SKIP]);
        let mut waived = split_list(waived.unwrap_or_default());
        if !waived.any(|name| Rule::from_str(name, false) == Ok(rule)) {
            self.add(rule, error);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.found.iter()
    }
}

/// `file:line: message`, which editors and CI systems turn into links.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = Place { file: self.file.clone(), line: self.line, document: None };
        let rule = self.rule.to_possible_value().ok_or(fmt::Error)?;
        write!(f, "{place}: {} [{}]", self.message, rule.get_name())
    }
}

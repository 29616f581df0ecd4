//! When to seal with the age envelope, and to whom.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use itertools::Itertools;

use super::config::{Config, Rule};
use super::{Finder, Found, Search, Target, pin_files};
use crate::api::ControllerId;
use crate::cli::terminal::Misuse;
use crate::crypto::{AgeRecipient, AgeRecipients, EnvelopeKind, Recipient};
use crate::manifest::{Error, Source};

/// A value of `--recipient`, or an entry of a rule's `recipients`.
#[derive(Clone, PartialEq)]
pub enum RecipientSource {
    Given(AgeRecipient),
    File(PathBuf),
}

impl RecipientSource {
    /// A file's name counts from `folder`. The error never repeats the word, which may be a
    /// private key.
    pub fn parse(word: &str, folder: &Path) -> Result<Self, crate::crypto::KeyError> {
        match AgeRecipient::is_meant_by(word.trim()) {
            true => word.trim().parse().map(Self::Given),
            false => Ok(Self::File(folder.join(word))),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Given(_) => None,
            Self::File(path) => Some(path),
        }
    }

    pub fn load(&self) -> Result<Vec<AgeRecipient>, Error> {
        match self {
            Self::Given(recipient) => Ok(vec![recipient.clone()]),
            Self::File(path) => {
                let source = Source::read(path)?;
                AgeRecipient::all_in(&source.text)
                    .map_err(|(line, cause)| source.place(line).error(cause))
            }
        }
    }
}

impl Rule {
    /// All that the rule pins; None if it pins no recipient.
    pub fn load_recipients(&self) -> Result<Option<AgeRecipients>, Error> {
        if self.recipients.is_empty() {
            return Ok(None);
        }
        let all: Vec<_> =
            self.recipients.iter().map(RecipientSource::load).flatten_ok().try_collect()?;
        AgeRecipients::new(all).map(Some).map_err(|cause| self.place.clone().error(cause))
    }
}

impl Finder {
    /// The flags decide. Without them it is RSA, unless the rule pins recipients or the object has
    /// age values: only `--envelope rsa` leads back from there.
    pub fn envelope(&mut self, target: &Target) -> anyhow::Result<EnvelopeKind> {
        let (has_cert, has_recipients) =
            (self.flags.cert.is_some(), !self.flags.recipients.is_empty());
        match self.flags.envelope.or(has_recipients.then_some(EnvelopeKind::Age)) {
            Some(EnvelopeKind::Rsa) if has_recipients => {
                bail!(Misuse("--recipient is for the age envelope; drop --envelope rsa".into()))
            }
            Some(EnvelopeKind::Age) if has_cert => {
                bail!(Misuse("--cert is for the RSA envelope; age takes --recipient".into()))
            }
            Some(asked) => return Ok(asked),
            None => {}
        }
        // With --cert, a configuration that cannot be read is an obstacle only if it may ask for age.
        let may_pin_recipients = || {
            let source = Config::above(target.file.as_deref()).map(|(it, _)| Source::read(&it));
            matches!(source, Some(Ok(source)) if source.text.contains("recipients"))
        };
        let rule = match self.id_of(target).and_then(|id| self.rule(target, id.as_ref())) {
            Err(_) if has_cert && !may_pin_recipients() => None,
            rule => rule?,
        };
        let cause = match rule.filter(|rule| !rule.recipients.is_empty()) {
            Some(rule) => format!("the rule at {} pins age recipients", rule.place),
            None if !target.sealed_to.is_empty() => "it has age values".to_owned(),
            None => return Ok(EnvelopeKind::Rsa),
        };
        if has_cert {
            bail!("{cause}: drop the certificate, or ask for RSA with --envelope rsa");
        }
        Ok(EnvelopeKind::Age)
    }

    /// The recipients that the flags name, else that the rule pins, and where they are from.
    pub(super) fn named_recipients(
        &mut self,
        rule: Option<&Rule>,
    ) -> anyhow::Result<Option<(Recipient, String)>> {
        if self.flags.recipients.is_empty() {
            let Some(rule) = rule.filter(|_| self.search != Search::Unpinned) else {
                return Ok(None);
            };
            let origin = format!("{} (pinned)", rule.place);
            return Ok(rule.load_recipients()?.map(|pinned| (pinned.into(), origin)));
        }
        // Once, since a file may be a pipe.
        const FLAG: &str = "--recipient";
        if !self.public_keys.contains_key(FLAG) {
            let found = (self.flagged_recipients()?.into(), FLAG.to_owned());
            self.public_keys.insert(FLAG.to_owned(), found);
        }
        Ok(self.public_keys.get(FLAG).cloned())
    }

    fn flagged_recipients(&self) -> anyhow::Result<AgeRecipients> {
        let misuse = |cause| Misuse(format!("--recipient: {cause}"));
        let mut all = Vec::new();
        for word in &self.flags.recipients {
            all.extend(RecipientSource::parse(word, Path::new("")).map_err(misuse)?.load()?);
        }
        Ok(AgeRecipients::new(all).map_err(misuse)?)
    }

    pub(super) fn find_age(
        &mut self,
        target: &Target,
        id: Option<ControllerId>,
        rule: Option<Rule>,
    ) -> anyhow::Result<Found> {
        let named = self.named_recipients(rule.as_ref())?;
        if let Some(name) = &self.flags.controller.controller_name {
            self.say_once(format!("warning: Service {name} is not asked for an age recipient"));
        }
        if let Some((recipient, origin)) = named {
            return Ok(Found::bare(recipient, id, origin));
        }
        if self.search == Search::Offline {
            bail!("no recipient: name one, or pin one with `tenantseal cert --pin --envelope age`");
        }
        let (namespace, id, published) = self.discover(target, id).context(
            "no recipient: check --namespace, or pass the controller's with --recipient",
        )?;
        let origin = format!("ConfigMap {namespace}/{}", id.object_name());
        let keys = published.keys;
        let own_keys = keys.listed_keys().chain(&keys.retired).copied().collect_vec();
        let also_opens = Some(pin_files::others_of(&keys, EnvelopeKind::Age));
        let recipient = keys.recipient.with_context(|| {
            format!(
                "{origin} has no age recipient: the controller needs --envelopes rsa,age, and if \
                 it has that, `tenantseal doctor` says why"
            )
        })?;
        if let Some(other) = target.sealed_to.iter().find(|key| !own_keys.contains(key)) {
            bail!(
                "its values are also sealed to {other}, which is no key of {id} and would be left \
                 out: name every recipient with --recipient, or pin them"
            );
        }
        let home = published.holder.home;
        Ok(Found { recipient: recipient.into(), id: Some(id), origin, home, own_keys, also_opens })
    }
}

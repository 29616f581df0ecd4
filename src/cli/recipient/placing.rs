//! Giving a SealedSecret that exists another name, namespace or scope, or other keys.

use std::collections::BTreeSet;

use anyhow::ensure;
use itertools::Itertools;

use super::sealing::SealFlags;
use crate::api::{Scope, SealedSecret, Secret, annotation};
use crate::cli::files::suffix;
use crate::crypto::{EnvelopeKind, Recipient};
use crate::sealing::{age_recipients, ciphertexts};

impl SealFlags {
    /// The scope that the flags or the Secret ask for, else the one that its SealedSecret has. The
    /// Secret gains the annotation for `--copy-to`.
    pub fn scope_beside(&self, secret: &mut Secret, old: &SealedSecret) -> anyhow::Result<Scope> {
        let is_named = self.scope.is_some()
            || self.hashed_name
            || Scope::of(secret.annotations())? != Scope::Strict;
        let Some(targets) = self.copy_to(secret)? else {
            let scope = if is_named { self.scope_of(secret)? } else { old.scope()? };
            ensure!(
                !(is_named && old.is_source() && scope.binds_namespace()),
                "scope {scope} opens in one namespace only; take out the annotation {} first",
                annotation::COPY_TO
            );
            return Ok(scope);
        };
        let still_serves = |scope: &Scope| match scope {
            Scope::Namespaces(list) => {
                secret.namespace().is_empty() || list.matches(secret.namespace())
            }
            other => !other.binds_namespace(),
        };
        let is_as_before = !is_named && old.copy_to() == Some(Ok(targets.clone()));
        let kept = old.scope().ok().filter(|scope| is_as_before && still_serves(scope));
        let annotations = secret.metadata.annotations.get_or_insert_default();
        annotations.insert(annotation::COPY_TO.into(), targets.to_string());
        kept.map_or_else(|| self.scope_of(secret), Ok)
    }
}

/// Writes the scope, and makes the template say what the items are sealed for.
pub fn record_place(sealed: &mut SealedSecret, scope: &Scope) {
    let (own, template) = (&mut sealed.metadata, &mut sealed.spec.template.metadata);
    scope.annotate(own.annotations.get_or_insert_default());
    scope.annotate(&mut template.annotations);
    template.name = own.name.clone();
    template.namespace = own.namespace.clone();
}

/// Makes it an immutable object named `plain` and a fresh suffix.
pub fn give_hashed_name(sealed: &mut SealedSecret, plain: &str) -> anyhow::Result<()> {
    sealed.metadata.name = Some(suffix::add_random(plain)?);
    let annotations = sealed.metadata.annotations.get_or_insert_default();
    annotations.insert(annotation::PLAIN_NAME.into(), plain.into());
    sealed.spec.template.immutable = Some(true);
    Ok(())
}

/// Makes the hint name the keys of `new`, in which all but `kept` is sealed to `recipient`. Only the
/// old hint knows the key of an RSA value that was kept.
pub fn record_keys(
    new: &mut SealedSecret,
    old: &SealedSecret,
    kept: &[&str],
    recipient: &Recipient,
) {
    let is_kept_rsa = |(item, text): (&str, &str)| {
        kept.contains(&item) && EnvelopeKind::of(text) == EnvelopeKind::Rsa
    };
    let named = age_recipients(new).into_iter().chain(recipient.fingerprints());
    let mut keys: BTreeSet<_> = named.collect();
    if ciphertexts(new).any(is_kept_rsa) {
        if old.sealed_with().next().is_none() {
            return;
        }
        let of_age = age_recipients(old);
        let hinted = old.sealed_with().filter_map(|key| key.parse().ok());
        keys.extend(hinted.filter(|key| !of_age.contains(key)));
    }
    if keys != old.sealed_with().filter_map(|key| key.parse().ok()).collect() {
        let annotations = new.metadata.annotations.get_or_insert_default();
        annotations.insert(annotation::SEALED_WITH.into(), keys.iter().join(","));
    }
}

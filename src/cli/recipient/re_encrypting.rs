//! Moving the SealedSecrets of a stream to their recipient's newest key.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use itertools::Itertools;
use serde_json::Value;

use super::plaintext::Values;
use super::{Finder, Target};
use crate::api::{SealedSecret, Spec, StringMap, annotation};
use crate::cli::files::batch::{self, Change};
use crate::cli::files::editing::{ANNOTATIONS, ENCRYPTED_DATA, put};
use crate::cli::files::streams::{placed, sealed_objects};
use crate::cli::files::suffix;
use crate::crypto::{EnvelopeKind, Recipient};
use crate::manifest::{Object, Stream};
use crate::sealing::{age_recipients, age_values, ciphertexts};

const NEEDS_VALUES: &str = "pass --key, or --from-cluster";

/// Each stream's text under the newest key, or for the recipients that are named or pinned.
pub fn renewed_texts(
    streams: &[Stream],
    values: &Values,
    finder: &mut Finder,
) -> anyhow::Result<Vec<String>> {
    // It draws only on a terminal.
    let progress = ProgressBar::new(streams.iter().flat_map(sealed_objects).count() as u64)
        .with_finish(ProgressFinish::AndClear);
    let mut texts = Vec::new();
    for stream in streams {
        let mut changes = Vec::new();
        for object in sealed_objects(stream) {
            let (_, value) = renewed_value(&object, stream.source.path.as_deref(), values, finder)?;
            changes.push((object, value));
            progress.inc(1);
        }
        texts.push(stream.edited(changes)?);
    }
    Ok(texts)
}

/// The object as it was, and as its file is to hold it. `kept_in` chooses among the pins.
pub fn renewed_value(
    object: &Object,
    kept_in: Option<&Path>,
    values: &Values,
    finder: &mut Finder,
) -> anyhow::Result<(SealedSecret, Value)> {
    let sealed = placed(object, finder.cluster())?;
    let target = Target { file: kept_in.map(Into::into), ..Target::of(object, &sealed) };
    let value = renew(&target, &sealed, values, finder)
        .and_then(|renewed| with_ciphertext_of(object, &sealed, &renewed));
    Ok((sealed, value.with_context(|| object.place(&[]))?))
}

/// Saves each file whose text changed, or none.
pub fn save_all(streams: &[Stream], texts: &[String]) -> anyhow::Result<()> {
    let files = streams.iter().map(|stream| &stream.source).zip(texts);
    let files = files.filter(|(file, _)| file.is_file());
    batch::save(files.map(|(file, text)| Change::Edit(file, text.clone())).collect())
}

/// The hint is never taken as proof that the newest key seals an object: after a wrong one,
/// retiring the old key would lose the value.
fn renew(
    target: &Target,
    sealed: &SealedSecret,
    values: &Values,
    finder: &mut Finder,
) -> anyhow::Result<SealedSecret> {
    let sealer = match values {
        Values::Controller => return through_controller(target, sealed, finder),
        _ => finder.recipient(target)?.sealer,
    };
    // It may not be applied yet.
    if matches!(values, Values::LiveSecrets) && is_sealed_to(sealed, sealer.recipient()) {
        return Ok(sealed.clone());
    }
    let renewed = sealer.reencrypt(sealed, &values.open(sealed, finder)?)?;
    for dropped in target.sealed_to.difference(&age_recipients(&renewed)) {
        finder.say_once(format!("warning: key {dropped} will no longer open what it did"));
    }
    Ok(renewed)
}

fn through_controller(
    target: &Target,
    sealed: &SealedSecret,
    finder: &mut Finder,
) -> anyhow::Result<SealedSecret> {
    let named = match finder.envelope(target)? {
        EnvelopeKind::Rsa if !target.sealed_to.is_empty() => {
            bail!("a controller never turns an age value into an RSA one: {NEEDS_VALUES}")
        }
        EnvelopeKind::Rsa => None,
        EnvelopeKind::Age => {
            let (_, rule) = finder.id_and_rule(target)?;
            finder.named_recipients(rule.as_ref())?
        }
    };
    let is_flagged = !finder.flags.recipients.is_empty();
    match &named {
        Some((recipient, origin)) if is_flagged || recipient.fingerprints().len() > 1 => {
            ensure!(
                is_sealed_to(sealed, recipient),
                "a controller seals only to its own key, not to the recipients from {origin}: \
                 {NEEDS_VALUES}"
            );
            return Ok(sealed.clone());
        }
        _ => {}
    }
    let asked = finder.flags.envelope.or(named.as_ref().map(|_| EnvelopeKind::Age));
    let renewed = finder.rotate(target, sealed, asked)?;
    let wanted =
        |item| asked.or(sealed.spec.encrypted_data.get(item).map(|it| EnvelopeKind::of(it)));
    for (item, text) in ciphertexts(&renewed) {
        ensure!(
            wanted(item).is_none_or(|wanted| wanted == EnvelopeKind::of(text)),
            "the controller's reply has {item} in the wrong envelope; upgrade the controller"
        );
    }
    if let Some((_, origin)) = named.filter(|(pinned, _)| !is_sealed_to(&renewed, pinned)) {
        ensure!(
            age_recipients(&renewed).len() == 1,
            "a controller drops no recipient, and {origin} names only one: {NEEDS_VALUES}"
        );
        finder.say_once(format!(
            "warning: the controller's newest key is not the one from {origin}; run `tenantseal \
             cert --pin`"
        ));
    }
    Ok(renewed)
}

/// Whether every value is an age value that names exactly these recipients.
fn is_sealed_to(sealed: &SealedSecret, recipient: &Recipient) -> bool {
    let wanted = recipient.fingerprints();
    let current = age_values(sealed).filter(|(_, it)| it.named_keys().iter().sorted().eq(&wanted));
    current.count() == ciphertexts(sealed).count()
}

/// Takes nothing else from `renewed`, since Bitnami's controller drops labels and flattens templates.
fn with_ciphertext_of(
    object: &Object,
    old: &SealedSecret,
    renewed: &SealedSecret,
) -> anyhow::Result<Value> {
    let mut value = object.value();
    let mut items = StringMap::new();
    for item in old.spec.encrypted_data.keys() {
        let ciphertext = renewed.spec.encrypted_data.get(item);
        let ciphertext =
            ciphertext.with_context(|| format!("the controller's reply lacks item {item}"))?;
        // Bitnami's controller would hand back the template's result in place of this value.
        if old.spec.template.data.contains_key(item)
            && !renewed.spec.template.data.contains_key(item)
        {
            bail!("item {item} has both a ciphertext and a template; remove one of them");
        }
        items.insert(item.clone(), ciphertext.clone());
    }
    if renewed.scope()? != old.scope()? {
        bail!("the controller's reply has another scope");
    }
    let mut changed = items != old.spec.encrypted_data;
    let mut renewed_spec = Spec { encrypted_data: items.clone(), ..old.spec.clone() };
    put(&mut value, ENCRYPTED_DATA, items)?;
    if let Some(before) = old.spec.whole_secret() {
        let whole =
            renewed.spec.whole_secret().context("the controller's reply lacks spec.data")?;
        changed |= whole != before;
        renewed_spec.data = Some(whole.into());
        put(&mut value, &["spec"], [("data".into(), whole.into())].into())?;
    }
    // The values are the same, so the name still stands for them.
    if old.annotations().contains_key(suffix::MADE_FROM) && !suffix::is_stale(old) {
        let contents = suffix::contents(&SealedSecret { spec: renewed_spec, ..old.clone() });
        put(&mut value, ANNOTATIONS, [(suffix::MADE_FROM.into(), contents)].into())?;
    }
    let had_hint = old.annotations().contains_key(annotation::SEALED_WITH);
    match renewed.annotations().get(annotation::SEALED_WITH) {
        Some(hint) if changed || had_hint => {
            put(&mut value, ANNOTATIONS, [(annotation::SEALED_WITH.into(), hint.clone())].into())?;
        }
        _ => {
            let annotations =
                value.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
            annotations.map(|annotations| annotations.shift_remove(annotation::SEALED_WITH));
        }
    }
    Ok(value)
}

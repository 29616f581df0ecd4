//! Builds the Secret from decrypted items and the template.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::UnsealError;
use super::opening::{Opened, WHOLE_SECRET};
use crate::api::{Plaintext, SealedSecret, Secret, StringMap, annotation};
use crate::crypto;
use crate::template::{Budget, Items, Template};

/// The Secret that the object stands for, with no owner. The same input gives the same bytes.
pub fn render(sealed: &SealedSecret, opened: Opened) -> Result<Secret, UnsealError> {
    let mut items: BTreeMap<_, _> =
        opened.items.into_iter().map(|(item, (value, _))| (item, value)).collect();
    let mut secret = match items.remove(WHOLE_SECRET) {
        Some(json) => whole_secret(&json)?,
        None => from_template(sealed, items)?,
    };
    let omitted: Vec<_> = sealed.omitted().collect();
    // A misspelt name would let into the Secret the very item that was meant to stay out.
    if let Some(unknown) = omitted.iter().find(|item| !secret.data.contains_key(**item)) {
        return Err(UnsealError::OmitsUnknownItem(unknown.chars().take(253).collect()));
    }
    for item in omitted {
        secret.data.remove(item);
    }
    if secret.value_bytes() > Secret::MAX_BYTES {
        return Err(UnsealError::TooLarge(secret.value_bytes()));
    }
    let ObjectMeta { labels, mut annotations, finalizers, .. } = secret.metadata;
    if let Some(annotations) = &mut annotations {
        annotations.retain(|name, _| !annotation::OBJECT_COPIES.contains(&name.as_str()));
        // The mark lets a controller delete a Secret, so no template may set it.
        annotations.remove(annotation::COPY_OF);
    }
    let filled = |map: &StringMap| !map.is_empty();
    secret.metadata = ObjectMeta {
        name: sealed.metadata.name.clone(),
        namespace: sealed.metadata.namespace.clone(),
        labels: labels.filter(filled),
        annotations: annotations.filter(filled),
        finalizers: finalizers.filter(|list| !list.is_empty()),
        ..ObjectMeta::default()
    };
    Ok(secret)
}

fn from_template(
    sealed: &SealedSecret,
    mut data: BTreeMap<String, Plaintext>,
) -> Result<Secret, UnsealError> {
    let template = &sealed.spec.template;
    data.extend(rendered_items(sealed, &data)?);
    let metadata = ObjectMeta {
        labels: Some(template.metadata.labels.clone()),
        annotations: Some(template.metadata.annotations.clone()),
        finalizers: Some(template.metadata.finalizers.clone()),
        ..ObjectMeta::default()
    };
    Ok(Secret { metadata, type_: template.type_.clone(), immutable: template.immutable, data })
}

fn rendered_items(
    sealed: &SealedSecret,
    decrypted: &BTreeMap<String, Plaintext>,
) -> Result<Vec<(String, Plaintext)>, UnsealError> {
    let sources = &sealed.spec.template.data;
    if sources.is_empty() {
        return Ok(Vec::new());
    }
    let mut context: Items =
        sources.iter().map(|(item, text)| (item.as_str(), text.as_bytes())).collect();
    context.extend(decrypted.iter().map(|(item, value)| (item.as_str(), value.expose())));
    let ciphertext = crypto::digest(sealed.spec.encrypted_data.values());
    let mut budget = Budget::default();
    let unshadowed = sources.iter().filter(|(item, _)| !decrypted.contains_key(*item));
    unshadowed
        .map(|(item, source)| {
            let salt_seed = crypto::digest([&ciphertext[..], item.as_bytes()]);
            match Template::parse(item, source)
                .and_then(|t| t.render(&context, &salt_seed, &mut budget))
            {
                Ok(bytes) => Ok((item.clone(), bytes.into())),
                Err(cause) => Err(UnsealError::Template { item: item.clone(), cause }),
            }
        })
        .collect()
}

fn whole_secret(json: &Plaintext) -> Result<Secret, UnsealError> {
    #[derive(serde::Deserialize)]
    struct Unencoded {
        #[serde(rename = "stringData")]
        items: Option<StringMap>,
    }
    let unreadable = |_| UnsealError::NotASecret;
    let mut secret: Secret = serde_json::from_slice(json.expose()).map_err(unreadable)?;
    let Unencoded { items } = serde_json::from_slice(json.expose()).map_err(unreadable)?;
    secret
        .data
        .extend(items.into_iter().flatten().map(|(item, text)| (item, text.into_bytes().into())));
    Ok(secret)
}

//! Secrets and SealedSecrets out of parsed files, with errors that give the place and no value.

use data_encoding::BASE64_MIME_PERMISSIVE;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::{Error, Node, Object};
use crate::api::{Plaintext, SealedSecret, Secret, Status, StringMap, is_item_name};
use crate::crypto::ForeignCiphertext;

/// Where a SealedSecret has metadata: its own, and that of its Secret.
pub const SEALED_METADATA: [&[&str]; 2] = [&["metadata"], &["spec", "template", "metadata"]];

/// Names no key, since the key may be the rest of a value.
pub(super) const BARE_KEY: &str =
    "inside { }, each entry must be `name: value`; put quotes around a value that holds a comma";

pub const ITEM_NAME_RULE: &str = "use up to 253 letters, digits, '-', '_' and '.'";

const SECRET_FIELDS: &[&str] =
    &["apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"];
const METADATA_FIELDS: &[&str] = &[
    "name",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "generateName",
    "uid",
    "selfLink",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "clusterName",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "managedFields",
];

/// The Secret with `stringData` folded in, and without what the API server sets.
pub fn secret(object: &Object) -> Result<Secret, Error> {
    check_decrypted(object)?;
    check_fields(object, &[], SECRET_FIELDS)?;
    check_fields(object, &["metadata"], METADATA_FIELDS)?;
    served_secret(object)
}

/// As [`secret`], but like the API server it drops unknown fields.
pub fn served_secret(object: &Object) -> Result<Secret, Error> {
    check_decrypted(object)?;
    let mut secret = Secret {
        metadata: ObjectMeta {
            name: optional_text(object, &["metadata", "name"])?,
            namespace: optional_text(object, &["metadata", "namespace"])?,
            labels: Some(string_map(object, &["metadata", "labels"])?),
            annotations: Some(string_map(object, &["metadata", "annotations"])?),
            finalizers: Some(string_list(object, &["metadata", "finalizers"])?),
            ..ObjectMeta::default()
        },
        type_: optional_text(object, &["type"])?,
        immutable: serde_json::from_value(object.node.get("immutable").map(Node::value).into())
            .map_err(|_| object.error(&["immutable"], "immutable must be true or false"))?,
        ..Secret::default()
    };
    for (item, text) in items(object, &["data"])? {
        let bytes = decode_as_go(text).ok_or_else(|| {
            let problem = match ForeignCiphertext::of(text.as_bytes()) {
                Some(found) => format!("item {item:?} is {found}"),
                None => format!("item {item:?} is not base64; plain text goes under stringData"),
            };
            object.error(&["data", item], problem)
        })?;
        secret.data.insert(item.into(), bytes.into());
    }
    let unencoded = items(object, &["stringData"])?;
    secret
        .data
        .extend(unencoded.into_iter().map(|(item, text)| (item.into(), Plaintext::from(text))));
    Ok(secret)
}

/// Refuses an object that SOPS has encrypted, in whole or in part.
pub fn check_decrypted(object: &Object) -> Result<(), Error> {
    let mac = object.text(&["sops", "mac"]).unwrap_or(object.kind);
    match ForeignCiphertext::of(mac.as_bytes()) {
        Some(found) => Err(object.error(&[], format_args!("this object is {found}"))),
        None => Ok(()),
    }
}

/// The SealedSecret, if it has no flaw.
pub fn sealed_secret(object: &Object) -> Result<SealedSecret, Error> {
    check_sealed_fields(object)?;
    let (sealed, flaws) = served_sealed_secret(object)?;
    flaws.into_iter().next().map_or(Ok(sealed), Err)
}

/// The SealedSecret as the cluster would keep it, and its flaws: what would be dropped on the way.
pub fn served_sealed_secret(object: &Object) -> Result<(SealedSecret, Vec<Error>), Error> {
    let has = |field| object.node.at(&["spec", field]).is_some();
    // With no ciphertext, the unknown field is most likely where that went.
    if !has("encryptedData") && !has("data") {
        check_sealed_fields(object)?;
    }
    let mut flaws = sealed_field_flaws(object)?;
    let mut value = object.value();
    for path in [&["spec", "encryptedData"][..], &["spec", "template", "data"]] {
        for (name, node) in entries(object, path)? {
            match item(object, path, name, node) {
                Err(flaw) if node.is_null() => flaws.push(flaw),
                other => drop(other?),
            }
        }
        if let Some(Value::Object(items)) = value.pointer_mut(&format!("/{}", path.join("/"))) {
            items.retain(|_, text| !text.is_null());
        }
    }
    // The API server takes no status with an object.
    if let Some(status) = value.get_mut("status").filter(|it| Status::deserialize(&**it).is_err()) {
        *status = Value::Null;
    }
    for metadata in SEALED_METADATA {
        for field in ["labels", "annotations"] {
            let path = [metadata, &[field]].concat();
            if let Some(entries) = value.pointer_mut(&format!("/{}", path.join("/"))) {
                *entries = string_map(object, &path)?.into_iter().collect();
            }
        }
    }
    // serde's message would quote the field's value.
    let sealed = serde_json::from_value(value).map_err(|_| {
        object.error(
            &["spec"],
            "not a valid SealedSecret: spec is missing, or a field has the wrong type",
        )
    })?;
    Ok((sealed, flaws))
}

/// Refuses a field that a SealedSecret does not have, or has twice.
pub fn check_sealed_fields(object: &Object) -> Result<(), Error> {
    sealed_field_flaws(object)?.into_iter().next().map_or(Ok(()), Err)
}

fn sealed_field_flaws(object: &Object) -> Result<Vec<Error>, Error> {
    const FIELDS: [(&[&str], &[&str]); 5] = [
        (&[], &["apiVersion", "kind", "metadata", "spec", "status"]),
        (&["spec"], &["encryptedData", "template", "data"]),
        (&["spec", "template"], &["metadata", "type", "immutable", "data", "apiVersion", "kind"]),
        (SEALED_METADATA[0], METADATA_FIELDS),
        (SEALED_METADATA[1], METADATA_FIELDS),
    ];
    check_decrypted(object)?;
    if object.kind != "SealedSecret" {
        return Err(object.error(&["kind"], "kind must be exactly \"SealedSecret\""));
    }
    let mut flaws = Vec::from_iter(object.document.repeated_key.clone());
    for (path, known) in FIELDS {
        flaws.extend(unknown_fields(object, path, known)?);
    }
    Ok(flaws)
}

/// Refuses a field that is not `known`, and suggests the one that was meant.
pub fn check_fields(object: &Object, path: &[&str], known: &[&str]) -> Result<(), Error> {
    unknown_fields(object, path, known)?.into_iter().next().map_or(Ok(()), Err)
}

fn unknown_fields(object: &Object, path: &[&str], known: &[&str]) -> Result<Vec<Error>, Error> {
    const MAX_NAMED: usize = 10;
    let unknown = entries(object, path)?.filter(|(field, _)| !known.contains(field));
    let flaw = |(field, _)| {
        let hint = suggestion(field, known.iter().copied());
        let problem = format!("unknown field {}{hint}", shown(field));
        object.error(&[path, &[field]].concat(), problem)
    };
    Ok(unknown.take(MAX_NAMED).map(flaw).collect())
}

/// "; did you mean ...?", or nothing if no candidate is close.
pub fn suggestion<'a>(typed: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let typed = typed.chars().take(253).collect::<String>().to_lowercase();
    let distances = candidates.map(|c| (strsim::osa_distance(&typed, &c.to_lowercase()), c));
    let closest = distances.min().filter(|(distance, c)| *distance <= c.len().div_ceil(4));
    closest.map(|(_, candidate)| format!("; did you mean {candidate:?}?")).unwrap_or_default()
}

/// A key in quotes, as far as it could be an item's name. What follows, as in `name=value` or
/// `name value`, may be a value.
pub fn shown(key: &str) -> String {
    let is_usual = |c: &char| c.is_ascii_alphanumeric() || "-._".contains(*c);
    let name: String = key.chars().take_while(is_usual).take(64).collect();
    format!("{name:?}{}", if name.len() < key.len() { "..." } else { "" })
}

pub fn check_item_name(item: &str) -> Result<(), String> {
    is_item_name(item)
        .then_some(())
        .ok_or_else(|| format!("{} is not a valid item name: {ITEM_NAME_RULE}", shown(item)))
}

pub fn optional_text(object: &Object, path: &[&str]) -> Result<Option<String>, Error> {
    let Some(node) = object.node.at(path) else { return Ok(None) };
    Ok(Some(text(object, path, node)?.to_owned()).filter(|text| !text.is_empty()))
}

/// A list of scalars. One scalar counts as a list of one.
pub fn string_list(object: &Object, path: &[&str]) -> Result<Vec<String>, Error> {
    match object.node.at(path) {
        Some(list) if list.is_sequence() => {
            list.elements().iter().map(|node| Ok(text(object, path, node)?.to_owned())).collect()
        }
        _ => Ok(Vec::from_iter(optional_text(object, path)?)),
    }
}

pub fn string_map(object: &Object, path: &[&str]) -> Result<StringMap, Error> {
    entries(object, path)?
        .map(|(key, node)| Ok((key.into(), text(object, &[path, &[key]].concat(), node)?.into())))
        .collect()
}

pub fn items<'a>(object: &Object<'a>, path: &[&str]) -> Result<Vec<(&'a str, &'a str)>, Error> {
    entries(object, path)?.map(|(name, node)| Ok((name, item(object, path, name, node)?))).collect()
}

fn item<'a>(object: &Object, path: &[&str], name: &str, node: &'a Node) -> Result<&'a str, Error> {
    let path = [path, &[name]].concat();
    check_item_name(name).map_err(|problem| object.error(&path, problem))?;
    if node.is_null() {
        let problem = format!(
            "item {name:?} has no value: write \"\" for an empty one, and put quotes around one \
             that is null or starts with # or &"
        );
        return Err(object.error(&path, problem));
    }
    text(object, &path, node)
}

fn entries<'a>(
    object: &Object<'a>,
    path: &[&str],
) -> Result<impl Iterator<Item = (&'a str, &'a Node)> + use<'a>, Error> {
    let node = object.node.at(path).filter(|node| !node.is_null());
    if node.is_some_and(|node| !node.is_mapping()) {
        let what = path.last().unwrap_or(&"the document");
        return Err(object.error(path, format_args!("{what} must hold `name: value` pairs")));
    }
    if let Some(bare) = node.into_iter().flat_map(Node::raw_entries).find(|entry| entry.bare) {
        return Err(object.error(&[path, &[bare.name()]].concat(), BARE_KEY));
    }
    Ok(node.into_iter().flat_map(Node::entries))
}

/// Null reads as empty.
fn text<'a>(object: &Object, path: &[&str], node: &'a Node) -> Result<&'a str, Error> {
    let problem = if node.is_tagged() {
        // As in Ansible's `!vault |`.
        if let Some(found) = node.text().and_then(|text| ForeignCiphertext::of(text.as_bytes())) {
            return Err(object.error(path, format_args!("this value is {found}")));
        }
        "starts with `!`, which YAML takes for a tag"
    } else if node.is_mapping() || node.is_sequence() {
        "must be text, not a list or mapping"
    } else {
        return Ok(node.text().unwrap_or_default());
    };
    let field = shown(path.last().unwrap_or(&""));
    Err(object.error(path, format_args!("the value of {field} {problem}: put it in quotes")))
}

/// Like Go, and so like the API server, this ignores line breaks and stray bits in the last
/// character, and takes padding only at the end.
fn decode_as_go(text: &str) -> Option<Vec<u8>> {
    let is_one_value = !text.trim_end_matches(['=', '\r', '\n']).contains('=');
    BASE64_MIME_PERMISSIVE.decode(text.as_bytes()).ok().filter(|_| is_one_value)
}

//! Finds labels and annotations that hold a copy of the Secret, which sealing would leave in clear.

use std::collections::BTreeMap;

use data_encoding::{BASE64, BASE64_NOPAD};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::api::Plaintext;

/// Shorter values turn up in ordinary text by chance.
const MIN_TELLING_BYTES: usize = 6;

/// Whether the text, or its base64 decoding, is a JSON or YAML Secret with values. It needs no
/// value to compare with, so it also works on sealed files.
pub fn looks_like_copy(text: &str) -> bool {
    let decoded = BASE64_NOPAD.decode(text.trim().trim_end_matches('=').as_bytes());
    let decoded = decoded.ok().and_then(|bytes| String::from_utf8(bytes).ok());
    [text, decoded.as_deref().unwrap_or("")].into_iter().any(|text| {
        mentions_data(text) && serde_saphyr::from_str(text).is_ok_and(|value| holds_secret(&value))
    })
}

/// Whether the text starts as gzip or zip does in base64. What it holds is not looked at.
pub fn is_compressed(text: &str) -> bool {
    ["H4sI", "UEsDB"].into_iter().any(|start| text.trim_start().starts_with(start))
}

fn mentions_data(text: &str) -> bool {
    text.contains("data") || text.contains("stringData")
}

fn holds_secret(value: &Value) -> bool {
    let has = |field: &str| {
        value.get(field).and_then(Value::as_object).is_some_and(|map| !map.is_empty())
    };
    match value {
        Value::Object(fields) => {
            has("stringData")
                || (has("data") && fields.get("kind").is_some_and(|kind| kind == "Secret"))
                || fields.values().any(holds_secret)
        }
        Value::Array(entries) => entries.iter().any(holds_secret),
        _ => false,
    }
}

/// Whether the text has the value in it, as it is or in base64, and not by chance.
pub fn shows_value(text: &str, value: &Plaintext) -> bool {
    let value = value.expose();
    (MIN_TELLING_BYTES..=text.len()).contains(&value.len())
        && (text.contains(Zeroizing::new(BASE64.encode(value)).as_str())
            || str::from_utf8(value).is_ok_and(|value| text.contains(value)))
}

/// As [`looks_like_copy`], and also a copy in any other syntax that shows an item with its value.
pub(super) fn is_copy_of(text: &str, data: &BTreeMap<String, Plaintext>) -> bool {
    let shows_item =
        |(item, value): (&String, &Plaintext)| text.contains(item) && shows_value(text, value);
    let has_data_field =
        || text.split(|c: char| !c.is_alphabetic()).any(|w| w == "data" || w == "stringData");
    looks_like_copy(text) || (has_data_field() && data.iter().any(shows_item))
}

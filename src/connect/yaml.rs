//! Kubeconfigs and plugins' replies, read as Go does. No error quotes them: they hold credentials.

use anyhow::anyhow;
use granit_parser::{Event, Parser, ScalarStyle};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

/// The first document, or null if there is none.
pub fn parse(bytes: &[u8]) -> anyhow::Result<Value> {
    let text = quote_overflowing_numbers(&encoding_rs::UTF_8.decode(bytes).0);
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let first = serde_saphyr::read_with_options(&mut text.as_bytes(), options).next();
    first.unwrap_or(Ok(Value::Null)).map_err(|error| match error.location() {
        Some(location) => anyhow!("line {} is not valid YAML", location.line()),
        None => anyhow!("it is not valid YAML"),
    })
}

/// To Go a name such as `5e81234` is text, and kubectl saves it with no quotes.
fn quote_overflowing_numbers(text: &str) -> String {
    let overflows = |word: &str| word.parse().is_ok_and(f64::is_infinite);
    let (mut quoted, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if let Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } = event
            && overflows(&value)
            && let Some(range) = span.byte_range()
            && let Some(before) = text.get(copied..range.start)
        {
            quoted.extend([before, "'", &value, "'"]);
            copied = range.end;
        }
    }
    quoted + text.get(copied..).unwrap_or_default()
}

/// As YAML, else as JSON, whichever reads back the same.
pub fn write(value: &Value) -> anyhow::Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let forms =
        [serde_saphyr::to_string_with_options(value, options).ok(), Some(format!("{value:#}\n"))];
    let is_exact = |text: &String| parse(text.as_bytes()).is_ok_and(|read| read == *value);
    forms.into_iter().flatten().find(is_exact).ok_or_else(|| anyhow!("it cannot be written back"))
}

/// A field that is null or an empty string counts as absent.
pub fn typed<T: DeserializeOwned + Default>(mut value: Value) -> anyhow::Result<T> {
    drop_empty_fields(&mut value);
    match serde_path_to_error::deserialize::<_, Option<T>>(value) {
        Ok(typed) => Ok(typed.unwrap_or_default()),
        Err(error) if error.path().iter().next().is_none() => Err(anyhow!("it is not a mapping")),
        Err(error) => {
            Err(anyhow!("{} has the wrong type", error.path().to_string().escape_debug()))
        }
    }
}

fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        Value::Object(fields) => fields.retain(|name, value| {
            // An extension is handed to a plugin as it is.
            if name != "extension" {
                drop_empty_fields(value);
            }
            !value.is_null() && value != ""
        }),
        _ => {}
    }
}

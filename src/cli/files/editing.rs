//! Changes to an existing SealedSecret that leave the rest of its file alone.

use std::path::Path;

use anyhow::{Context, bail};
use itertools::Itertools;
use serde_json::Value;

use crate::api::{SealedSecret, StringMap, annotation};
use crate::cli::terminal::note;
use crate::manifest::{Error, Object, Stream};

pub const ENCRYPTED_DATA: &[&str] = &["spec", "encryptedData"];
pub const LABELS: &[&str] = &["metadata", "labels"];
pub const ANNOTATIONS: &[&str] = &["metadata", "annotations"];

pub fn read_file(path: &Path) -> anyhow::Result<Stream> {
    if path == "-" {
        bail!("only a file can be changed in place");
    }
    Ok(Stream::read(path)?)
}

/// The one SealedSecret in the file with this name and namespace, as far as they are given.
pub fn select<'a>(
    stream: &'a Stream,
    name: Option<&str>,
    namespace: Option<&str>,
) -> Result<Object<'a>, Error> {
    let all: Vec<_> = stream.objects().filter(Object::is_sealed_secret).collect();
    let named = all.iter().filter(|object| name.is_none_or(|name| object.name() == Some(name)));
    let mut found: Vec<_> = named.collect();
    if all.len() > 1 && namespace.is_some() {
        // An object that names no namespace may be for any.
        let wanted = namespace.filter(|_| found.iter().any(|o| o.namespace() == namespace));
        found.retain(|object| object.namespace() == wanted);
    }
    let problem = match found.as_slice() {
        [object] => return Ok((*object).clone()),
        _ if all.is_empty() => {
            return Err(stream.source.place(None).error("it holds no SealedSecret"));
        }
        [] => "no SealedSecret in it has that name and namespace",
        _ => "choose one SealedSecret with --name and --namespace",
    };
    let mut names = all.iter().map(|o| o.namespace().into_iter().chain(o.name()).join("/"));
    Err(stream.source.place(None).error(format_args!("{problem}; it holds {}", names.join(", "))))
}

pub fn warn_if_immutable(sealed: &SealedSecret) {
    if sealed.spec.template.immutable == Some(true)
        && !annotation::is_set(sealed.annotations(), annotation::REPLACE)
    {
        note(format_args!(
            "warning: the Secret is immutable; where it exists, this change needs a new name or \
             the annotation {}: \"true\"",
            annotation::REPLACE
        ));
    }
}

/// The object's value with all that differs between `old`, which was read from it, and `new`. What
/// the types do not know, or spell another way, stays as the file has it.
pub fn with_changes(
    object: &Object,
    old: &SealedSecret,
    new: &SealedSecret,
) -> anyhow::Result<Value> {
    fn carry_over(value: &mut Value, old: &Value, new: &Value) {
        let (Value::Object(fields), Value::Object(old), Value::Object(new)) =
            (&mut *value, old, new)
        else {
            *value = new.clone();
            return;
        };
        fields.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
        for (key, field) in new.iter().filter(|(key, field)| old.get(*key) != Some(field)) {
            let slot = fields.entry(key).or_insert(Value::Null);
            carry_over(slot, old.get(key).unwrap_or(&Value::Null), field);
        }
    }
    let mut value = object.value();
    carry_over(&mut value, &serde_json::to_value(old)?, &serde_json::to_value(new)?);
    Ok(value)
}

/// Sets entries in the mapping at `path`, which is made if there is something to put in it.
pub fn put(value: &mut Value, path: &[&str], entries: StringMap) -> anyhow::Result<()> {
    for (key, text) in entries {
        let mut slot = &mut *value;
        for step in path.iter().copied().chain([key.as_str()]) {
            if slot.is_null() {
                *slot = Value::Object(Default::default());
            }
            let fields =
                slot.as_object_mut().with_context(|| format!("{step} has no mapping to go in"))?;
            slot = fields.entry(step).or_insert(Value::Null);
        }
        *slot = text.into();
    }
    Ok(())
}

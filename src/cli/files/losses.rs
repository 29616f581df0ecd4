//! What a file holds that the text about to replace it lacks.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use super::clear_text;
use super::held_keys::{self, KeyId};
use super::{digests, suffix};
use crate::api::{SealedSecret, Secret, annotation, label};
use crate::crypto::{AgeFile, AgeRecipient, Certificate, Envelope, Fingerprint, PrivateKey};
use crate::instance::Listing;
use crate::keyring::is_keyring;
use crate::manifest::objects::{self, SEALED_METADATA, shown};
use crate::manifest::{Node, Object, Source, Stream, read_bytes};

/// What the new text is.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    /// Ciphertext, a certificate or settings.
    Public,
    /// This input with its Secrets sealed, so never a Secret in clear.
    SealedFrom(&'a [Stream]),
    /// Secrets in clear.
    OpenedWith(&'a [PrivateKey]),
    Keys,
    /// An encrypted backup, with what its header lists.
    Backup(&'a Listing),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// What an earlier run of the same command may have written, before its input changed.
    Other,
    /// A whole SealedSecret, or a Secret that was not written by this command.
    Secret,
    /// A private key, or what may be a backup of one.
    Key,
}

pub struct Loss {
    pub weight: Weight,
    /// Never a value.
    pub what: String,
    /// The SealedSecret that goes, or loses a part, without what it held in clear by mistake.
    pub sealed: Option<SealedSecret>,
}

impl Loss {
    fn new(weight: Weight, what: impl Into<String>) -> Self {
        Self { weight, what: what.into(), sealed: None }
    }
}

pub fn find(path: &Path, new_text: &str, content: Content) -> Vec<Loss> {
    let bytes = read_bytes(path);
    if let (Content::Backup(new), Ok(bytes)) = (content, &bytes)
        && let Some(old) = AgeFile::read(bytes).and_then(|file| Listing::of(&file.ok()?))
    {
        let lost = old.lost_to(new).into_iter();
        return lost.map(|key| Loss::new(Weight::Key, format!("private key {key}"))).collect();
    }
    let source = bytes.and_then(|bytes| Source::of_file(path, &bytes));
    let Ok(source) = source else {
        let what = "its content (unreadable, so perhaps a backup of keys)";
        return vec![Loss::new(Weight::Key, what)];
    };
    let new = Source::from_bytes("", new_text.as_bytes()).and_then(Stream::parse).ok();
    let output = Output::new(new.as_ref(), new_text, content);
    let text = source.text.clone();
    let Ok(old) = Stream::parse(source) else {
        let mut losses = output.lacks_of_text(&text);
        if text.contains("encryptedData") {
            losses.retain(|loss| loss.weight == Weight::Key);
            let what = "its content (perhaps a SealedSecret that does not parse)";
            losses.push(Loss::new(Weight::Secret, what));
        }
        return losses;
    };
    let (objects, rest): (Vec<_>, Vec<_>) = old.loose_objects().into_iter().partition(|object| {
        object.may_be_secret() || (!object.kind.is_empty() && !object.is_encrypted())
    });
    let mut losses = if rest.is_empty() { Vec::new() } else { output.lacks_of_text(&text) };
    losses.extend(objects.iter().flat_map(|object| output.lacks_of(object)));
    losses
}

struct Output<'a> {
    text: &'a str,
    content: Content<'a>,
    objects: HashMap<(&'a str, &'a str), Vec<Object<'a>>>,
    keys: HashSet<Fingerprint>,
}

impl<'a> Output<'a> {
    fn new(stream: Option<&'a Stream>, text: &'a str, content: Content<'a>) -> Self {
        let all = || stream.into_iter().flat_map(Stream::objects);
        let secrets = all().filter_map(|object| secret_in(&object));
        let keys = secrets.flat_map(|secret| held_keys::in_items(&secret)).flatten().collect();
        Self { text, content, objects: all().into_group_map_by(identity), keys }
    }

    fn lacks_of_text(&self, old: &str) -> Vec<Loss> {
        let keys = held_keys::in_text(old);
        if !keys.is_empty() {
            return self.lacks_of_keys(keys);
        }
        let both = |is: fn(&str) -> bool| is(old) && is(self.text);
        if held_keys::may_be_backup(old) {
            vec![Loss::new(Weight::Key, "its content (perhaps a backup of keys)")]
        } else if both(|text| Certificate::from_pem(text.as_bytes()).is_ok())
            || both(|text| AgeRecipient::all_in(text).is_ok())
            || both(|text| text.parse::<Envelope>().is_ok())
        {
            Vec::new()
        } else {
            vec![Loss::new(Weight::Other, "its earlier text")]
        }
    }

    fn lacks_of_keys(&self, keys: Vec<KeyId>) -> Vec<Loss> {
        let lost = keys.into_iter().filter(|key| key.is_none_or(|key| !self.keys.contains(&key)));
        let name =
            |key: KeyId| key.map_or("a private key".into(), |key| format!("private key {key}"));
        lost.unique().map(|key| Loss::new(Weight::Key, name(key))).collect()
    }

    fn lacks_of(&self, old: &Object) -> Vec<Loss> {
        let same_name = self.objects.get(&identity(old)).into_iter().flatten();
        let successors: Vec<_> = same_name
            .filter(|new| new.namespace().zip(old.namespace()).is_none_or(|(new, old)| new == old))
            .collect();
        if let Some(keys) = self.guarded_keys(old, &successors) {
            return self.lacks_of_keys(keys);
        }
        let (weight, what) = if successors.is_empty() {
            (self.weight_of(old), old.title())
        } else {
            match missing_parts(old, &successors) {
                parts if parts.is_empty() => return Vec::new(),
                parts => (Weight::Other, format!("{} of {}", parts.join(", "), old.title())),
            }
        };
        vec![Loss { weight, what, sealed: only_sealed(old) }]
    }

    fn weight_of(&self, lost: &Object) -> Weight {
        match self.content {
            _ if lost.is_sealed_secret() => Weight::Secret,
            Content::SealedFrom(_) if lost.may_be_secret() && !self.seals(lost) => Weight::Secret,
            _ if !lost.may_be_secret() && held_keys::has_key_field(lost) => Weight::Key,
            _ => Weight::Other,
        }
    }

    /// Whether the file is being sealed in place, perhaps under another name.
    fn seals(&self, old: &Object) -> bool {
        let is_its_file = |input: &Stream| input.source.text == old.stream.source.text;
        matches!(self.content, Content::SealedFrom(inputs) if inputs.iter().any(is_its_file))
    }

    /// The keys of a Secret that may be a backup. A web server's is not: sealing may replace it in
    /// place, and `unseal` may have written it.
    fn guarded_keys(&self, old: &Object, successors: &[&Object]) -> Option<Vec<KeyId>> {
        if !old.may_be_secret() {
            return None;
        }
        let secret = secret_in(old);
        let keys = match &secret {
            Some(secret) => held_keys::in_items(secret),
            None => Vec::from_iter(held_keys::has_key_item(old).then_some(None)),
        };
        let has_label = old.text(&["metadata", "labels", label::KEY]).is_some();
        if has_label || held_keys::has_age_key_item(old) || secret.as_ref().is_some_and(is_keyring)
        {
            return Some(if keys.is_empty() { vec![None] } else { keys });
        }
        let is_guarded = match self.content {
            Content::Public | Content::SealedFrom(_) => successors.is_empty() && !self.seals(old),
            // `unseal` writes no Secret that cannot be read.
            Content::OpenedWith(used) => {
                secret.is_none() || used.iter().any(|key| keys.contains(&Some(key.fingerprint())))
            }
            Content::Keys | Content::Backup(_) => true,
        };
        Some(keys).filter(|keys| is_guarded && !keys.is_empty())
    }
}

/// Leaves out unknown fields such as `stringData`, items that were never sealed, and copies of the
/// Secret in its metadata.
fn only_sealed(object: &Object) -> Option<SealedSecret> {
    let (mut sealed, _) = objects::served_sealed_secret(object).ok()?;
    sealed.spec.encrypted_data.retain(|_, text| text.parse::<Envelope>().is_ok());
    let copies = clear_text::copies(object);
    let (own, template) = (&mut sealed.metadata, &mut sealed.spec.template.metadata);
    let maps = own.labels.iter_mut().chain(&mut own.annotations);
    for map in maps.chain([&mut template.labels, &mut template.annotations]) {
        map.retain(|name, _| !copies.iter().any(|copy| copy.path.ends_with(&[name])));
    }
    Some(sealed)
}

/// A SealedSecret and its Secret stand for each other, whatever suffix their names have.
fn identity<'a>(object: &Object<'a>) -> (&'a str, &'a str) {
    let is_secret = object.may_be_secret() || object.is_sealed_secret();
    (
        if is_secret { "Secret" } else { object.kind },
        suffix::strip(object.name().unwrap_or_default()),
    )
}

fn secret_in(object: &Object) -> Option<Secret> {
    object.may_be_secret().then(|| objects::served_secret(object).ok())?
}

/// The items, templates and metadata of a Secret or SealedSecret that no successor has.
fn missing_parts(old: &Object, successors: &[&Object]) -> Vec<String> {
    const ITEMS: &[&[&str]] = &[&["spec", "encryptedData"], &["data"], &["stringData"]];
    if identity(old).0 != "Secret" {
        return Vec::new();
    }
    let mut parts = Vec::new();
    let mut compare = |part: &str, paths: &[&[&str]]| {
        let kept: HashSet<_> = successors.iter().flat_map(|new| names(new, paths)).collect();
        let gone = names(old, paths).filter(|name| !kept.contains(name) && !is_rewritten(name));
        let quoted = |name| if part == "item" { shown(name) } else { format!("{name:?}") };
        parts.extend(gone.unique().map(|name| format!("{part} {}", quoted(name))));
    };
    compare("item", ITEMS);
    compare("template", &[&["spec", "template", "data"]]);
    if old.is_sealed_secret() && successors.iter().any(|new| new.is_sealed_secret()) {
        for metadata in SEALED_METADATA {
            compare("label", &[&[metadata, &["labels"]].concat()]);
            compare("annotation", &[&[metadata, &["annotations"]].concat()]);
        }
        for field in ["type", "immutable"] {
            let has = |object: &Object| object.text(&["spec", "template", field]).is_some();
            if has(old) && !successors.iter().any(|new| has(new)) {
                parts.push(format!("field {field:?}"));
            }
        }
    }
    parts.into_iter().unique().collect()
}

fn names<'a>(object: &Object<'a>, paths: &[&[&str]]) -> impl Iterator<Item = &'a str> {
    let node = object.node;
    paths.iter().filter_map(move |path| node.at(path)).flat_map(Node::entries).map(|(name, _)| name)
}

/// Whether tools set this annotation afresh whenever it is due.
fn is_rewritten(name: &str) -> bool {
    [annotation::SEALED_WITH, digests::ANNOTATION].contains(&name)
        || annotation::OBJECT_COPIES.contains(&name)
}

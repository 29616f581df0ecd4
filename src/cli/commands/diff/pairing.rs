//! Which object of the old files became which of the new.

use std::collections::{HashMap, HashSet};

use itertools::{Either, Itertools};
use serde_json::Value;

use super::comparing;
use super::outline::{Outline, title};
use super::report::{Change, Kind, Mark, Subject};
use super::versions::{ChangedFile, Content};
use crate::cli::files::loose;
use crate::manifest::objects::check_decrypted;
use crate::manifest::{Document, Node, Object, Stream};

/// One version of the parts of a file that differ.
#[derive(Default)]
struct Side<'a> {
    sealed: Vec<Outline<'a>>,
    /// Secrets that are not sealed, with their items.
    plain: Vec<(String, Value)>,
    /// Ciphertext that is not an item of `sealed`.
    loose: HashSet<String>,
}

/// Two objects with the same sign are taken for two versions of one.
type Sign = fn(&Outline) -> Option<[String; 3]>;

pub fn changes(files: &[ChangedFile]) -> Vec<Change> {
    let (mut changes, mut old_objects, mut new_objects) = (Vec::new(), Vec::new(), Vec::new());
    for file in files {
        let old = Side::of(&file.name, &file.old, &file.new);
        let new = Side::of(&file.name, &file.new, &file.old);
        changes.extend(of_file(file));
        if !matches!(file.new, Content::Broken(_)) {
            changes.extend(of_plain(&file.name, &old, &new));
            changes.extend(of_loose(&file.name, &old, &new));
            old_objects.extend(old.sealed);
            new_objects.extend(new.sealed);
        }
    }
    // From the surest sign to the weakest. An overlay's objects often share name and namespace.
    let signs: [Sign; 5] = [
        |it| Some([it.file, it.namespace, it.name].map(Into::into)),
        |it| Some([it.file, it.namespace, it.plain_name()].map(Into::into)),
        |it| Some([it.items.values().next()?, "", ""].map(Into::into)),
        |it| {
            (!it.namespace.is_empty()).then(|| [it.namespace, it.plain_name(), ""].map(Into::into))
        },
        |it| Some([it.file, it.plain_name(), ""].map(Into::into)),
    ];
    for sign in signs {
        let (signed, unsigned): (Vec<_>, Vec<_>) =
            old_objects.into_iter().partition_map(|old| match sign(&old) {
                Some(sign) => Either::Left((sign, old)),
                None => Either::Right(old),
            });
        let mut by_sign = signed.into_iter().rev().into_group_map();
        new_objects.retain(|new| {
            let old = sign(new).and_then(|sign| by_sign.get_mut(&sign)?.pop());
            changes.extend(old.iter().flat_map(|old| comparing::changed(old, new)));
            old.is_none()
        });
        let left = by_sign.into_values().flatten().chain(unsigned);
        old_objects = left.sorted_by_key(|old| (old.file, old.namespace, old.name)).collect();
    }
    changes.extend(old_objects.iter().map(comparing::removed));
    changes.extend(new_objects.iter().flat_map(comparing::added));
    changes
}

impl<'a> Side<'a> {
    fn of(file: &'a str, content: &'a Content, other: &Content) -> Self {
        let mut side = Self::default();
        match content {
            Content::Manifests(stream) => {
                for document in unshared(stream, other) {
                    side.add(file, stream, document);
                }
            }
            Content::Template(text) | Content::Other(text) => {
                side.loose.extend(loose::find(text).into_iter().map(|it| it.text));
            }
            Content::Broken(_) | Content::Elsewhere(_) => {}
        }
        side
    }

    fn add(&mut self, file: &'a str, stream: &'a Stream, document: &'a Document) {
        let objects = stream.objects_in(document);
        for object in objects.iter().flat_map(Object::with_embedded) {
            if object.is_sealed_secret() {
                self.sealed.push(Outline::of(file, &object));
            } else if let Some(items) = plain_items(&object) {
                let (namespace, name) = (object.namespace(), object.name());
                let title = title("Secret", namespace.unwrap_or(""), name.unwrap_or(""));
                self.plain.push((title, items));
            }
        }
        let own = self.sealed.iter().rev().take_while(|it| it.document == document.number);
        let known = loose::Known::new(own.flat_map(|it| it.items.values()).map(String::as_str));
        self.loose.extend(known.others(stream.text_of(document)).into_iter().map(|it| it.text));
    }
}

/// The documents whose text the other version does not have as often.
fn unshared<'a>(stream: &'a Stream, other: &Content) -> Vec<&'a Document> {
    fn text<'a>(stream: &'a Stream, document: &Document) -> &'a str {
        stream.text_of(document).trim_start_matches("---").trim()
    }
    let mut shared: HashMap<&str, usize> = match other {
        Content::Manifests(other) => other.documents.iter().map(|it| text(other, it)).counts(),
        _ => HashMap::new(),
    };
    let is_own = |document: &&Document| match shared.get_mut(text(stream, document)) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    };
    stream.documents.iter().filter(is_own).collect()
}

fn plain_items(object: &Object) -> Option<Value> {
    // A kind that is misspelt or left out hides nothing.
    let is_like_one = object.may_be_secret()
        || object.kind.eq_ignore_ascii_case("secret")
        || object.node.get("stringData").is_some();
    let is_secret = object.is_secret() || (is_like_one && object.name().is_some());
    let fields = ["data", "stringData"].into_iter().filter_map(|field| object.node.get(field));
    let is_misshapen =
        |it: &Node| !it.elements().is_empty() || it.text().is_some_and(|text| !text.is_empty());
    let is_filled =
        |it: &&Node| it.entries().next().is_some() || (object.is_secret() && is_misshapen(it));
    let items = fields.filter(is_filled).map(Node::value).collect_vec();
    (is_secret && !items.is_empty() && check_decrypted(object).is_ok()).then(|| items.into())
}

fn of_file(file: &ChangedFile) -> Option<Change> {
    let subject = Subject::file(&file.name);
    let unseen = |why: String| subject.change(Kind::NotCompared, why);
    Some(match (&file.old, &file.new) {
        (_, Content::Broken(cause)) => {
            unseen(format!("it cannot be read, so it may hide anything: {cause}"))
                .marked(Mark::Unknown)
        }
        _ if file.is_pin => subject
            .change(Kind::Pin, "a pin changed, and it decides who can open what is sealed next")
            .marked(Mark::NewKey),
        (Content::Broken(cause), _) => {
            unseen(format!("its old version cannot be read, so all in it counts as new: {cause}"))
        }
        (Content::Template(_), _) | (_, Content::Template(_)) => {
            unseen("this Helm template changed; compare what it renders, with --old".into())
        }
        (Content::Elsewhere(what), _) | (_, Content::Elsewhere(what)) => {
            unseen(format!("{what} changed, and is not followed"))
        }
        _ => return None,
    })
}

fn of_plain(file: &str, old: &Side, new: &Side) -> Vec<Change> {
    let by_title = |side: &'_ Side| side.plain.iter().cloned().into_group_map();
    let (before, after) = (by_title(old), by_title(new));
    let leaked = new
        .plain
        .iter()
        .filter(|(title, items)| before.get(title).is_none_or(|earlier| !earlier.contains(items)));
    let leaked = leaked.map(|(title, _)| {
        let message = "it is not sealed; if its values are real and were pushed, change them";
        Subject::object(file, title.clone()).change(Kind::Plaintext, message).marked(Mark::Widening)
    });
    let gone =
        old.plain.iter().filter(|(title, _)| !after.contains_key(title)).map(|(title, _)| {
            let message = "removed; it was not sealed, and stays in the history";
            Subject::object(file, title.clone()).change(Kind::Removed, message)
        });
    leaked.chain(gone).collect()
}

fn of_loose(file: &str, old: &Side, new: &Side) -> Option<Change> {
    let added = new.loose.difference(&old.loose).count();
    let removed = old.loose.difference(&new.loose).count();
    let message = format!(
        "sealed values outside a SealedSecret: {added} new, {removed} gone; for their names and \
         scopes, compare what is rendered, with --old"
    );
    (added + removed > 0).then(|| Subject::file(file).change(Kind::LooseCiphertext, message))
}

//! Editing in place: the smallest change of text that gives objects their new values.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};

use super::node::{Content, Entry, Layout};
use super::write::unwritable;
use super::{Document, Error, Format, Node, Object, Place, Stream, parse, to_yaml};

/// Editing an anchor also changes its aliases, which the next pass then spells out.
const PASSES: usize = 3;

impl Stream {
    /// The file's text once each object has its new value: take [`Object::value`], change it and
    /// hand it back. Comments, order, quoting and all else stay. The result is read back and
    /// compared, so a layout that defeats the editor is an error and never a damaged file.
    pub fn edited<'a>(
        &self,
        changes: impl IntoIterator<Item = (Object<'a>, Value)>,
    ) -> Result<String, Error> {
        let mut wanted: HashMap<usize, Value> =
            self.documents.iter().map(|d| (d.number, d.root.value())).collect();
        let mut place = self.source.place(None);
        for (object, value) in changes {
            let document = wanted.get_mut(&object.document.number);
            *document.and_then(|d| d.pointer_mut(&object.pointer)).ok_or_else(unwritable)? = value;
            place = object.place(&[]);
        }
        let mut text = self.source.text.clone();
        let mut reread: Option<Vec<Document>> = None;
        for _ in 0..=PASSES {
            let documents = reread.as_ref().unwrap_or(&self.documents);
            let mut editor = Editor { text: &text, line_end: self.source.line_end(), cuts: vec![] };
            let mut settled = documents.len() == wanted.len();
            for document in documents {
                let new = wanted.get(&document.number).ok_or_else(|| defeated(&place))?;
                let old = document.root.value();
                settled &= old == *new;
                editor.update(&document.root, None, &old, new)?;
            }
            if settled {
                return Ok(text);
            }
            text = editor.apply().ok_or_else(|| defeated(&place))?;
            reread = Some(parse::parse(&self.source, &text).map_err(|_| defeated(&place))?.1);
        }
        Err(defeated(&place))
    }

    /// `text`, which is this file after an edit, with more documents at its end.
    pub fn with_more(&self, mut text: String, values: &[Value]) -> Result<String, Error> {
        if values.is_empty() {
            return Ok(text);
        }
        let read = |text: &str| {
            let documents = parse::parse(&self.source, text).ok()?.1;
            Some(documents.iter().map(|it| it.root.value()).collect::<Vec<_>>())
        };
        let (line_end, wanted) =
            (self.source.line_end(), read(&text).map(|it| [&it, values].concat()));
        let named = self.source.path.as_deref().and_then(Format::of_file);
        let format = named.filter(|_| text.trim().is_empty()).unwrap_or(self.format);
        for value in values {
            if !text.is_empty() && !text.ends_with(['\r', '\n']) {
                text.push_str(line_end);
            }
            let marker = (format == Format::Yaml && !text.is_empty()).then_some("---");
            let document = format.text_of(value)?;
            text.extend(
                marker.into_iter().chain(document.lines()).flat_map(|line| [line, line_end]),
            );
        }
        let is_whole = wanted.is_some() && read(&text) == wanted;
        is_whole.then_some(text).ok_or_else(|| defeated(&self.source.place(None)))
    }
}

fn defeated(place: &Place) -> Error {
    place.clone().error(
        "this cannot be edited in place without changing something else; \
         write out its anchors, `<<` and `?` keys, give no key twice, and try again",
    )
}

/// The mapping entry that holds a node, and how that mapping is laid out.
#[derive(Clone, Copy)]
struct Slot<'a> {
    entry: &'a Entry,
    layout: Layout,
}

struct Editor<'a> {
    text: &'a str,
    line_end: &'static str,
    cuts: Vec<(Range<usize>, String)>,
}

impl<'a> Editor<'a> {
    fn update(
        &mut self,
        node: &Node,
        slot: Option<Slot>,
        old: &Value,
        new: &Value,
    ) -> Result<(), Error> {
        match (&*node.content, old, new) {
            _ if old == new => Ok(()),
            _ if node.layout == Layout::Alias => self.replace(node, slot, new),
            (Content::Mapping(_), Value::Object(old), Value::Object(fields))
                if can_edit_entries(node, fields) =>
            {
                self.update_mapping(node, slot, old, fields)
            }
            (Content::Sequence(nodes), Value::Array(old), Value::Array(new))
                if old.len() == new.len() =>
            {
                itertools::izip!(nodes, old, new)
                    .try_for_each(|(node, old, new)| self.update(node, None, old, new))
            }
            (Content::Sequence(nodes), Value::Array(old), Value::Array(new))
                if node.layout == Layout::Block && new.starts_with(old) =>
            {
                self.append(nodes, new.iter().skip(old.len()).cloned().collect())
            }
            _ => self.replace(node, slot, new),
        }
    }

    fn append(&mut self, nodes: &[Node], more: Value) -> Result<(), Error> {
        let Some(last) = nodes.last() else { return Ok(()) };
        let lines = self.before(last.span.start).rsplit(['\r', '\n']);
        let mut dashes =
            lines.filter_map(|line| line.find('-').filter(|_| line.trim_start().starts_with('-')));
        let lines = self.block(&more, dashes.next().unwrap_or_default())?;
        let at = self.end_of_line(last.span.end);
        self.cut(at..at, &lines);
        Ok(())
    }

    fn update_mapping(
        &mut self,
        node: &Node,
        slot: Option<Slot>,
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Result<(), Error> {
        let own: Vec<&Entry> = own_entries(node).collect();
        let mut added: Map<String, Value> = Map::new();
        for entry in node.raw_entries() {
            match (old.get(entry.name()), new.get(entry.name())) {
                (Some(old), Some(new)) if !entry.inherited => {
                    self.update(&entry.value, Some(Slot { entry, layout: node.layout }), old, new)?;
                }
                (old, Some(new)) if old != Some(new) => {
                    added.insert(entry.name().into(), new.clone());
                }
                _ => {}
            }
        }
        let fresh = new.iter().filter(|(key, _)| !old.contains_key(*key));
        added.extend(fresh.map(|(key, value)| (key.clone(), value.clone())));

        let is_kept = |entry: &&Entry| new.contains_key(entry.name());
        if node.layout == Layout::Block {
            own.iter().filter(|entry| !is_kept(entry)).for_each(|entry| self.remove_lines(entry));
            if let (true, Some(slot)) = (new.is_empty(), slot) {
                let at = self.after_colon(slot.entry);
                self.cut(at..at, " {}");
            }
        } else {
            let last_kept = own.iter().rposition(is_kept).unwrap_or_default();
            for (index, (entry, next)) in own.iter().zip(own.iter().skip(1)).enumerate() {
                if index >= last_kept {
                    self.cut(self.end_of(&entry.value, entry)..self.end_of(&next.value, next), "");
                } else if !is_kept(entry) {
                    self.cut(entry.key.span.start..next.key.span.start, "");
                }
            }
        }
        // Keeping a sorted mapping sorted spares two people's additions a merge conflict.
        let sorted = node.layout == Layout::Block && own.is_sorted_by_key(|entry| entry.name());
        for (key, value) in added {
            let smaller = own.partition_point(|entry| sorted && entry.name() < key.as_str());
            let before = smaller.checked_sub(1).and_then(|index| own.get(index)).or(own.last());
            if let Some(entry) = before {
                self.insert_after(Slot { entry, layout: node.layout }, key, value)?;
            }
        }
        Ok(())
    }

    fn insert_after(&mut self, slot: Slot, key: String, value: Value) -> Result<(), Error> {
        let end = self.end_of(&slot.entry.value, slot.entry);
        if slot.layout == Layout::Block {
            let at = self.end_of_line(end);
            let lines = self.block(&Value::from_iter([(key, value)]), slot.entry.column)?;
            self.cut(at..at, &lines);
        } else {
            let space = self.space_before(slot.entry);
            let entry = format!(",{space}{}: {}", json(&key.into(), ""), json(&value, space));
            self.cut(end..end, &entry);
        }
        Ok(())
    }

    fn remove_lines(&mut self, entry: &Entry) {
        let before = self.before(entry.key.span.start).trim_end_matches(' ');
        let previous = ["\r\n", "\n", "\r"].iter().find_map(|end| before.strip_suffix(end));
        let start = previous.map_or(entry.key.span.start, str::len);
        self.cut(start..self.end_of_line(self.end_of(&entry.value, entry)), "");
    }

    fn replace(&mut self, node: &Node, slot: Option<Slot>, new: &Value) -> Result<(), Error> {
        let Some(Slot { entry, layout }) = slot else {
            self.cut(node.span.clone(), &json(new, ""));
            return Ok(());
        };
        let after_colon = self.after_colon(entry)..self.end_of(node, entry);
        let has_children = new.as_object().is_some_and(|fields| !fields.is_empty())
            || new.as_array().is_some_and(|elements| !elements.is_empty());
        if layout == Layout::Block && has_children {
            let at = self.end_of_line(after_colon.end);
            let lines = self.block(new, entry.column + 2)?;
            self.cut(after_colon, "");
            self.cut(at..at, &lines);
            return Ok(());
        }
        let is_simple = |text: &&str| text.bytes().all(|b| b.is_ascii_graphic() && b != b'\'');
        let text =
            match (self.after(node.span.start).chars().next(), new.as_str().filter(is_simple)) {
                (Some('\''), Some(text)) => format!("'{text}'"),
                (first, _) if first == Some('"') || layout != Layout::Block => {
                    json(new, self.space_before(entry))
                }
                _ => to_yaml(new)?.trim_end_matches('\n').to_owned(),
            };
        if node.span.is_empty() || node.layout == Layout::Block {
            self.cut(after_colon, &format!(" {text}"));
        } else {
            self.cut(node.span.clone(), &text);
        }
        Ok(())
    }

    /// `value` as indented lines, each with its line end in front.
    fn block(&self, value: &Value, column: usize) -> Result<String, Error> {
        let start = [self.line_end, &" ".repeat(column)].concat();
        Ok(to_yaml(value)?.lines().flat_map(|line| [&start, line]).collect())
    }

    /// The end of the last character that belongs to `node`, which is the value of `entry`.
    fn end_of(&self, node: &Node, entry: &Entry) -> usize {
        match own_entries(node).last() {
            Some(last) if node.layout == Layout::Block => {
                self.end_of(&last.value, last).max(node.span.end)
            }
            _ if node.span.is_empty() => self.after_colon(entry),
            _ => node.span.end,
        }
    }

    fn after_colon(&self, entry: &Entry) -> usize {
        let rest = self.after(entry.key.span.end).trim_start().strip_prefix(':');
        rest.map_or(entry.key.span.end, |rest| self.text.len() - rest.len())
    }

    fn end_of_line(&self, from: usize) -> usize {
        self.after(from).find(['\r', '\n']).map_or(self.text.len(), |length| from + length)
    }

    /// The line end and indentation before an entry in brackets, or a space if it shares a line.
    fn space_before(&self, entry: &Entry) -> &'a str {
        let before = self.before(entry.key.span.start).trim_end_matches([' ', '\t']);
        let start = before.strip_suffix(self.line_end).map(str::len);
        start.and_then(|start| self.text.get(start..entry.key.span.start)).unwrap_or(" ")
    }

    fn before(&self, offset: usize) -> &'a str {
        self.text.get(..offset).unwrap_or_default()
    }

    fn after(&self, offset: usize) -> &'a str {
        self.text.get(offset..).unwrap_or_default()
    }

    fn cut(&mut self, range: Range<usize>, replacement: &str) {
        self.cuts.push((range, replacement.to_owned()));
    }

    /// `None` if two cuts overlap.
    fn apply(mut self) -> Option<String> {
        self.cuts.sort_by_key(|(range, _)| (range.start, range.end));
        let mut result = String::with_capacity(self.text.len());
        let mut done = 0;
        for (range, replacement) in &self.cuts {
            result.extend([self.text.get(done..range.start)?, replacement]);
            done = range.end;
        }
        result.push_str(self.text.get(done..)?);
        Some(result)
    }
}

fn own_entries(node: &Node) -> impl Iterator<Item = &Entry> {
    node.raw_entries().iter().filter(|entry| !entry.inherited)
}

/// Otherwise the mapping is written afresh: no entry would be left to take the layout from, or
/// one that must go is inherited.
fn can_edit_entries(node: &Node, new: &Map<String, Value>) -> bool {
    let is_kept = |entry: &Entry| new.contains_key(entry.name());
    node.raw_entries().iter().all(|entry| !entry.inherited || is_kept(entry))
        && own_entries(node).any(|entry| node.layout == Layout::Block || is_kept(entry))
}

/// JSON that is also YAML, over several lines if `space` starts one.
fn json(value: &Value, space: &str) -> String {
    let text = if space.starts_with(['\r', '\n']) {
        format!("{value:#}").replace('\n', space)
    } else {
        value.to_string()
    };
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if super::json::is_json_only(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

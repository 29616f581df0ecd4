//! From text to documents, within the limits. JSON is read as the YAML that it also is.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};
use itertools::Itertools;

use super::json::{has_comment, looks_like_json, mask_for_yaml, split_json};
use super::node::{Content, Entry, Layout, Node, Typing, holds_secrets};
use super::objects::{BARE_KEY, shown};
use super::syntax_errors::{describe, hint};
use super::{Document, Error, Format, MAX_BYTES, MAX_DEPTH, MAX_DOCUMENTS, MAX_NODES};
use super::{Place, Source};

pub(super) fn parse(source: &Source, text: &str) -> Result<(Format, Vec<Document>), Error> {
    let mut reader = Reader { source, text, documents: Vec::new(), seen: 0, size: Size::default() };
    let is_json = text.trim_start().starts_with('{');
    let json = is_json.then(|| split_json(text));
    if let Some(Ok(ranges)) = json {
        let masked = mask_for_yaml(text);
        let mut lines_before = 0;
        for range in ranges {
            let lines = text.get(range.clone()).unwrap_or_default().matches('\n').count();
            reader.read(Format::Json, &masked, range, lines_before)?;
            lines_before += lines;
        }
        return Ok((Format::Json, reader.documents));
    }
    match (reader.read(Format::Yaml, text, 0..text.len(), 0), json) {
        // As YAML, a `//` comment would become part of the next key.
        (as_yaml, Some(Err((document, error))))
            if looks_like_json(text) && (as_yaml.is_err() || has_comment(text)) =>
        {
            let place = Place { document: Some(document), ..source.place(Some(error.line())) };
            // Skipping values never puts one into serde's message.
            Err(place.error(format_args!("invalid JSON: {error}{}", hint(text, error.line()))))
        }
        (as_yaml, _) => as_yaml.map(|()| (Format::Yaml, reader.documents)),
    }
}

/// Whether the text before a document's content has a line such as `%YAML 1.2`.
pub(super) fn has_directive(prefix: &str) -> bool {
    prefix.split(['\r', '\n']).any(|line| line.trim_start_matches('\u{feff}').starts_with('%'))
}

/// What a tree costs once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

struct Reader<'a> {
    source: &'a Source,
    text: &'a str,
    documents: Vec<Document>,
    /// Documents so far, empty ones included.
    seen: usize,
    size: Size,
}

impl Reader<'_> {
    fn read(
        &mut self,
        format: Format,
        text: &str,
        range: Range<usize>,
        lines_before: usize,
    ) -> Result<(), Error> {
        let options = granit_parser::options! { emit_comments: false };
        let text = text.get(range.clone()).unwrap_or_default();
        let mut builder = Builder {
            format,
            events: Parser::new_from_str_with_options(text, options),
            text: self.text,
            offset: range.start,
            lines_before,
            size: self.size,
            anchors: HashMap::new(),
            deepest: 0,
            repeated: None,
            repeated_in_sealed: None,
        };
        let result = self.read_documents(&mut builder, range);
        self.size = builder.size;
        result.map_err(|problem| self.placed(problem))
    }

    fn placed(&self, Problem(line, problem): Problem) -> Error {
        Place { document: Some(self.seen.max(1)), ..self.source.place(Some(line)) }.error(problem)
    }

    fn read_documents(&mut self, builder: &mut Builder, range: Range<usize>) -> Parsed<()> {
        let first = self.seen;
        let mut previous_end = range.start;
        loop {
            let (marked, span) = match builder.next()? {
                (Event::DocumentStart { explicit, .. }, span) => (explicit, span),
                (Event::StreamEnd { .. }, _) => return Ok(()),
                (Event::DocumentEnd { .. }, span) => {
                    previous_end = builder.range(&span).end;
                    continue;
                }
                _ => continue,
            };
            // What follows a `...` is part of it, if that is a directive or its first indent.
            let marker = builder.range(&span).start;
            let is_directed = self.text.get(previous_end..marker).is_some_and(has_directive);
            let start =
                if marked && self.seen > first && !is_directed { marker } else { previous_end };
            if let Some(previous) = self.documents.last_mut() {
                previous.span.end = previous.span.end.min(start);
            }
            self.seen += 1;
            if self.seen > MAX_DOCUMENTS {
                let problem = format!("over the limit of {MAX_DOCUMENTS} documents");
                return Err(Problem(builder.line(&span), problem));
            }
            let root = builder.root()?;
            if !root.is_null() {
                let span = start..range.end;
                let repeated_key = builder.repeated_in_sealed.take().map(|it| self.placed(it));
                self.documents.push(Document {
                    number: self.seen,
                    root,
                    span,
                    marked,
                    repeated_key,
                });
            }
        }
    }
}

/// A line, and what is wrong on it.
struct Problem(usize, String);
type Parsed<T> = Result<T, Problem>;

struct Anchored {
    node: Node,
    size: Size,
    height: usize,
}

struct Builder<'a> {
    format: Format,
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    offset: usize,
    lines_before: usize,
    size: Size,
    anchors: HashMap<usize, Anchored>,
    deepest: usize,
    /// A key given twice. Charts repeat labels and kubectl lets them, so this is held until the
    /// kind of the object around it is known.
    repeated: Option<Problem>,
    /// The cluster serves such a SealedSecret, so it must stay readable for recovery.
    repeated_in_sealed: Option<Problem>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Parsed<(Event<'a>, Span)> {
        match self.events.next() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => {
                let line = self.lines_before + error.marker().line();
                Err(Problem(line, describe(&error, self.text, line)))
            }
            None => Err(Problem(self.lines_before + 1, "the input ends too early".into())),
        }
    }

    fn line(&self, span: &Span) -> usize {
        self.lines_before + span.start.line()
    }

    fn range(&self, span: &Span) -> Range<usize> {
        let range = span.byte_range().unwrap_or_default();
        self.offset + range.start..self.offset + range.end
    }

    fn root(&mut self) -> Parsed<Node> {
        self.anchors.clear();
        let (event, span) = self.next()?;
        let root = self.node(event, &span, 0)?;
        self.repeated.take().map_or(Ok(root), Err)
    }

    fn charge(&mut self, size: Size, depth: usize, line: usize) -> Parsed<()> {
        self.size.nodes += size.nodes;
        self.size.bytes += size.bytes;
        self.deepest = self.deepest.max(depth);
        let limit = if depth > MAX_DEPTH {
            format!("{MAX_DEPTH} levels of nesting")
        } else if self.size.nodes > MAX_NODES {
            format!("{MAX_NODES} keys and values, counting what aliases repeat")
        } else if self.size.bytes > MAX_BYTES {
            format!("{} MiB, counting what aliases repeat", MAX_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Problem(line, format!("over the limit of {limit}")))
    }

    fn node(&mut self, event: Event<'a>, span: &Span, depth: usize) -> Parsed<Node> {
        let (line, mut range, before) = (self.line(span), self.range(span), self.size);
        let deepest_outside = std::mem::take(&mut self.deepest);
        self.charge(Size { nodes: 1, bytes: 0 }, depth, line)?;
        let (content, layout, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.charge(Size { nodes: 0, bytes: value.len() }, depth, line)?;
                let layout = self.scalar_extent(&value, style, &mut range);
                let value = match self.text.get(range.clone()) {
                    Some(raw) if self.format == Format::Json && !is_plain(style) => {
                        let broken = |_| Problem(line, "invalid JSON: a broken escape".into());
                        serde_json::from_str(raw).map_err(broken)?
                    }
                    _ => value.into(),
                };
                let content = Content::Scalar(value, typing(style, tag.as_deref()));
                (Arc::new(content), layout, anchor_id)
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                let children = self.children(style, &mut range, depth)?;
                let elements = children.into_iter().map(|(node, _)| node).collect();
                (Arc::new(Content::Sequence(elements)), layout(style), anchor_id)
            }
            Event::MappingStart { style, anchor_id, .. } => {
                let repeated_outside = self.repeated.take();
                let children = self.children(style, &mut range, depth)?;
                let entries = self.entries(children)?;
                self.repeated = repeated_outside.or(self.repeated.take());
                (Arc::new(Content::Mapping(entries)), layout(style), anchor_id)
            }
            Event::Alias { anchor_id, .. } if self.anchors.contains_key(&anchor_id) => {
                let Anchored { node, size, height } = &self.anchors[&anchor_id];
                let content = node.content.clone();
                self.charge(*size, depth + height, line)?;
                (content, Layout::Alias, 0)
            }
            _ => return Err(Problem(line, "this alias names no finished anchor".into())),
        };
        let node = Node { content, span: range, line, layout };
        if anchor != 0 {
            let nodes = self.size.nodes - before.nodes;
            let size = Size { nodes, bytes: self.size.bytes - before.bytes };
            let height = self.deepest - depth;
            self.anchors.insert(anchor, Anchored { node: node.clone(), size, height });
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(node)
    }

    /// Narrows `range` to the characters that spell this scalar.
    fn scalar_extent(&self, value: &str, style: ScalarStyle, range: &mut Range<usize>) -> Layout {
        let spelled = self.text.get(range.clone()).unwrap_or_default();
        if matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }) {
            range.end = range.start + spelled.trim_end_matches([' ', '\t', '\r', '\n']).len();
            return Layout::Block;
        }
        if is_plain(style) && (value.is_empty() || (value == "~" && spelled != "~")) {
            range.end = range.start;
        }
        Layout::Inline
    }

    /// A collection's nodes with their columns. Moves the end of `range` to the collection's.
    fn children(
        &mut self,
        style: StructureStyle,
        range: &mut Range<usize>,
        depth: usize,
    ) -> Parsed<Vec<(Node, usize)>> {
        let mut children = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                if layout(style) == Layout::Inline {
                    range.end = self.range(&span).start + 1;
                }
                return Ok(children);
            }
            let child = self.node(event, &span, depth + 1)?;
            if !child.span.is_empty() {
                range.end = child.span.end;
            }
            children.push((child, span.indent.unwrap_or(span.start.col())));
        }
    }

    fn entries(&mut self, children: Vec<(Node, usize)>) -> Parsed<Vec<Entry>> {
        let mut entries = Vec::with_capacity(children.len() / 2);
        for ((key, column), (value, _)) in children.into_iter().tuples() {
            match &*key.content {
                Content::Scalar(text, Typing::Inferred) if &**text == "<<" => {
                    entries.extend(inherited(&value)?);
                }
                Content::Scalar(..) => {
                    let after = self.text.get(key.span.end..).unwrap_or_default();
                    let bare = value.is_null() && !after.trim_start().starts_with(':');
                    entries.push(Entry { key, column, value, inherited: false, bare });
                }
                _ => {
                    let problem = "a key must be text; is this a template that was not rendered?";
                    return Err(Problem(key.line, problem.into()));
                }
            }
        }
        let field = |name| entries.iter().find(|entry| entry.name() == name)?.value.text();
        let kind = field("apiVersion").and(field("kind"));
        let mut own = HashSet::new();
        let mut keep = vec![true; entries.len()];
        for (entry, keep) in entries.iter().zip(&mut keep).rev().filter(|(e, _)| !e.inherited) {
            *keep = own.insert(entry.name());
        }
        for (entry, keep) in entries.iter().zip(&mut keep).filter(|(e, _)| e.inherited) {
            *keep = own.insert(entry.name());
        }
        let twice = entries.iter().zip(&keep).find(|(entry, keep)| !**keep && !entry.inherited);
        let twice = twice.map(|(entry, _)| given_twice(entry, &entries));
        match (kind, twice) {
            (Some(_), Some(problem)) => return Err(problem),
            (Some("SealedSecret"), None) => {
                self.repeated_in_sealed = self.repeated_in_sealed.take().or(self.repeated.take());
            }
            (Some(kind), None) if holds_secrets(kind) => {
                self.repeated.take().map_or(Ok(()), Err)?
            }
            (Some(_), None) => self.repeated = None,
            (None, twice) => self.repeated = self.repeated.take().or(twice),
        }
        Ok(entries.into_iter().zip(keep).filter_map(|(e, keep)| keep.then_some(e)).collect())
    }
}

fn given_twice(first: &Entry, entries: &[Entry]) -> Problem {
    let name = first.name();
    let last = entries.iter().rfind(|entry| entry.name() == name).unwrap_or(first);
    if first.bare || last.bare {
        return Problem(last.key.line, BARE_KEY.into());
    }
    let hint = if matches!(name, "apiVersion" | "kind") { "; is a `---` missing?" } else { "" };
    let problem = format!("{} is given twice, first on line {}{hint}", shown(name), first.key.line);
    Problem(last.key.line, problem)
}

/// The entries that `<<: value` brings in, in order of precedence.
fn inherited(value: &Node) -> Parsed<impl Iterator<Item = Entry>> {
    let parents = if value.is_mapping() { std::slice::from_ref(value) } else { value.elements() };
    if parents.is_empty() || !parents.iter().all(Node::is_mapping) {
        return Err(Problem(value.line, "`<<` takes a mapping or a list of them".into()));
    }
    let entries = parents.iter().flat_map(Node::raw_entries);
    Ok(entries.map(|entry| Entry { inherited: true, ..entry.clone() }))
}

fn layout(style: StructureStyle) -> Layout {
    if style == StructureStyle::Flow { Layout::Inline } else { Layout::Block }
}

fn is_plain(style: ScalarStyle) -> bool {
    matches!(style, ScalarStyle::Plain { .. })
}

fn typing(style: ScalarStyle, tag: Option<&Tag>) -> Typing {
    match tag.map(Tag::core_suffix) {
        None if is_plain(style) => Typing::Inferred,
        None | Some(Some("str")) => Typing::Text,
        Some(Some("int" | "float" | "bool" | "null")) => Typing::Inferred,
        Some(_) => Typing::Tagged,
    }
}

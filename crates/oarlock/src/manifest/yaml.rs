//! Builds [`Node`]s from a YAML parser's events: anchors, merge keys and duplicate keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use oarlock_core::names::clip;
use serde_json::Value;
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Content, Fault, Node, scalar};

/// Everything that walks a document is recursive.
const DEPTH_LIMIT: usize = 100;
/// Roughly the bytes that a file's nodes may take. A few lines of aliases to aliases would fill any memory.
const WEIGHT_LIMIT: usize = 128 << 20;

#[derive(Default)]
pub struct Reader {
    pub documents: Vec<Node>,
    pub faults: Vec<Fault>,
    weight: usize,
}

impl Reader {
    /// Reads up to the first fault that leaves the rest unclear.
    pub fn read(&mut self, text: &str, lines_before: usize) {
        let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
        let parser = Parser::new_from_str_with_options(text, options);
        let mut stream = Stream { text, parser, lines_before, anchors: HashMap::new(), reader: self };
        if let Err(fault) = stream.documents() {
            self.faults.push(fault);
        }
    }

    /// Counts one node against the limits.
    fn charge(&mut self, node: &Node, line: usize, depth: usize) -> Result<(), Fault> {
        self.weight += size_of::<Node>()
            + match &node.content {
                Content::Scalar { value, written } => value.as_str().unwrap_or(written).len(),
                Content::List(_) => 0,
                Content::Map(fields) => fields.keys().map(String::len).sum(),
            };
        if self.weight > WEIGHT_LIMIT {
            let message = format!("with its aliases written out, the file takes over {} MiB", WEIGHT_LIMIT >> 20);
            return Err(Fault::at(line, message, "use fewer aliases, or split the file"));
        }
        within_depth(line, depth)
    }

    /// A copy for an anchor or an alias on `line`.
    fn copy(&mut self, node: &Node, line: usize, depth: usize) -> Result<Node, Fault> {
        self.charge(node, line, depth)?;
        let mut child = |child| self.copy(child, line, depth + 1);
        let content = match &node.content {
            Content::List(items) => Content::List(items.iter().map(child).collect::<Result<_, _>>()?),
            Content::Map(fields) => {
                let fields = fields.iter().map(|(key, field)| Ok((key.clone(), child(field)?)));
                Content::Map(fields.collect::<Result<_, _>>()?)
            }
            scalar => scalar.clone(),
        };
        Ok(Node { line: node.line, content })
    }
}

fn within_depth(line: usize, depth: usize) -> Result<(), Fault> {
    if depth > DEPTH_LIMIT {
        return Err(Fault::at(line, format!("it is nested more than {DEPTH_LIMIT} levels deep"), "nest it less"));
    }
    Ok(())
}

struct Stream<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    anchors: HashMap<usize, Node>,
    reader: &'a mut Reader,
}

impl<'a> Stream<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Fault> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line())),
            None => Ok((Event::StreamEnd, self.lines_before)),
            Some(Err(error)) => Err(Fault::at(
                self.lines_before + error.marker().line(),
                format!("this is not valid YAML: {}, at column {}", error.info(), error.marker().col() + 1),
                syntax_hint(self.text, error.marker().line()),
            )),
        }
    }

    fn documents(&mut self) -> Result<(), Fault> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentStart(..), _) => {
                    let document = self.node(0)?;
                    // A document counts only once its end is seen: one that a fault cuts short seems to lack fields.
                    self.next()?;
                    self.reader.documents.extend(document);
                    self.anchors.clear();
                }
                _ => {}
            }
        }
    }

    /// The next node, or `None` at the end of the collection.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Fault> {
        let (event, line) = self.next()?;
        within_depth(line, depth)?;
        let (content, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => (scalar(&text, style, tag.as_deref(), line)?, anchor),
            Event::SequenceStart(_, anchor, _) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Content::List(items.collect::<Result<_, _>>()?), anchor)
            }
            Event::MappingStart(_, anchor, _) => (Content::Map(self.fields(depth + 1)?), anchor),
            Event::Alias(anchor) => {
                let cycle = || Fault::at(line, "this alias stands inside its own anchor", "refer to a finished value");
                let original = self.anchors.get(&anchor).ok_or_else(cycle)?;
                return Ok(Some(Node { line, ..self.reader.copy(original, line, depth)? }));
            }
            _ => return Ok(None),
        };
        let node = Node { line, content };
        self.reader.charge(&node, line, depth)?;
        if anchor != 0 {
            self.anchors.insert(anchor, self.reader.copy(&node, line, depth)?);
        }
        Ok(Some(node))
    }

    fn fields(&mut self, depth: usize) -> Result<BTreeMap<String, Node>, Fault> {
        let (mut fields, mut own_keys) = (BTreeMap::new(), BTreeSet::new());
        while let Some(key) = self.node(depth)? {
            let Some(value) = self.node(depth)? else { break };
            let name = match &key.content {
                // For kubectl a merge overrides the keys above it, though the YAML standard says otherwise.
                Content::Scalar { written, .. } if written == "<<" => {
                    merge(&mut fields, value, key.line)?;
                    continue;
                }
                Content::Scalar { value: Value::String(name), .. } => name.clone(),
                Content::Scalar { value, .. } if !value.is_null() => value.to_string(),
                _ => {
                    let hint = "use a string; if this is a template's `{{ … }}`, fill the template in first";
                    return Err(Fault::at(key.line, format!("this key is {}", key.describe()), hint));
                }
            };
            let earlier = fields.insert(name.clone(), Node { line: key.line, ..value });
            if let (false, Some(earlier)) = (own_keys.insert(name.clone()), earlier) {
                let message = format!("the key {:?} repeats that of line {}", clip(&name, 80), earlier.line);
                let hint = "keep one of the two, or put `---` between two objects: kubectl uses only the last";
                self.reader.faults.push(Fault::at(key.line, message, hint));
            }
        }
        Ok(fields)
    }
}

/// The parser notices many slips only a line or two later.
fn syntax_hint(text: &str, line: usize) -> &'static str {
    let slips = [
        ("```", "remove the Markdown fence around it"),
        ("\u{a0}", "replace the no-break space (U+00A0) here or just above with a plain one"),
        ("{{", "if `{{ … }}` belongs to a template, fill it in first; otherwise put the value in quotes"),
        (" // ", "remove the `//` comment"),
    ];
    let near: Vec<_> = text.lines().take(line).skip(line.saturating_sub(3)).map(|line| format!(" {line}")).collect();
    let slip = slips.into_iter().find(|(sign, _)| near.iter().any(|line| line.contains(sign)));
    let usual = "indent with spaces, and quote a value that holds `: ` or starts with a sign such as `*` or `@`";
    slip.map_or(usual, |(_, hint)| hint)
}

fn merge(fields: &mut BTreeMap<String, Node>, source: Node, line: usize) -> Result<(), Fault> {
    let sources = match source.content {
        Content::List(sources) => sources,
        _ => vec![source],
    };
    for source in sources.into_iter().rev() {
        match source.content {
            Content::Map(merged) => fields.extend(merged),
            _ => return Err(Fault::at(line, format!("`<<` merges {}", source.describe()), "give it a map")),
        }
    }
    Ok(())
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, line: usize) -> Result<Content, Fault> {
    let is_word = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null")),
        None => style == ScalarStyle::Plain,
    };
    let refuse = || Fault::at(line, format!("{text} is a number that JSON can't hold"), "put it in quotes");
    let value = if is_word { scalar::resolve(text).ok_or_else(refuse)? } else { text.into() };
    let is_special = is_word && (!value.is_string() || text == "<<");
    Ok(Content::Scalar { value, written: if is_special { text.to_owned() } else { String::new() } })
}

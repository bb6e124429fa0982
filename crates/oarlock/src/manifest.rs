//! Reads manifests as kubectl does, and remembers the line of every field.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::IgnoredAny;

mod node;
mod scalar;
mod yaml;

pub use node::{Content, Node};

/// The API server takes no object of more than 3 MiB, but a file may hold many.
const SIZE_LIMIT_MIB: u64 = 16;

/// What keeps a file, or a part of it, from being read.
#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    pub line: Option<usize>,
    pub message: String,
    pub hint: String,
}

impl Fault {
    fn at(line: impl Into<Option<usize>>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { line: line.into(), message: message.into(), hint: hint.into() }
    }
}

#[derive(Debug, Default)]
pub struct Manifests {
    /// Each document that is not empty. A List has given way to its items.
    pub objects: Vec<Node>,
    pub faults: Vec<Fault>,
}

impl Manifests {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Self {
        match read_bytes(path).and_then(|bytes| decode(&bytes)) {
            Ok(text) => Self::parse(&text),
            Err(fault) => Self { objects: Vec::new(), faults: vec![fault] },
        }
    }

    pub fn parse(text: &str) -> Self {
        let mut reader = yaml::Reader::default();
        let mut lines_before = 0;
        for piece in json_pieces(text).unwrap_or_else(|| vec![text]) {
            reader.read(piece, lines_before);
            lines_before += piece.matches('\n').count();
        }
        let mut manifests = Self { objects: Vec::new(), faults: reader.faults };
        reader.documents.into_iter().for_each(|document| manifests.add(document));
        manifests
    }

    fn add(&mut self, mut node: Node) {
        let is_list = node.text_of("kind").ends_with("List") && node.field("items").is_some();
        let items = match &mut node.content {
            Content::Map(fields) if is_list => fields.remove("items"),
            _ => None,
        };
        match items {
            Some(Node { content: Content::List(items), .. }) => items.into_iter().for_each(|item| self.add(item)),
            Some(other) => {
                let message = format!("`items` is {}, but must be a list", other.describe());
                self.faults.push(Fault::at(other.line, message, "start each object with `- `"));
            }
            None if node.is_null() => {}
            None => self.objects.push(node),
        }
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, Fault> {
    let limit = SIZE_LIMIT_MIB << 20;
    let mut bytes = Vec::new();
    let outcome = if path == "-" {
        io::stdin().take(limit + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
    };
    match outcome {
        Ok(size) if size as u64 <= limit => Ok(bytes),
        Ok(_) => Err(Fault::at(None, format!("it is larger than {SIZE_LIMIT_MIB} MiB"), "split it into smaller files")),
        Err(_) if path.is_dir() => Err(Fault::at(None, "it is a folder", "name the files in it, as with `*.yaml`")),
        Err(error) => {
            Err(Fault::at(None, format!("cannot read it: {error}"), "name a file, or `-` for standard input"))
        }
    }
}

/// UTF-8, or UTF-16 behind a byte order mark, which is what Windows PowerShell's `>` writes.
fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let refuse = |readable: &str| {
        Fault::at(readable.matches('\n').count() + 1, "this line is not text in UTF-8", "save the file as UTF-8")
    };
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = bytes.as_chunks().0.iter().copied().map(unit);
        char::decode_utf16(units).map(|c| c.unwrap_or('\0')).collect()
    };
    let text: String = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => text.to_owned(),
            Err(error) => return Err(refuse(&String::from_utf8_lossy(&rest[..error.valid_up_to()]))),
        },
    };
    match text.split_once('\0') {
        Some((readable, _)) => Err(refuse(readable)),
        None => Ok(text),
    }
}

/// JSON is YAML, except that its objects may follow one another with no `---`. `None` if `text` is not such JSON.
fn json_pieces(text: &str) -> Option<Vec<&str>> {
    text.trim_start().strip_prefix('{')?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut start) = (Vec::new(), 0);
    while stream.next().transpose().ok()?.is_some() {
        pieces.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    Some(pieces)
}

#[cfg(test)]
mod tests;

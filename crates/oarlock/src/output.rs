//! What commands print: data on standard output, remarks on standard error.

use std::io::{self, Write};

use anyhow::Context;

mod yaml;

pub use yaml::yaml_documents;

/// A reader that has seen enough, as `head` does, is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

pub fn remark(text: &str) {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(lines.join("\n").as_bytes());
}

/// Whether a terminal or a YAML reader would act on this character instead of showing it.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// One line of somebody else's text, with its escape codes and line breaks spelled out.
pub fn printable(line: &str) -> String {
    line.chars().map(|c| if is_invisible(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Spells out what JSON may leave raw inside its strings. YAML reads the same escapes.
fn escape_invisible(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_invisible(c) && c != '\n' {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

pub fn json_document(document: &serde_json::Value) -> String {
    escape_invisible(&format!("{document:#}\n"))
}

//! Writes YAML that means the same to every reader.
//!
//! kubectl reads YAML 1.1, where a bare `yes`, `1e3` or `0755` is no string. So a string goes without quotes only
//! if it plainly is one.

use serde_json::Value;

use super::{escape_invisible, is_invisible};

pub fn yaml_documents(documents: &[Value]) -> String {
    let mut yaml = String::new();
    for document in documents {
        if !yaml.is_empty() {
            yaml.push_str("---\n");
        }
        write(&mut yaml, document, 0);
    }
    yaml
}

/// Writes `value` from the cursor to the end of its last line. Its later lines start at column `indent`.
fn write(yaml: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (position, (key, field)) in fields.iter().enumerate() {
                yaml.extend([if position == 0 { "" } else { &margin }, &scalar(key), ":"]);
                let (gap, indent) = match field {
                    Value::Object(inner) if !inner.is_empty() => (format!("\n{margin}  "), indent + 2),
                    Value::Array(inner) if !inner.is_empty() => (format!("\n{margin}"), indent),
                    _ => (" ".to_owned(), indent + 2),
                };
                yaml.push_str(&gap);
                write(yaml, field, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                yaml.extend([if position == 0 { "" } else { &margin }, "- "]);
                write(yaml, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_a_block(text) => {
            yaml.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                yaml.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
            }
        }
        Value::String(text) => yaml.extend([&scalar(text), "\n"]),
        other => yaml.extend([&other.to_string(), "\n"]),
    }
}

/// Whether `text` has several lines, and needs none of a literal block's indicators for odd white space.
fn fits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with(' '))
        && text.chars().all(|c| c == '\n' || !is_invisible(c))
}

fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:,=@()'`".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_plain { text.to_owned() } else { escape_invisible(&Value::from(text).to_string()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_that_could_be_read_as_something_else_are_quoted() {
        for text in ["yes", "N", "Off", "null", "~", "", "1e3", "0755", "1_000", ".inf", "2026-01-01", "a: b", "<<"] {
            assert_eq!(scalar(text), format!("\"{text}\""));
        }
        assert_eq!(scalar("local:///opt/a.jar"), "local:///opt/a.jar");
        assert_eq!(scalar("a\u{1b}[0m\u{9b}\u{2028}é"), r#""a\u001b[0m\u009b\u2028é""#);
    }

    #[test]
    fn collections_nest_as_kubectl_prints_them() {
        let document = json!({"a": [{"b": 1, "c": [[true], []]}, "x\n\n z\n"], "d": {"e": {}, "f": "g\nh"}});
        let expected = "a:\n- b: 1\n  c:\n  - - true\n  - []\n- |\n  x\n\n   z\nd:\n  e: {}\n  f: |-\n    g\n    h\n";
        assert_eq!(yaml_documents(&[document, json!({"i": null})]), format!("{expected}---\ni: null\n"));
    }
}

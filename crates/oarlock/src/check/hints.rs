//! The fix for each way in which a value can miss its schema.

use oarlock_core::names::clip;
use oarlock_core::object::{items, text};
use serde_json::Value;

use crate::manifest::{Content, Node};

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |word: &str| clip(word, 100).to_lowercase().replace(['_', '-'], "");
    let word = fold(word);
    let distances = candidates.into_iter().map(|candidate| (strsim::osa_distance(&word, &fold(candidate)), candidate));
    distances.min().filter(|(distance, _)| *distance <= (word.len() / 3).clamp(1, 4)).map(|(_, candidate)| candidate)
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, field)| (name.as_str(), field))
}

pub fn closest_field<'a>(name: &str, parent: &'a Value) -> Option<&'a str> {
    closest(name, properties(parent).map(|(known, _)| known))
}

pub fn for_unknown(name: &str, parent: &Value) -> String {
    let holders = properties(parent).filter(|(_, field)| field["properties"].get(name).is_some());
    let holders: Vec<_> = holders.map(|(holder, _)| format!("`{holder}`")).collect();
    let known: Vec<_> = properties(parent).map(|(known, _)| known).collect();
    match closest_field(name, parent) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if !holders.is_empty() => format!("move it under {}", holders.join(" or ")),
        None if (1..=12).contains(&known.len()) => format!("remove it, or use one of: {}", known.join(", ")),
        None => "remove it, or check its indentation".to_owned(),
    }
}

pub fn for_missing(name: &str, schema: &Value) -> String {
    match text(&schema["type"]) {
        _ if schema["enum"].is_array() => format!("add `{name}` with one of {}", choices(items(&schema["enum"]))),
        "object" if schema["required"].is_null() => format!("add `{name}: {{}}`, or its fields"),
        _ => format!("add `{name}` with {}", type_name(schema)),
    }
}

pub fn for_enum(word: &str, allowed: &[Value]) -> String {
    match closest(word, allowed.iter().map(text)).filter(|_| word.len() > 1) {
        Some(meant) => format!("did you mean {meant:?}? Use one of {}", choices(allowed)),
        None => format!("use one of {}", choices(allowed)),
    }
}

fn choices(allowed: &[Value]) -> String {
    allowed.iter().filter(|choice| *choice != "").map(Value::to_string).collect::<Vec<_>>().join(", ")
}

pub fn type_name(schema: &Value) -> &'static str {
    match text(&schema["type"]) {
        "object" => "a map",
        "array" => "a list",
        "string" => "a string",
        "integer" => "a whole number",
        "number" => "a number",
        "boolean" => "true or false",
        _ => "a string or a whole number",
    }
}

pub fn for_type(node: &Node, schema: &Value) -> String {
    let Content::Scalar { value, written } = &node.content else {
        return match (&node.content, text(&schema["type"])) {
            (Content::Map(_), "array") => format!("start each item with `- `, as in `- {}`", sample(&schema["items"])),
            (Content::List(_), "object") => format!("write `{}` on each line, with no `- `", sample(schema)),
            (Content::Map(_), "string") => "if it is text that holds `: ` or braces, put it in quotes".to_owned(),
            _ => "write a single value".to_owned(),
        };
    };
    let (word, written) = (clip(text(value), 80), clip(written, 80));
    match text(&schema["type"]) {
        _ if value.is_null() => "give it a value, or remove it".to_owned(),
        "object" => {
            let entry = word.split_once(['=', ':']).filter(|_| schema.get("additionalProperties").is_some());
            let entry = entry.map_or_else(|| sample(schema), |(key, value)| format!("{key}: {:?}", value.trim()));
            format!("write `{entry}` on a line of its own, indented")
        }
        "array" if schema["items"]["type"] == "string" => format!("write `[{:?}]`", format!("{word}{written}")),
        "array" => format!("start each item with `- `, as in `- {}`", sample(&schema["items"])),
        "string" | "" => format!("put it in quotes: \"{written}\""),
        "boolean" if word.parse::<bool>().is_ok() => format!("write {word} without quotes"),
        "boolean" => "write `true` or `false`".to_owned(),
        _ if word.parse::<i64>().is_ok() => format!("write {word} without quotes"),
        _ => "write digits only, such as `2`".to_owned(),
    }
}

/// How a value of this schema starts.
fn sample(schema: &Value) -> String {
    match schema["required"][0].as_str().or_else(|| Some(properties(schema).next()?.0)) {
        Some(field) => format!("{field}: …"),
        None if schema["type"] == "object" => "key: value".to_owned(),
        None => "value".to_owned(),
    }
}

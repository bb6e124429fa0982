//! JSON that knows where in its file it stands.

use std::collections::BTreeMap;

use oarlock_core::FieldPath;
use oarlock_core::names::clip;
use oarlock_core::problem::Segment;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// From 1. For a field, the line of its key.
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Scalar {
        value: Value,
        /// How it was spelled, if it is no string: `yes` and `0755` read as `true` and `493`.
        written: String,
    },
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar { value: Value::Null, .. })
    }

    /// A field that is there and not null.
    pub fn field(&self, name: &str) -> Option<&Self> {
        match &self.content {
            Content::Map(fields) => fields.get(name).filter(|field| !field.is_null()),
            _ => None,
        }
    }

    /// The string in a field, or the empty one.
    pub fn text_of(&self, name: &str) -> &str {
        match self.field(name).map(|field| &field.content) {
            Some(Content::Scalar { value: Value::String(text), .. }) => text,
            _ => "",
        }
    }

    /// The line of a field or, if it is absent, of the nearest one around it.
    pub fn line_of(&self, path: &FieldPath) -> usize {
        let mut node = self;
        for segment in &path.0 {
            let child = match (segment, &node.content) {
                (Segment::Key(key), Content::Map(fields)) => fields.get(key),
                (Segment::Index(index), Content::List(items)) => items.get(*index),
                _ => None,
            };
            let Some(child) = child else { break };
            node = child;
        }
        node.line
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar { value, .. } => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => fields.iter().map(|(key, field)| (key.clone(), field.to_json())).collect(),
        }
    }

    /// Completes "it is".
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Scalar { value: Value::Null, .. } => "empty".to_owned(),
            Content::Scalar { value: Value::Bool(_), written } => format!("the boolean {written}"),
            Content::Scalar { value: Value::String(text), .. } => format!("the string {:?}", clip(text, 80)),
            Content::Scalar { written, .. } => format!("the number {}", clip(written, 80)),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
        }
    }
}

//! What is wrong with a manifest: the field, the value and the fix.

use std::fmt;

use crate::{Conditions, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

/// A field, from the root of its object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    /// One step down. The key may hold dots, as those of `sparkConf` do.
    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.with(Segment::Key(key.to_owned()))
    }

    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        self.with(Segment::Index(index))
    }

    fn with(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }
}

/// From dotted field names, such as `spec.driver.memory`.
impl From<&str> for FieldPath {
    fn from(dotted: &str) -> Self {
        Self(dotted.split('.').map(|key| Segment::Key(key.to_owned())).collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        for (depth, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Key(key) if !is_plain(key) => write!(f, "[{key:?}]")?,
                Segment::Key(key) if depth == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The workload runs, but this field does not do what it seems to say.
    Warning,
    /// The workload is refused.
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub field: FieldPath,
    /// Completes a sentence that starts with the field, and gives the value: `is "1.5g", which is not a size`.
    pub message: String,
    /// The fix, as an order: `write "1536m"`.
    pub hint: String,
}

impl Problem {
    pub fn error(field: impl Into<FieldPath>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { severity: Severity::Error, field: field.into(), message: message.into(), hint: hint.into() }
    }

    pub fn warning(field: impl Into<FieldPath>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(field, message, hint) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// On one line, as a status shows it.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {} (hint: {})", self.field, self.message, self.hint)
    }
}

/// All the problems of one severity as one message, if there are any.
pub fn summary(problems: &[Problem], severity: Severity) -> Option<String> {
    let lines: Vec<_> =
        problems.iter().filter(|problem| problem.severity == severity).map(Problem::to_string).collect();
    (!lines.is_empty()).then(|| lines.join("; "))
}

pub const FIELDS_IGNORED: &str = "FieldsIgnored";

/// Keeps a condition for as long as some field can't do what it says.
pub fn show_warnings(conditions: &mut Conditions, problems: &[Problem], now: Timestamp) {
    match summary(problems, Severity::Warning) {
        Some(warnings) => conditions.set(FIELDS_IGNORED, true, "NoEffect", &warnings, now),
        None => conditions.remove(FIELDS_IGNORED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_quote_keys_that_are_not_plain() {
        assert_eq!(FieldPath::from("spec.volumes").index(2).key("name").to_string(), "spec.volumes[2].name");
        assert_eq!(FieldPath::from("spec.sparkConf").key("a.b\n").to_string(), r#"spec.sparkConf["a.b\n"]"#);
    }
}

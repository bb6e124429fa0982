//! Label selectors, as `kubectl -l` takes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::names::{is_label_value, is_qualified_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    label: String,
    /// `None` stands for any value.
    values: Option<Vec<String>>,
    negated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a label selector; write terms such as `team=data`, `tier in (a,b)` or `!legacy`, between commas")]
pub struct NotASelector(String);

impl Selector {
    pub fn equals(label: &str, value: &str) -> Self {
        let term = Term { label: label.to_owned(), values: Some(vec![value.to_owned()]), negated: false };
        Self { text: format!("{label}={value}"), terms: vec![term] }
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.terms.iter().all(|term| {
            let is_wanted = |value: &String| term.values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(&term.label).is_some_and(is_wanted) != term.negated
        })
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (label, rest) = text.split_at(text.find([' ', '!', '=']).unwrap_or(text.len()));
        let (label, values, negated) = match rest.trim_start() {
            "" => (label, None, false),
            rest if label.is_empty() => (rest.strip_prefix('!')?.trim_start(), None, true),
            rest => {
                let operators = [("!=", true), ("==", false), ("=", false), ("notin", true), ("in", false)];
                let (operator, negated) = operators.into_iter().find(|(operator, _)| rest.starts_with(operator))?;
                let operand = rest[operator.len()..].trim_start();
                let list =
                    if operator.ends_with('=') { operand } else { operand.strip_prefix('(')?.strip_suffix(')')? };
                (label, Some(list.split(',').map(|value| value.trim().to_owned()).collect::<Vec<_>>()), negated)
            }
        };
        let is_valid = is_qualified_name(label) && values.iter().flatten().all(|value| is_label_value(value));
        is_valid.then(|| Self { label: label.to_owned(), values, negated })
    }
}

impl FromStr for Selector {
    type Err = NotASelector;

    fn from_str(text: &str) -> Result<Self, NotASelector> {
        let mut in_list = false;
        let ends_term = |c: char| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        };
        let terms = text.split(ends_term).map(Term::parse).collect::<Option<_>>();
        terms.map(|terms| Self { text: text.to_owned(), terms }).ok_or_else(|| NotASelector(text.to_owned()))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_selects() {
        let labels = BTreeMap::from([("team".to_owned(), "data".to_owned())]);
        let matching =
            ["team", "team=data", "team == data", "team!=web", "!tier", "team in (web, data),tier notin (a)"];
        let others = ["tier", "team=web", "team!=data", "!team", "team notin (data)", "team,tier in (a,b)"];
        for (texts, expected) in [(matching, true), (others, false)] {
            for text in texts {
                assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), expected, "{text}");
            }
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["", "a,", "=b", "a in b", "a in (b", "a b", "a=b c", "!a=b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}

//! Label and node selectors, as objects spell them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::{items, text, texts};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
    /// An operator or a number that can't be read selects nothing, which never places a pod wrongly.
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    test: Test,
}

impl Requirement {
    fn decode(expression: &Value) -> Self {
        let values = texts(&expression["values"]);
        let bound = if let [only] = &values[..] { only.parse().ok() } else { None };
        let test = match text(&expression["operator"]) {
            "In" => Test::In(values),
            "NotIn" => Test::NotIn(values),
            "Exists" => Test::Exists,
            "DoesNotExist" => Test::DoesNotExist,
            "Gt" => bound.map_or(Test::Never, Test::Above),
            "Lt" => bound.map_or(Test::Never, Test::Below),
            _ => Test::Never,
        };
        Self { key: text(&expression["key"]).to_owned(), test }
    }

    fn admits(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[String]| values.iter().any(|listed| Some(listed.as_str()) == value);
        let number = || value?.parse::<i64>().ok();
        match &self.test {
            Test::In(values) => is_among(values),
            Test::NotIn(values) => !is_among(values),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
            Test::Never => false,
        }
    }
}

/// Requirements that must all hold. The default has none, and selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector(Vec<Requirement>);

impl LabelSelector {
    /// From `matchLabels` and `matchExpressions`. As in Kubernetes, `{}` selects everything and null nothing.
    pub fn decode(selector: &Value) -> Self {
        if selector.is_null() {
            return Self(vec![Requirement { key: String::new(), test: Test::Never }]);
        }
        let mut all = Self::equal_to(&selector["matchLabels"]);
        all.0.extend(items(&selector["matchExpressions"]).iter().map(Requirement::decode));
        all
    }

    /// From a plain map, such as a `nodeSelector`.
    pub fn equal_to(map: &Value) -> Self {
        let equals =
            |(key, value): (&String, _)| Requirement { key: key.clone(), test: Test::In(vec![text(value).to_owned()]) };
        Self(map.as_object().into_iter().flatten().map(equals).collect())
    }

    /// Adds `key in (value)`, or `notin`. The API server does the same when it creates a pod, with the value of
    /// that moment, so a key that the selector tests this way already is left alone.
    pub(crate) fn narrow(&mut self, key: &str, value: &str, is_wanted: bool) {
        let is_merged = |known: &Requirement| match &known.test {
            Test::In(values) => is_wanted && values.len() == 1,
            Test::NotIn(values) => !is_wanted && values.len() == 1,
            _ => false,
        };
        if !self.0.iter().any(|known| known.key == key && is_merged(known)) {
            let test = if is_wanted { Test::In } else { Test::NotIn };
            self.0.push(Requirement { key: key.to_owned(), test: test(vec![value.to_owned()]) });
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.admits(labels.get(&requirement.key).map(String::as_str)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The labels that whatever matches must have. An index can narrow a search by any of them.
    pub fn fixed_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|requirement| match &requirement.test {
            Test::In(values) if values.len() == 1 => Some((&*requirement.key, &*values[0])),
            _ => None,
        })
    }
}

/// One entry of `nodeSelectorTerms`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    labels: LabelSelector,
    /// The API allows no field but `metadata.name`.
    name: Vec<Requirement>,
}

impl NodeTerm {
    pub fn decode(term: &Value) -> Self {
        let requirements = |field: &str| items(&term[field]).iter().map(Requirement::decode).collect();
        Self { labels: LabelSelector(requirements("matchExpressions")), name: requirements("matchFields") }
    }

    /// An empty term matches no node.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.labels.is_empty() && self.name.is_empty())
            && self.labels.matches(labels)
            && self.name.iter().all(|requirement| requirement.admits(Some(name)))
    }
}

/// Terms of which one must match. Where there is no selector at all, every node does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelector(Option<Vec<NodeTerm>>);

impl NodeSelector {
    pub fn decode(selector: &Value) -> Self {
        Self(selector.is_object().then(|| items(&selector["nodeSelectorTerms"]).iter().map(NodeTerm::decode).collect()))
    }

    /// From a StorageClass's `allowedTopologies`.
    pub fn from_topologies(terms: &Value) -> Self {
        let one_of = |expression: &Value| Requirement {
            key: text(&expression["key"]).to_owned(),
            test: Test::In(texts(&expression["values"])),
        };
        let term = |term: &Value| NodeTerm {
            labels: LabelSelector(items(&term["matchLabelExpressions"]).iter().map(one_of).collect()),
            name: Vec::new(),
        };
        Self((!items(terms).is_empty()).then(|| items(terms).iter().map(term).collect()))
    }

    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.0.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
    }
}

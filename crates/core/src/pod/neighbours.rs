//! What a pod asks of the pods around it: affinity, anti-affinity and spread.

use serde_json::Value;

use super::node_rules::{PREFERRED, REQUIRED, weight};
use crate::matching::{LabelSelector, Labels};
use crate::object::{Meta, items, text, texts};

/// Selects pods by their namespace and labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSelector {
    pub labels: LabelSelector,
    namespaces: Vec<String>,
    /// Selects namespaces besides those that are named.
    namespace_labels: Option<LabelSelector>,
}

impl PodSelector {
    /// From an affinity term or a spread constraint of `pod`.
    fn decode(term: &Value, pod: &Value) -> Self {
        let mut labels = LabelSelector::decode(&term["labelSelector"]);
        for (field, is_wanted) in [("matchLabelKeys", true), ("mismatchLabelKeys", false)] {
            for key in items(&term[field]).iter().map(text) {
                if let Some(value) = pod["metadata"]["labels"][key].as_str() {
                    labels.narrow(key, value, is_wanted);
                }
            }
        }
        let namespace_labels =
            term.get("namespaceSelector").filter(|found| found.is_object()).map(LabelSelector::decode);
        let mut namespaces = texts(&term["namespaces"]);
        if namespaces.is_empty() && namespace_labels.is_none() {
            namespaces.push(text(&pod["metadata"]["namespace"]).to_owned());
        }
        Self { labels, namespaces, namespace_labels }
    }

    /// `labels_of` gives the labels of a namespace.
    pub fn matches<'a>(&self, pod: &Meta, labels_of: impl FnOnce(&str) -> &'a Labels) -> bool {
        let namespace = &*pod.key.namespace;
        self.labels.matches(&pod.labels)
            && (self.namespaces.iter().any(|named| named == namespace)
                || self.namespace_labels.as_ref().is_some_and(|selector| selector.matches(labels_of(namespace))))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pull {
    Together,
    Apart,
    /// A weight, which is negative for anti-affinity.
    Preferred(i16),
}

/// One term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub pull: Pull,
    pub pods: PodSelector,
    pub topology_key: String,
}

impl PodTerm {
    pub(super) fn all(pod: &Value) -> Vec<Self> {
        let term = |pull, term: &Value| Self {
            pull,
            pods: PodSelector::decode(term, pod),
            topology_key: text(&term["topologyKey"]).to_owned(),
        };
        let mut terms = Vec::new();
        for (field, pull, sign) in [("podAffinity", Pull::Together, 1), ("podAntiAffinity", Pull::Apart, -1)] {
            let affinity = &pod["spec"]["affinity"][field];
            let preferred = |entry| term(Pull::Preferred(sign * i16::from(weight(entry))), &entry["podAffinityTerm"]);
            terms.extend(items(&affinity[REQUIRED]).iter().map(|required| term(pull, required)));
            terms.extend(items(&affinity[PREFERRED]).iter().map(preferred));
        }
        terms
    }
}

/// One of `topologySpreadConstraints`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub pods: PodSelector,
    pub topology_key: String,
    pub max_skew: u64,
    pub min_domains: u64,
    /// `DoNotSchedule`.
    pub is_required: bool,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl Spread {
    pub(super) fn all(pod: &Value) -> Vec<Self> {
        let decode = |constraint: &Value| Self {
            pods: PodSelector::decode(constraint, pod),
            topology_key: text(&constraint["topologyKey"]).to_owned(),
            max_skew: constraint["maxSkew"].as_u64().unwrap_or(1),
            min_domains: constraint["minDomains"].as_u64().unwrap_or(1),
            is_required: constraint["whenUnsatisfiable"] != "ScheduleAnyway",
            honours_affinity: constraint["nodeAffinityPolicy"] != "Ignore",
            honours_taints: constraint["nodeTaintsPolicy"] == "Honor",
        };
        items(&pod["spec"]["topologySpreadConstraints"]).iter().map(decode).collect()
    }
}

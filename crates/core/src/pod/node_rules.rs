//! What a pod asks of a node's labels and taints.

use std::fmt;
use std::sync::LazyLock;

use serde_json::Value;

use crate::matching::{LabelSelector, Labels, NodeSelector, NodeTerm};
use crate::object::{items, text};
use crate::shared::{Pool, Shared};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NodeRules {
    selector: LabelSelector,
    required: NodeSelector,
    preferred: Vec<(u64, NodeTerm)>,
    tolerations: Vec<Toleration>,
}

impl NodeRules {
    pub(super) fn of(spec: &Value) -> Shared<Self> {
        static RULES: LazyLock<Pool<NodeRules>> = LazyLock::new(Pool::new);
        let affinity = &spec["affinity"]["nodeAffinity"];
        let weighted = |term: &Value| (weight(term).into(), NodeTerm::decode(&term["preference"]));
        RULES.share(Self {
            selector: LabelSelector::equal_to(&spec["nodeSelector"]),
            required: NodeSelector::decode(&affinity[REQUIRED]),
            preferred: items(&affinity[PREFERRED]).iter().map(weighted).collect(),
            tolerations: items(&spec["tolerations"]).iter().map(Toleration::decode).collect(),
        })
    }

    /// Whether both `nodeSelector` and the required affinity match.
    pub fn selects(&self, node: &str, labels: &Labels) -> bool {
        self.selector.matches(labels) && self.required.matches(node, labels)
    }

    /// The weight of the preferred terms that match, as a percentage of that of all.
    pub fn preference(&self, node: &str, labels: &Labels) -> u64 {
        let all: u64 = self.preferred.iter().map(|(weight, _)| weight).sum();
        let matching = self.preferred.iter().filter(|(_, term)| term.matches(node, labels));
        (100 * matching.map(|(weight, _)| weight).sum::<u64>()).checked_div(all).unwrap_or(0)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }
}

/// Of a preferred term. The API allows 1 to 100.
pub(super) fn weight(term: &Value) -> u8 {
    term["weight"].as_u64().and_then(|weight| weight.try_into().ok()).unwrap_or(0)
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    pub fn decode(taint: &Value) -> Self {
        let [key, value, effect] = ["key", "value", "effect"].map(|field| text(&taint[field]).to_owned());
        Self { key, value, effect }
    }

    /// Whether it keeps pods off, and does not just discourage them.
    pub fn forbids(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }
}

/// As `kubectl taint` takes it.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(f, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Toleration {
    /// An empty key or effect stands for any.
    pattern: Taint,
    operator: String,
}

impl Toleration {
    fn decode(toleration: &Value) -> Self {
        Self { pattern: Taint::decode(toleration), operator: text(&toleration["operator"]).to_owned() }
    }

    fn covers(&self, taint: &Taint) -> bool {
        let Taint { key, value, effect } = &self.pattern;
        (key.is_empty() || *key == taint.key)
            && (effect.is_empty() || *effect == taint.effect)
            && match &*self.operator {
                "" | "Equal" => *value == taint.value,
                operator => operator == "Exists",
            }
    }
}

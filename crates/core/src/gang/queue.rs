//! A share of the cluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ROOT_QUEUE, STATE_ANNOTATION, amounts, count, given};
use crate::condition::Conditions;
use crate::kind::Kind;
use crate::object::{Meta, Record, items, text, texts};
use crate::plan::Request;
use crate::problem::{FieldPath, Problem};
use crate::resources::{Resource, Resources};

const QUEUE: &Kind = &Kind::cluster_wide("scheduling.volcano.sh/v1beta1", "Queue", "queues");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    /// `None` for the root alone.
    pub parent: Option<String>,
    pub weight: u32,
    pub priority: u32,
    /// A limit: what it does not list is unlimited.
    pub capability: Resources,
    pub deserved: Resources,
    pub guarantee: Resources,
    pub is_reclaimable: bool,
    pub is_fifo: bool,
    /// Who may use the queue. Empty: everybody.
    pub namespaces: Vec<String>,
    /// Whether this queue itself was closed, whatever its ancestors are.
    pub is_closed: bool,
    /// With an error here, the queue starts nothing.
    pub problems: Vec<Problem>,
    pub status: QueueStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum QueueState {
    Open,
    Closing,
    Closed,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<QueueState>,
    pub allocated: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reserved: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deserved: BTreeMap<String, Value>,
    pub pending: u32,
    pub inqueue: u32,
    pub running: u32,
    pub unknown: u32,
    pub completed: u32,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl QueueStatus {
    /// The condition that says whether the queue starts work.
    pub const READY: &str = "Ready";
    /// Its reason when only an ancestor is closed, so that opening the ancestor is enough.
    pub const PARENT_CLOSED: &str = "ParentClosed";
}

impl Queue {
    /// The root, as it is when no object describes it.
    pub fn root() -> Self {
        Self::read(&json!({"metadata": {"name": ROOT_QUEUE}}))
    }

    fn read(queue: &Value) -> Self {
        let (spec, mut problems) = (&queue["spec"], Vec::new());
        let is_root = queue["metadata"]["name"] == ROOT_QUEUE;
        let mut capability = amounts(&spec["capability"], "spec.capability", &mut problems);
        capability.retain(|resource, amount| amount > 0 || !matches!(resource, Resource::Cpu | Resource::Memory));
        let deserved = amounts(&spec["deserved"], "spec.deserved", &mut problems);
        let guarantee = amounts(&spec["guarantee"]["resource"], "spec.guarantee.resource", &mut problems);
        problems.extend(above(&deserved, "spec.deserved", &capability, "capability"));
        problems.extend(above(&guarantee, "spec.guarantee.resource", &capability, "capability"));
        problems.extend(above(&guarantee, "spec.guarantee.resource", &deserved, "deserved"));
        problems.extend(unsupported(spec));
        let status = QueueStatus::deserialize(&queue["status"]).unwrap_or_default();
        Self {
            parent: (!is_root).then(|| given(&spec["parent"]).unwrap_or_else(|| ROOT_QUEUE.to_owned())),
            weight: count(&spec["weight"]).max(1),
            priority: count(&spec["priority"]),
            capability,
            deserved,
            guarantee,
            is_reclaimable: spec["reclaimable"] != false,
            is_fifo: spec["dequeueStrategy"] == "fifo",
            namespaces: texts(&spec["namespaces"]),
            is_closed: is_closed(&queue["metadata"]["annotations"], &status, &mut problems) && !is_root,
            problems,
            status,
        }
    }

    /// What the commands `OpenQueue` and `CloseQueue` come to.
    pub fn set_open(queue: &Meta, is_open: bool) -> Request {
        let state = if is_open { "Open" } else { "Closed" };
        Request::patch(QUEUE, queue, json!({"metadata": {"annotations": {STATE_ANNOTATION: state}}}))
    }
}

impl Record for Queue {
    const KIND: &'static Kind = QUEUE;

    fn decode(queue: &Value) -> Result<Self, String> {
        Ok(Self::read(queue))
    }
}

/// Without the annotation, a queue stays as its status has it: Volcano keeps the state nowhere else.
fn is_closed(annotations: &Value, status: &QueueStatus, problems: &mut Vec<Problem>) -> bool {
    match text(&annotations[STATE_ANNOTATION]) {
        "Open" => return false,
        "Closed" => return true,
        "" => {}
        other => problems.push(Problem::error(
            FieldPath::from("metadata.annotations").key(STATE_ANNOTATION),
            format!("is {other:?}, which is no state"),
            "write Open or Closed",
        )),
    }
    let follows_parent = match status.conditions.get(QueueStatus::READY) {
        Some(ready) => ready.reason == QueueStatus::PARENT_CLOSED,
        None => annotations["volcano.sh/closed-by-parent"] == "true",
    };
    matches!(status.state, Some(QueueState::Closed | QueueState::Closing)) && !follows_parent
}

fn above(amounts: &Resources, field: &str, limit: &Resources, limit_name: &str) -> Option<Problem> {
    let resource = amounts.over_limit(limit)?;
    let [amount, most] = [amounts, limit].map(|of| resource.quantity(of.get(resource)));
    let message = format!("is {amount}, above the {most} of `spec.{limit_name}`");
    Some(Problem::error(FieldPath::from(field).key(resource.name()), message, format!("write {most} or less")))
}

fn unsupported(spec: &Value) -> Vec<Problem> {
    let mut problems = Vec::new();
    for side in ["nodeGroupAffinity", "nodeGroupAntiAffinity"] {
        if spec["affinity"][side].as_object().is_some_and(|rules| rules.values().any(|rule| !items(rule).is_empty())) {
            let message = "has no effect, since it belongs to the plugin `nodegroup`, which Oarlock does not have";
            problems.push(Problem::warning(&*format!("spec.affinity.{side}"), message, "give the pods a nodeSelector"));
        }
    }
    if !items(&spec["extendClusters"]).is_empty() {
        problems.push(Problem::warning(
            "spec.extendClusters",
            "has no effect: Oarlock serves one cluster",
            "remove it",
        ));
    }
    if !["", "kube"].contains(&text(&spec["type"])) {
        problems.push(Problem::warning("spec.type", "has no effect: Oarlock has one type of queue", "remove it"));
    }
    problems
}

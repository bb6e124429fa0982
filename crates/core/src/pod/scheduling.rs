//! What a scheduler reads of a pod.

use serde_json::Value;

use super::Shape;
use crate::object::{items, text};
use crate::shared::Shared;

/// The pod's `PodScheduled` condition, while it is false, is [`Pod::unscheduled`](super::Pod::unscheduled).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scheduling {
    pub scheduler: String,
    pub priority: i32,
    pub priority_class: Option<String>,
    /// False under `preemptionPolicy: Never`.
    pub may_preempt: bool,
    /// `volcano.sh/preemptable`.
    pub is_preemptable: bool,
    pub gates: Vec<String>,
    pub nominated_node: Option<String>,
    /// The PodGroup that the pod names.
    pub group: Option<String>,
    /// The queue that the pod asks for, should a group be made for it.
    pub queue: Option<String>,
    /// The pod's role in its group's `minTaskMember`.
    pub task: Option<String>,
    /// The `version` and `retryCount` that a Volcano Job had when it made the pod.
    pub job_run: (u32, u32),
    pub shape: Shared<Shape>,
}

impl Scheduling {
    pub(super) fn decode(pod: &Value) -> Self {
        let (spec, annotations, labels) = (&pod["spec"], &pod["metadata"]["annotations"], &pod["metadata"]["labels"]);
        let given = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let marked = |name: &str| annotations.get(name).or_else(|| labels.get(name));
        // Go's ParseBool. Volcano takes a word that it can't read for "false".
        let is_true = |word: &Value| ["1", "t", "T", "true", "True", "TRUE"].contains(&text(word));
        Self {
            scheduler: spec["schedulerName"].as_str().unwrap_or("default-scheduler").to_owned(),
            priority: spec["priority"].as_i64().and_then(|priority| priority.try_into().ok()).unwrap_or(0),
            priority_class: given(&spec["priorityClassName"]),
            may_preempt: spec["preemptionPolicy"] != "Never",
            is_preemptable: marked("volcano.sh/preemptable").is_none_or(is_true),
            gates: items(&spec["schedulingGates"]).iter().map(|gate| text(&gate["name"]).to_owned()).collect(),
            nominated_node: given(&pod["status"]["nominatedNodeName"]),
            group: given(&annotations["scheduling.k8s.io/group-name"]),
            queue: given(&annotations["scheduling.volcano.sh/queue-name"]),
            task: marked("volcano.sh/task-spec").and_then(given),
            job_run: ["volcano.sh/job-version", "volcano.sh/job-retry-count"]
                .map(|name| text(&annotations[name]).parse().unwrap_or(0))
                .into(),
            shape: Shape::of(pod),
        }
    }
}

//! Pods that start together or not at all.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DEFAULT_QUEUE, PREEMPTABLE_KEY, amounts, count, given};
use crate::kind::{self, Kind};
use crate::matching::LabelSelector;
use crate::object::{Record, items, text, texts};
use crate::pod::Cause;
use crate::problem::{FieldPath, Problem};
use crate::resources::{Resource, Resources};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodGroup {
    pub queue: String,
    pub priority_class: Option<String>,
    pub min_member: u32,
    pub min_task_member: BTreeMap<String, u32>,
    /// Only what a pod can request. Volcano also writes ResourceQuota's names here, such as `limits.cpu`.
    pub min_resources: Resources,
    pub sub_groups: Vec<SubGroupPolicy>,
    pub is_preemptable: bool,
    /// `sla-waiting-time`.
    pub waiting_time: Option<jiff::SignedDuration>,
    /// With an error here, the group's pods wait.
    pub problems: Vec<Problem>,
    pub status: GroupStatus,
}

/// Splits some of a group's pods into smaller gangs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubGroupPolicy {
    pub selector: LabelSelector,
    /// Pods with equal values of these labels form one subgroup.
    pub keys: Vec<String>,
    pub size: u32,
    /// How many subgroups belong to the group's minimum.
    pub min_count: u32,
}

/// Needs HyperNodes, which Oarlock does not read. With the mode hard the pods wait, and soft has no effect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkTopology {
    #[schemars(extend("enum" = ["hard", "soft"], "default" = "hard"))]
    pub mode: Option<String>,
    pub highest_tier_allowed: Option<i64>,
    pub highest_tier_name: Option<String>,
}

/// What the scheduler has done with the group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GroupStatus {
    /// Pending until the queue admits the group, then Inqueue, Running once its minimum has nodes, and Completed.
    /// Unknown while some pods run and others that the minimum needs have no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<GroupPhase>,
    /// How many of its pods run.
    pub running: u32,
    /// How many have succeeded.
    pub succeeded: u32,
    /// How many have failed.
    pub failed: u32,
    /// Unschedulable says what the group waits for, and Scheduled that its minimum has nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<GroupCondition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum GroupPhase {
    Pending,
    Inqueue,
    Running,
    Unknown,
    Completed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupCondition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "transitionID", skip_serializing_if = "String::is_empty")]
    pub transition_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_transition_time: Option<Timestamp>,
}

impl GroupCondition {
    pub const UNSCHEDULABLE: &str = "Unschedulable";
    pub const SCHEDULED: &str = "Scheduled";
}

impl GroupStatus {
    /// The condition of this type, if it holds.
    pub fn holding(&self, name: &str) -> Option<&GroupCondition> {
        self.conditions.iter().find(|condition| condition.name == name && condition.status == "True")
    }
}

impl PodGroup {
    /// Whether the queue has let the group in, so that its pods are worth creating.
    pub fn is_admitted(&self) -> bool {
        self.status.phase.is_some_and(|phase| phase != GroupPhase::Pending)
    }

    /// What the group waits for, in its scheduler's words.
    pub fn waiting(&self) -> Option<Cause> {
        // Volcano leaves the condition in place once the group runs.
        let is_past = matches!(self.status.phase, Some(GroupPhase::Running | GroupPhase::Completed));
        let condition = self.status.holding(GroupCondition::UNSCHEDULABLE).filter(|_| !is_past)?;
        Some(Cause::new(&condition.reason, &condition.message))
    }
}

impl Record for PodGroup {
    const KIND: &'static Kind = kind::VOLCANO_POD_GROUP;

    fn decode(group: &Value) -> Result<Self, String> {
        let (spec, metadata, mut problems) = (&group["spec"], &group["metadata"], Vec::new());
        let mut min_resources = amounts(&spec["minResources"], "spec.minResources", &mut problems);
        min_resources.retain(|resource, amount| amount > 0 && is_requestable(resource));
        let tasks = spec["minTaskMember"].as_object().into_iter().flatten();
        let policies = items(&spec["subGroupPolicy"]);
        problems.extend(topology_problem(spec, &"spec".into()));
        for (at, policy) in policies.iter().enumerate() {
            problems.extend(topology_problem(policy, &FieldPath::from("spec.subGroupPolicy").index(at)));
        }
        let mark = metadata["annotations"].get(PREEMPTABLE_KEY).or_else(|| metadata["labels"].get(PREEMPTABLE_KEY));
        Ok(Self {
            queue: given(&spec["queue"]).unwrap_or_else(|| DEFAULT_QUEUE.to_owned()),
            priority_class: given(&spec["priorityClassName"]),
            min_member: count(&spec["minMember"]),
            min_task_member: tasks.map(|(task, least)| (task.clone(), count(least))).collect(),
            min_resources,
            sub_groups: policies.iter().map(SubGroupPolicy::decode).collect(),
            is_preemptable: mark.is_none_or(|word| ["1", "t", "T", "true", "True", "TRUE"].contains(&text(word))),
            waiting_time: crate::time::positive_duration(text(&metadata["annotations"]["sla-waiting-time"])).ok(),
            problems,
            status: GroupStatus::deserialize(&group["status"]).unwrap_or_default(),
        })
    }
}

impl SubGroupPolicy {
    fn decode(policy: &Value) -> Self {
        Self {
            selector: policy.get("labelSelector").map(LabelSelector::decode).unwrap_or_default(),
            keys: texts(&policy["matchLabelKeys"]),
            size: count(&policy["subGroupSize"]).max(1),
            min_count: count(&policy["minSubGroups"]),
        }
    }
}

fn is_requestable(resource: &Resource) -> bool {
    let Resource::Other(name) = resource else { return true };
    let is_quota_name = ["requests.", "limits.", "count/"].iter().any(|prefix| name.starts_with(prefix));
    &**name == "ephemeral-storage" || name.starts_with("hugepages-") || (name.contains('/') && !is_quota_name)
}

/// About the `networkTopology` of `holder`, which lies at `path`.
pub fn topology_problem(holder: &Value, path: &FieldPath) -> Option<Problem> {
    let topology = holder.get("networkTopology").filter(|topology| topology.is_object())?;
    let (field, hint) = (path.key("networkTopology"), "remove it, and use pod affinity on a node label");
    Some(if topology["mode"] == "soft" {
        Problem::warning(field, "has no effect, since Oarlock does not read HyperNodes", hint)
    } else {
        Problem::error(field, "has the mode `hard`, which needs HyperNodes, and Oarlock does not read them", hint)
    })
}

//! The CRDs of PodGroup and Queue. The types here only describe; the records in `core::gang` do the reading.
#![expect(dead_code)]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use oarlock_core::gang::{GroupStatus, NetworkTopology, PodGroup, Queue, QueueState};
use oarlock_core::schema::{self, Amounts, Column, Crd};
use oarlock_core::{Conditions, Record};
use schemars::JsonSchema;
use serde_json::{Value, json};

pub fn group_crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("STATUS", "string", ".status.phase"),
        Column::new("minMember", "integer", ".spec.minMember"),
        Column::new("RUNNINGS", "integer", ".status.running"),
        Column::new("AGE", "date", ".metadata.creationTimestamp"),
        Column::new("QUEUE", "string", ".spec.queue").wide(),
        Column::new("MESSAGE", "string", r#".status.conditions[?(@.type=="Unschedulable")].message"#).wide(),
    ];
    let (short_names, description) = (&["pg", "podgroup-v1beta1"], "Pods that start together or not at all.");
    let crd = Crd { kind: PodGroup::KIND, short_names, description, columns: COLUMNS, root_rules: Vec::new() };
    let mut crd = schema::with_optional_spec(crd.build::<GroupSpec, GroupStatus>());
    // Volcano writes a group's status through the object itself. With a subresource, that would be lost silently.
    crd["spec"]["versions"][0]["subresources"] = json!({});
    crd
}

pub fn queue_crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("PARENT", "string", ".spec.parent"),
        Column::new("STATE", "string", ".status.state"),
        Column::new("PENDING", "integer", ".status.pending"),
        Column::new("RUNNING", "integer", ".status.running"),
        Column::new("CPU", "string", ".status.allocated.cpu"),
        Column::new("MEMORY", "string", ".status.allocated.memory"),
    ];
    let (short_names, description) = (&["q", "queue-v1beta1"], "A share of the cluster.");
    let crd = Crd { kind: Queue::KIND, short_names, description, columns: COLUMNS, root_rules: Vec::new() };
    schema::with_optional_spec(crd.build::<QueueSpec, QueueStatus>())
}

/// What the group needs in order to start.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct GroupSpec {
    /// No pod gets a node until this many can.
    #[schemars(range(min = 0))]
    min_member: Option<i32>,
    /// The same for each value of the pods' volcano.sh/task-spec. Ignored if minMember is below their sum.
    min_task_member: Option<BTreeMap<String, i32>>,
    /// What is held for the group once it is admitted, whether or not its pods exist yet.
    min_resources: Option<Amounts>,
    /// The Queue that it counts in.
    #[schemars(extend("default" = "default"))]
    queue: Option<String>,
    /// Its priority, whatever its pods say.
    priority_class_name: Option<String>,
    network_topology: Option<NetworkTopology>,
    /// Splits pods into smaller gangs.
    sub_group_policy: Option<Vec<SubGroupPolicy>>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct SubGroupPolicy {
    name: Option<String>,
    /// The pods that the policy is for.
    label_selector: Option<LabelSelector>,
    /// Pods with equal values of these labels form one subgroup.
    match_label_keys: Option<Vec<String>>,
    /// A subgroup's pods get nodes only when this many can.
    #[schemars(range(min = 1), extend("default" = 1))]
    sub_group_size: Option<i32>,
    /// How many subgroups the group needs in order to start.
    #[schemars(range(min = 0))]
    min_sub_groups: Option<i32>,
    network_topology: Option<NetworkTopology>,
}

/// The queue's share and limits.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct QueueSpec {
    /// Its part of what its siblings and it compete for.
    #[schemars(range(min = 1, max = 65535), extend("default" = 1))]
    weight: Option<i32>,
    /// The most that it may use. What is not listed is unlimited.
    capability: Option<Amounts>,
    /// Its share, in place of the one that its weight gives.
    deserved: Option<Amounts>,
    guarantee: Option<Guarantee>,
    /// The queue above it, by default root. Only queues without children take work.
    parent: Option<String>,
    /// A higher one is served before its siblings.
    #[schemars(range(min = 0))]
    priority: Option<i32>,
    /// False spares what it uses beyond its share from eviction.
    reclaimable: Option<bool>,
    /// With fifo, no group starts before an earlier one.
    #[schemars(extend("enum" = ["fifo", "traverse"], "default" = "traverse"))]
    dequeue_strategy: Option<String>,
    /// If set, only these namespaces may use it.
    namespaces: Option<Vec<String>>,
    /// No effect.
    affinity: Option<Affinity>,
    /// No effect.
    extend_clusters: Option<Vec<ExtendedCluster>>,
    /// No effect.
    r#type: Option<String>,
}

/// What other queues must leave free for it.
#[derive(JsonSchema)]
struct Guarantee {
    resource: Option<Amounts>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Affinity {
    node_group_affinity: Option<NodeGroups>,
    node_group_anti_affinity: Option<NodeGroups>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct NodeGroups {
    required_during_scheduling_ignored_during_execution: Option<Vec<String>>,
    preferred_during_scheduling_ignored_during_execution: Option<Vec<String>>,
}

#[derive(JsonSchema)]
struct ExtendedCluster {
    name: Option<String>,
    weight: Option<i32>,
    capacity: Option<Amounts>,
}

/// What the queue and those below it hold.
#[derive(JsonSchema)]
struct QueueStatus {
    /// Closing is closed with groups left.
    state: Option<QueueState>,
    /// The requests of its pods on nodes.
    allocated: Option<Amounts>,
    /// What is held for admitted groups besides.
    reserved: Option<Amounts>,
    /// Its share of the cluster at present.
    deserved: Option<Amounts>,
    pending: Option<i32>,
    inqueue: Option<i32>,
    running: Option<i32>,
    unknown: Option<i32>,
    completed: Option<i32>,
    /// Ready says why it starts nothing, and FieldsIgnored which fields have no effect.
    conditions: Option<Conditions>,
    /// Not written.
    reservation: Option<Reservation>,
}

#[derive(JsonSchema)]
struct Reservation {
    nodes: Option<Vec<String>>,
    resource: Option<Amounts>,
}

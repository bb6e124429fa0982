//! GraphScopeCluster: stock GraphScope, with every object owned by the operator and none made by the coordinator.

mod layout;
mod plan;
pub mod spec;
pub mod status;

use oarlock_core::schema::{Column, Crd, name_rule, with_optional_spec};
use oarlock_core::{Kind, Object, Record, json};
use serde_json::Value;

pub use self::layout::{CLUSTER_LABEL, COMPONENT_LABEL, RUN_LABEL};
pub use self::plan::ClusterPlanner;
use self::spec::ClusterSpec;
pub use self::spec::validate;
use self::status::Status;

pub const KIND: &Kind = &Kind::new("oarlock.dev/v1alpha1", "GraphScopeCluster", "graphscopeclusters");

/// Kubernetes' default.
pub const CLUSTER_DOMAIN: &str = "cluster.local";

/// With `gs-frontend-` before it and a revision after it, the name must still fit a label.
const NAME_LIMIT: usize = 40;

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
        Column::new("Reason", "string", r#".status.conditions[?(@.type=="Ready")].reason"#),
        Column::new("Address", "string", ".status.address"),
        Column::new("Age", "date", ".metadata.creationTimestamp"),
        Column::new("Graphs Lost", "date", ".status.graphsLost.time").wide(),
        Column::new("Message", "string", r#".status.conditions[?(@.type=="Ready")].message"#).wide(),
    ];
    let crd = Crd {
        kind: KIND,
        short_names: &["gsc"],
        description: "A GraphScope cluster, which serves one session at a time.",
        columns: COLUMNS,
        root_rules: vec![name_rule(NAME_LIMIT)],
    };
    with_optional_spec(crd.build::<ClusterSpec, Status>())
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub spec: ClusterSpec,
    pub status: Status,
}

impl Record for Cluster {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: json::decode(object, "spec")?, status: json::decode(object, "status")? })
    }
}

/// Every object of a cluster that runs. The planner creates them step by step.
pub fn objects(cluster: &Object<Cluster>) -> Vec<Value> {
    let layout =
        layout::Layout { meta: &cluster.meta, spec: &cluster.record.spec, run: 1, cluster_domain: CLUSTER_DOMAIN };
    let parts = layout.parts().into_iter().map(|(_, manifest)| manifest);
    parts.chain([layout.secret([0; 32])]).map(|manifest| manifest.body).collect()
}

#[cfg(test)]
mod tests;

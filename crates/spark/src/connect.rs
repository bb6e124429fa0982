//! SparkConnect: a long-lived Spark driver in client mode, behind a Service.

use std::collections::BTreeMap;

use oarlock_core::schema::{Column, Crd, name_rule};
use oarlock_core::{Conditions, Kind, Record, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::shared;

mod conf;
mod plan;
mod server;
mod service;
mod spec;
mod support;
mod validate;

pub use plan::ConnectPlanner;
pub use spec::ConnectSpec;
pub use validate::validate;

pub const KIND: &Kind = &Kind::new("sparkoperator.k8s.io/v1alpha1", "SparkConnect", "sparkconnects");

/// On the server, its executors and its supporting objects.
pub const NAME_LABEL: &str = "sparkoperator.k8s.io/connect-name";

/// With `-server` after it, the name must still fit a Service.
const NAME_LIMIT: usize = 56;

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("Age", "date", ".metadata.creationTimestamp"),
        Column::new("Status", "string", ".status.state"),
        Column::new("PodName", "string", ".status.server.podName"),
        Column::new("Service", "string", ".status.server.serviceName").wide(),
        Column::new("Message", "string", r#".status.conditions[?(@.type=="ServerPodReady")].message"#).wide(),
    ];
    let crd = Crd {
        kind: KIND,
        short_names: &["sparkconn"],
        description: "A Spark Connect server, with its executors and a Service for clients.",
        columns: COLUMNS,
        root_rules: vec![name_rule(NAME_LIMIT)],
    };
    crd.build::<ConnectSpec, Status>()
}

#[derive(Clone, Debug, PartialEq)]
pub struct SparkConnect {
    pub spec: ConnectSpec,
    pub status: Status,
}

impl Record for SparkConnect {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: shared::decode(object, "spec")?, status: shared::decode(object, "status")? })
    }
}

/// What the server is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Ready, NotReady, or Failed if the spec is invalid and there is no server.
    pub state: String,
    /// ServerPodReady says why the server takes no clients, and UpToDate why it does not match the spec.
    pub conditions: Conditions,
    /// Where the server is.
    pub server: ServerStatus,
    /// How many executors are in each phase.
    pub executors: BTreeMap<String, i64>,
    /// When an operator first saw this object.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub start_time: Option<Timestamp>,
    /// When this status last changed.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_update_time: Option<Timestamp>,
    /// The number of the current server. It rises with each edit and each failure, and never resets.
    pub run: u64,
    /// Identifies the spec that the current server is made from.
    pub fingerprint: String,
    /// How many server pods in a row have ended soon after they started.
    pub failures: u32,
    /// When a server pod that ended is replaced.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub next_retry_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerStatus {
    /// The server's pod.
    pub pod_name: String,
    /// That pod's address.
    pub pod_ip: String,
    /// The Service that clients connect to.
    pub service_name: String,
}

#[cfg(test)]
mod tests;

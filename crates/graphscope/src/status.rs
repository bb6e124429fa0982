//! What a cluster is doing. It is also all that the planner remembers.

use std::collections::BTreeMap;

use oarlock_core::schema::Time;
use oarlock_core::{Conditions, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const READY: &str = "Ready";

/// What the cluster is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Ready is true only when a session can work. Otherwise it says what the cluster waits for.
    pub conditions: Conditions,
    /// For `graphscope.session(addr=...)`, from inside the Kubernetes cluster.
    pub address: Option<String>,
    /// The load balancer's address, if there is one.
    pub external_address: Option<String>,
    /// The coordinator's port on every node, if it has one.
    pub node_port: Option<u16>,
    /// The last time that a session's graphs, if it had any, were lost.
    pub graphs_lost: Option<Loss>,
    /// Numbers the current set of pods. It rises with each edit and each repair.
    pub run: u64,
    /// Identifies the spec that those pods are made from.
    pub fingerprint: String,
    /// The pods that a session depends on, as they were when they became ready.
    pub members: BTreeMap<String, Member>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Loss {
    /// When the operator noticed.
    #[schemars(with = "Time")]
    pub time: Option<Timestamp>,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, in a sentence.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    /// etcd, engine or coordinator.
    pub component: String,
    /// The pod's uid.
    pub uid: String,
    /// How often each container that holds state in memory had restarted.
    pub restarts: BTreeMap<String, u32>,
}

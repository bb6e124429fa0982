//! What planners read of a PriorityClass.

use serde_json::Value;

use crate::kind::Kind;
use crate::object::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityClass {
    pub value: i32,
    pub is_default: bool,
    /// False under `preemptionPolicy: Never`.
    pub may_preempt: bool,
}

impl Record for PriorityClass {
    const KIND: &'static Kind = &Kind::cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");

    fn decode(class: &Value) -> Result<Self, String> {
        Ok(Self {
            value: class["value"].as_i64().and_then(|value| value.try_into().ok()).unwrap_or(0),
            is_default: class["globalDefault"] == true,
            may_preempt: class["preemptionPolicy"] != "Never",
        })
    }
}

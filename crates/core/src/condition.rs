//! Standard status conditions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::clip;
use crate::time::whole_seconds;

/// The longest message in a status or an event. Messages quote other programs, and a status must stay small.
pub const MESSAGE_LIMIT: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub message: String,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    /// Moves the transition time only when `holds` changes, so setting the same thing again changes nothing.
    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
        let at = self.0.iter().position(|condition| condition.name == name).unwrap_or_else(|| {
            self.0.push(Condition { name: name.to_owned(), ..Condition::default() });
            self.0.len() - 1
        });
        let condition = &mut self.0[at];
        let status = if holds { "True" } else { "False" };
        if condition.status != status {
            condition.status = status.to_owned();
            condition.last_transition_time = whole_seconds(now);
        }
        condition.reason = reason.to_owned();
        condition.message = clip(message, MESSAGE_LIMIT).into_owned();
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.name != name);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_follows_the_status_alone() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = Conditions::default();
        conditions.set("Ready", false, "Pulling", "", at(1));
        conditions.set("Ready", false, "Mounting", "", at(2));
        assert_eq!(conditions.get("Ready").map(|c| (&*c.reason, c.last_transition_time)), Some(("Mounting", at(1))));
        conditions.set("Ready", true, "Running", "", at(3));
        assert_eq!(conditions.get("Ready").map(|c| (c.is_true(), c.last_transition_time)), Some((true, at(3))));
    }
}

//! The status: Volcano's fields, and Oarlock's additions after them. Doc comments become the CRD's descriptions.

use std::collections::BTreeMap;

use oarlock_core::Timestamp;
use oarlock_core::schema::{Time, requiring};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Aborting,
    Aborted,
    Running,
    Restarting,
    Completing,
    Completed,
    Terminating,
    Terminated,
    Failed,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Terminated | Self::Failed)
    }

    /// It wants its pods.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

/// What has become of the Job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub state: State,
    pub min_available: u32,
    pub pending: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub terminating: u32,
    pub unknown: u32,
    /// The pods of each task, by phase.
    pub task_status_count: BTreeMap<String, TaskCounts>,
    /// Restarts so far. A resume is none.
    pub retry_count: u32,
    /// Rises each time that all pods are stopped.
    pub version: u32,
    /// From its creation to its end.
    pub running_duration: String,
    /// The plugins whose objects exist.
    pub controlled_resources: BTreeMap<String, String>,
    /// First Progressing, Complete, Failed and FieldsIgnored. Then, without a type, the phases that it has been in.
    pub conditions: Vec<Entry>,
    /// When its first pods were made, since it was last resumed.
    #[schemars(with = "Time")]
    pub start_time: Option<Timestamp>,
    /// The indexes of each task's pods that exist. One of these that is missing was evicted.
    pub created_pods: BTreeMap<String, String>,
    /// The indexes that are being restarted, if the rest of the Job carries on.
    pub restarting_pods: BTreeMap<String, String>,
    /// Since when each event has held whose policy has a timeout.
    #[schemars(with = "BTreeMap<String, Time>")]
    pub timers: BTreeMap<String, Timestamp>,
    /// The uid of the Command that was carried out last.
    pub last_command: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub phase: Option<Phase>,
    /// What it waits for, or why it ended.
    pub reason: String,
    pub message: String,
    #[schemars(with = "Time")]
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskCounts {
    #[schemars(with = "BTreeMap<String, i32>")]
    pub phase: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["status"]))]
pub struct Entry {
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Time")]
    pub last_transition_time: Option<Timestamp>,
}

impl Status {
    pub(super) fn enter(&mut self, phase: Phase, now: Timestamp) {
        if self.state.phase.replace(phase) != Some(phase) {
            self.state.last_transition_time = Some(now);
            let status = format!("{phase:?}");
            self.conditions.retain(|entry| entry.status != status);
            self.conditions.push(Entry { status, last_transition_time: Some(now), ..Entry::default() });
        }
    }

    /// Conditions go first, since Volcano's clients take the last entry for the phase.
    pub(super) fn set_condition(&mut self, name: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
        let at = self.conditions.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
            self.conditions.insert(0, Entry { name: name.to_owned(), ..Entry::default() });
            0
        });
        let (entry, status) = (&mut self.conditions[at], if holds { "True" } else { "False" });
        if entry.status != status {
            (entry.status, entry.last_transition_time) = (status.to_owned(), Some(now));
        }
        (entry.reason, entry.message) = (reason.to_owned(), message.to_owned());
    }
}

//! The status: upstream's fields, and Oarlock's additions after them. Doc comments become the CRD's descriptions.

use std::collections::BTreeMap;

use oarlock_core::schema::Time;
use oarlock_core::{Conditions, Timestamp};
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

/// True while the application moves on. Otherwise its reason and message say what it waits for.
pub const PROGRESSING: &str = "Progressing";
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
/// The spec or an annotation is invalid as edited, so the last valid one stays in force.
pub const EDIT_REFUSED: &str = "EditRefused";
/// A field can't do what it says.
pub use oarlock_core::problem::FIELDS_IGNORED;
pub const UI_UNAVAILABLE: &str = "UIUnavailable";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Submitted,
    Running,
    Unknown,
    Succeeding,
    Failing,
    Completed,
    Failed,
    SubmissionFailed,
    PendingRerun,
    Invalidating,
    Suspending,
    Suspended,
    Resuming,
}

impl State {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }

    /// A driver was created, and has not been seen to end.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Submitted | Self::Running | Self::Unknown)
    }

    /// The last run has ended, and its driver pod is kept for its log.
    pub fn has_run_ended(self) -> bool {
        self.is_terminal() || matches!(self, Self::Succeeding | Self::Failing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ExecutorState {
    Pending,
    Running,
    Completed,
    Failed,
    #[serde(other)]
    Unknown,
}

/// What has become of the application.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub application_state: ApplicationState,
    /// Spark's own id of the current run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub spark_application_id: String,
    /// The id of the last submission, which its pods carry as a label.
    #[serde(rename = "submissionID", skip_serializing_if = "String::is_empty")]
    pub submission_id: String,
    /// When the last submission was made.
    #[schemars(with = "Time")]
    pub last_submission_attempt_time: Option<Timestamp>,
    /// When the application reached COMPLETED or FAILED.
    #[schemars(with = "Time")]
    pub termination_time: Option<Timestamp>,
    pub driver_info: DriverInfo,
    /// The state of each executor pod, up to a limit on its id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub executor_state: BTreeMap<String, ExecutorState>,
    /// Drivers created since the last edit.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i32")]
    pub execution_attempts: u32,
    /// Submissions since the last edit, failed ones too.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i32")]
    pub submission_attempts: u32,

    /// When the next attempt is due, while the application waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Time")]
    pub next_retry_time: Option<Timestamp>,
    /// Failures in a row, by which the retry interval is multiplied.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i32")]
    pub consecutive_failures: u32,
    /// Retries since the last edit that came out of the budget for disruptions.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i32")]
    pub disruption_retries: u32,
    /// How the last few attempts ended, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptRecord>,
    /// The highest run number in use. Ids derive from it, so it never resets.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub run_number: u64,
    /// A digest of the spec in force. A spec with another digest is an edit.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub spec_fingerprint: String,
    /// Progressing says what the application is doing or waiting for.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl Status {
    /// `None` until the first submission.
    pub fn state(&self) -> Option<State> {
        self.application_state.state
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationState {
    /// Absent until the first submission.
    // Not "": Airflow takes any value but SUBMITTED to mean that the driver pod exists, and waits on none.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "state_or_empty")]
    #[schemars(with = "Option<String>")]
    pub state: Option<State>,
    /// Why the last attempt failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error_message: String,
}

fn state_or_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<State>, D::Error> {
    let name = Option::<String>::deserialize(deserializer)?.filter(|name| !name.is_empty());
    name.map(|name| State::deserialize(name.into_deserializer())).transpose()
}

/// The driver's pod, and while it runs, its web UI.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DriverInfo {
    #[serde(rename = "podName", skip_serializing_if = "String::is_empty")]
    pub pod_name: String,
    #[serde(rename = "webUIServiceName", skip_serializing_if = "Option::is_none")]
    pub ui_service_name: Option<String>,
    #[serde(rename = "webUIPort", skip_serializing_if = "Option::is_none")]
    pub ui_port: Option<i32>,
    #[serde(rename = "webUIAddress", skip_serializing_if = "Option::is_none")]
    pub ui_address: Option<String>,
    #[serde(rename = "webUIIngressName", skip_serializing_if = "Option::is_none")]
    pub ui_ingress_name: Option<String>,
    #[serde(rename = "webUIIngressAddress", skip_serializing_if = "Option::is_none")]
    pub ui_ingress_address: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AttemptRecord {
    #[serde(rename = "submissionID")]
    pub submission_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Time")]
    pub submission_time: Option<Timestamp>,
    /// When the driver's container started, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Time")]
    pub start_time: Option<Timestamp>,
    #[schemars(with = "Time")]
    pub end_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Such as Completed, Error, OOMKilled, Evicted, Preempted, NodeLost or SubmissionFailed.
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

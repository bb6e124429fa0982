//! A SparkApplication in the cache, and its CRD.

use oarlock_core::schema::{Column, Crd, name_rule};
use oarlock_core::{Kind, Object, Problem, Record};
use serde::Deserialize;
use serde_json::Value;

use super::limits::Limits;
use super::status::{State, Status};
use crate::fingerprint;
use crate::settings::Settings;
use crate::spec::{SPARK_APPLICATION, SparkApplicationSpec};
use crate::submit::Application;

#[derive(Debug, PartialEq)]
pub struct SparkApplication {
    pub status: Status,
    /// Dropped once the application has ended, unless it was edited since. Clusters keep thousands of those.
    pub(super) spec: Option<Box<SparkApplicationSpec>>,
    pub(super) fingerprint: String,
    pub(super) suspend: bool,
    pub(super) time_to_live: Option<i64>,
}

impl Record for SparkApplication {
    const KIND: &'static Kind = SPARK_APPLICATION;

    fn decode(object: &Value) -> Result<Self, String> {
        let spec = SparkApplicationSpec::from_json(&object["spec"]).map_err(|error| format!("spec: {error}"))?;
        let status = Option::<Status>::deserialize(&object["status"]).map_err(|error| format!("status: {error}"))?;
        let (status, fingerprint) = (status.unwrap_or_default(), fingerprint::of(&spec));
        let is_history = status.state().is_some_and(State::is_terminal) && status.spec_fingerprint == fingerprint;
        Ok(Self {
            status,
            fingerprint,
            suspend: spec.suspend == Some(true),
            time_to_live: spec.time_to_live_seconds,
            spec: (!is_history).then(|| Box::new(spec)),
        })
    }
}

/// The errors and warnings of a manifest, in its spec and in its annotations.
pub fn validate(application: &Object<SparkApplication>, settings: &Settings) -> Vec<Problem> {
    let Object { meta, record } = application;
    let (_, mut problems) = Limits::default().overridden_by(meta);
    if let Some(spec) = &record.spec {
        problems.extend(crate::validate::application(&Application { meta, spec }, settings));
    }
    problems
}

/// Upstream's columns keep their places, for scripts that cut the output up.
const COLUMNS: &[Column] = &[
    Column::new("Suspend", "boolean", ".spec.suspend"),
    Column::new("Status", "string", ".status.applicationState.state"),
    Column::new("Attempts", "string", ".status.executionAttempts"),
    Column::new("Start", "string", ".status.lastSubmissionAttemptTime"),
    Column::new("Finish", "string", ".status.terminationTime"),
    Column::new("Age", "date", ".metadata.creationTimestamp"),
    Column::new("Reason", "string", r#".status.conditions[?(@.type=="Progressing")].reason"#),
    // Not a date, which kubectl can't show for the future.
    Column::new("Next Retry", "string", ".status.nextRetryTime"),
    Column::new("Message", "string", r#".status.conditions[?(@.type=="Progressing")].message"#).wide(),
];

pub fn crd() -> Value {
    let description = "A Spark application, with the policy for running it again.";
    Crd {
        kind: SPARK_APPLICATION,
        short_names: &["sparkapp"],
        description,
        columns: COLUMNS,
        root_rules: vec![name_rule(63)],
    }
    .build::<SparkApplicationSpec, Status>()
}

//! ScheduledSparkApplication: a SparkApplication for each tick of a cron schedule.
//!
//! **Invariant:** a tick starts at most one run, and a tick that the status records starts exactly one. A name taken
//! from the tick can't promise that alone: a create that is repeated or lands late succeeds again once the first run
//! has been deleted. So a run starts in three writes, each of which is safe to repeat:
//!
//! 1. It is created [unconfirmed](is_unconfirmed), and nothing is submitted for it.
//! 2. The schedule's status moves past the tick and names the run's uid. Of all such writes, one can win.
//! 3. The run is confirmed. An unconfirmed run that the status has passed without naming is deleted.

use oarlock_core::schema::{Column, Crd, name_rule};
use oarlock_core::{Conditions, Kind, Record, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::shared;
use crate::spec::schema::requiring;
use crate::spec::{Embedded, SparkApplicationSpec};

mod plan;
mod run;
mod validate;

pub use plan::{Options, SchedulePlanner};
pub use run::{Precision, is_unconfirmed};
pub use validate::validate;

pub const KIND: &Kind =
    &Kind::new("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication", "scheduledsparkapplications");

/// On each run, with the schedule's name.
pub const NAME_LABEL: &str = "sparkoperator.k8s.io/scheduled-app-name";

const NAME_LIMIT: usize = 63;

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("Schedule", "string", ".spec.schedule"),
        Column::new("TimeZone", "string", ".spec.timeZone"),
        Column::new("Suspend", "string", ".spec.suspend"),
        Column::new("Last Run", "date", ".status.lastRun"),
        Column::new("Last Run Name", "string", ".status.lastRunName"),
        Column::new("Age", "date", ".metadata.creationTimestamp"),
        Column::new("Next Run", "string", ".status.nextRun").wide(),
        Column::new("Reason", "string", r#".status.conditions[?(@.type=="OnSchedule")].reason"#).wide(),
    ];
    let crd = Crd {
        kind: KIND,
        short_names: &["scheduledsparkapp"],
        description: "Runs a SparkApplication on a cron schedule.",
        columns: COLUMNS,
        root_rules: vec![name_rule(NAME_LIMIT)],
    };
    crd.build::<ScheduleSpec, Status>()
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScheduledSparkApplication {
    pub spec: ScheduleSpec,
    pub status: Status,
}

impl Record for ScheduledSparkApplication {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: shared::decode(object, "spec")?, status: shared::decode(object, "status")? })
    }
}

/// What to run, and when.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["schedule", "template"]))]
pub struct ScheduleSpec {
    /// Five cron fields, a descriptor such as @daily, or "@every 10m". A prefix "CRON_TZ=zone " wins over timeZone.
    pub schedule: String,
    /// The IANA name of the zone that the schedule counts in. By default, the operator's.
    pub time_zone: String,
    /// The spec of each run. An edit leaves the runs that exist as they are.
    pub template: Embedded<SparkApplicationSpec>,
    /// While true, no run starts. Ticks that pass meanwhile give one run afterwards.
    pub suspend: bool,
    /// What a tick does while an earlier run is unfinished: Allow (the default) starts another, Forbid waits for it to
    /// end, and Replace deletes it.
    #[schemars(extend("enum" = ["Allow", "Forbid", "Replace", ""]))]
    pub concurrency_policy: String,
    /// How many completed runs are kept. 1 by default.
    #[schemars(range(min = 0))]
    pub successful_run_history_limit: Option<i32>,
    /// How many failed runs are kept. 1 by default.
    #[schemars(range(min = 0))]
    pub failed_run_history_limit: Option<i32>,
}

/// What has run, and what runs next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Scheduled or FailedValidation.
    pub schedule_state: String,
    /// Why the validation failed.
    pub reason: String,
    /// OnSchedule says what holds the next run up, and TickSkipped why a tick got no run of its own.
    pub conditions: Conditions,
    /// When the next run is due. It stays in the past while that run is held up.
    #[schemars(with = "Option<String>", extend("format" = "date-time", "nullable" = true))]
    pub next_run: Option<Timestamp>,
    /// When the last run started.
    #[schemars(with = "Option<String>", extend("format" = "date-time", "nullable" = true))]
    pub last_run: Option<Timestamp>,
    /// The name of the last run.
    pub last_run_name: String,
    /// The uid of the last run.
    pub last_run_uid: String,
    /// The completed runs that are kept, newest first.
    pub past_successful_run_names: Vec<String>,
    /// The failed runs that are kept, newest first.
    pub past_failed_run_names: Vec<String>,
    /// Identifies the schedule and the time zone that nextRun comes from.
    pub fingerprint: String,
}

#[cfg(test)]
mod tests;

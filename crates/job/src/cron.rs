//! CronJob: a Job for each tick of a schedule.
//!
//! **Invariant:** a tick starts at most one Job. A Job starts only once the CronJob's status lists its uid, and a
//! status passes each tick once. So a create that is repeated, or lands late, makes a Job that never starts.

mod plan;
#[cfg(test)]
mod tests;

use k8s_openapi::api::core::v1::ObjectReference;
use oarlock_core::cron::{Schedule, TimeZone, time_zone};
use oarlock_core::schema::{Column, Crd, Embedded, Time, name_rule, requiring, with_optional_spec};
use oarlock_core::{Conditions, FieldPath, Kind, Object, Problem, Record, Timestamp, View, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::plan::CronPlanner;
use crate::job::Job;
use crate::spec::{self, JobSpec};

pub const KIND: &Kind = &Kind::new("batch.volcano.sh/v1alpha1", "CronJob", "cronjobs");
const TICK: &str = "volcano.sh/cronjob-scheduled-timestamp";
/// On a Job: the name of the CronJob whose status has to list it.
const STARTED_BY: &str = "oarlock.dev/cron-job";

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("Schedule", "string", ".spec.schedule"),
        Column::new("Suspend", "boolean", ".spec.suspend"),
        Column::new("Last Schedule", "date", ".status.lastScheduleTime"),
        Column::new("Age", "date", ".metadata.creationTimestamp"),
        Column::new("Message", "string", r#".status.conditions[?(@.type=="OnSchedule")].message"#).wide(),
    ];
    let (short_names, description) = (&["cronvcjob", "cronvj"], "Runs a Job on a cron schedule.");
    with_optional_spec(
        Crd { kind: KIND, short_names, description, columns: COLUMNS, root_rules: vec![name_rule(52)] }
            .build::<CronSpec, Status>(),
    )
}

#[derive(Debug, PartialEq)]
pub struct CronJob {
    pub spec: CronSpec,
    pub status: Status,
}

/// What to run, and when.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["jobTemplate", "schedule"]))]
pub struct CronSpec {
    /// Five cron fields, a descriptor such as @daily, or "@every 10m".
    pub schedule: String,
    /// The IANA name of the zone that the schedule counts in. By default, the operator's.
    pub time_zone: Option<String>,
    pub job_template: Template,
    /// While an earlier Job is unfinished, Allow starts another, Forbid waits for it, and Replace deletes it.
    #[schemars(extend("enum" = ["Allow", "Forbid", "Replace"], "default" = "Allow"))]
    pub concurrency_policy: String,
    /// A tick that is later than this is skipped.
    #[schemars(range(min = 0))]
    pub starting_deadline_seconds: Option<i64>,
    /// While true, no Job starts.
    pub suspend: bool,
    /// How many completed Jobs are kept. 3 by default.
    pub successful_jobs_history_limit: Option<u32>,
    /// How many failed or terminated Jobs are kept. 1 by default.
    pub failed_jobs_history_limit: Option<u32>,
}

/// Each Job's labels, annotations and spec.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Template {
    pub metadata: Embedded<k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta>,
    pub spec: Embedded<JobSpec>,
}

/// What has run, and what runs next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The Jobs that have not ended.
    pub active: Vec<Embedded<ObjectReference>>,
    /// The last tick that got a Job.
    #[schemars(with = "Time")]
    pub last_schedule_time: Option<Timestamp>,
    /// When a Job last completed.
    #[schemars(with = "Time")]
    pub last_successful_time: Option<Timestamp>,
    /// OnSchedule says when the next Job starts, or what holds it up.
    pub conditions: Conditions,
}

impl Status {
    fn lists(&self, job: &Object<Job>) -> bool {
        self.active.iter().any(|active| active["uid"] == job.meta.uid.as_str())
    }
}

impl Record for CronJob {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: json::decode(object, "spec")?, status: json::decode(object, "status")? })
    }
}

fn schedule(spec: &CronSpec, local: &TimeZone) -> Result<Schedule, Problem> {
    let refuse = |field: &str, value: &str, why: &str, hint: &str| {
        Problem::error(field, format!("is {value:?}, and {why}"), hint)
    };
    let zone = match spec.time_zone.as_deref() {
        None => local.clone(),
        Some("Local") => return Err(refuse("spec.timeZone", "Local", "that names no zone", "use an IANA name")),
        Some(name) => {
            time_zone(name, local).map_err(|error| refuse("spec.timeZone", name, &error.reason, &error.hint))?
        }
    };
    if spec.schedule.contains("TZ") {
        return Err(refuse("spec.schedule", &spec.schedule, "it names a zone", "move that to timeZone"));
    }
    Schedule::parse(&spec.schedule, &zone)
        .map_err(|error| refuse("spec.schedule", &spec.schedule, &error.reason, &error.hint))
}

pub fn validate(Object { meta, record }: &Object<CronJob>) -> Vec<Problem> {
    let at = FieldPath::from("spec.jobTemplate.spec");
    let mut problems =
        match json::decode::<JobSpec>(&serde_json::json!({"spec": *record.spec.job_template.spec}), "spec") {
            Ok(spec) => spec::validate(&spec.completed(), &format!("{}-00000000", meta.key.name), &at),
            Err(why) => vec![Problem::error(at, format!("can't be read: {why}"), "correct it")],
        };
    problems.extend(schedule(&record.spec, &TimeZone::UTC).err());
    problems
}

fn starter<'a>(job: &Object<Job>, view: &View<'a>) -> Option<&'a Object<CronJob>> {
    view.get::<CronJob>(&job.meta.key.sibling(job.meta.annotation(STARTED_BY)?))
        .filter(|cron| job.meta.is_owned_by(&cron.meta))
}

/// Whether this is a CronJob's Job that must not start yet, since it may be the second for its tick.
pub(crate) fn is_unrecorded(job: &Object<Job>, view: &View) -> bool {
    job.record.status.state.phase.is_none()
        && job.meta.annotation(STARTED_BY).is_some()
        && !job.meta.owners.is_empty()
        && starter(job, view).is_none_or(|cron| !cron.record.status.lists(job))
}

/// Whether its CronJob has yet to note how it ended.
pub(crate) fn awaits_result(job: &Object<Job>, view: &View) -> bool {
    starter(job, view).is_some_and(|cron| cron.record.status.lists(job))
}

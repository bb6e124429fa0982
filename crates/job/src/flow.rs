//! JobFlow: Jobs from templates, each once those before it have completed.
//!
//! **Invariant:** the status remembers each step that has started, so a Job that is deleted is never made again.
//! A Job starts only once the status has its uid, so neither does one whose create lands late.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use oarlock_core::graph::stuck_in_cycle;
use oarlock_core::schema::{self, Column, Crd, Time, requiring};
use oarlock_core::{FieldPath, Kind, Object, Problem, Record, Timestamp, View, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::plan::FlowPlanner;
use crate::job::{Job, TaskCounts};

pub const KIND: &Kind = &Kind::new("flow.volcano.sh/v1alpha1", "JobFlow", "jobflows");
/// On a Job, as a label and an annotation: `<namespace>.<name>`.
const CREATED_BY: &str = "volcano.sh/createdByJobFlow";
const STEP_LIMIT: usize = 500;

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("Status", "string", ".status.state.phase"),
        Column::new("Age", "date", ".metadata.creationTimestamp"),
        Column::new("Message", "string", ".status.state.message").wide(),
    ];
    let description = "Jobs from JobTemplates, in the order of their dependencies.";
    let crd = Crd { kind: KIND, short_names: &["jf"], description, columns: COLUMNS, root_rules: Vec::new() };
    schema::with_optional_spec(crd.build::<FlowSpec, Status>())
}

#[derive(Debug, PartialEq)]
pub struct JobFlow {
    pub spec: FlowSpec,
    pub status: Status,
}

/// The steps.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FlowSpec {
    pub flows: Vec<Step>,
    /// With delete, the Jobs are removed once all have completed.
    #[schemars(extend("enum" = ["retain", "delete"]))]
    pub job_retain_policy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["name"]))]
pub struct Step {
    /// The JobTemplate. Its Job is called <flow>-<template>.
    #[schemars(length(min = 1))]
    pub name: String,
    pub depends_on: Dependencies,
    /// No effect, as in Volcano.
    #[schemars(with = "Option<Unread>")]
    pub patch: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dependencies {
    /// The steps that must have completed.
    pub targets: Vec<String>,
    /// No effect, as in Volcano.
    #[schemars(with = "Option<Unread>")]
    pub probe: Map<String, Value>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct Unread {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FlowPhase {
    Succeed,
    Terminating,
    Failed,
    Running,
    Pending,
}

/// How far the flow has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub state: State,
    pub pending_jobs: Vec<String>,
    pub running_jobs: Vec<String>,
    pub completed_jobs: Vec<String>,
    pub failed_jobs: Vec<String>,
    pub terminated_jobs: Vec<String>,
    /// Those in any other phase.
    pub un_know_jobs: Vec<String>,
    /// Each Job that has been made.
    pub job_status_list: Vec<JobRecord>,
    /// The same, by name.
    pub conditions: BTreeMap<String, JobCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct State {
    pub phase: Option<FlowPhase>,
    /// What it waits for, or why it failed.
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobRecord {
    pub name: String,
    pub uid: String,
    /// The Job's phase, or Deleted if it went before it ended.
    pub state: String,
    #[schemars(with = "Time")]
    pub start_timestamp: Option<Timestamp>,
    #[schemars(with = "Time")]
    pub end_timestamp: Option<Timestamp>,
    pub restart_count: u32,
    pub running_histories: Vec<Period>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Period {
    pub state: String,
    #[schemars(with = "Time")]
    pub start_timestamp: Option<Timestamp>,
    #[schemars(with = "Time")]
    pub end_timestamp: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobCondition {
    pub phase: String,
    #[schemars(with = "Time")]
    pub create_time: Option<Timestamp>,
    pub running_duration: String,
    pub task_status_count: BTreeMap<String, TaskCounts>,
}

impl JobRecord {
    fn has_ended(&self) -> bool {
        ["Completed", "Failed", "Terminated", "Deleted"].contains(&&*self.state)
    }
}

impl Record for JobFlow {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: json::decode(object, "spec")?, status: json::decode(object, "status")? })
    }
}

pub fn validate(flow: &Object<JobFlow>) -> Vec<Problem> {
    let (steps, at) = (&flow.record.spec.flows, FieldPath::from("spec.flows"));
    if steps.len() > STEP_LIMIT {
        return vec![Problem::error(at, format!("has {} steps", steps.len()), format!("use at most {STEP_LIMIT}"))];
    }
    let (mut problems, mut names) = (Vec::new(), BTreeSet::new());
    for (position, Step { name, depends_on, patch }) in steps.iter().enumerate() {
        let at = at.index(position);
        if !names.insert(name) {
            problems.push(Problem::error(
                at.key("name"),
                format!("is {name:?}, as in an earlier step"),
                "use each template once",
            ));
        }
        for (position, target) in
            depends_on.targets.iter().enumerate().filter(|(_, target)| steps.iter().all(|it| it.name != **target))
        {
            let field = at.key("dependsOn").key("targets").index(position);
            problems.push(Problem::error(field, format!("is {target:?}, which is no step"), "name one of the flow's"));
        }
        for (field, _) in [(at.key("patch"), patch), (at.key("dependsOn").key("probe"), &depends_on.probe)]
            .into_iter()
            .filter(|(_, it)| !it.is_empty())
        {
            problems.push(Problem::warning(field, "has no effect, as in Volcano", "remove it"));
        }
    }
    let needs: Vec<_> = steps.iter().map(|step| (&*step.name, &step.depends_on.targets[..])).collect();
    let cycle = stuck_in_cycle(&needs).map(|position| at.index(position).key("dependsOn"));
    problems.extend(cycle.map(|field| Problem::error(field, "leads into a cycle", "remove one of the dependencies")));
    problems
}

fn maker<'a>(job: &Object<Job>, view: &View<'a>) -> Option<&'a Object<JobFlow>> {
    let (_, name) = job.record.annotations.get(CREATED_BY)?.split_once('.')?;
    view.get::<JobFlow>(&job.meta.key.sibling(name)).filter(|flow| job.meta.is_owned_by(&flow.meta))
}

/// Whether this is a flow's Job that must not start yet, since it may be the second for its step.
pub(crate) fn is_unrecorded(job: &Object<Job>, view: &View) -> bool {
    let is_recorded = |flow: &Object<JobFlow>| {
        flow.record.status.job_status_list.iter().any(|record| record.uid == job.meta.uid.as_str())
    };
    job.record.status.state.phase.is_none()
        && job.record.annotations.contains_key(CREATED_BY)
        && !job.meta.owners.is_empty()
        && !maker(job, view).is_some_and(is_recorded)
}

/// Whether its flow has yet to note how it ended.
pub(crate) fn awaits_result(job: &Object<Job>, view: &View) -> bool {
    let mut records = maker(job, view).into_iter().flat_map(|flow| &flow.record.status.job_status_list);
    records.any(|record| record.uid == job.meta.uid.as_str() && !record.has_ended())
}

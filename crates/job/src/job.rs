//! The lifecycle of a Volcano Job.
//!
//! **Invariants**, which the simulation and the crash sweep check:
//! - Policies follow from state. The status lists the pods that exist, so one that goes while the operator is down
//!   is still missed, and missed once.
//! - A pod is deleted only after a stored status has put it in the past, so a deletion is never taken for an eviction.

mod actions;
mod group;
mod indexes;
mod lifecycle;
mod pass;
mod plugins;
mod pod;
mod policies;
mod provision;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use oarlock_core::gang::{PodGroup, SIZE_ANNOTATION, START_WITHIN_ANNOTATION, declared_size};
use oarlock_core::object::{Claim, ConfigMap, NetworkPolicy, Service, text};
use oarlock_core::pod::{Pod, warnings_watch};
use oarlock_core::schema::{self, Column, Crd};
use oarlock_core::{FieldPath, Kind, Object, Plan, Planner, Problem, Record, View, Watch, json};
use serde_json::Value;

pub(crate) use self::plugins::Plugins;
pub use self::status::{Phase, Status, TaskCounts};
use crate::command::{self, Command};
use crate::cron::CronJob;
use crate::flow::JobFlow;
use crate::spec::{self, JobSpec};

pub const KIND: &Kind = &Kind::new("batch.volcano.sh/v1alpha1", "Job", "jobs");
/// On each pod.
pub const NAME_LABEL: &str = "volcano.sh/job-name";

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("STATUS", "string", ".status.state.phase"),
        Column::new("minAvailable", "integer", ".status.minAvailable"),
        Column::new("RUNNINGS", "integer", ".status.running"),
        Column::new("AGE", "date", ".metadata.creationTimestamp"),
        Column::new("QUEUE", "string", ".spec.queue").wide(),
        Column::new("REASON", "string", ".status.state.reason"),
        Column::new("MESSAGE", "string", ".status.state.message").wide(),
    ];
    let description = "Pods in several roles that start together, with policies for their failures.";
    let crd = Crd { kind: KIND, short_names: &["vcjob", "vj"], description, columns: COLUMNS, root_rules: Vec::new() };
    schema::with_optional_spec(crd.build::<JobSpec, Status>())
}

#[derive(Debug, PartialEq)]
pub struct Job {
    /// With its defaults. Once the Job has ended, without its pod templates.
    pub spec: JobSpec,
    pub status: Status,
    /// They are passed on to its group.
    pub annotations: BTreeMap<String, String>,
}

impl Record for Job {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        let (mut spec, status) =
            (json::decode::<JobSpec>(object, "spec")?.completed(), json::decode::<Status>(object, "status")?);
        if status.state.phase.is_some_and(Phase::is_final) {
            spec.tasks.iter_mut().for_each(|task| task.template = Default::default());
        }
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let annotations = annotations.filter(|(name, _)| !name.starts_with("kubectl.kubernetes.io/"));
        Ok(Self {
            spec,
            status,
            annotations: annotations.map(|(name, value)| (name.clone(), text(value).to_owned())).collect(),
        })
    }
}

pub fn validate(Object { meta, record }: &Object<Job>) -> Vec<Problem> {
    let mut problems = spec::validate(&record.spec, &meta.key.name, &"spec".into());
    problems.extend(meta.annotation(SIZE_ANNOTATION).and_then(|size| declared_size(size).err()));
    if let Some(Err(why)) = meta.annotation(START_WITHIN_ANNOTATION).map(oarlock_core::time::positive_duration) {
        let field = FieldPath::from("metadata.annotations").key(START_WITHIN_ANNOTATION);
        problems.push(Problem::warning(field, format!("has no effect: {why}"), "correct it"));
    }
    problems
}

pub struct JobPlanner;

impl Planner for JobPlanner {
    type Subject = Job;
    const EVENT_SOURCE: &'static str = "vc-controller-manager";

    fn watches(&self) -> Vec<Watch> {
        vec![
            Watch::of::<Pod>().with_label(NAME_LABEL).indexed(&pass::PODS),
            warnings_watch(),
            Watch::of::<PodGroup>(),
            Watch::managed::<ConfigMap>(),
            Watch::managed::<Service>(),
            Watch::managed::<NetworkPolicy>().optional(),
            Watch::managed::<Claim>().optional(),
            Watch::of::<Command>().indexed(&command::BY_TARGET).optional(),
            Watch::of::<CronJob>().optional(),
            Watch::of::<JobFlow>().optional(),
        ]
    }

    fn plan(&self, job: &Object<Job>, view: &View) -> Plan {
        if job.meta.deleting.is_some() || crate::cron::is_unrecorded(job, view) || crate::flow::is_unrecorded(job, view)
        {
            return Plan::default();
        }
        pass::Pass::new(job, view).run()
    }
}

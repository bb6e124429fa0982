//! JobTemplate: the spec of a Job, for JobFlows to name.

use oarlock_core::schema::{self, Crd};
use oarlock_core::{Index, Kind, Object, Plan, Planner, Problem, Record, Request, View, Watch, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::job::Job;
use crate::spec::{self, JobSpec};

pub const KIND: &Kind = &Kind::new("flow.volcano.sh/v1alpha1", "JobTemplate", "jobtemplates");
/// On a Job, as a label and an annotation: `<namespace>.<name>`.
pub const CREATED_BY: &str = "volcano.sh/createdByJobTemplate";

const BY_TEMPLATE: Index<Job> = Index::new("template", |job| {
    Some(format!("{}/{}", job.meta.key.namespace, job.record.annotations.get(CREATED_BY)?))
});
const LISTED_JOBS: usize = 1000;

pub fn crd() -> Value {
    let description = "The spec of a Job, for JobFlows to name.";
    let crd = Crd { kind: KIND, short_names: &["jt"], description, columns: &[], root_rules: Vec::new() };
    schema::with_optional_spec(crd.build::<JobSpec, Status>())
}

#[derive(Debug, PartialEq)]
pub struct JobTemplate {
    pub spec: Value,
    status: Status,
}

/// Where the template is in use.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    /// The Jobs that were made from it.
    job_depends_on_list: Vec<String>,
}

impl Record for JobTemplate {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: object["spec"].clone(), status: json::decode(object, "status")? })
    }
}

pub fn validate(template: &Object<JobTemplate>) -> Vec<Problem> {
    match json::decode::<JobSpec>(&serde_json::json!({"spec": template.record.spec}), "spec") {
        Ok(spec) => spec::validate(&spec.completed(), &template.meta.key.name, &"spec".into()),
        Err(why) => vec![Problem::error("spec", format!("can't be read: {why}"), "correct it")],
    }
}

pub struct TemplatePlanner;

impl Planner for TemplatePlanner {
    type Subject = JobTemplate;
    const EVENT_SOURCE: &'static str = "vc-controller-manager";

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<Job>().indexed(&BY_TEMPLATE)]
    }

    fn plan(&self, template: &Object<JobTemplate>, view: &View) -> Plan {
        let key = &template.meta.key;
        let jobs = view.indexed(&BY_TEMPLATE, &format!("{0}/{0}.{1}", key.namespace, key.name));
        let status =
            Status { job_depends_on_list: jobs.take(LISTED_JOBS).map(|job| job.meta.key.name.to_string()).collect() };
        let extras = (status != template.record.status).then(|| Request::status(template, json::encode(&status)));
        Plan { extras: extras.into_iter().collect(), ..Plan::default() }
    }
}

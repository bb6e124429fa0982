//! From a spec to the objects that one attempt creates.
//!
//! Under Kubeflow's operator three programs do this in turn, and the modules here keep their order, because it
//! decides which setting wins: the operator turns fields into Spark properties (`layers`), spark-submit turns
//! properties into a pod (`driver`), and a webhook adds the fields that Spark has no property for (`role_fields`).
//!
//! **Invariant:** the result depends on the arguments alone, so a repeated attempt finds its own objects.
//! This module knows nothing of states or retries.

mod checks;
pub(crate) mod conf;
pub(crate) mod draft;
mod driver;
mod gang;
mod job;
mod launcher;
pub(crate) mod layers;
mod monitoring;
mod names;
pub(crate) mod properties;
mod resources;
mod role;
mod role_fields;
pub(crate) mod size;
mod template;
mod ui;
mod url;
mod volumes;

use oarlock_core::{Manifest, Meta, Problem, Quantity, Timestamp};

use crate::application::limits::Limits;
use crate::settings::Settings;
use crate::spec::SparkApplicationSpec;
use job::Job;
pub use names::driver_pod_name;
use role::Role;
pub use ui::{Ui, ui};

#[derive(Clone, Copy, Debug)]
pub struct Application<'a> {
    pub meta: &'a Meta,
    pub spec: &'a SparkApplicationSpec,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub number: u64,
    /// All that is random in spark-submit derives from this: the app id, name prefixes and the scratch folder.
    pub submission_id: &'a str,
    pub fingerprint: &'a str,
    pub now: Timestamp,
    /// The `spark-defaults.conf` of `spec.sparkConfigMap`.
    pub spark_defaults: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    /// ConfigMaps, the headless Service, claims and the PodGroup. They are created before the pod.
    pub support: Vec<Manifest>,
    /// The driver, or the launcher that runs the real spark-submit.
    pub pod: Manifest,
}

/// # Errors
/// Every problem found, if at least one of them is an error.
pub fn build(app: &Application, attempt: &Attempt, settings: &Settings) -> Result<Submission, Vec<Problem>> {
    let (submission, problems) = assemble(app, attempt, settings);
    if problems.iter().any(Problem::is_error) { Err(problems) } else { Ok(submission) }
}

/// Carries on past an error, so that one pass finds them all. The objects are then of no use.
pub(crate) fn assemble(app: &Application, attempt: &Attempt, settings: &Settings) -> (Submission, Vec<Problem>) {
    let mut job = Job::new(*app, *attempt, settings);
    checks::run(&mut job);
    job.problems.extend(Limits::default().overridden_by(app.meta).1);
    monitoring::add_config_map(&mut job);

    let needs_launcher = launcher::is_needed(app, settings);
    let mut executor = template::draft(&mut job, Role::Executor);
    let mut driver = if needs_launcher { template::draft(&mut job, Role::Driver) } else { driver::draft(&mut job) };
    gang::form(&mut job, &mut driver, &mut executor);
    job.protect(&mut driver);

    let executor = template::render(&mut job, executor);
    let pod = if needs_launcher {
        launcher::pod(&mut job, driver, executor)
    } else {
        driver::finish(&mut job, driver, executor)
    };
    job.finish(pod)
}

/// Spark's own id of a submission.
pub fn application_id(submission_id: &str) -> String {
    names::Ids::new("", submission_id).app_id
}

/// The name of the pod that runs the real spark-submit, if the application needs one.
pub fn launcher_pod_name(app: &Application, submission_id: &str, settings: &Settings) -> Option<String> {
    launcher::is_needed(app, settings).then(|| names::Ids::new(&app.meta.key.name, submission_id).launcher())
}

/// Spark sets an executor's memory limit to its request, so this can only be applied by a resize.
pub fn executor_memory_limit(spec: &SparkApplicationSpec) -> Option<Quantity> {
    size::limit(given(&spec.executor.pod.memory_limit)?).ok()
}

/// Go clients can't tell an empty string from an unset one, so neither does Oarlock.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

//! Volcano's Job plugins: what they add to pods, and the objects that they need.

mod flags;
mod frameworks;
mod network;

use std::collections::BTreeMap;

use oarlock_core::names::digest;
use oarlock_core::object::text;
use oarlock_core::pod::edit::set_env;
use oarlock_core::{FieldPath, Meta, Problem, Ref};
use serde_json::Value;

use self::flags::Flags;
use crate::spec::{JobSpec, Task};

/// An object's place, and a way to make all of it but its metadata.
pub type Wanted<'a> = (Ref, Box<dyn Fn() -> Value + 'a>);

pub struct Plugins<'a> {
    spec: &'a JobSpec,
    enabled: BTreeMap<&'a str, Flags>,
}

impl<'a> Plugins<'a> {
    pub fn of(spec: &'a JobSpec, at: &FieldPath) -> (Self, Vec<Problem>) {
        let (mut enabled, mut problems) = (BTreeMap::new(), Vec::new());
        for (name, arguments) in &spec.plugins {
            let at = at.key("plugins").key(name);
            let Some(flags) = Flags::parse(name, arguments, &at, &mut problems) else { continue };
            let role = match &**name {
                "mpi" | "pytorch" => "master",
                "ray" => "head",
                _ => "",
            };
            if !role.is_empty() && spec.task(flags.get(role)).is_none() {
                let message = format!("needs a task called {:?}", flags.get(role));
                let problem = if name == "pytorch" { Problem::warning } else { Problem::error };
                problems.push(problem(at, message, format!("rename the task, or add the flag --{role}=NAME")));
            }
            enabled.insert(&**name, flags);
        }
        (Self { spec, enabled }, problems)
    }

    /// Changes whenever the plugins' objects have to.
    pub fn fingerprint(&self) -> String {
        let sizes: Vec<_> = self.spec.tasks.iter().map(|task| (&task.name, task.replicas)).collect();
        digest(&[&serde_json::json!([sizes, self.spec.plugins]).to_string()])[..16].to_owned()
    }

    pub fn shape_pod(&self, pod: &mut Value, job: &Meta, task: &Task, index: u32) {
        if self.enabled.contains_key("env") {
            ["VK_TASK_INDEX", "VC_TASK_INDEX"].iter().for_each(|name| set_env(pod, true, name, index.to_string()));
        }
        self.connect(pod, job);
        self.configure_frameworks(pod, job, task, index);
    }

    /// `hostname.subdomain` of each pod of a task. A template that sets a hostname gives all its pods that one.
    fn hosts(&self, job: &Meta, task: &str) -> Vec<String> {
        let Some(task) = self.spec.task(task) else { return Vec::new() };
        let given = |field: &str| Some(text(&task.template["spec"][field])).filter(|name| !name.is_empty());
        let subdomain = given("subdomain").unwrap_or(&job.key.name);
        match given("hostname") {
            Some(hostname) => vec![format!("{hostname}.{subdomain}")],
            None => {
                (0..task.replicas).map(|index| format!("{}-{}-{index}.{subdomain}", job.key.name, task.name)).collect()
            }
        }
    }
}

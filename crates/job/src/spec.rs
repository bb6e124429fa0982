//! The spec of a Job, field for field as Volcano defines it, and the defaults that its webhook would write.

mod validate;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PodTemplateSpec};
use oarlock_core::gang::{DEFAULT_QUEUE, NetworkTopology, VOLCANO};
use oarlock_core::schema::{Embedded, requiring};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::validate::validate;

const DEFAULT_RETRIES: u32 = 3;

/// What to run, and what to do when parts of it fail.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = spec_rules()))]
pub struct JobSpec {
    /// The roles, each with its pods.
    #[schemars(length(min = 1, max = 256), extend("x-kubernetes-validations" = task_rules()))]
    pub tasks: Vec<Task>,
    /// No pod starts until this many can. By default, the sum over the tasks.
    pub min_available: u32,
    /// The Job completes as soon as this many pods have succeeded.
    #[schemars(range(min = 1))]
    pub min_success: Option<u32>,
    /// The Job fails at this many restarts, so 3 means three runs.
    #[schemars(extend("default" = DEFAULT_RETRIES))]
    pub max_retry: u32,
    /// What events lead to. A task's own policies come first, and the first match wins.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = policy_rules()))]
    pub policies: Vec<Policy>,
    /// env, svc, ssh, mpi, pytorch, tensorflow, ray and hcclrank, each with its flags.
    pub plugins: BTreeMap<String, Vec<String>>,
    /// The Queue that it counts in.
    #[schemars(extend("default" = DEFAULT_QUEUE))]
    pub queue: String,
    /// For pods whose template names none. By default, volcano.
    pub scheduler_name: String,
    /// Of its group, and of pods whose template names none.
    pub priority_class_name: String,
    /// Claims that every container mounts.
    pub volumes: Vec<Volume>,
    /// The Job is deleted this long after it is Completed, Failed or Terminated.
    pub ttl_seconds_after_finished: Option<u32>,
    /// While true, it is Aborted and has no live pods. Resuming starts all pods anew, and spends no retry.
    pub suspend: bool,
    /// It fails if it has not ended this long after its first pods were made.
    #[schemars(range(min = 1))]
    pub active_deadline_seconds: Option<i64>,
    pub network_topology: Option<NetworkTopology>,
    /// No effect.
    pub running_estimate: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Task {
    /// By default, "default" and its position.
    #[schemars(length(max = 63))]
    pub name: String,
    /// How many pods it has.
    pub replicas: u32,
    /// How many of them the gang needs. By default, all.
    pub min_available: Option<u32>,
    /// This many container restarts in the task are the event TaskFailed. By default 3.
    pub max_retry: u32,
    /// Its pods.
    pub template: Embedded<PodTemplateSpec>,
    /// What events in this task lead to.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = policy_rules()))]
    pub policies: Vec<Policy>,
    pub depends_on: Option<Dependency>,
    pub partition_policy: Option<Partitions>,
    /// No effect: it needs Volcano's plugin numa-aware.
    #[schemars(extend("enum" = ["none", "best-effort", "restricted", "single-numa-node"]))]
    pub topology_policy: String,
}

/// The task's pods are made once other tasks have their minimum ready or succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dependency {
    pub name: Vec<String>,
    /// all, which is the default, or any.
    pub iteration: String,
}

/// Splits the task into smaller gangs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["partitionSize", "totalPartitions"]))]
pub struct Partitions {
    #[schemars(range(min = 1))]
    pub total_partitions: u32,
    #[schemars(range(min = 1))]
    pub partition_size: u32,
    pub min_partitions: u32,
    pub network_topology: Option<NetworkTopology>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    /// AbortJob, TerminateJob, CompleteJob, RestartJob, RestartTask, RestartPartition or RestartPod.
    pub action: String,
    pub event: Option<JobEvent>,
    #[schemars(length(max = 16))]
    pub events: Vec<JobEvent>,
    /// In place of events: the exit code of a failed pod's first container.
    pub exit_code: Option<i32>,
    /// How long the event must hold before the action is taken, such as 10m.
    pub timeout: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum JobEvent {
    #[serde(rename = "*")]
    Any,
    PodPending,
    PodRunning,
    PodFailed,
    PodEvicted,
    Unknown,
    TaskCompleted,
    OutOfSync,
    CommandIssued,
    JobUpdated,
    TaskFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Action {
    AbortJob,
    TerminateJob,
    CompleteJob,
    RestartJob,
    RestartTask,
    RestartPartition,
    RestartPod,
    ResumeJob,
}

impl Action {
    pub fn named(name: &str) -> Option<Self> {
        Self::deserialize(json!(name)).ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["mountPath"]))]
pub struct Volume {
    #[schemars(length(min = 1))]
    pub mount_path: String,
    /// A claim that exists. The Job waits for it.
    pub volume_claim_name: String,
    /// A claim to make, which goes with the Job.
    pub volume_claim: Option<Embedded<PersistentVolumeClaimSpec>>,
}

fn rules(rules: &[(&str, &str)]) -> Vec<Value> {
    rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message})).collect()
}

fn spec_rules() -> Vec<Value> {
    rules(&[
        ("has(self.tasks)", "tasks is missing: a Job needs at least one"),
        (
            "!has(self.minAvailable) || !has(self.tasks) || self.minAvailable <= self.tasks.map(t, has(t.replicas) ? t.replicas : 0).sum()",
            "minAvailable is greater than the total replicas of the tasks: lower it",
        ),
    ])
}

fn task_rules() -> Vec<Value> {
    rules(&[
        (
            "self.all(t, !has(t.name) || t.name == '' || self.exists_one(u, has(u.name) && u.name == t.name))",
            "duplicated task name: give each task a name of its own",
        ),
        (
            "self.all(t, !has(t.minAvailable) || t.minAvailable <= (has(t.replicas) ? t.replicas : 0))",
            "a task's minAvailable is greater than its replicas: lower it",
        ),
    ])
}

fn policy_rules() -> Vec<Value> {
    rules(&[
        (
            "self.all(p, !has(p.event) || self.exists_one(q, has(q.event) && q.event == p.event))",
            "duplicate event across policies: give each event one action",
        ),
        (
            "self.all(p, has(p.exitCode) != (has(p.event) || (has(p.events) && size(p.events) > 0)))",
            "a policy needs either events or an exitCode, and not both",
        ),
        ("self.all(p, !has(p.exitCode) || p.exitCode != 0)", "0 is not a valid exitCode: use the event TaskCompleted"),
    ])
}

impl JobSpec {
    /// With the defaults in place. They are never stored.
    #[must_use]
    pub fn completed(mut self) -> Self {
        let or = |text: &mut String, usual: &str| {
            if text.is_empty() {
                usual.clone_into(text);
            }
        };
        let or_three = |retries: u32| if retries == 0 { DEFAULT_RETRIES } else { retries };
        or(&mut self.queue, DEFAULT_QUEUE);
        or(&mut self.scheduler_name, VOLCANO);
        self.max_retry = or_three(self.max_retry);
        for (position, task) in self.tasks.iter_mut().enumerate() {
            or(&mut task.name, &format!("default{position}"));
            task.max_retry = or_three(task.max_retry);
        }
        if self.min_available == 0 {
            self.min_available = self.tasks.iter().map(Task::minimum).fold(0, u32::saturating_add);
        }
        for (plugin, needs) in
            [("tensorflow", "svc"), ("pytorch", "svc"), ("ray", "svc"), ("mpi", "svc"), ("mpi", "ssh")]
        {
            if self.plugins.contains_key(plugin) {
                self.plugins.entry(needs.to_owned()).or_default();
            }
        }
        self
    }

    pub fn replicas(&self) -> u32 {
        self.tasks.iter().map(|task| task.replicas).fold(0, u32::saturating_add)
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name == name)
    }
}

impl Task {
    pub fn minimum(&self) -> u32 {
        let partitions = self.partition_policy.as_ref().filter(|policy| policy.min_partitions > 0);
        let by_partitions = partitions.map(|policy| policy.min_partitions.saturating_mul(policy.partition_size));
        self.min_available.or(by_partitions).unwrap_or(self.replicas)
    }

    pub fn partition_of(&self, index: u32) -> Option<u32> {
        index.checked_div(self.partition_policy.as_ref()?.partition_size)
    }
}

impl Policy {
    pub fn all_events(&self) -> impl Iterator<Item = JobEvent> {
        self.event.iter().chain(&self.events).copied()
    }
}

//! A Volcano Job whose pods fail and are evicted, and whose user suspends, scales and commands it.

use std::collections::BTreeMap;

use fastrand::Rng;
use oarlock_core::object::text;
use oarlock_core::{Ref, kind};
use oarlock_job::command::{self, CommandPlanner};
use oarlock_job::job::{JobPlanner, KIND};
use oarlock_runtime::Controller;
use serde_json::{Value, json};

use super::{annotation, manifest, named, uid};
use crate::ensure;
use crate::sim::{Author, Change, Scenario, Server, TURMOIL, Verdict, kubelet};

pub struct Jobs {
    spec: Value,
    commands: u32,
    /// Failures, evictions and commands so far. Each can cost one retry.
    causes: u64,
    /// Evictions of pods that the status listed, which no restart has followed yet.
    is_restart_owed: bool,
    /// How often each pod was made in each run, less how often it was taken away.
    made: BTreeMap<String, i32>,
    has_late_write: bool,
}

pub(super) fn tasks(replicas: u64) -> Value {
    json!([{"name": "t", "replicas": replicas, "template": {"spec": {"containers": [{"name": "c"}]}}}])
}

pub(super) fn phase(job: &Value) -> &str {
    text(&job["status"]["state"]["phase"])
}

/// Admits every group, as a scheduler with room would.
pub(super) fn admit_groups(server: &mut Server) {
    for (target, _) in server.all(kind::VOLCANO_POD_GROUP) {
        server.patch(&target, &json!({"status": {"phase": "Inqueue"}}));
    }
}

/// Moves a pod toward success, and returns whether it is running undisturbed.
pub(super) fn run_pod(target: &Ref, pod: &Value, server: &mut Server, rng: &mut Rng, odds: u8) -> bool {
    if rng.bool() || kubelet::stop_if_told(server, target, pod) || kubelet::has_ended(pod) {
        return false;
    }
    match kubelet::phase(pod) {
        "Pending" => kubelet::start(server, target),
        _ if rng.u8(..odds) == 0 => kubelet::exit(server, target, 0, "Completed"),
        _ => return true,
    }
    false
}

fn run_of(pod: &Value) -> String {
    ["volcano.sh/task-index", "volcano.sh/job-version", "volcano.sh/job-retry-count"]
        .map(|name| annotation(pod, name))
        .join("/")
}

impl Jobs {
    fn command(&mut self, job: &Value, action: &str, server: &mut Server) {
        self.commands += 1;
        let mut command = manifest(&named(command::KIND, &format!("c{}", self.commands)), Value::Null);
        command.body["action"] = action.into();
        command.body["target"] = json!({"kind": "Job", "name": "j", "uid": uid(job)});
        self.causes += u64::from(action == "RestartJob");
        server.create(command);
    }
}

impl Scenario for Jobs {
    fn new(rng: &mut Rng, _: bool) -> Self {
        let action = ["RestartJob", "RestartTask", "RestartPod"][rng.usize(..3)];
        let spec = json!({
            "tasks": tasks(2), "maxRetry": rng.u8(2..9), "plugins": {"svc": [], "ssh": []},
            "policies": [{"events": ["PodFailed", "PodEvicted"], "action": action}],
        });
        Self { spec, commands: 0, causes: 0, is_restart_owed: false, made: BTreeMap::new(), has_late_write: false }
    }

    fn controllers(&self) -> Vec<Controller> {
        vec![Controller::new(JobPlanner), Controller::new(CommandPlanner { queue_namespaces: Vec::new() })]
    }

    fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        let (target, is_calm) = (named(KIND, "j"), server.elapsed() > TURMOIL);
        let Some(job) = server.get(&target).cloned() else {
            server.create(manifest(&target, self.spec.clone()));
            return;
        };
        admit_groups(server);
        for (target, pod) in server.all(kind::POD) {
            if run_pod(&target, &pod, server, rng, if is_calm { 3 } else { 30 }) && !is_calm {
                match rng.u8(..24) {
                    0 => kubelet::exit(server, &target, 1, "Error"),
                    1 => kubelet::disrupt(server, &target, "EvictionByEvictionAPI"),
                    2 => server.delete(&target, true),
                    _ => continue,
                }
                self.causes += 1;
                let is_listed = job["status"]["createdPods"]["t"] == "0-1" && job["spec"]["tasks"] == tasks(2);
                self.is_restart_owed |=
                    phase(&job) == "Running" && is_listed && annotation(&pod, "volcano.sh/task-index") == "0";
            }
        }
        match rng.u8(..90) {
            _ if is_calm && job["spec"]["suspend"] == true => {
                server.patch(&target, &json!({"spec": {"suspend": false}}))
            }
            _ if is_calm && phase(&job) == "Aborted" && server.all(command::KIND).is_empty() => {
                self.command(&job, "ResumeJob", server)
            }
            _ if is_calm => {}
            0 => self.command(&job, "RestartJob", server),
            1 => self.command(&job, "AbortJob", server),
            2..=9 if phase(&job) == "Aborted" => self.command(&job, "ResumeJob", server),
            10 => server.patch(&target, &json!({"spec": {"suspend": true}})),
            11..=20 => server.patch(&target, &json!({"spec": {"suspend": false}})),
            21 => server.patch(&target, &json!({"spec": {"tasks": tasks(3)}})),
            _ => {}
        }
    }

    fn check(&mut self, Change { target, old, new, author, .. }: &Change, server: &Server) -> Verdict {
        self.has_late_write |= *author == Author::Operator { is_late: true };
        let Some(job) = server.get(&named(KIND, "j")) else { return Ok(()) };
        let count = |job: &Value, field: &str| job["status"][field].as_u64().unwrap_or(0);
        match (old, new) {
            (Some(old), Some(new)) if target.kind == KIND => {
                let retries = count(new, "retryCount");
                ensure!(retries <= self.causes, "{retries} retries for {} causes", self.causes);
                ensure!(
                    !["Completed", "Failed"].contains(&phase(old)) || phase(old) == phase(new),
                    "{} was left",
                    phase(old)
                );
                ensure!(
                    phase(new) != "Failed" || new["spec"]["maxRetry"] == retries,
                    "a false failure: {}",
                    new["status"]["state"]
                );
                self.is_restart_owed &= phase(new) == "Running" || phase(new) == "Pending";
                ensure!(phase(new) != "Completed" || count(new, "succeeded") >= 2, "a false success");
            }
            (None, Some(pod)) if target.kind == kind::POD => {
                let made = self.made.entry(run_of(pod)).or_default();
                *made += 1;
                ensure!(*made <= 1 || self.has_late_write, "{target} was made twice in one run");
                let has_secret = server.get(&named(kind::SECRET, "j-ssh")).is_some();
                ensure!(has_secret || self.has_late_write, "{target} came before its Secret");
            }
            (Some(pod), new)
                if target.kind == kind::POD
                    && !kubelet::is_terminating(pod)
                    && new.as_ref().is_none_or(|new| kubelet::is_terminating(new)) =>
            {
                let is_of_this_version = annotation(pod, "volcano.sh/job-version") == count(job, "version").to_string();
                if *author == Author::Others {
                    *self.made.entry(run_of(pod)).or_default() -= 1;
                } else {
                    ensure!(
                        phase(job) != "Running" || !is_of_this_version || self.has_late_write,
                        "{target} was deleted while it was wanted"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn settled(&self, server: &Server) -> Verdict {
        ensure!(!self.is_restart_owed, "a failure or an eviction was missed");
        for (target, object) in server.objects().filter(|(target, _)| target.kind != kind::LEASE) {
            let may_stay = match target.kind.name {
                "Job" => ["Completed", "Failed"].contains(&phase(object)),
                "Pod" => kubelet::has_ended(object) && !kubelet::is_terminating(object),
                // No watch shows one that lands late. It goes with the Job.
                "Secret" => self.has_late_write,
                _ => false,
            };
            ensure!(may_stay, "{target} is left, at {}", object["status"]);
        }
        Ok(())
    }
}

//! A CronJob and a diamond-shaped JobFlow, whose Jobs run for real and are deleted the moment that they end.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use oarlock_core::cron::TimeZone;
use oarlock_core::kind;
use oarlock_job::cron::{self, CronPlanner};
use oarlock_job::flow::{self, FlowPlanner};
use oarlock_job::job::{self, JobPlanner};
use oarlock_job::template::{self, TemplatePlanner};
use oarlock_runtime::Controller;
use serde_json::json;

use super::jobs::{admit_groups, phase, run_pod, tasks};
use super::{manifest, named};
use crate::ensure;
use crate::sim::{Change, Scenario, Server, Verdict, kubelet};

const STEPS: [(&str, &[&str]); 4] = [("a", &[]), ("b", &["a"]), ("c", &["a"]), ("d", &["b", "c"])];

pub struct Series {
    time_to_live: Option<u32>,
    doomed: Option<String>,
    started: BTreeSet<String>,
    completed: BTreeSet<String>,
}

impl Series {
    fn furnish(&self, server: &mut Server) {
        let spec = json!({"tasks": tasks(1), "ttlSecondsAfterFinished": self.time_to_live});
        for (name, _) in STEPS {
            server.create(manifest(&named(template::KIND, name), spec.clone()));
        }
        let flows = STEPS.map(|(name, targets)| json!({"name": name, "dependsOn": {"targets": targets}}));
        server.create(manifest(&named(flow::KIND, "f"), json!({"flows": flows})));
        // Its first tick comes while things go wrong.
        server.create(manifest(
            &named(cron::KIND, "cron"),
            json!({"schedule": "@every 20s", "jobTemplate": {"spec": spec}}),
        ));
    }
}

impl Scenario for Series {
    fn new(rng: &mut Rng, _: bool) -> Self {
        let doomed = STEPS.get(rng.usize(..12)).map(|(name, _)| format!("f-{name}-t-0"));
        Self { time_to_live: rng.bool().then_some(0), doomed, started: BTreeSet::new(), completed: BTreeSet::new() }
    }

    fn controllers(&self) -> Vec<Controller> {
        let cron = Controller::new(CronPlanner { time_zone: TimeZone::UTC });
        vec![Controller::new(JobPlanner), cron, Controller::new(FlowPlanner), Controller::new(TemplatePlanner)]
    }

    fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        self.furnish(server);
        admit_groups(server);
        for (target, pod) in server.all(kind::POD) {
            if self.doomed.as_deref() == Some(&target.key.name) && kubelet::phase(&pod) == "Running" {
                kubelet::exit(server, &target, 1, "Error");
            } else {
                run_pod(&target, &pod, server, rng, 2);
            }
        }
        if server.elapsed() > Duration::from_secs(65) && self.started.iter().any(|name| name.starts_with("cron")) {
            server.patch(&named(cron::KIND, "cron"), &json!({"spec": {"suspend": true}}));
        }
    }

    fn check(&mut self, Change { target, old, new, .. }: &Change, _: &Server) -> Verdict {
        let (Some(job), name) = (new.as_ref().filter(|_| target.kind == job::KIND), target.key.name.to_string()) else {
            return Ok(());
        };
        if phase(job) == "Completed" {
            self.completed.insert(name.clone());
        }
        if phase(job).is_empty() || old.as_ref().is_some_and(|old| !phase(old).is_empty()) {
            return Ok(());
        }
        ensure!(self.started.insert(name.clone()), "{target} ran twice");
        let before = STEPS.iter().find(|(step, _)| name == format!("f-{step}")).map_or(&[][..], |(_, before)| before);
        ensure!(
            before.iter().all(|step| self.completed.contains(&format!("f-{step}"))),
            "{target} started out of turn"
        );
        Ok(())
    }

    fn settled(&self, server: &Server) -> Verdict {
        let flow = server.get(&named(flow::KIND, "f")).ok_or("there is no flow")?;
        ensure!(
            phase(flow) == if self.doomed.is_some() { "Failed" } else { "Succeed" },
            "the flow is at {}",
            flow["status"]
        );
        let cron = server.get(&named(cron::KIND, "cron")).ok_or("there is no CronJob")?;
        ensure!(
            cron["spec"]["suspend"] == true && cron["status"]["active"].is_null(),
            "the CronJob is at {}",
            cron["status"]
        );
        for (target, job) in server.all(job::KIND) {
            ensure!(self.time_to_live.is_none() && ["Completed", "Failed"].contains(&phase(&job)), "{target} is left");
        }
        Ok(())
    }
}

//! A ScheduledSparkApplication that is edited and suspended, and whose runs end or are deleted at any moment.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use oarlock_core::object::text;
use oarlock_core::time::timestamp;
use oarlock_runtime::Controller;
use oarlock_spark::scheduled::{KIND, Options, SchedulePlanner};
use oarlock_spark::settings::Settings;
use oarlock_spark::spec::SPARK_APPLICATION;
use serde_json::{Value, json};

use super::{annotation, manifest, named, uid};
use crate::ensure;
use crate::sim::{Author, CLOCK_SKEW, Change, Scenario, Server, TURMOIL, Verdict};

pub struct Schedules {
    policy: &'static str,
    /// The uid of the run that started for each tick.
    started: BTreeMap<String, String>,
    /// Runs that the status has recorded, and that have neither started nor been deleted by a user.
    owed: BTreeSet<String>,
    deleted_by_user: BTreeSet<String>,
}

fn has_started(run: &Value) -> bool {
    annotation(run, "oarlock.dev/unconfirmed").is_empty()
}

fn has_ended(run: &Value) -> bool {
    run["status"]["applicationState"]["state"].is_string()
}

impl Scenario for Schedules {
    fn new(rng: &mut Rng, _: bool) -> Self {
        let policy = ["Allow", "Forbid", "Replace"][rng.usize(..3)];
        Self { policy, started: BTreeMap::new(), owed: BTreeSet::new(), deleted_by_user: BTreeSet::new() }
    }

    fn controllers(&self) -> Vec<Controller> {
        vec![Controller::new(SchedulePlanner::new(Settings::default(), Options::default()))]
    }

    fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        let (schedule, is_calm) = (named(KIND, "s"), server.elapsed() > TURMOIL);
        let template = json!({
            "type": "Python", "sparkVersion": "4.0.4", "image": "spark", "mainApplicationFile": "local:///main.py",
            "driver": {}, "executor": {},
        });
        if server.get(&schedule).is_none() {
            let spec = json!({"schedule": "@every 6s", "concurrencyPolicy": self.policy, "template": template});
            server.create(manifest(&schedule, spec));
        }
        for (target, run) in server.all(SPARK_APPLICATION) {
            match rng.u8(..24) {
                0 if !is_calm => server.delete(&target, false),
                ending @ 1..=4 if has_started(&run) && !has_ended(&run) => {
                    let state = if ending == 1 { "FAILED" } else { "COMPLETED" };
                    server.patch(&target, &json!({"status": {"applicationState": {"state": state}}}));
                }
                _ => {}
            }
        }
        let change = match rng.u8(..40) {
            _ if is_calm => json!({"suspend": true}),
            0 => json!({"schedule": format!("@every {}s", rng.u8(3..9))}),
            1 => json!({"suspend": true}),
            2..=9 => json!({"suspend": false}),
            _ => return,
        };
        server.patch(&schedule, &json!({"spec": change}));
    }

    fn check(&mut self, Change { target, old, new, author, .. }: &Change, server: &Server) -> Verdict {
        match (old, new) {
            (Some(old), Some(new)) if target.kind == KIND => {
                let recorded = text(&new["status"]["lastRunUid"]).to_owned();
                if old["status"]["lastRunUid"] != new["status"]["lastRunUid"]
                    && !self.deleted_by_user.contains(&recorded)
                {
                    self.owed.insert(recorded);
                }
            }
            (Some(run), None) if *author == Author::Others => {
                self.owed.remove(uid(run));
                self.deleted_by_user.insert(uid(run).to_owned());
            }
            (Some(run), None) => {
                let is_at_work = has_started(run) && !has_ended(run);
                ensure!(!is_at_work || self.policy == "Replace", "{target} was deleted while it ran");
            }
            (old, Some(run)) if target.kind != KIND && has_started(run) && !old.as_deref().is_some_and(has_started) => {
                let tick = annotation(run, "oarlock.dev/scheduled-for");
                let earlier = self.started.insert(tick.to_owned(), uid(run).to_owned());
                ensure!(earlier.is_none(), "the tick {tick} started a second run");
                ensure!(timestamp(&tick.into()) <= Some(server.now() + CLOCK_SKEW), "{target} started before its tick");
                ensure!(self.owed.remove(uid(run)), "{target} started, and the status never recorded it");
                let all = server.all(SPARK_APPLICATION);
                let at_work = all.iter().filter(|(_, run)| has_started(run) && !has_ended(run)).count();
                ensure!(self.policy == "Allow" || at_work <= 1, "{at_work} runs are at work under {}", self.policy);
            }
            _ => {}
        }
        Ok(())
    }

    fn settled(&self, server: &Server) -> Verdict {
        ensure!(self.owed.is_empty(), "the recorded runs {:?} never started", self.owed);
        let status = &server.get(&named(KIND, "s")).ok_or("there is no schedule")?["status"];
        ensure!(status["conditions"][0]["reason"] == "Suspended", "the status is {status}");
        let runs = server.all(SPARK_APPLICATION);
        ensure!(runs.len() <= 2 && runs.iter().all(|(_, run)| has_ended(run)), "{} runs are left", runs.len());
        Ok(())
    }
}

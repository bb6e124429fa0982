//! Each test is a story of one application, `pi`. Times are seconds after the start of 2026.

mod edits;
mod ends;
mod reports;
mod retries;
mod takeover;
mod waits;

use oarlock_core::fixture::Fixture;
use oarlock_core::object::{items, text};
use oarlock_core::{Key, Kind, Plan, Ref, Refusal, Timestamp, Verb, kind, patch};
use serde_json::{Value, json};

use super::*;
use crate::spec::SPARK_APPLICATION;

const START: i64 = 1_767_225_600;
const DRIVER: &str = "pi-driver";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

fn target(kind: &'static Kind, name: &str) -> Ref {
    Ref { kind, key: Key::new("ns", name) }
}

fn application(name: &str, spec: &Value) -> Value {
    let mut application = json!({
        "apiVersion": SPARK_APPLICATION.api_version, "kind": SPARK_APPLICATION.name,
        "metadata": {"name": name, "namespace": "ns", "uid": name, "creationTimestamp": at(0)},
        "spec": {
            "type": "Python", "sparkVersion": "4.0.1", "image": "spark", "mainApplicationFile": "local:///pi.py",
            "driver": {}, "executor": {},
        },
    });
    patch::apply(&mut application["spec"], spec);
    application
}

fn running_since(second: i64) -> Value {
    let state = json!({"running": {"startedAt": at(second)}});
    json!({"phase": "Running", "containerStatuses": [{"name": labels::DRIVER_CONTAINER, "state": state}]})
}

fn exited(container: &str, code: i32, reason: &str, from: i64, to: i64) -> Value {
    let exit = json!({"exitCode": code, "reason": reason, "startedAt": at(from), "finishedAt": at(to)});
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    json!({"phase": phase, "containerStatuses": [{"name": container, "state": {"terminated": exit}}]})
}

struct Story {
    cluster: Fixture<ApplicationPlanner>,
    now: i64,
    plans: Vec<Plan>,
}

impl Story {
    /// An application that the planner has not seen yet.
    fn unseen(spec: Value, options: Options) -> Self {
        let mut cluster = Fixture::new(ApplicationPlanner::new(Settings::default(), options));
        cluster.insert(&application("pi", &spec));
        Self { cluster, now: 0, plans: Vec::new() }
    }

    fn submitted(spec: Value) -> Self {
        let mut story = Self::unseen(spec, Options::default());
        story.pass_to(0);
        story
    }

    fn running(spec: Value) -> Self {
        let mut story = Self::submitted(spec);
        story.driver(json!({"spec": {"nodeName": "node"}, "status": running_since(0)}));
        story
    }

    fn pass_to(&mut self, second: i64) -> &mut Self {
        self.now = second;
        self.plans.extend(self.cluster.settle(&Key::new("ns", "pi"), at(second)));
        self
    }

    fn change(&mut self, kind: &'static Kind, name: &str, changes: Value) -> &mut Self {
        self.cluster.patch(&target(kind, name), &changes);
        self.pass_to(self.now)
    }

    fn edit(&mut self, spec: Value) -> &mut Self {
        self.change(SPARK_APPLICATION, "pi", json!({"spec": spec}))
    }

    fn annotate(&mut self, name: &str, value: &str) -> &mut Self {
        self.change(SPARK_APPLICATION, "pi", json!({"metadata": {"annotations": {name: value}}}))
    }

    fn driver(&mut self, changes: Value) -> &mut Self {
        self.change(kind::POD, DRIVER, changes)
    }

    fn driver_exits(&mut self, code: i32, reason: &str, from: i64, to: i64) -> &mut Self {
        self.now = to;
        self.driver(json!({"status": exited(labels::DRIVER_CONTAINER, code, reason, from, to)}))
    }

    fn delete(&mut self, pod: &str) -> &mut Self {
        self.cluster.remove(&target(kind::POD, pod));
        self.pass_to(self.now)
    }

    /// Adds an executor as Spark makes it, without planning.
    fn add_executor(&mut self, id: usize, status: Value) {
        let mut labels = self.pod(DRIVER).unwrap()["metadata"]["labels"].clone();
        patch::apply(&mut labels, &json!({labels::ROLE: "executor", labels::EXECUTOR_ID: id.to_string()}));
        let name = format!("pi-0123456789abcdef-exec-{id}");
        self.cluster.insert(&json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": "ns", "uid": name, "labels": labels, "ownerReferences": [{"uid": "pi"}]},
            "spec": {"containers": [{"name": labels::EXECUTOR_CONTAINER}]},
            "status": status,
        }));
    }

    /// The server refuses the next driver.
    fn refuse_driver(&mut self, code: u16, message: &str, retry_at: i64) {
        let attempt = self.cluster.plan(&Key::new("ns", "pi"), at(self.now)).unwrap().attempt;
        let (target, message) = (target(kind::POD, DRIVER), message.to_owned());
        self.cluster.outcomes.refusals =
            vec![Refusal { target, verb: "create", attempt, code, message, retry_at: at(retry_at) }];
    }

    fn pod(&self, name: &str) -> Option<&Value> {
        self.cluster.get(&target(kind::POD, name))
    }

    fn status(&self) -> &Value {
        &self.cluster.get(&target(SPARK_APPLICATION, "pi")).unwrap()["status"]
    }

    fn state(&self) -> &str {
        text(&self.status()["applicationState"]["state"])
    }

    /// The reason and message of a condition, or nothing.
    fn says(&self, condition: &str) -> String {
        let found = items(&self.status()["conditions"]).iter().find(|found| found["type"] == condition);
        found.map(|found| format!("{}: {}", text(&found["reason"]), text(&found["message"]))).unwrap_or_default()
    }

    #[track_caller]
    fn assert_waits(&self, state: &str, words: &str) {
        assert!(self.state() == state && self.says("Progressing").contains(words), "{:#}", self.status());
    }

    /// Every state that was stored, in order.
    fn states(&self) -> String {
        let statuses = self.plans.iter().filter_map(Plan::status);
        let mut states: Vec<_> = statuses.map(|status| text(&status["applicationState"]["state"])).collect();
        states.dedup();
        states.join(" ")
    }

    fn drivers_created(&self) -> usize {
        let requests = self.plans.iter().flat_map(Plan::requests);
        requests.filter(|request| request.target.kind == kind::POD && matches!(request.verb, Verb::Create(_))).count()
    }

    fn wakes_at(&self) -> Option<i64> {
        self.plans.last()?.wake_at.map(|at| at.as_second() - START)
    }
}

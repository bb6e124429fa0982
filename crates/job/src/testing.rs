//! What the planners' tests share. Objects are flow-style YAML, and times are seconds after the start of 2026.

use oarlock_core::fixture::Fixture;
use oarlock_core::{Key, Kind, Plan, Planner, Record, Ref, Timestamp, patch};
use serde_json::{Value, json};

pub const START: i64 = 1_767_225_600;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn named(kind: &'static Kind, name: &str) -> Ref {
    Ref { kind, key: Key::new(if kind.is_namespaced() { "ns" } else { "" }, name) }
}

/// A Job's spec, in which each task that has no template gets one.
pub fn job_spec(text: &str) -> Value {
    let mut spec = yaml(text);
    for task in spec["tasks"].as_array_mut().into_iter().flatten().filter(|task| task["template"].is_null()) {
        task["template"] = yaml("{spec: {containers: [{name: main, image: main, resources: {requests: {cpu: 1}}}]}}");
    }
    spec
}

/// The story of one subject, which is called `j`.
pub struct Story<P> {
    pub cluster: Fixture<P>,
    pub now: i64,
    pub plans: Vec<Plan>,
}

impl<P: Planner> Story<P> {
    pub fn of(planner: P, fields: Value) -> Self {
        let mut story = Self { cluster: Fixture::new(planner), now: 0, plans: Vec::new() };
        story.add(P::Subject::KIND, "j", fields);
        story
    }

    /// Without planning. Its uid is its name.
    pub fn add(&mut self, kind: &'static Kind, name: &str, fields: Value) -> &mut Self {
        let target = named(kind, name);
        let metadata =
            json!({"namespace": &*target.key.namespace, "name": name, "uid": name, "creationTimestamp": at(self.now)});
        let mut object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
        patch::apply(&mut object, &fields);
        self.cluster.store(target, object);
        self
    }

    pub fn pass_to(&mut self, second: i64) -> &mut Self {
        self.now = second;
        self.plans.extend(self.cluster.settle(&Key::new("ns", "j"), at(second)));
        self
    }

    pub fn run(&mut self) -> &mut Self {
        self.pass_to(self.now)
    }

    pub fn change(&mut self, kind: &'static Kind, name: &str, changes: &str) -> &mut Self {
        self.cluster.patch(&named(kind, name), &yaml(changes));
        self.run()
    }

    pub fn edit(&mut self, spec: &str) -> &mut Self {
        self.change(P::Subject::KIND, "j", &format!("{{spec: {spec}}}"))
    }

    pub fn remove(&mut self, kind: &'static Kind, name: &str) -> &mut Self {
        self.cluster.remove(&named(kind, name));
        self.run()
    }

    pub fn get(&self, kind: &'static Kind, name: &str) -> &Value {
        self.cluster.get(&named(kind, name)).unwrap_or(&Value::Null)
    }

    pub fn status(&self) -> &Value {
        &self.get(P::Subject::KIND, "j")["status"]
    }

    pub fn names(&self, kind: &'static Kind) -> String {
        self.cluster.all(kind).map(|object| object["metadata"]["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn wakes_at(&self) -> Option<i64> {
        self.plans.last()?.wake_at.map(|at| at.as_second() - START)
    }

    /// Checks the start of `phase reason: message`.
    #[track_caller]
    pub fn assert_is(&self, start: &str) {
        let [phase, reason, message] =
            ["phase", "reason", "message"].map(|it| self.status()["state"][it].as_str().unwrap_or_default());
        assert!(format!("{phase} {reason}: {message}").starts_with(start), "{:#}", self.status());
    }
}

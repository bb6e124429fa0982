//! What the simulation runs: one scenario for each kind of workload.

mod gangs;
mod graphscope;
mod job_series;
mod jobs;
mod spark_application;
mod spark_connect;
mod spark_schedule;

use oarlock_core::object::text;
use oarlock_core::{Key, Kind, Manifest, Ref};
use serde_json::{Value, json};

use crate::sim::Simulation;

pub const ALL: &[Simulation] = &[
    Simulation::of::<spark_application::Applications>("spark-application"),
    Simulation::of::<spark_schedule::Schedules>("spark-schedule"),
    Simulation::of::<spark_connect::Servers>("spark-connect"),
    Simulation::of::<gangs::Gangs>("gangs"),
    Simulation::of::<jobs::Jobs>("job"),
    Simulation::of::<job_series::Series>("cron-job-and-flow"),
    Simulation::of::<graphscope::Clusters>("graphscope"),
];

const NAMESPACE: &str = "jobs";

fn named(kind: &'static Kind, name: &str) -> Ref {
    Ref { kind, key: Key::new(if kind.is_namespaced() { NAMESPACE } else { "" }, name) }
}

fn manifest(Ref { kind, key }: &Ref, spec: Value) -> Manifest {
    Manifest::new(kind, json!({"metadata": {"namespace": &*key.namespace, "name": &*key.name}, "spec": spec}))
}

fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

fn label<'a>(object: &'a Value, name: &str) -> &'a str {
    text(&object["metadata"]["labels"][name])
}

fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    text(&object["metadata"]["annotations"][name])
}

//! The Spark kinds against a real API server.

mod crashes;
mod lifecycle;
mod scope;

use oarlock_core::object::text;
use oarlock_core::patch;
use oarlock_testkit::{Api, kind};
use serde_json::{Value, json};

pub const SPARK: &str = "--controllers=spark";

fn spec(changes: Value) -> Value {
    let mut spec = json!({
        "type": "Python", "sparkVersion": "4.0.4", "image": "spark", "mainApplicationFile": "local:///main.py",
        "driver": {}, "executor": {},
    });
    patch::apply(&mut spec, &changes);
    spec
}

pub fn application(name: &str, changes: Value) -> Value {
    let (version, kind) = kind::SPARK_APPLICATION;
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec(changes)})
}

pub fn state(application: &Value) -> &str {
    text(&application["status"]["applicationState"]["state"])
}

#[track_caller]
pub fn wait_for_state(api: &Api, name: &str, wanted: &str) -> Value {
    api.wait_until(kind::SPARK_APPLICATION, name, &format!("is {wanted}"), |app| state(app) == wanted)
}

/// The driver of a new submission, once the status has it.
#[track_caller]
fn next_driver(api: &Api, name: &str, last: &Value) -> Value {
    let last_id = &last["metadata"]["labels"]["sparkoperator.k8s.io/submission-id"];
    api.wait_until(kind::SPARK_APPLICATION, name, "has a new driver", |app| {
        state(app) == "SUBMITTED" && app["status"]["submissionID"] != *last_id
    });
    api.get(kind::POD, &format!("{name}-driver")).unwrap()
}

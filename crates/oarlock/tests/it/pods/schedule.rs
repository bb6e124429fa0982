use oarlock_core::object::{items, text};
use oarlock_testkit::kind;
use serde_json::json;

use super::Rig;

#[test]
fn a_schedule_fires_twice() {
    let Some(rig) = Rig::start("schedule", &[]) else { return };
    let template = rig.python_app("tick", "print('the tick', 'has come')", json!({}))["spec"].take();
    let spec = json!({
        "schedule": "@every 3s", "concurrencyPolicy": "Forbid", "successfulRunHistoryLimit": 9, "template": template,
    });
    let (version, kind) = kind::SCHEDULED_SPARK_APPLICATION;
    rig.namespace.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "tick"}, "spec": spec}));

    let schedule = rig.namespace.wait_until((version, kind), "tick", "has run twice", |schedule| {
        items(&schedule["status"]["pastSuccessfulRunNames"]).len() >= 2
    });
    for run in items(&schedule["status"]["pastSuccessfulRunNames"]) {
        assert!(rig.driver_log(text(run)).contains("the tick has come"));
    }
}

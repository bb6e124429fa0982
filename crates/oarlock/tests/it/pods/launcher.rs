//! Applications that need the real spark-submit, which runs in a pod.

use oarlock_testkit::kind;
use serde_json::{Value, json};

use super::{Rig, assert_has_pi};

#[test]
#[ignore = "takes a minute"]
fn a_custom_feature_step_runs_in_the_real_spark_submit() {
    let Some(rig) = Rig::start("fallback", &[]) else { return };
    run_pi(&rig, json!({"sparkConf": {"spark.kubernetes.driver.pod.featureSteps": "lab.LabelStep"}}));

    let driver = rig.namespace.get(kind::POD, "pi-driver").unwrap();
    assert_eq!(driver["metadata"]["labels"]["feature-step"], "ran");
}

#[test]
fn client_mode_runs_its_driver_in_a_pod() {
    let Some(rig) = Rig::start("client", &[]) else { return };
    run_pi(&rig, json!({"mode": "client"}));
}

fn run_pi(rig: &Rig, mut changes: Value) {
    changes["mainApplicationFile"] = json!("local:///opt/spark/examples/src/main/python/pi.py");
    rig.namespace.create(&rig.python_app("pi", "", changes));

    let status = rig.wait_for_state("pi", "COMPLETED");
    assert_has_pi(&rig.driver_log("pi"));
    assert_eq!(status["executionAttempts"], 1);
    assert_eq!(status["executorState"].as_object().unwrap().values().collect::<Vec<_>>(), ["COMPLETED"]);
}

use std::collections::HashSet;

use oarlock_testkit::kind;
use serde_json::json;

use super::Rig;

#[test]
fn a_driver_that_exits_1_is_retried_as_often_as_asked_and_then_fails() {
    let Some(rig) = Rig::start("retries", &[]) else { return };
    let policy = json!({"restartPolicy": {"type": "OnFailure", "onFailureRetries": 2, "onFailureRetryInterval": 1}});
    rig.namespace.create(&rig.python_app("doomed", "raise SystemExit(1)", policy));

    let status = rig.wait_for_state("doomed", "FAILED");
    assert_eq!(status["executionAttempts"], 3);
    let error = status["applicationState"]["errorMessage"].as_str().unwrap();
    assert!(error.contains("driver container failed with ExitCode: 1, Reason: Error"), "{error}");

    // The kubelet's word for how many drivers ran, not the operator's.
    let events = rig.namespace.list(kind::EVENT, "");
    let starts = events.iter().filter(|event| event["reason"] == "Started");
    let drivers: HashSet<_> = starts.map(|event| &event["involvedObject"]["uid"]).collect();
    assert_eq!(drivers.len(), 3);
}

#[test]
fn a_driver_that_cannot_start_says_why_and_runs_once_it_can() {
    let Some(rig) = Rig::start("stuck", &[]) else { return };
    let from_secret = json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "late", "key": "key"}}});
    let cases = [
        // Nothing listens there, so the pull fails at once.
        ("no-image", json!({"image": "127.0.0.1:1/absent:1"}), "127.0.0.1:1/absent:1"),
        ("no-variable", json!({"driver": {"env": [from_secret]}}), r#"secret "late" not found"#),
        (
            "no-volume",
            json!({"driver": {"secrets": [{"name": "never", "path": "/s", "secretType": "Generic"}]}}),
            "never",
        ),
    ];
    for (name, changes, _) in &cases {
        rig.namespace.create(&rig.python_app(name, "print('ran')", changes.clone()));
    }
    for (name, _, why) in cases {
        let app = rig.namespace.wait_until(kind::SPARK_APPLICATION, name, &format!("blames {why}"), |app| {
            let mut conditions = app["status"]["conditions"].as_array().into_iter().flatten();
            conditions
                .any(|it| it["type"] == "Progressing" && it["message"].as_str().is_some_and(|it| it.contains(why)))
        });
        assert_eq!(app["status"]["applicationState"]["state"], "SUBMITTED");
    }

    rig.namespace.kubectl(&["create", "secret", "generic", "late", "--from-literal=key=value"]);
    assert_eq!(rig.wait_for_state("no-variable", "COMPLETED")["executionAttempts"], 1);
}

use super::*;

fn policy(kind: &str, retries: u32) -> Value {
    json!({"restartPolicy": {"type": kind, "onFailureRetries": retries, "onFailureRetryInterval": 10}})
}

#[test]
fn after_63_attempts_and_three_healthy_hours_the_next_driver_comes_in_10_seconds() {
    let mut story = Story::running(policy("Always", 0));
    let counts = json!({"submissionAttempts": 64, "executionAttempts": 64, "consecutiveFailures": 63});
    story.change(SPARK_APPLICATION, "pi", json!({"status": counts}));

    story.driver_exits(137, "OOMKilled", 0, 10_800);
    story.assert_waits("FAILING", "BackOff: the next attempt is due at 2026-01-01T03:00:10Z");
    assert_eq!((&story.status()["nextRetryTime"], story.wakes_at()), (&json!(at(10_810)), Some(10_810)));
    assert!(story.status()["terminationTime"].is_null());
    assert_eq!(story.pass_to(10_809).drivers_created(), 1);

    assert_eq!(story.pass_to(10_810).drivers_created(), 2);
    assert_eq!(story.states(), "SUBMITTED RUNNING FAILING PENDING_RERUN SUBMITTED");
    let last = &story.status()["attempts"][0];
    assert_eq!((&last["exitCode"], &last["reason"]), (&json!(137), &json!("OOMKilled")));
    assert!(story.status()["nextRetryTime"].is_null());
}

#[test]
fn quick_failures_wait_longer_each_time_up_to_five_minutes() {
    let mut story = Story::submitted(policy("Always", 0));
    let mut waits = Vec::new();
    for _ in 0..32 {
        let failed = story.now + 1;
        let due = story.driver_exits(1, "Error", failed - 1, failed).wakes_at().unwrap();
        waits.push(due - failed);
        story.pass_to(due);
    }
    assert_eq!((&waits[..3], &waits[28..]), (&[10, 20, 30][..], &[290, 300, 300, 300][..]));
    assert_eq!(items(&story.status()["attempts"]).len(), 5);
}

#[test]
fn the_policy_decides_how_many_drivers_run() {
    let cases = [
        (json!({}), 1, 1, "FAILED"),
        (policy("Never", 3), 1, 1, "FAILED"),
        (json!({"restartPolicy": {"type": "OnFailure"}}), 1, 1, "FAILED"),
        (policy("OnFailure", 2), 1, 3, "FAILED"),
        (policy("OnFailure", 2), 0, 1, "COMPLETED"),
        (policy("Always", 0), 0, 6, "SUBMITTED"),
    ];
    for (spec, code, drivers, state) in cases {
        let mut story = Story::submitted(spec.clone());
        for round in 0..5 {
            story.driver_exits(code, "Error", round * 100, round * 100 + 1).pass_to(round * 100 + 99);
        }
        assert_eq!((story.drivers_created(), story.state()), (drivers, state), "{spec}");
        assert_eq!(story.status()["terminationTime"].is_string(), state != "SUBMITTED");
    }
}

#[test]
fn a_refused_driver_is_a_failed_submission_with_a_budget_of_its_own() {
    let policy = json!({"type": "OnFailure", "onSubmissionFailureRetries": 1, "onSubmissionFailureRetryInterval": 7});
    let mut story = Story::unseen(json!({"restartPolicy": policy}), Options::default());
    story.refuse_driver(403, "serviceaccount \"spark\" not found", 2);
    story.pass_to(0).assert_waits("SUBMISSION_FAILED", "failed to run spark-submit: cannot create Pod ns/pi-driver");
    assert_eq!(story.wakes_at(), Some(7));

    story.now = 7;
    story.refuse_driver(403, "serviceaccount \"spark\" not found", 9);
    story.pass_to(7).assert_waits("FAILED", "serviceaccount \"spark\" not found");
    assert_eq!(
        (&story.status()["submissionAttempts"], &story.status()["executionAttempts"]),
        (&json!(2), &Value::Null)
    );
}

#[test]
fn a_disruption_is_named_and_can_have_a_budget_of_its_own() {
    let reasons = [
        ("EvictionByEvictionAPI", "Evicted"),
        ("PreemptionByScheduler", "Preempted"),
        ("DeletionByTaintManager", "NodeLost"),
        ("DeletionByPodGC", "NodeLost"),
    ];
    for (given, named) in reasons {
        let mut story = Story::running(json!({}));
        story.annotate(limits::DISRUPTION_RETRIES, "1");
        let disrupt =
            json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": given}]}});
        story.driver(disrupt.clone()).delete(DRIVER).assert_waits("FAILING", named);
        assert_eq!(story.pass_to(5).drivers_created(), 2);
        story.driver(disrupt).delete(DRIVER).assert_waits("FAILED", &format!("{named}: driver pod not found"));
    }
}

#[test]
fn an_ordinary_failure_gets_nothing_from_the_budget_for_disruptions() {
    let mut story = Story::running(json!({}));
    assert_eq!(story.annotate(limits::DISRUPTION_RETRIES, "5").driver_exits(1, "Error", 0, 1).state(), "FAILED");
}

#[test]
fn a_driver_that_is_stuck_terminating_is_given_up_with_its_node() {
    let mut story = Story::running(policy("OnFailure", 1));
    story.driver(json!({"metadata": {"deletionTimestamp": at(30)}}));
    story.assert_waits("RUNNING", "DriverTerminating");
    assert_eq!(story.wakes_at(), Some(150));
    story.pass_to(150).assert_waits("FAILING", "NodeLost: node node never confirmed");
    assert_eq!(story.pass_to(160).drivers_created(), 2);
    let mut requests = story.plans.iter().flat_map(Plan::requests);
    assert!(requests.any(|request| matches!(request.verb, Verb::Delete { at_once: true, .. })));
}

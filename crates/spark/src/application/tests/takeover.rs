use super::*;

/// As Kubeflow's operator leaves an application. Its 1.x gives the driver no owner.
fn left_by_kubeflow(spec: Value, state: &str, driver: Option<Value>, is_owned: bool) -> Story {
    let mut story = Story::unseen(spec, Options::default());
    let has_ended = ["COMPLETED", "FAILED", "FAILING"].contains(&state);
    let status = json!({
        "applicationState": {"state": state}, "submissionID": "theirs", "sparkApplicationId": "spark-theirs",
        "lastSubmissionAttemptTime": at(0), "terminationTime": has_ended.then(|| at(50)),
        "submissionAttempts": 1, "executionAttempts": 1, "driverInfo": {"podName": DRIVER},
    });
    story.cluster.patch(&target(SPARK_APPLICATION, "pi"), &json!({"status": status}));
    if let Some(status) = driver {
        let labels = json!({
            labels::APP_NAME: "pi", labels::SUBMISSION_ID: "theirs", labels::LAUNCHED_BY: "true", labels::ROLE: "driver",
        });
        let owners = if is_owned { json!([{"uid": "pi"}]) } else { json!([]) };
        story.cluster.insert(&json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": DRIVER, "namespace": "ns", "uid": "theirs", "labels": labels, "ownerReferences": owners},
            "spec": {"containers": [{"name": labels::DRIVER_CONTAINER}]},
            "status": status,
        }));
    }
    story
}

#[test]
fn a_running_application_carries_on() {
    for is_owned in [true, false] {
        let mut story = left_by_kubeflow(json!({}), "RUNNING", Some(running_since(0)), is_owned);
        assert_eq!(story.pass_to(55).pod(DRIVER).unwrap()["metadata"]["ownerReferences"][0]["uid"], "pi");
        story.driver_exits(0, "Completed", 0, 60);
        assert_eq!((&*story.states(), story.drivers_created()), ("RUNNING SUCCEEDING COMPLETED", 0));
        assert_eq!(story.status()["submissionID"], "theirs");
    }
}

#[test]
fn a_finished_application_stays_as_it_is_with_or_without_its_pod() {
    for (state, code) in [("COMPLETED", 0), ("FAILED", 1)] {
        for driver in [None, Some(exited(labels::DRIVER_CONTAINER, code, "", 0, 50))] {
            let spec = json!({"restartPolicy": {"type": "OnFailure", "onFailureRetries": 5}});
            let mut story = left_by_kubeflow(spec, state, driver.clone(), true);
            assert_eq!((&*story.pass_to(9000).states(), story.drivers_created()), (state, 0));
            assert_eq!(story.status()["terminationTime"], json!(at(50)));
            assert_eq!(story.pod(DRIVER).is_some(), driver.is_some());
        }
    }
}

#[test]
fn a_waiting_application_gets_its_one_retry() {
    let spec = json!({"restartPolicy": {"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 10}});
    let failed = exited(labels::DRIVER_CONTAINER, 1, "Error", 0, 50);
    let mut story = left_by_kubeflow(spec.clone(), "FAILING", Some(failed), true);
    assert_eq!(story.pass_to(55).wakes_at(), Some(60));
    assert_eq!((story.pass_to(60).drivers_created(), &story.status()["executionAttempts"]), (1, &json!(2)));
    assert_eq!(left_by_kubeflow(spec, "PENDING_RERUN", None, true).pass_to(55).drivers_created(), 1);
}

#[test]
fn a_driver_that_kubeflow_made_and_never_recorded_is_adopted() {
    let mut story = left_by_kubeflow(json!({}), "", Some(running_since(0)), true);
    story.change(SPARK_APPLICATION, "pi", json!({"status": null}));
    assert_eq!((story.state(), story.drivers_created()), ("RUNNING", 0));
}

#[test]
fn a_driver_of_our_own_that_was_never_recorded_is_adopted() {
    let mut story = Story::submitted(json!({}));
    let id = story.status()["submissionID"].clone();
    story.change(SPARK_APPLICATION, "pi", json!({"status": null}));
    assert_eq!((story.state(), story.drivers_created(), &story.status()["submissionID"]), ("SUBMITTED", 1, &id));
}

/// Kubeflow's operator finds a run by these labels and fields, and its next status write drops all others.
#[test]
fn a_run_survives_the_way_back_and_the_way_forth_again() {
    let mut story = Story::running(json!({}));
    let labels = &story.pod(DRIVER).unwrap()["metadata"]["labels"];
    assert_eq!(labels[labels::SUBMISSION_ID], story.status()["submissionID"]);
    assert_eq!([&labels[labels::APP_NAME], &labels[labels::LAUNCHED_BY]], ["pi", "true"]);
    assert_eq!(story.status()["driverInfo"]["podName"], DRIVER);

    let dropped = json!({"runNumber": null, "specFingerprint": null, "conditions": null});
    story.change(SPARK_APPLICATION, "pi", json!({"status": dropped})).driver_exits(0, "Completed", 0, 1);
    assert_eq!((story.state(), story.drivers_created()), ("COMPLETED", 1));
}

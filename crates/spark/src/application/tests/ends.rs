use super::*;

#[test]
fn an_application_is_deleted_when_its_time_to_live_is_over() {
    let mut story = Story::running(json!({"timeToLiveSeconds": 60}));
    assert_eq!(story.driver_exits(0, "Completed", 0, 100).wakes_at(), Some(160));
    assert_eq!(story.pass_to(159).state(), "COMPLETED");
    assert_eq!(story.pass_to(160).cluster.all(SPARK_APPLICATION).count(), 0);
}

#[test]
fn the_ui_goes_when_the_run_ends_and_the_driver_stays_for_its_log() {
    let mut story = Story::running(json!({}));
    let ui = target(kind::SERVICE, "pi-ui-svc");
    assert!(story.cluster.get(&ui).is_some());
    story.driver_exits(0, "Completed", 0, 1);
    assert!(story.cluster.get(&ui).is_none() && story.pod(DRIVER).is_some());
    assert_eq!(story.status()["driverInfo"], json!({"podName": DRIVER}));
}

#[test]
fn a_sidecar_neither_delays_the_result_nor_outlives_the_driver_for_long() {
    let mut story = Story::running(json!({}));
    let mut status = exited(labels::DRIVER_CONTAINER, 0, "Completed", 0, 0);
    status["phase"] = "Running".into();
    assert_eq!(story.driver(json!({"status": status})).state(), "COMPLETED");
    assert!(story.pass_to(29).pod(DRIVER).unwrap()["spec"]["activeDeadlineSeconds"].is_null());
    assert_eq!(story.pass_to(30).pod(DRIVER).unwrap()["spec"]["activeDeadlineSeconds"], 1);
}

#[test]
fn a_driver_is_gone_only_when_the_server_says_so() {
    let mut story = Story::running(json!({}));
    let driver = story.pod(DRIVER).unwrap().clone();
    story.cluster.remove(&target(kind::POD, DRIVER));
    story.cluster.insert_unseen(&driver);
    assert_eq!(story.pass_to(1).state(), "RUNNING");
    story.delete(DRIVER).assert_waits("FAILED", "DriverDeleted: driver pod not found");
}

#[test]
fn deadlines_end_an_attempt_and_say_what_held_it() {
    let mut story = Story::submitted(json!({}));
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    story.driver(json!({"status": {"containerStatuses": [{"name": labels::DRIVER_CONTAINER, "state": waiting}]}}));
    assert_eq!(story.annotate(limits::START_DEADLINE, "2m").pass_to(119).state(), "SUBMITTED");
    story.pass_to(120).assert_waits("FAILED", "StartDeadlineExceeded: the driver did not start within 2m (ImagePull");
    assert_eq!(story.pod(DRIVER), None);

    let mut story = Story::running(json!({}));
    story.annotate(limits::START_DEADLINE, "1s").annotate(limits::RUN_DEADLINE, "1h");
    assert_eq!(story.pass_to(3599).state(), "RUNNING");
    story.pass_to(3600).assert_waits("FAILED", "RunDeadlineExceeded");
    assert_eq!(story.pod(DRIVER).unwrap()["spec"]["activeDeadlineSeconds"], 1);
}

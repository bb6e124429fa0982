use super::*;

fn conf(story: &Story) -> String {
    story.cluster.all(kind::CONFIG_MAP).map(|map| text(&map["data"]["spark.properties"])).collect()
}

#[test]
fn an_edit_reruns_with_the_new_conf_from_any_state() {
    for end in [None, Some(0), Some(1)] {
        let mut story = Story::running(json!({"sparkConf": {"spark.x": "old"}}));
        if let Some(code) = end {
            story.driver_exits(code, "Error", 0, 1);
        }
        story.edit(json!({"sparkConf": {"spark.x": "new"}}));
        assert!(story.states().ends_with("INVALIDATING PENDING_RERUN SUBMITTED"), "{}", story.states());
        assert!(conf(&story).contains("spark.x=new") && !conf(&story).contains("spark.x=old"));
        assert_eq!((story.drivers_created(), &story.status()["executionAttempts"]), (2, &json!(1)));
        assert!(story.status()["terminationTime"].is_null());
    }
}

#[test]
fn what_only_looks_like_an_edit_reruns_nothing() {
    let updates = [
        json!({"deps": {}, "restartPolicy": {}, "driver": {"labels": {}}, "arguments": []}),
        json!({"mode": "cluster", "restartPolicy": {"type": "Never"}}),
        json!({"driver": {"cores": 1, "memory": "1g"}, "executor": {"instances": 1}}),
        json!({"suspend": false, "timeToLiveSeconds": 600}),
    ];
    for update in updates {
        let mut story = Story::running(json!({}));
        story.edit(update.clone()).driver_exits(0, "Completed", 0, 1).edit(update.clone());
        assert_eq!(story.states(), "SUBMITTED RUNNING SUCCEEDING COMPLETED", "{update}");
    }
}

#[test]
fn an_invalid_edit_leaves_the_run_alone_until_it_is_corrected() {
    let mut story = Story::running(json!({}));
    story.edit(json!({"driver": {"memory": "1.5g"}}));
    assert!(story.state() == "RUNNING" && story.says("EditRefused").contains("`spec.driver.memory` is \"1.5g\""));
    story.edit(json!({"driver": {"memory": null}}));
    assert_eq!((story.drivers_created(), &*story.says("EditRefused")), (1, ""));
}

#[test]
fn suspending_frees_everything_and_resuming_starts_one_run() {
    let mut story = Story::running(json!({}));
    story.edit(json!({"suspend": true}));
    assert_eq!([kind::POD, kind::CONFIG_MAP, kind::SERVICE].map(|kind| story.cluster.all(kind).count()), [0; 3]);
    story.edit(json!({"suspend": false}));
    assert_eq!(story.states(), "SUBMITTED RUNNING SUSPENDING SUSPENDED RESUMING SUBMITTED");
    assert_eq!(story.drivers_created(), 2);
}

#[test]
fn kueues_one_update_that_admits_and_edits_starts_one_run() {
    let mut story = Story::submitted(json!({"suspend": true, "nodeSelector": {"pool": "a"}}));
    assert_eq!((story.state(), story.drivers_created()), ("SUSPENDED", 0));
    let role = |name: &str| {
        let pod = json!({"schedulingGates": [{"name": "kueue.x-k8s.io/topology"}], "containers": [{"name": name}]});
        json!({"nodeSelector": {"pool": "a", "flavor": "spot"}, "template": {"spec": pod}})
    };
    let (driver, executor) = (role(labels::DRIVER_CONTAINER), role(labels::EXECUTOR_CONTAINER));
    story.edit(json!({"suspend": false, "nodeSelector": null, "driver": driver, "executor": executor}));
    assert_eq!((&*story.states(), story.drivers_created()), ("SUSPENDING SUSPENDED RESUMING SUBMITTED", 1));
    assert_eq!(story.pod(DRIVER).unwrap()["spec"]["nodeSelector"]["flavor"], "spot");

    let undone = json!({"nodeSelector": null, "template": null});
    story.edit(json!({"suspend": true, "nodeSelector": {"pool": "a"}, "driver": undone, "executor": undone}));
    assert_eq!((story.state(), story.drivers_created(), story.pod(DRIVER)), ("SUSPENDED", 1, None));
}

#[test]
fn a_suspension_that_comes_too_late_does_not_repeat_finished_work() {
    let mut story = Story::running(json!({}));
    story.cluster.patch(&target(SPARK_APPLICATION, "pi"), &json!({"spec": {"suspend": true}}));
    story.driver_exits(0, "Completed", 0, 1).edit(json!({"suspend": false}));
    assert_eq!((story.state(), story.drivers_created()), ("COMPLETED", 1));
}

use std::time::Duration;

use oarlock_core::time::timestamp;
use oarlock_core::{SignedDuration, Timestamp};
use oarlock_testkit::{holds_for, wait_for};

use super::*;
use crate::stage::{Stage, says, uid};

#[test]
fn an_operator_that_is_killed_after_it_creates_a_driver_adopts_it() {
    let stage = Stage::new("adopt");
    let flags = format!("{SPARK} --leader-elect=false");
    let first = stage.operator(&flags);
    // Two ConfigMaps and the Service come before the pod.
    let kill = stage.proxy.kill_after_write(4, &first);
    stage.create(&application("pi", json!({})));
    assert_eq!(wait_for("the kill", || kill.fired()).resource(), "pods");
    let driver = stage.get(kind::POD, "pi-driver").unwrap();
    assert_eq!(state(&stage.get(kind::SPARK_APPLICATION, "pi").unwrap()), "");

    let _second = stage.operator(&flags);
    assert_eq!(uid(&next_driver(&stage, "pi", &Value::Null)), uid(&driver));
    stage.kubelet().exit("pi-driver", 0, "Completed");
    assert_eq!(wait_for_state(&stage, "pi", "COMPLETED")["status"]["executionAttempts"], 1);
    assert_eq!(stage.created("pods"), 1);
}

#[test]
fn an_oom_after_three_hours_and_63_attempts_waits_10_seconds() {
    let stage = Stage::new("oom");
    let _operator = stage.operator(SPARK);
    stage.create(&application("pi", json!({"restartPolicy": {"type": "Always", "onFailureRetryInterval": 10}})));
    let first = next_driver(&stage, "pi", &Value::Null);
    stage.kubelet().run_since("pi-driver", Timestamp::now() - SignedDuration::from_hours(3));
    wait_for_state(&stage, "pi", "RUNNING");
    let counts = json!({"submissionAttempts": 64, "executionAttempts": 64, "consecutiveFailures": 63});
    stage.patch_status(kind::SPARK_APPLICATION, "pi", &counts);

    stage.kubelet().exit("pi-driver", 137, "OOMKilled");
    let status = wait_for_state(&stage, "pi", "FAILING")["status"].take();
    let [failed, due] = [&status["attempts"][0]["endTime"], &status["nextRetryTime"]].map(|at| timestamp(at).unwrap());
    assert_eq!(due.duration_since(failed).as_secs(), 10);
    let table = stage.kubectl(&["get", "sparkapplication", "pi"]);
    assert!(table.contains("NEXT RETRY") && table.contains(&due.to_string()) && table.contains("BackOff"), "{table}");
    assert!(timestamp(&next_driver(&stage, "pi", &first)["metadata"]["creationTimestamp"]).unwrap() >= due);
}

#[test]
fn only_an_edit_reruns_and_a_settled_cluster_gets_no_writes() {
    let stage = Stage::new("edit");
    let _operator = stage.operator(SPARK);
    stage.create(&application("pi", json!({"sparkConf": {"spark.x": "old"}})));
    let first = next_driver(&stage, "pi", &Value::Null);

    let spelled_out = json!({"deps": {}, "driver": {"cores": 1, "memory": "1g"}, "executor": {"instances": 1}});
    stage.patch(kind::SPARK_APPLICATION, "pi", &json!({"spec": spelled_out}));
    stage.kubelet().run("pi-driver");
    wait_for_state(&stage, "pi", "RUNNING");
    assert_eq!(stage.created("pods"), 1);

    stage.patch(kind::SPARK_APPLICATION, "pi", &json!({"spec": {"sparkConf": {"spark.x": "new"}}}));
    next_driver(&stage, "pi", &first);
    stage.wait_until(kind::SPARK_APPLICATION, "pi", "has its UI", |app| {
        app["status"]["driverInfo"]["webUIAddress"].is_string()
    });
    let conf = stage.kubectl(&["get", "configmaps", "-o", "json"]);
    assert!(conf.contains("spark.x=new") && !conf.contains("spark.x=old"), "{conf}");

    let writes = || stage.proxy.journal().iter().filter(|call| call.is_work()).count();
    let settled = writes();
    holds_for(Duration::from_secs(3), "nothing is written", || writes() == settled);
}

#[test]
fn broken_applications_say_so_and_hold_up_no_other() {
    let stage = Stage::new("broken");
    let operator = stage.operator(SPARK);
    stage.create(&application("unreadable", json!({"suspend": true})));
    stage.patch_status(kind::SPARK_APPLICATION, "unreadable", &json!({"applicationState": {"state": "NAPPING"}}));
    stage.create(&application("size", json!({"driver": {"memory": "1.5g"}})));
    stage.create(&application("account", json!({"driver": {"serviceAccount": "nobody"}})));
    stage.create(&application("sound", json!({})));

    wait_for_state(&stage, "sound", "SUBMITTED");
    assert!(says(&wait_for_state(&stage, "size", "FAILED"), "Failed").contains("`spec.driver.memory` is \"1.5g\""));
    assert!(says(&wait_for_state(&stage, "account", "FAILED"), "Failed").contains("\"nobody\" not found"));
    wait_for("an event on the unreadable one", || {
        let events = stage.list(kind::EVENT, "");
        events.into_iter().find(|event| event["reason"] == "Undecodable" && text(&event["message"]).contains("NAPPING"))
    });
    assert_eq!(operator.get("/readyz").unwrap().0, 200);
}

#[test]
fn a_resource_quota_holds_an_application_until_there_is_room() {
    let stage = Stage::new("quota");
    let _operator = stage.operator(SPARK);
    stage.kubectl(&["create", "quota", "team", "--hard=pods=0"]);
    stage.wait_until(kind::RESOURCE_QUOTA, "team", "counts", |quota| quota["status"]["used"].is_object());
    stage.create(&application("pi", json!({})));
    let held = stage.wait_until(kind::SPARK_APPLICATION, "pi", "names the quota", |app| {
        says(app, "Progressing").contains("exceeded quota: team")
    });
    assert_eq!(held["status"]["applicationState"], json!({}));
    stage.delete(kind::RESOURCE_QUOTA, "team");
    assert_eq!(wait_for_state(&stage, "pi", "SUBMITTED")["status"]["submissionAttempts"], 1);
}

#[test]
fn a_cap_lets_a_burst_through_no_faster_than_others_end() {
    let stage = Stage::new("cap");
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| drop(stage.create(&application(name, json!({})))));
    let _operator = stage.operator(&format!("{SPARK} --max-active=2"));
    for (position, name) in names.iter().enumerate() {
        wait_for_state(&stage, name, "SUBMITTED");
        if let Some(held) = names.get(position + 2) {
            stage.wait_until(kind::SPARK_APPLICATION, held, "waits", |app| {
                says(app, "Progressing").starts_with("TooManyActive")
            });
        }
        assert!(stage.created("pods") <= position + 2);
        stage.kubelet().exit(&format!("{name}-driver"), 0, "Completed");
    }
}

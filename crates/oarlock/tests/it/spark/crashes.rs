//! Each story is told once for each of the operator's writes, with a kill just after that write.

use oarlock_core::Timestamp;
use oarlock_core::object::items;
use oarlock_testkit::{Namespace, Sweep, wait_for};

use super::*;
use crate::OARLOCK;
use crate::stage::{name, uid};

fn sweep(name: &str) -> Sweep<'_> {
    Sweep { oarlock: OARLOCK, name, flags: &[SPARK] }
}

/// Waits until exactly this many pods, ConfigMaps and Services of the operator's are left.
fn wait_for_leftovers(namespace: &Namespace, expected: [usize; 3]) {
    wait_for(&format!("{expected:?} pods, ConfigMaps and Services"), || {
        let count = |kind, selector| namespace.list(kind, selector).len();
        let managed = |kind| count(kind, "oarlock.dev/managed");
        ([count(kind::POD, ""), managed(kind::CONFIG_MAP), managed(kind::SERVICE)] == expected).then_some(())
    });
}

/// Runs the next driver, with its UI in place.
fn run_next(namespace: &Namespace, last: &Value) -> Value {
    let driver = next_driver(namespace, "pi", last);
    namespace.kubelet().run("pi-driver");
    wait_for_state(namespace, "pi", "RUNNING");
    wait_for_leftovers(namespace, [1, 2, 2]);
    driver
}

/// Ends the driver well. Returns the number of attempts, and how each ended.
fn complete(namespace: &Namespace) -> String {
    namespace.kubelet().exit("pi-driver", 0, "Completed");
    let status = wait_for_state(namespace, "pi", "COMPLETED")["status"].take();
    wait_for_leftovers(namespace, [1, 2, 1]);
    let reasons: Vec<_> = items(&status["attempts"]).iter().map(|attempt| text(&attempt["reason"])).collect();
    format!("{} {}", status["executionAttempts"], reasons.join(" "))
}

#[test]
fn submit_and_delete() {
    let ending = sweep("submit").run(|namespace| {
        namespace.create(&application("pi", json!({})));
        run_next(namespace, &Value::Null);
        let summary = complete(namespace);
        namespace.patch(kind::SPARK_APPLICATION, "pi", &json!({"spec": {"timeToLiveSeconds": 0}}));
        wait_for_leftovers(namespace, [0, 0, 0]);
        summary
    });
    assert_eq!((&*ending.state, ending.created["pods"]), ("1 Completed", 1));
}

#[test]
fn delete_while_running() {
    let ending = sweep("delete").run(|namespace| {
        namespace.create(&application("pi", json!({})));
        run_next(namespace, &Value::Null);
        namespace.delete(kind::SPARK_APPLICATION, "pi");
        wait_for_leftovers(namespace, [0, 0, 0]);
    });
    assert_eq!(ending.created["pods"], 1);
}

#[test]
fn retry() {
    let ending = sweep("retry").run(|namespace| {
        let policy = json!({"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1});
        namespace.create(&application("pi", json!({"restartPolicy": policy})));
        let first = run_next(namespace, &Value::Null);
        namespace.kubelet().exit("pi-driver", 137, "OOMKilled");
        run_next(namespace, &first);
        complete(namespace)
    });
    assert_eq!((&*ending.state, ending.created["pods"]), ("2 OOMKilled Completed", 2));
}

#[test]
fn edit() {
    let ending = sweep("edit").run(|namespace| {
        namespace.create(&application("pi", json!({"arguments": ["old"]})));
        let first = run_next(namespace, &Value::Null);
        namespace.patch(kind::SPARK_APPLICATION, "pi", &json!({"spec": {"arguments": ["new"]}}));
        assert_eq!(items(&run_next(namespace, &first)["spec"]["containers"][0]["args"]).last().unwrap(), "new");
        complete(namespace)
    });
    assert_eq!((&*ending.state, ending.created["pods"]), ("1 SpecEdited Completed", 2));
}

#[test]
fn suspend() {
    let ending = sweep("suspend").run(|namespace| {
        let suspend = |is: bool| namespace.patch(kind::SPARK_APPLICATION, "pi", &json!({"spec": {"suspend": is}}));
        namespace.create(&application("pi", json!({})));
        let first = run_next(namespace, &Value::Null);
        suspend(true);
        wait_for_state(namespace, "pi", "SUSPENDED");
        wait_for_leftovers(namespace, [0, 0, 0]);
        suspend(false);
        run_next(namespace, &first);
        complete(namespace)
    });
    assert_eq!((&*ending.state, ending.created["pods"]), ("2 Suspended Completed", 2));
}

#[test]
fn a_tick_of_a_schedule() {
    let ending = sweep("tick").run(|namespace| {
        let (version, kind) = kind::SCHEDULED_SPARK_APPLICATION;
        let spec = json!({"schedule": "@every 1000h", "template": spec(json!({"suspend": true}))});
        namespace.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "s"}, "spec": spec}));
        let wait_until_set = |field: &str| {
            namespace.wait_until((version, kind), "s", &format!("has {field}"), |it| it["status"][field].is_string())
        };
        wait_until_set("nextRun");
        namespace.patch_status((version, kind), "s", &json!({"nextRun": format!("{:.0}", Timestamp::now())}));
        wait_for_state(namespace, text(&wait_until_set("lastRunName")["status"]["lastRunName"]), "SUSPENDED");
        namespace.list(kind::SPARK_APPLICATION, "").len()
    });
    assert_eq!((ending.state, ending.created["sparkapplications"]), (1, 1));
}

#[test]
fn a_connect_server_and_its_replacement() {
    let ending = sweep("connect").run(|namespace| {
        let (version, kind) = kind::SPARK_CONNECT;
        let spec = json!({"sparkVersion": "4.0.4", "image": "old", "server": {}, "executor": {}});
        namespace.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "c"}, "spec": spec}));
        let mut service = Vec::new();
        for (run, image) in ["old", "new"].into_iter().enumerate() {
            namespace.patch((version, kind), "c", &json!({"spec": {"image": image}}));
            let is_current = |pod: &Value| pod["spec"]["containers"][0]["image"] == image;
            namespace.kubelet().run(name(&namespace.wait_until(kind::POD, "c-server", "is new", is_current)));
            namespace.wait_until((version, kind), "c", "is ready", |connect| {
                connect["status"]["state"] == "Ready" && connect["status"]["run"] == run
            });
            service.push(uid(&namespace.get(kind::SERVICE, "c-server").unwrap()).to_owned());
        }
        wait_for_leftovers(namespace, [1, 1, 1]);
        service[0] == service[1]
    });
    assert_eq!((ending.state, ending.created["pods"]), (true, 2));
}

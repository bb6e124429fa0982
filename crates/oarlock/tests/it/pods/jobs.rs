//! Volcano Jobs with real pods, under Oarlock's scheduler.

use std::fs;

use oarlock_core::object::{items, text};
use oarlock_testkit::{checkout, kind};
use serde_json::json;

use super::gangs::{PI, add_queue, client_driver, executors_group, wait_for_no_group};
use super::{Rig, assert_has_pi, busybox};
use crate::jobs::wait_for_phase;
use crate::stage::{uid, yaml};

fn example(name: &str) -> String {
    fs::read_to_string(checkout().join("examples").join(name)).unwrap()
}

#[test]
fn open_mpi_reduces_over_the_ssh_plugin() {
    let Some(rig) = Rig::start("mpi", &[]) else { return };
    rig.namespace.apply(&example("job-mpi.yaml").replace("your-registry/mpi", &rig.cluster.job_image("mpi")));
    wait_for_phase(&rig.namespace, "mpi", "Completed");
    let log = rig.namespace.kubectl(&["logs", "mpi-master-0"]);
    for line in ["mpi-master-0 has the sum 6", "mpi-worker-0 has the sum 6", "mpi-worker-1 has the sum 6"] {
        assert!(log.contains(line), "{log}");
    }
}

#[test]
#[ignore = "builds another image"]
fn torch_reduces_after_a_killed_worker_has_restarted_the_gang() {
    let Some(rig) = Rig::start("torch", &[]) else { return };
    rig.namespace.apply(&example("job-pytorch.yaml").replace("your-registry/torch", &rig.cluster.job_image("torch")));
    let first_master = rig.namespace.wait_until(kind::POD, "torch-master-0", "exists", |_| true);
    rig.namespace.wait_until(kind::POD, "torch-worker-1", "runs", |pod| pod["status"]["phase"] == "Running");
    rig.namespace.kubectl(&["delete", "pod", "torch-worker-1", "--now", "--wait=false"]);

    assert_eq!(wait_for_phase(&rig.namespace, "torch", "Completed")["retryCount"], 1);
    assert_ne!(uid(&rig.namespace.get(kind::POD, "torch-master-0").unwrap()), uid(&first_master));
    for pod in ["torch-master-0", "torch-worker-0", "torch-worker-1"] {
        assert!(rig.namespace.kubectl(&["logs", pod]).contains("the sum is 6"));
    }
}

#[test]
fn spark_in_client_mode_runs_inside_a_job_and_leaves_no_group() {
    let Some(rig) = Rig::start("spark-job", &[]) else { return };
    add_queue(&rig, "my-queue", json!({}));
    let task = json!({"name": "driver", "replicas": 1, "template": {"spec": client_driver(&rig, PI)}});
    let spec = json!({"queue": "my-queue", "plugins": {"svc": []}, "tasks": [task]});
    rig.namespace.create(&json!({"apiVersion": kind::JOB.0, "kind": "Job", "metadata": {"name": "pi"}, "spec": spec}));
    assert_eq!(executors_group(&rig)["spec"]["queue"], "my-queue");
    wait_for_phase(&rig.namespace, "pi", "Completed");
    assert_has_pi(&rig.namespace.kubectl(&["logs", "pi-driver-0"]));
    wait_for_no_group(&rig);
}

#[test]
fn a_diamond_runs_in_order_and_fails_clearly() {
    let Some(rig) = Rig::start("flow", &[]) else { return };
    let flow = ("flow.volcano.sh/v1alpha1", "JobFlow");
    let terminate = json!([{"event": "PodFailed", "action": "TerminateJob"}]);
    for (name, script) in
        [("a", "true"), ("b", "true"), ("c", "true"), ("d", "true"), ("fails", "exit 3"), ("stops", "exit 4")]
    {
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [busybox("main", script)]}});
        let spec = json!({"tasks": [{"replicas": 1, "template": template}], "policies": (name == "stops").then_some(&terminate)});
        rig.namespace
            .create(&json!({"apiVersion": flow.0, "kind": "JobTemplate", "metadata": {"name": name}, "spec": spec}));
    }
    let ending = |name: &str, side: &str| {
        let steps = format!(
            "[{{name: a}}, {{name: b, dependsOn: {{targets: [a]}}}}, {{name: {side}, dependsOn: {{targets: [a]}}}}, {{name: d, dependsOn: {{targets: [b, {side}]}}}}]"
        );
        rig.namespace.create(
            &json!({"apiVersion": flow.0, "kind": flow.1, "metadata": {"name": name}, "spec": {"flows": yaml(&steps)}}),
        );
        let has_ended =
            |flow: &serde_json::Value| ["Succeed", "Failed"].contains(&text(&flow["status"]["state"]["phase"]));
        rig.namespace.wait_until(flow, name, "has ended", has_ended)["status"].take()
    };

    let status = ending("good", "c");
    let [a, b, c, d] = items(&status["jobStatusList"]) else { panic!("{status:#}") };
    let follows = |later: &serde_json::Value, earlier: &serde_json::Value| {
        text(&later["startTimestamp"]) >= text(&earlier["endTimestamp"])
    };
    assert!(
        status["state"]["phase"] == "Succeed" && follows(b, a) && follows(c, a) && follows(d, b) && follows(d, c),
        "{status:#}"
    );
    for (side, words) in [("fails", "Job fails-fails is Failed"), ("stops", "Job stops-stops is Terminated")] {
        let message = ending(side, side)["state"]["message"].take();
        assert!(text(&message).starts_with(words) && text(&message).contains("exited with code"), "{message}");
        assert!(rig.namespace.get(kind::JOB, &format!("{side}-d")).is_none());
    }
}

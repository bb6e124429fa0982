//! Real Spark under Oarlock's scheduler.

use oarlock_core::object::text;
use oarlock_testkit::{kind, wait_for};
use serde_json::{Value, json};

use super::{Rig, assert_has_pi};

/// The pyspark package has Volcano's feature step from 4.2.
pub const SPARK_WITH_STEP: &str = "4.3.0";
const STEP: &str = "org.apache.spark.deploy.k8s.features.VolcanoFeatureStep";
pub const PI: &str = "/opt/spark/examples/src/main/python/pi.py";

pub fn add_queue(rig: &Rig, name: &str, spec: Value) {
    let queue = json!({"apiVersion": kind::QUEUE.0, "kind": "Queue", "metadata": {"name": name}, "spec": spec});
    rig.cluster.apply(&queue.to_string());
}

/// A pod's spec that runs `spark-submit` in client mode, and tells Spark nothing of the pod but its address.
pub fn client_driver(rig: &Rig, script: &str) -> Value {
    let image = rig.cluster.spark_image(SPARK_WITH_STEP);
    let conf = [
        "spark.driver.host=$(POD_IP)".to_owned(),
        "spark.executor.instances=1".to_owned(),
        "spark.executor.memory=512m".to_owned(),
        "spark.kubernetes.executor.request.cores=100m".to_owned(),
        "spark.kubernetes.scheduler.name=volcano".to_owned(),
        format!("spark.kubernetes.container.image={image}"),
        format!("spark.kubernetes.namespace={}", rig.namespace.name()),
        format!("spark.kubernetes.executor.pod.featureSteps={STEP}"),
    ];
    let submit =
        ["/opt/spark/bin/spark-submit", "--master=k8s://https://kubernetes.default.svc", "--deploy-mode=client"];
    let args: Vec<_> =
        submit.into_iter().chain(conf.iter().flat_map(|entry| ["--conf", entry])).chain([script]).collect();
    let env = json!([{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]);
    let container =
        json!({"name": "driver", "image": image, "args": args, "env": env, "resources": {"requests": {"cpu": "100m"}}});
    json!({"schedulerName": "volcano", "serviceAccountName": "spark", "restartPolicy": "Never", "containers": [container]})
}

/// The group that was made for the executors.
pub fn executors_group(rig: &Rig) -> Value {
    wait_for("the executors' group", || {
        rig.namespace
            .list(kind::POD_GROUP, "")
            .into_iter()
            .find(|group| text(&group["metadata"]["name"]).ends_with("-podgroup"))
    })
}

pub fn wait_for_no_group(rig: &Rig) {
    wait_for("every group to go", || rig.namespace.list(kind::POD_GROUP, "").is_empty().then_some(()));
}

#[test]
#[ignore = "takes a minute, and a Job tests the same path"]
fn spark_in_client_mode_needs_no_group_and_leaves_none() {
    let Some(rig) = Rig::start("client-gang", &[]) else { return };
    add_queue(&rig, "my-queue", json!({}));
    for (name, ending) in [("succeeds", Some("Succeeded")), ("fails", Some("Failed")), ("deleted", None)] {
        let annotations =
            json!({"scheduling.volcano.sh/queue-name": "my-queue", "oarlock.dev/min-resources": "cpu=200m"});
        let metadata = json!({"name": name, "annotations": annotations});
        rig.namespace
            .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": client_driver(&rig, PI)}));
        assert_eq!(executors_group(&rig)["spec"]["queue"], "my-queue");
        match name {
            "fails" => drop(rig.namespace.try_kubectl(&["exec", name, "--", "pkill", "java"], "")),
            "deleted" => drop(rig.namespace.delete(kind::POD, name)),
            _ => {}
        }
        if let Some(phase) = ending {
            rig.namespace.wait_until(kind::POD, name, "has ended", |pod| pod["status"]["phase"] == phase);
        }
        wait_for_no_group(&rig);
    }
    assert_has_pi(&rig.namespace.kubectl(&["logs", "succeeds"]));
    let events = rig.namespace.list(kind::EVENT, "");
    let is_told = |event: &Value| event["reason"] == "PodGroupCreated" && event["involvedObject"]["name"] == "succeeds";
    assert!(events.iter().any(is_told));
}

#[test]
#[ignore = "takes a minute"]
fn spark_in_cluster_mode_makes_its_own_group_with_the_step() {
    let Some(rig) = Rig::start("step", &[]) else { return };
    rig.namespace.kubectl(&[
        "create",
        "role",
        "groups",
        "--verb=*",
        "--resource=podgroups.scheduling.volcano.sh,pods/finalizers,networkpolicies",
    ]);
    let account = format!("--serviceaccount={}:spark", rig.namespace.name());
    rig.namespace.kubectl(&["create", "rolebinding", "groups", "--role=groups", &account]);
    let conf = json!({
        "spark.kubernetes.scheduler.name": "volcano",
        "spark.kubernetes.driver.pod.featureSteps": STEP, "spark.kubernetes.executor.pod.featureSteps": STEP,
    });
    let image = rig.cluster.spark_image(SPARK_WITH_STEP);
    let spec = json!({"image": image, "mainApplicationFile": format!("local://{PI}"), "sparkConf": conf});
    rig.namespace.create(&rig.python_app("pi", "", spec));
    rig.wait_for_state("pi", "COMPLETED");
    assert_has_pi(&rig.driver_log("pi"));
    assert!(executors_group(&rig)["metadata"]["labels"]["oarlock.dev/automatic"].is_null());
}

/// Each needs 200m, and the queue has 400m: four drivers alone would fill it.
fn all_finish_in_a_small_queue(count: usize) {
    let Some(rig) = Rig::start("crowd", &[]) else { return };
    add_queue(&rig, "narrow", json!({"capability": {"cpu": "400m"}}));
    let names: Vec<_> = (0..count).map(|number| format!("pi-{number:02}")).collect();
    for name in &names {
        let spec = json!({"mainApplicationFile": format!("local://{PI}"), "batchScheduler": "volcano", "batchSchedulerOptions": {"queue": "narrow"}});
        rig.namespace.create(&rig.python_app(name, "", spec));
    }
    for name in &names {
        rig.wait_for_state(name, "COMPLETED");
        assert_has_pi(&rig.driver_log(name));
    }
    wait_for_no_group(&rig);
}

#[test]
fn four_applications_share_a_queue_with_room_for_two() {
    all_finish_in_a_small_queue(4);
}

#[test]
#[ignore = "takes five minutes"]
fn twenty_applications_share_a_queue_with_room_for_two() {
    all_finish_in_a_small_queue(20);
}

//! GraphScopeClusters against a real API server and Kubernetes' own controllers.

use std::io::Write;
use std::process::{Command, Stdio};

use oarlock_testkit::{Namespace, Sweep, kind, wait_for};
use serde_json::{Value, json};

use crate::OARLOCK;
use crate::stage::{Stage, name, says, yaml};

pub const CLUSTER: kind::Kind = ("oarlock.dev/v1alpha1", "GraphScopeCluster");
const ONLY: &str = "--controllers=graphscope";

pub fn cluster(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": CLUSTER.0, "kind": CLUSTER.1, "metadata": {"name": name}, "spec": spec})
}

/// Plays the kubelet until the cluster is ready in this run, and returns its status.
fn run_until_ready(namespace: &Namespace, run: u64) -> Value {
    let mut ready = namespace.wait_until(CLUSTER, "g", "is ready", |cluster| {
        for pod in namespace.list(kind::POD, "").iter().filter(|pod| pod["status"]["phase"] == "Pending") {
            let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
            let path = format!("/api/v1/namespaces/{}/pods/{}/status", namespace.name(), name(pod));
            drop(namespace.request("PATCH".parse().unwrap(), &path, Some(&status)));
        }
        cluster["status"]["run"] == run && says(cluster, "Ready").starts_with("Ready")
    });
    ready["status"].take()
}

pub fn wait_until_nothing_is_left(namespace: &Namespace) {
    let kinds =
        "all,configmaps,secrets,serviceaccounts,roles,rolebindings,networkpolicies,podgroups.scheduling.volcano.sh";
    let left = || namespace.kubectl(&["get", kinds, "--selector=oarlock.dev/graphscope", "--output=name"]);
    wait_for("the cluster's objects to go", || left().is_empty().then_some(()));
}

#[test]
fn a_selector_that_is_no_map_is_refused_by_name() {
    let stage = Stage::new("selector");
    for (role, selector) in [("engine", json!("graphscope=1")), ("coordinator", json!(1)), ("engine", json!({"a": 1}))]
    {
        let manifest = cluster("g", &json!({role: {"nodeSelector": selector}})).to_string();
        let field = format!("spec.{role}.nodeSelector");
        let by_server = stage.try_kubectl(&["apply", "--filename=-"], &manifest).unwrap_err();
        let mut check = Command::new(OARLOCK);
        let mut check = check
            .args(["check", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        check.stdin.take().unwrap().write_all(manifest.as_bytes()).unwrap();
        let checked = check.wait_with_output().unwrap();
        let by_check = String::from_utf8([checked.stdout, checked.stderr].concat()).unwrap();
        assert!(by_server.contains(&field) && by_check.contains(&field), "{by_server}\n{by_check}");
        assert!(!checked.status.success());
    }
}

#[test]
fn an_empty_spec_runs_under_the_restricted_level_and_a_quota_shows() {
    let stage = Stage::new("empty");
    stage.kubectl(&["label", "namespace", stage.name(), "pod-security.kubernetes.io/enforce=restricted"]);
    stage.kubectl(&["create", "quota", "room", "--hard=pods=2"]);
    stage.wait_until(kind::RESOURCE_QUOTA, "room", "counts", |quota| quota["status"]["used"].is_object());
    let _operator = stage.operator(ONLY);
    stage.create(&cluster("g", &json!({})));
    let etcd = wait_for("etcd's pod", || stage.list(kind::POD, "").pop());
    stage.patch_status(kind::POD, name(&etcd), &yaml("{phase: Running, conditions: [{type: Ready, status: 'True'}]}"));
    stage
        .wait_until(CLUSTER, "g", "names the quota", |cluster| says(cluster, "Ready").contains("exceeded quota: room"));
    stage.delete(kind::RESOURCE_QUOTA, "room");
    run_until_ready(&stage, 1);

    stage.patch(CLUSTER, "g", &json!({"spec": {"serviceType": "NodePort"}}));
    stage.wait_until(CLUSTER, "g", "has a node port", |cluster| cluster["status"]["nodePort"].is_number());
    stage.patch(CLUSTER, "g", &json!({"spec": {"serviceType": null}}));
    stage.wait_until(CLUSTER, "g", "has none", |cluster| cluster["status"]["nodePort"].is_null());
    assert_eq!(run_until_ready(&stage, 1)["graphsLost"], Value::Null);
}

#[test]
#[ignore = "takes two minutes"]
fn crashes_in_a_start_a_repair_and_a_deletion() {
    let ending = Sweep { oarlock: OARLOCK, name: "graphs", flags: &[ONLY] }.run(|namespace| {
        namespace.create(&cluster("g", &json!({"queue": "default", "workers": 1})));
        run_until_ready(namespace, 1);
        namespace.delete(kind::POD, "gs-engine-g-0");
        let status = run_until_ready(namespace, 2);
        namespace.delete(CLUSTER, "g");
        wait_until_nothing_is_left(namespace);
        status["graphsLost"]["reason"].clone()
    });
    assert_eq!(ending.state, "EnginePodLost");
    assert_eq!((ending.created["statefulsets"], ending.created["secrets"], ending.created["services"]), (2, 1, 3));
}

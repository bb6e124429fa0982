use std::time::Duration;

use jiff::Timestamp;
use oarlock_testkit::{Cluster, http_get, kind, wait_for, wait_within};
use serde_json::{Value, json};

fn pod(name: &str, script: &str) -> Value {
    let container = |name, script| json!({"name": name, "image": "lab.local/busybox", "imagePullPolicy": "Never", "command": ["sh", "-c", script]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
           "spec": {"restartPolicy": "Never", "containers": [container("main", script), container("side", "sleep 999")]}})
}

#[test]
fn the_fake_kubelet_takes_a_pod_through_its_phases() {
    let namespace = Cluster::api().namespace("kubelet");
    let kubelet = namespace.kubelet();
    let status = || namespace.get(kind::POD, "p").unwrap()["status"].clone();
    namespace.create(&pod("p", "true"));

    kubelet.wait("p", "ErrImagePull", "no such image");
    assert_eq!(status()["phase"], "Pending");
    kubelet.run_since("p", Timestamp::UNIX_EPOCH);
    kubelet.exit_container("p", "main", 137, "OOMKilled");
    assert_eq!(status()["phase"], "Running");
    assert_eq!(status()["containerStatuses"][0]["state"]["terminated"]["startedAt"], "1970-01-01T00:00:00Z");
    kubelet.exit_container("p", "side", 0, "Completed");
    assert_eq!(status()["phase"], "Failed");
}

#[test]
fn only_a_bound_pod_lingers_when_deleted() {
    let namespace = Cluster::api().namespace("binding");
    for name in ["bound", "unbound"] {
        namespace.create(&pod(name, "true"));
    }
    namespace.kubelet().bind("bound", "node-a");
    assert!(namespace.delete(kind::POD, "bound") && namespace.delete(kind::POD, "unbound"));
    assert_eq!(namespace.list(kind::POD, "app in (bound)").len(), 1);
    assert_eq!(namespace.get(kind::POD, "unbound"), None);
}

#[test]
fn a_private_cluster_collects_garbage_and_goes_when_dropped() {
    let cluster = Cluster::private_api();
    let owner = cluster.create(&pod("owner", "true"));
    let reference = json!({"apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": owner["metadata"]["uid"]});
    cluster.create(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owned", "ownerReferences": [reference]}}),
    );
    cluster.delete(kind::POD, "owner");
    wait_for("the orphan to go", || cluster.get(kind::CONFIG_MAP, "owned").is_none().then_some(()));

    let state = cluster.kubeconfig().parent().unwrap().to_owned();
    drop(cluster);
    assert!(!state.exists());
}

#[test]
fn a_real_pod_answers_through_its_service() {
    let Some(cluster) = Cluster::node() else { return };
    let namespace = cluster.namespace("web");
    namespace.create(&pod("web", "echo hello >/tmp/index.html; httpd -f -p 8080 -h /tmp"));
    namespace.kubectl(&["expose", "pod", "web", "--port=80", "--target-port=8080"]);
    let service = namespace.get(kind::SERVICE, "web").unwrap();
    let forward = cluster.forward(&format!("{}:80", service["spec"]["clusterIP"].as_str().unwrap()));
    assert_eq!(wait_for("the page", || http_get(forward.address, "/")), (200, "hello\n".to_owned()));
}

#[test]
#[should_panic(expected = "in vain for rain")]
fn a_wait_in_vain_fails_and_says_for_what() {
    wait_within(Duration::from_millis(20), "rain", || None::<()>);
}

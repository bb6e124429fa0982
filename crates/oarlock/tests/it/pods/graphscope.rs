//! Stock GraphScope in real pods, checked by the stock client from a pod of its own.

use std::thread;

use oarlock_core::object::text;
use oarlock_testkit::{Operator, checkout, kind, wait_for};
use serde_json::{Value, json};

use super::Rig;
use crate::OARLOCK;
use crate::graphscope::{CLUSTER, cluster, wait_until_nothing_is_left};
use crate::stage::{name, says, uid};

const COORDINATOR: &str = "app.kubernetes.io/component=coordinator";

/// Starts the client's pod, and returns its image.
fn start_client(rig: &Rig, variant: &str) -> String {
    let image = rig.cluster.graphscope_image(variant);
    let from = |path: &str| format!("--from-file={}", checkout().join(path).display());
    rig.namespace.kubectl(&["create", "configmap", "checks", &from("crates/oarlock/tests/it/pods/graphs.py")]);
    rig.namespace.kubectl(&["create", "configmap", "package", &from("clients/python/src/oarlock")]);
    rig.namespace.kubectl(&["create", "role", "notebook", "--verb=create,get,delete", "--resource=graphscopeclusters"]);
    let account = format!("--serviceaccount={}:default", rig.namespace.name());
    rig.namespace.kubectl(&["create", "rolebinding", "notebook", "--role=notebook", &account]);
    rig.namespace.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": {
        "terminationGracePeriodSeconds": 0,
        "volumes": (["checks", "package"].map(|name| json!({"name": name, "configMap": {"name": name}}))),
        "containers": [{
            "name": "client", "image": image, "command": ["sleep", "infinity"],
            // Without a request, the ranks that spin would starve it.
            "resources": {"requests": {"cpu": "500m"}},
            "env": [{"name": "PYTHONPATH", "value": "/packages"}],
            "volumeMounts": [{"name": "checks", "mountPath": "/checks"}, {"name": "package", "mountPath": "/packages/oarlock"}],
        }],
    }}));
    rig.namespace.wait_until(kind::POD, "client", "runs", |pod| pod["status"]["phase"] == "Running");
    image
}

#[track_caller]
fn check(rig: &Rig, address: &str, checks: &[&str]) {
    let said =
        rig.namespace.kubectl(&[&["exec", "client", "--", "python3", "/checks/graphs.py", address], checks].concat());
    assert!(checks.iter().all(|check| said.contains(&format!("{check} passed"))), "{said}");
}

/// Runs `meanwhile` while a session is open, between two checks.
fn around(rig: &Rig, address: &str, meanwhile: impl FnOnce()) {
    thread::scope(|scope| {
        let session = scope.spawn(|| check(rig, address, &["analytical", "pause", "analytical"]));
        let in_client = |command| rig.namespace.try_kubectl(&["exec", "client", "--", command, "/tmp/paused"], "");
        let is_paused = || in_client("ls").is_ok();
        wait_for("the session to pause", || (is_paused() || session.is_finished()).then_some(()));
        meanwhile();
        in_client("rm").unwrap();
    });
}

/// The status, once the cluster is ready with pods other than those in `before`.
fn ready_after(rig: &Rig, before: &Value) -> Value {
    let is_ready = |it: &Value| says(it, "Ready").starts_with("Ready") && it["status"]["members"] != before["members"];
    rig.namespace.wait_until(CLUSTER, "g", "is ready", is_ready)["status"].take()
}

fn start(rig: &Rig, spec: &Value) -> (Value, String) {
    rig.namespace.create(&cluster("g", spec));
    let status = ready_after(rig, &Value::Null);
    let address = text(&status["address"]).to_owned();
    (status, address)
}

#[test]
fn a_notebook_gets_a_session_on_the_nodes_that_it_selects() {
    let Some(rig) = Rig::start("notebook", &[]) else { return };
    let image = start_client(&rig, "");
    thread::scope(|scope| {
        scope.spawn(|| {
            around(&rig, &format!("notebook:{image}"), || {
                let pods = rig.namespace.list(kind::POD, "oarlock.dev/graphscope");
                assert_eq!(
                    pods.iter().filter(|pod| pod["spec"]["nodeSelector"] == json!({"graphscope": "1"})).count(),
                    4
                );
            });
        });
        rig.namespace
            .wait_until(CLUSTER, "g", "names the selector", |it| says(it, "Ready").contains("node affinity/selector"));
        rig.cluster.kubectl(&["label", "nodes", "--all", "--overwrite", "graphscope=1"]);
    });
    assert!(rig.namespace.get(CLUSTER, "g").is_none());
    wait_until_nothing_is_left(&rig.namespace);
}

#[test]
#[ignore = "takes two minutes"]
fn every_engine_answers_from_a_gang_in_a_queue() {
    let Some(rig) = Rig::start("engines", &[]) else { return };
    let spec = json!({"image": start_client(&rig, ""), "engines": ["interactive", "learning"], "queue": "default"});
    check(&rig, &start(&rig, &spec).1, &["analytical", "interactive", "learning"]);
}

#[test]
#[ignore = "takes five minutes"]
fn a_new_session_works_after_every_mishap() {
    let Some(mut rig) = Rig::start("mishaps", &["--controllers=spark"]) else { return };
    let operator = |rig: &Rig| {
        let flags = ["--namespaces", rig.namespace.name(), "--controllers=graphscope", "--leader-elect=false"];
        Operator::start(OARLOCK, rig.namespace.kubeconfig(), &flags)
    };
    rig._operator = operator(&rig);
    let (mut status, address) = start(&rig, &json!({"image": start_client(&rig, "")}));
    let mut survive = |reason: &str, mishap: &[&str]| {
        rig.namespace.kubectl(mishap);
        status = ready_after(&rig, &status);
        assert_eq!(status["graphsLost"]["reason"], reason);
        check(&rig, &address, &["analytical"]);
    };
    for _ in 0..5 {
        survive("CoordinatorReplaced", &["delete", "pod", "--selector", COORDINATOR]);
    }
    survive("EnginePodLost", &["delete", "pod", "gs-engine-g-1"]);
    survive("EtcdReplaced", &["delete", "pod", "--selector=app.kubernetes.io/component=etcd"]);
    for (selector, container, reason) in [
        (COORDINATOR, "coordinator", "CoordinatorRestarted"),
        ("apps.kubernetes.io/pod-index=1", "vineyard", "VineyardRestarted"),
    ] {
        let pod = rig.namespace.list(kind::POD, selector).remove(0);
        rig.cluster.kill_container(&pod, container);
        status = ready_after(&rig, &status);
        assert_eq!(status["graphsLost"]["reason"], reason, "{}", name(&pod));
        check(&rig, &address, &["analytical"]);
    }

    rig.namespace.patch(CLUSTER, "g", &json!({"spec": {"workers": 1}}));
    assert_eq!(ready_after(&rig, &status)["graphsLost"]["reason"], "SpecChanged");
    let coordinator = || uid(&rig.namespace.list(kind::POD, COORDINATOR)[0]).to_owned();
    let (before, mut successor) = (coordinator(), None);
    around(&rig, &address, || {
        rig._operator.signal(oarlock_testkit::Signal::Kill);
        successor.insert(operator(&rig)).wait_ready();
    });
    assert_eq!(coordinator(), before);
    check(&rig, &address, &["analytical"]);
}

#[test]
#[ignore = "builds an image with a compiler"]
fn an_app_that_is_not_precompiled_is_built_in_the_engine() {
    let Some(rig) = Rig::start("compiler", &[]) else { return };
    let spec = json!({"image": start_client(&rig, ""), "engine": {"image": rig.cluster.graphscope_image("compiler")}});
    check(&rig, &start(&rig, &spec).1, &["compiled"]);
}

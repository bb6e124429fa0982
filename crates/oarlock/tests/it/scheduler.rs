//! The scheduler and automatic groups against a real API server, with made-up nodes.

use oarlock_core::object::text;
use oarlock_testkit::{Api, Cluster, Namespace, Sweep, kind, shared_dir, wait_for};
use serde_json::{Value, json};

use crate::OARLOCK;
use crate::corpus::compare;
use crate::stage::{Stage, says, yaml};

pub const SCHEDULER: &str = "--controllers=scheduler";

/// Nodes that only this namespace's pods select.
pub fn add_nodes(namespace: &Namespace, sizes: &[u32]) {
    for (number, cpu) in sizes.iter().enumerate() {
        let metadata = json!({"name": format!("{}-{number}", namespace.name()), "labels": {"test": namespace.name()}});
        let room = json!({"cpu": cpu, "memory": "64Gi", "pods": 99});
        let status = json!({"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
        namespace.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}));
    }
}

/// So that no operator's count of writes depends on whether it was the first.
pub fn add_usual_queues() {
    let cluster = Cluster::api();
    cluster.install_crds(OARLOCK);
    for name in ["root", "default"] {
        drop(cluster.try_create(&json!({"apiVersion": kind::QUEUE.0, "kind": "Queue", "metadata": {"name": name}})));
    }
}

fn pod(namespace: &Namespace, name: &str, group: Option<&str>) -> Value {
    let container = json!({"name": "c", "image": "c", "resources": {"requests": {"cpu": 1}}});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "annotations": group.map(|group| json!({"scheduling.k8s.io/group-name": group}))},
        "spec": {"schedulerName": "volcano", "nodeSelector": {"test": namespace.name()}, "containers": [container]},
    })
}

fn add_gang(namespace: &Namespace, name: &str, size: usize, mut spec: Value) {
    spec["minMember"] = size.into();
    namespace.create(
        &json!({"apiVersion": kind::POD_GROUP.0, "kind": "PodGroup", "metadata": {"name": name}, "spec": spec}),
    );
    (0..size).for_each(|number| drop(namespace.create(&pod(namespace, &format!("{name}-{number}"), Some(name)))));
}

#[track_caller]
fn wait_for_phase(api: &Api, group: &str, phase: &str) {
    api.wait_until(kind::POD_GROUP, group, &format!("is {phase}"), |group| group["status"]["phase"] == phase);
}

#[test]
fn our_crds_admit_all_that_volcanos_do() {
    let Some(shared) = shared_dir() else { return };
    assert_eq!(compare(&shared.join("corpus/volcano/crds"), "scheduling.", 2), [""; 0]);
}

mod crashes {
    use super::*;

    #[test]
    fn two_gangs_in_turn_and_a_plain_pod() {
        add_usual_queues();
        let ending = Sweep { oarlock: OARLOCK, name: "gangs", flags: &[SCHEDULER] }.run(|namespace| {
            add_nodes(namespace, &[2, 2]);
            add_gang(namespace, "a", 3, json!({}));
            add_gang(namespace, "b", 3, json!({}));
            let mut fullest = Vec::new();
            for gang in ["a", "b"] {
                wait_for_phase(namespace, gang, "Running");
                let pods = namespace.list(kind::POD, "");
                let live = pods.iter().filter(|pod| pod["status"]["phase"] == "Pending");
                let nodes: Vec<_> = live.filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
                fullest
                    .push((nodes.len(), nodes.iter().map(|node| nodes.iter().filter(|it| *it == node).count()).max()));
                (0..3).for_each(|number| namespace.kubelet().exit(&format!("{gang}-{number}"), 0, "Completed"));
                wait_for_phase(namespace, gang, "Completed");
            }
            namespace.create(&pod(namespace, "plain", None));
            namespace.wait_until(kind::POD, "plain", "is bound", |pod| pod["spec"]["nodeName"].is_string());
            namespace.kubelet().exit("plain", 0, "Completed");
            wait_for("the automatic group to go", || (namespace.list(kind::POD_GROUP, "").len() == 2).then_some(()));
            fullest
        });
        assert_eq!((ending.state, ending.created["pods"], ending.created["podgroups"]), (vec![(3, Some(2)); 2], 7, 1));
    }
}

#[test]
fn preemption_goes_through_the_eviction_api() {
    let stage = Stage::new("preempt");
    let config = stage.kubeconfig().with_file_name("preempt.conf");
    std::fs::write(
        &config,
        "{actions: 'enqueue, allocate, preempt', tiers: [{plugins: [{name: priority}, {name: gang}]}]}",
    )
    .unwrap();
    let _operator = stage.operator(&format!("{SCHEDULER} --scheduler-config={}", config.display()));
    stage.kubectl(&["create", "priorityclass", "urgent", "--value=9"]);
    add_nodes(&stage, &[2]);
    add_gang(&stage, "low", 2, json!({}));
    wait_for_phase(&stage, "low", "Running");

    add_gang(&stage, "high", 1, json!({"priorityClassName": "urgent"}));
    let waiting =
        stage.wait_until(kind::POD, "high-0", "is nominated", |pod| pod["status"]["nominatedNodeName"].is_string());
    assert!(says(&waiting, "PodScheduled").starts_with("Preempting"));
    for victim in ["low-0", "low-1"] {
        assert!(says(&stage.get(kind::POD, victim).unwrap(), "DisruptionTarget").starts_with("EvictionByEvictionAPI"));
        stage.kubectl(&["delete", "pod", victim, "--force"]);
    }
    wait_for_phase(&stage, "high", "Running");
}

#[test]
fn in_delegate_mode_workloads_get_groups_and_nothing_is_bound() {
    let stage = Stage::new("delegate");
    let _operator = stage.operator(&format!("{SCHEDULER} --scheduling=delegate --empty-group-grace=1s"));
    add_nodes(&stage, &[9]);
    for (version, kind, count) in [
        ("apps/v1", "Deployment", "replicas"),
        ("apps/v1", "StatefulSet", "replicas"),
        ("batch/v1", "Job", "parallelism"),
    ] {
        let (name, mut template) = (kind.to_lowercase(), yaml("{metadata: {labels: {app: a}}}"));
        template["spec"] = pod(&stage, "", None)["spec"].take();
        template["spec"]["restartPolicy"] = if kind == "Job" { "Never" } else { "Always" }.into();
        let annotations = json!({"scheduling.volcano.sh/queue-name": name});
        let selector = (kind != "Job").then(|| json!({"matchLabels": {"app": "a"}}));
        let spec = json!({"selector": selector, "template": template, count: 1});
        stage.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "annotations": annotations}, "spec": spec}));

        let named =
            |pod: &Value| pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"].as_str().map(str::to_owned);
        let group = wait_for("a pod that names its group", || stage.list(kind::POD, "").iter().find_map(named));
        let group = stage.get(kind::POD_GROUP, &group).unwrap();
        assert_eq!((text(&group["spec"]["queue"]), &group["status"]), (&*name, &Value::Null));
        stage.patch((version, kind), &name, &json!({"spec": {count: 0}}));
        wait_for("the group to go", || stage.list(kind::POD_GROUP, "").is_empty().then_some(()));
    }
    assert_eq!(stage.created("binding"), 0);
}

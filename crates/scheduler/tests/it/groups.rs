use oarlock_core::gang::PodGroup;
use oarlock_core::{Kind, Record, kind, patch};
use oarlock_scheduler::groups::{Groups, Options};
use serde_json::{Value, json};

use crate::site::{Site, yaml};

const OWNED_BY_DRIVER: &str = "{metadata: {ownerReferences: [{kind: Pod, name: driver, uid: driver}]}}";
const GROUP: &str = "spark-1-podgroup";

fn pod(changes: &[&str]) -> Value {
    let mut pod = yaml("{spec: {schedulerName: volcano, containers: [{resources: {requests: {cpu: 1}}}]}}");
    changes.iter().for_each(|changes| patch::apply(&mut pod, &yaml(changes)));
    pod
}

fn executor(host: &str, changes: &str) -> Value {
    let metadata = "{metadata: {labels: {spark-role: executor, spark-app-selector: spark-1},
        annotations: {scheduling.k8s.io/group-name: spark-1-podgroup}}}";
    let env = format!(
        "{{spec: {{containers: [{{env: [{{name: SPARK_DRIVER_URL, value: 'spark://Scheduler@{host}:7078'}}]}}]}}}}"
    );
    pod(&[metadata, &env, changes])
}

/// A client-mode driver in the queue `my-queue`, which declares its size.
fn with_driver(options: Options) -> Site<Groups> {
    let mut site = Site::of(Groups::new(options));
    let driver = "{metadata: {labels: {app: notebook}, annotations: {scheduling.volcano.sh/queue-name: my-queue, oarlock.dev/min-resources: 'cpu=3, memory=4Gi'}},
        spec: {priorityClassName: high}, status: {podIP: 192.0.2.7}}";
    site.add(kind::POD, "driver", pod(&[driver]))
        .add(kind::SERVICE, "book", yaml("{spec: {selector: {app: notebook}}}"))
        .run();
    site
}

#[test]
fn executors_get_a_group_in_their_drivers_queue_however_they_name_the_driver() {
    let hosts = ["192.0.2.7", "driver", "driver.job.ns.svc", "192-0-2-7.ns.pod", "book.ns.svc", "alias.book.ns.svc"];
    for executor in hosts.map(|host| executor(host, "{}")).into_iter().chain([executor("elsewhere", OWNED_BY_DRIVER)]) {
        let mut site = with_driver(Options::default());
        let group = site.add(kind::POD, "exec", executor.clone()).run().get(PodGroup::KIND, GROUP).clone();
        assert_eq!(
            group["spec"],
            json!({"queue": "my-queue", "priorityClassName": "high", "minMember": 1}),
            "{executor}"
        );
        assert_eq!(group["metadata"]["annotations"]["oarlock.dev/draws-on"], "podgroup-driver");
        assert_eq!(group["metadata"]["ownerReferences"][0]["uid"], "driver");
        let (on, event) = site.cluster.events.last().unwrap();
        assert_eq!((&*on.key.name, event.reason), ("driver", "PodGroupCreated"));
        assert!(
            ["in queue my-queue", "cpu 3, memory 4Gi", "podGroupTemplateFile"]
                .iter()
                .all(|it| event.message.contains(it))
        );
    }
}

#[test]
fn a_driver_outside_the_cluster_leaves_the_queue_to_the_namespace() {
    let mut site = Site::of(Groups::new(Options::default()));
    site.add(kind::NAMESPACE, "ns", yaml("{metadata: {annotations: {scheduling.volcano.sh/queue-name: team}}}"));
    assert_eq!(
        site.add(kind::POD, "exec", executor("laptop", "{}")).run().get(PodGroup::KIND, GROUP)["spec"]["queue"],
        "team"
    );
    assert!(!site.remove(kind::POD, "exec").pass(29).get(PodGroup::KIND, GROUP).is_null());
    assert!(site.pass(1).get(PodGroup::KIND, GROUP).is_null());
}

#[test]
fn no_group_is_left_however_the_driver_ends() {
    for phase in [Some("Succeeded"), Some("Failed"), None] {
        let mut site = with_driver(Options::default());
        site.add(kind::POD, "exec", executor("driver", "{}")).run().remove(kind::POD, "exec");
        match phase {
            Some(phase) => site.change(kind::POD, "driver", &format!("{{status: {{phase: {phase}}}}}")),
            None => site.remove(kind::POD, "driver"),
        };
        assert_eq!(site.pass(0).cluster.objects.all(PodGroup::KIND).count(), 0);
    }
}

#[test]
fn in_delegate_mode_the_executors_config_map_calls_for_the_group() {
    for anticipates_executors in [true, false] {
        let mut site = with_driver(Options { anticipates_executors, ..Options::default() });
        site.add(kind::CONFIG_MAP, "spark-exec-1-conf-map", executor("", OWNED_BY_DRIVER)).pass(900);
        assert_eq!(site.get(PodGroup::KIND, GROUP)["spec"]["queue"] == "my-queue", anticipates_executors);
        assert!(
            site.change(kind::POD, "driver", "{status: {phase: Failed}}").run().get(PodGroup::KIND, GROUP).is_null()
        );
    }
}

#[test]
fn a_deployments_annotations_reach_its_group_which_follows_its_pods() {
    const REPLICA_SET: &Kind = &Kind::new("apps/v1", "ReplicaSet", "replicasets");
    let owned_by = |kind: &str, name: &str| {
        format!("{{metadata: {{ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, uid: {name}}}]}}}}")
    };
    let mut site = Site::of(Groups::new(Options::default()));
    let annotations = "{scheduling.volcano.sh/queue-name: web, scheduling.volcano.sh/group-min-member: '2', volcano.sh/preemptable: 'false'}";
    site.add(kind::DEPLOYMENT, "web", json!({"metadata": {"annotations": yaml(annotations)}}));
    site.add(REPLICA_SET, "set", yaml(&owned_by("Deployment", "web")));

    for (name, pause) in [("first", 1), ("second", 60), ("third", 60)] {
        let group =
            site.add(kind::POD, name, pod(&[&owned_by("ReplicaSet", "set")])).run().get(PodGroup::KIND, "podgroup-set");
        assert_eq!(group["spec"], json!({"queue": "web", "minMember": 2, "minResources": {"cpu": "2", "pods": "2"}}));
        assert_eq!(group["metadata"]["annotations"]["volcano.sh/preemptable"], "false");
        assert_eq!(
            site.get(kind::POD, name)["metadata"]["annotations"]["scheduling.k8s.io/group-name"],
            "podgroup-set"
        );
        assert_eq!(site.remove(kind::POD, name).pass(pause).get(PodGroup::KIND, "podgroup-set").is_null(), pause > 30);
    }
}

#[test]
fn other_peoples_groups_and_pods_are_left_alone() {
    let mut site = Site::of(Groups::new(Options::default()));
    site.group("by-hand", "{}").add(kind::POD, "plain", pod(&["{spec: {schedulerName: default-scheduler}}"]));
    site.add(kind::POD, "early", pod(&["{metadata: {annotations: {scheduling.k8s.io/group-name: coming}}}"]))
        .pass(9000);
    assert_eq!(site.cluster.requests, []);
}

#[test]
fn a_size_that_cannot_be_read_is_reported() {
    let mut site = Site::of(Groups::new(Options::default()));
    site.add(kind::POD, "p", pod(&["{metadata: {annotations: {oarlock.dev/min-resources: lots}}}"])).run();
    assert!(site.cluster.events[0].1.message.contains("is \"lots\", which is no size"));
    assert_eq!(site.get(PodGroup::KIND, "podgroup-p")["spec"]["minResources"]["cpu"], "1");
}

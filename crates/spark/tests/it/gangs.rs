//! Groups for batch schedulers.

use oarlock_core::object::text;
use oarlock_spark::settings::Settings;
use serde_json::Value;

use crate::built::{Case, check, yaml};

#[test]
fn a_group_holds_room_for_what_the_pods_really_request() {
    let cases = [
        ("", "{cpu: '2', memory: 2816Mi}"),
        ("driver: {memory: 512m, coreRequest: 100m}, executor: {instances: 3, cores: 2}", "{cpu: 6100m, memory: 5Gi}"),
        (
            "sparkConf: {spark.executor.instances: '2'}, executor: {gpu: {name: a.io/gpu, quantity: 2}}",
            "{cpu: '3', a.io/gpu: '4'}",
        ),
        ("dynamicAllocation: {enabled: true}", "{cpu: '1', memory: 1408Mi}"),
        (
            "dynamicAllocation: {enabled: true, minExecutors: 2, initialExecutors: 4}, executor: {instances: 3}",
            "{cpu: '5'}",
        ),
        ("executor: {sidecars: [{name: s, resources: {limits: {cpu: 500m}}}]}", "{cpu: 2500m}"),
        ("driver: {initContainers: [{name: i, resources: {requests: {cpu: 4}}}]}", "{cpu: '5'}"),
        ("driver: {initContainers: [{name: i, restartPolicy: Always, resources: {requests: {cpu: 4}}}]}", "{cpu: '6'}"),
        ("batchSchedulerOptions: {resources: {cpu: 9}}", "{cpu: 9, memory: null}"),
    ];
    for (spec, expected) in cases {
        let expected = format!("{{PodGroup spark-pi-pg: {{spec: {{minMember: 1, minResources: {expected}}}}}}}");
        check(&format!("{{batchScheduler: volcano, {spec}}}"), &expected);
    }
}

#[test]
fn pods_join_their_group() {
    let member = "{schedulerName: volcano, metadata: {annotations: {scheduling.k8s.io/group-name: spark-pi-pg}}}";
    let expected = format!(
        "{{driver: {member}, executor: {member}, PodGroup spark-pi-pg: {{spec: {{queue: q, priorityClassName: p}}}}}}"
    );
    let by_default = Settings { default_batch_scheduler: Some("volcano".into()), ..Settings::default() };
    Case::new("{batchSchedulerOptions: {queue: q, priorityClassName: p}}").under(&by_default).gives(&expected);
    check(
        "{batchScheduler: volcano, driver: {annotations: {scheduling.k8s.io/group-name: own}}}",
        "{PodGroup spark-pi-pg: null}",
    );

    let member = "{schedulerName: co, metadata: {labels: {scheduling.x-k8s.io/pod-group: pi-pg}}}";
    let expected = format!(
        "{{driver: {member}, executor: {member}, PodGroup pi-pg: {{apiVersion: scheduling.x-k8s.io/v1alpha1}}}}"
    );
    let plugins = Settings { kube_scheduler_names: vec!["co".into()], ..Settings::default() };
    Case::new("{batchScheduler: co}").under(&plugins).gives(&expected);
}

#[test]
fn yunikorn_reads_its_groups_from_the_driver() {
    let groups = |spec: &str| -> Value {
        let view = Case::new(&format!("{{batchScheduler: yunikorn, {spec}}}")).view();
        serde_json::from_str(text(&view["driver"]["metadata"]["annotations"]["yunikorn.apache.org/task-groups"]))
            .unwrap()
    };
    let expected = "
        - {name: spark-driver, minMember: 1, minResource: {cpu: '1', memory: 1408Mi}, nodeSelector: {a: b}}
        - {name: spark-executor, minMember: 2, minResource: {cpu: '1', memory: 896Mi}, nodeSelector: {a: b}, labels: {c: d}}";
    assert_eq!(groups("nodeSelector: {a: b}, executor: {instances: 2, memory: 512m, labels: {c: d}}"), yaml(expected));
    assert_eq!(groups("dynamicAllocation: {enabled: true}").as_array().unwrap().len(), 1);
    check(
        "{batchScheduler: yunikorn, batchSchedulerOptions: {queue: root.a}}",
        "{executor: {schedulerName: yunikorn, metadata: {labels: {queue: root.a}, annotations: {yunikorn.apache.org/task-group-name: spark-executor}}}}",
    );
}

use oarlock_core::{Severity, patch, schema};

use super::*;

fn problems(spec: &Value) -> Vec<Problem> {
    validate(&Object::decode(&json!({"metadata": {"name": "j"}, "spec": spec})).unwrap())
}

/// A sound Job, with changes to its spec and to its one task.
fn changed(spec: &str, task: &str) -> Value {
    let mut whole = job_spec("{tasks: [{name: a, replicas: 2}]}");
    patch::apply(&mut whole["tasks"][0], &yaml(task));
    patch::apply(&mut whole, &yaml(spec));
    whole
}

#[test]
fn what_volcanos_webhook_refuses_is_refused_by_name() {
    let long = format!("{{name: {}}}", "a".repeat(60));
    let cases = [
        ("{tasks: []}", "{}", "spec.tasks"),
        ("{minAvailable: 3}", "{}", "spec.minAvailable"),
        ("{queue: root}", "{}", "spec.queue"),
        ("{plugins: {warp: []}}", "{}", "spec.plugins.warp"),
        ("{plugins: {mpi: []}}", "{}", "spec.plugins.mpi"),
        ("{plugins: {ssh: [--ssh-port=x]}}", "{}", "spec.plugins.ssh[0]"),
        ("{volumes: [{mountPath: /a}]}", "{}", "spec.volumes[0]"),
        (
            "{volumes: [{mountPath: /a, volumeClaimName: a}, {mountPath: /a, volumeClaimName: b}]}",
            "{}",
            "spec.volumes[1].mountPath",
        ),
        ("{policies: [{event: PodFailed, action: Panic}]}", "{}", "spec.policies[0].action"),
        ("{policies: [{action: AbortJob}]}", "{}", "spec.policies[0]"),
        ("{policies: [{exitCode: 0, action: AbortJob}]}", "{}", "spec.policies[0].exitCode"),
        ("{policies: [{event: OutOfSync, action: AbortJob}]}", "{}", "spec.policies[0].event"),
        ("{policies: [{events: ['*', PodFailed], action: AbortJob}]}", "{}", "spec.policies[0].events"),
        ("{policies: [{event: PodFailed, action: AbortJob, timeout: soon}]}", "{}", "spec.policies[0].timeout"),
        ("{networkTopology: {mode: hard}}", "{}", "spec.networkTopology"),
        ("{minAvailable: 1}", "{minAvailable: 3}", "spec.tasks[0].minAvailable"),
        ("{}", "{replicas: 4000000000}", "spec.tasks"),
        ("{}", "{name: A_b}", "spec.tasks[0].name"),
        ("{}", &long, "spec.tasks[0].name"),
        ("{}", "{template: {spec: {containers: []}}}", "spec.tasks[0].template.spec.containers"),
        ("{}", "{dependsOn: {name: [a]}}", "spec.tasks[0].dependsOn"),
        ("{}", "{dependsOn: {name: [z]}}", "spec.tasks[0].dependsOn.name[0]"),
        ("{}", "{dependsOn: {iteration: some}}", "spec.tasks[0].dependsOn.iteration"),
        ("{}", "{partitionPolicy: {totalPartitions: 3, partitionSize: 1}}", "spec.tasks[0].partitionPolicy"),
    ];
    for (spec, task, field) in cases {
        let spec = changed(spec, task);
        let found: Vec<_> =
            problems(&spec).iter().map(|problem| (problem.severity, problem.field.to_string())).collect();
        assert_eq!(found, [(Severity::Error, field.to_owned())]);
        let mut story = Story::of(JobPlanner, json!({"spec": spec}));
        story.run().assert_is(&format!("Pending InvalidSpec: `{field}`"));
        assert_eq!(story.names(PodGroup::KIND), "");
    }
}

/// All that is written in a Job's life: its group is admitted, its pods restart and fail, and much time passes.
fn life(spec: Value) -> String {
    let mut story = Story::of(JobPlanner, json!({"spec": spec}));
    story.run().admit().start("j-a-0").exit("j-a-0", 0).pass_to(10);
    story
        .change(kind::POD, "j-a-1", "{status: {containerStatuses: [{name: main, restartCount: 2}]}}")
        .exit("j-a-1", 7)
        .pass_to(9999);
    format!("{:?}", story.plans.iter().flat_map(Plan::requests).collect::<Vec<_>>())
}

#[test]
fn each_field_changes_what_happens_or_is_reported_by_name() {
    let on_failure = "policies: [{event: PodFailed, action: RestartPod}]";
    // The field, and two values of the spec or the task that differ only in it.
    let of_spec = [
        ("activeDeadlineSeconds", "{}", "{activeDeadlineSeconds: 5}"),
        ("maxRetry", &format!("{{{on_failure}}}"), "{maxRetry: 1}"),
        ("minAvailable", "{}", "{minAvailable: 1}"),
        ("minSuccess", "{}", "{minSuccess: 1}"),
        ("networkTopology", "{}", "{networkTopology: {mode: soft}}"),
        ("plugins", "{}", "{plugins: {env: []}}"),
        ("policies", "{}", "{policies: [{exitCode: 7, action: AbortJob}]}"),
        ("priorityClassName", "{}", "{priorityClassName: high}"),
        ("queue", "{}", "{queue: other}"),
        ("runningEstimate", "{}", "{runningEstimate: 1h}"),
        ("schedulerName", "{}", "{schedulerName: oarlock}"),
        ("suspend", "{}", "{suspend: true}"),
        ("tasks", "{}", "{tasks: []}"),
        ("ttlSecondsAfterFinished", "{}", "{ttlSecondsAfterFinished: 5}"),
        ("volumes", "{}", "{volumes: [{mountPath: /a, volumeClaim: {}}]}"),
    ];
    let of_task = [
        ("dependsOn", "{}", "{dependsOn: {name: [a]}}"),
        ("maxRetry", "{policies: [{event: TaskFailed, action: AbortJob}]}", "{maxRetry: 2}"),
        ("minAvailable", "{}", "{minAvailable: 1}"),
        ("name", "{}", "{name: b}"),
        ("partitionPolicy", "{}", "{partitionPolicy: {totalPartitions: 2, partitionSize: 1}}"),
        ("policies", "{}", &format!("{{{on_failure}}}")),
        ("replicas", "{}", "{replicas: 3}"),
        ("template", "{}", "{template: {spec: {hostNetwork: true}}}"),
        ("topologyPolicy", "{}", "{topologyPolicy: restricted}"),
    ];
    let crd = crd();
    let spec_fields = &schema::of_objects(&crd)["properties"]["spec"]["properties"];
    for (fields, cases, path) in
        [(spec_fields, &of_spec[..], ""), (&spec_fields["tasks"]["items"]["properties"], &of_task[..], "/tasks/0")]
    {
        assert!(fields.as_object().unwrap().keys().eq(cases.iter().map(|(field, ..)| field)), "a field lacks a case");
        for (field, base, change) in cases {
            let mut without = changed("{}", "{}");
            patch::apply(without.pointer_mut(path).unwrap(), &yaml(base));
            let mut with = without.clone();
            patch::apply(with.pointer_mut(path).unwrap(), &yaml(change));
            let is_named = problems(&with).iter().any(|problem| problem.field.to_string().contains(field));
            assert!(is_named || life(with) != life(without), "{field} does nothing");
        }
    }
}

//! Volcano's Jobs against a real API server.

use std::fs;
use std::process::Command;

use oarlock_core::object::text;
use oarlock_core::{SignedDuration, Timestamp};
use oarlock_testkit::{Api, Cluster, Namespace, Sweep, kind, shared_dir, wait_for};
use serde_json::{Value, json};

use crate::OARLOCK;
use crate::corpus::{compare, yaml_files};
use crate::stage::{Stage, name, uid, yaml};

const JOBS: &str = "--controllers=job";
const FLOW: (&str, &str) = ("flow.volcano.sh/v1alpha1", "JobFlow");

fn object((version, kind): (&str, &str), name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn spec(replicas: u32, more: &str) -> Value {
    let mut spec = yaml(more);
    spec["tasks"] = json!([{"name": "t", "replicas": replicas, "template": {"spec": {"containers": [{"name": "c", "image": "c"}]}}}]);
    spec
}

#[track_caller]
pub fn wait_for_phase(api: &Api, job: &str, phase: &str) -> Value {
    api.wait_until(kind::JOB, job, &format!("is {phase}"), |job| job["status"]["state"]["phase"] == phase)["status"]
        .take()
}

/// Plays the scheduler until the status lists the pods of this version, and then runs them.
fn start(namespace: &Namespace, job: &str, version: u32) {
    let stored = namespace.wait_until(kind::JOB, job, "has its pods", |stored| {
        let admit = json!({"status": {"phase": "Inqueue"}});
        drop(namespace.try_patch(kind::POD_GROUP, &format!("{job}-{}", uid(stored)), &admit));
        stored["status"]["version"] == version && stored["status"]["createdPods"].is_object()
    });
    (0..stored["spec"]["tasks"][0]["replicas"].as_u64().unwrap())
        .for_each(|index| namespace.kubelet().run(&format!("{job}-t-{index}")));
    wait_for_phase(namespace, job, "Running");
}

#[test]
fn our_crds_admit_all_that_volcanos_do() {
    let Some(shared) = shared_dir() else { return };
    let crds = shared.join("corpus/volcano/crds");
    let mut found =
        [("batch.", 2), ("flow.", 2), ("bus.", 1)].map(|(group, count)| compare(&crds, group, count)).concat();
    // The server runs a CEL rule only over lists of bounded size.
    found.retain(|it| {
        !["tasks: maxItems is 256", "policies: maxItems is 32", "events: maxItems is 16"]
            .iter()
            .any(|end| it.ends_with(end))
    });
    assert_eq!(found, [""; 0]);
}

#[test]
fn the_server_and_check_take_volcanos_valid_examples_and_say_why_not_the_others() {
    let Some(shared) = shared_dir() else { return };
    let cluster = Cluster::api();
    cluster.install_crds(OARLOCK);
    let refusals = [
        ("duplicatedPolicyEvent", "duplicate event"),
        ("duplicatedTaskName", "duplicated task name"),
        ("minAvailable", "minAvailable is greater than the total replicas"),
        // It has a field that pods don't have, which kubectl refuses under Volcano too.
        ("elastic-job", "unknown field"),
    ];
    let files = yaml_files(&shared.join("corpus/volcano/examples"));
    assert_eq!(files.len(), 26);
    for file in files {
        let expected = refusals.iter().find(|(part, _)| file.to_string_lossy().contains(part)).map(|(_, words)| *words);
        let answer =
            cluster.try_kubectl(&["apply", "--dry-run=server", "-f", "-"], &fs::read_to_string(&file).unwrap()).err();
        assert!(
            answer.as_ref().map_or(expected.is_none(), |no| expected.is_some_and(|words| no.contains(words))),
            "{file:?}: {answer:?}"
        );
        let checked = Command::new(OARLOCK).arg("check").arg(&file).output().unwrap();
        assert_eq!(checked.status.success(), expected.is_none(), "{}", String::from_utf8_lossy(&checked.stdout));
    }
}

#[test]
fn an_eviction_and_a_timeout_outlast_the_operator() {
    let stage = Stage::new("absence");
    let flags = format!("{JOBS} --leader-elect=false");
    let operator = stage.operator(&flags);
    stage.create(&object(kind::JOB, "evicted", spec(2, "{policies: [{event: PodEvicted, action: RestartJob}]}")));
    stage.create(&object(
        kind::JOB,
        "timed",
        spec(2, "{policies: [{event: PodFailed, action: AbortJob, timeout: 4s}]}"),
    ));
    ["evicted", "timed"].iter().for_each(|job| start(&stage, job, 0));
    stage.kubelet().exit("timed-t-0", 1, "Error");
    stage.wait_until(kind::JOB, "timed", "has a timer", |job| job["status"]["timers"].is_object());
    drop(operator);

    stage.delete(kind::POD, "evicted-t-1");
    let _operator = stage.operator(&flags);
    start(&stage, "evicted", 1);
    assert_eq!(wait_for_phase(&stage, "evicted", "Running")["retryCount"], 1);
    wait_for_phase(&stage, "timed", "Aborted");
}

#[test]
fn a_command_closes_a_queue_only_from_a_namespace_that_may() {
    let (trusted, other) = (Stage::new("commands"), Stage::new("commands"));
    let _operators = [&trusted, &other]
        .map(|stage| stage.operator(&format!("{JOBS} --queue-command-namespaces={}", trusted.name())));
    let queue = trusted.create(&object(kind::QUEUE, trusted.name(), json!({})));
    for (stage, state) in [(&other, Value::Null), (&trusted, json!("Closed"))] {
        let kind = ("bus.volcano.sh/v1alpha1", "Command");
        let target = json!({"apiVersion": kind::QUEUE.0, "kind": "Queue", "name": name(&queue), "uid": uid(&queue)});
        stage.create(&json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": "c"}, "action": "CloseQueue", "target": target}));
        wait_for("the Command to go", || stage.get(kind, "c").is_none().then_some(()));
        assert_eq!(
            stage.get(kind::QUEUE, name(&queue)).unwrap()["metadata"]["annotations"]["oarlock.dev/state"],
            state
        );
    }
}

mod crashes {
    use super::*;

    fn sweep(name: &str) -> Sweep<'_> {
        Sweep { oarlock: OARLOCK, name, flags: &[JOBS] }
    }

    #[test]
    fn a_job_that_restarts_and_completes() {
        let ending = sweep("job").run(|namespace| {
            namespace.create(&object(
                kind::JOB,
                "j",
                spec(1, "{plugins: {ssh: []}, policies: [{event: PodFailed, action: RestartJob}]}"),
            ));
            for (version, code) in [(0, 1), (1, 0)] {
                start(namespace, "j", version);
                namespace.kubelet().exit("j-t-0", code, "Error");
            }
            let status = wait_for_phase(namespace, "j", "Completed");
            let is_clean =
                || [kind::POD_GROUP, ("v1", "Secret")].iter().all(|kind| namespace.list(*kind, "").is_empty());
            wait_for("its supporting objects to go", || is_clean().then_some(()));
            (status["retryCount"].clone(), status["succeeded"].clone())
        });
        assert_eq!((ending.state, ending.created["pods"], ending.created["secrets"]), ((json!(1), json!(1)), 2, 1));
    }

    #[test]
    fn a_tick_of_a_cron_job() {
        let ending = sweep("cron").run(|namespace| {
            let kind = (kind::JOB.0, "CronJob");
            let spec = json!({"schedule": "@every 1000h", "jobTemplate": {"spec": spec(1, "{suspend: true}")}});
            namespace.create(&object(kind, "c", spec));
            let long_ago = format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(1001));
            namespace.patch_status(kind, "c", &json!({"lastScheduleTime": long_ago}));
            let cron = namespace.wait_until(kind, "c", "has a Job", |cron| cron["status"]["active"].is_array());
            wait_for_phase(namespace, text(&cron["status"]["active"][0]["name"]), "Aborted");
        });
        assert_eq!(ending.created["jobs"], 1);
    }

    #[test]
    #[ignore = "takes a minute"]
    fn a_flow_of_two_steps() {
        let ending = sweep("flow").run(|namespace| {
            for step in ["a", "b"] {
                namespace.create(&object((FLOW.0, "JobTemplate"), step, spec(1, "{ttlSecondsAfterFinished: 0}")));
            }
            namespace.create(&object(FLOW, "f", yaml("{flows: [{name: a}, {name: b, dependsOn: {targets: [a]}}]}")));
            for job in ["f-a", "f-b"] {
                start(namespace, job, 0);
                namespace.kubelet().exit(&format!("{job}-t-0"), 0, "Completed");
            }
            namespace.wait_until(FLOW, "f", "has succeeded", |flow| flow["status"]["state"]["phase"] == "Succeed");
        });
        assert_eq!((ending.created["jobs"], ending.created["pods"]), (2, 2));
    }
}

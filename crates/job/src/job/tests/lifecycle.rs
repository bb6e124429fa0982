use oarlock_core::Refusal;

use super::*;
use crate::testing::at;

#[test]
fn pods_come_once_the_group_is_admitted_with_volcanos_names_and_marks() {
    let spec = "{queue: q, priorityClassName: high, minAvailable: 2, tasks: [{name: a, replicas: 2, minAvailable: 1}, {replicas: 1}]}";
    let metadata = json!({"labels": {"team": "x"}, "annotations": {"volcano.sh/preemptable": "false"}});
    let mut story = Story::of(JobPlanner, json!({"metadata": metadata, "spec": job_spec(spec)}));
    story.run().assert_is("Pending Queued: no scheduler has admitted it to queue q yet");
    let group = story.get(PodGroup::KIND, GROUP);
    let expected = "{queue: q, priorityClassName: high, minMember: 2, minTaskMember: {a: 1, default1: 1}, minResources: {cpu: '2', pods: '2'}}";
    assert_eq!((&group["spec"], &group["metadata"]["labels"]["team"]), (&yaml(expected), &json!("x")));

    assert_eq!(story.admit().names(kind::POD), "j-a-0 j-a-1 j-default1-0");
    let pod = story.get(kind::POD, "j-a-1");
    let labels =
        "volcano.sh/job-name: j, volcano.sh/queue-name: q, volcano.sh/task-spec: a, volcano.sh/task-index: '1'";
    assert_eq!(pod["metadata"]["labels"], yaml(&format!("{{{labels}, volcano.sh/job-namespace: ns}}")));
    let more = "scheduling.k8s.io/group-name: j-j, volcano.sh/job-version: '0', volcano.sh/job-retry-count: '0',
        volcano.sh/template-uid: j-a, volcano.sh/preemptable: 'false'";
    assert_eq!(pod["metadata"]["annotations"], yaml(&format!("{{{labels}, {more}}}")));
    assert_eq!([&pod["spec"]["schedulerName"], &pod["spec"]["priorityClassName"]], ["volcano", "high"]);
}

#[test]
fn the_pods_results_decide_the_phase() {
    // Changes to the spec, how a-0, a-1 and b-0 end, and the phase.
    let cases = [
        ("", [Some(0), Some(0), Some(0)], "Completed"),
        ("", [Some(0), Some(0), None], "Running"),
        ("", [Some(1), None, None], "Running"),
        (
            "",
            [Some(0), Some(1), Some(0)],
            "Failed PodsFailed: 2 pods succeeded, and it needs 3; pod j-a-1 exited with code 1",
        ),
        ("minAvailable: 2,", [Some(0), Some(1), Some(0)], "Completed"),
        ("minSuccess: 1,", [Some(0), None, None], "Completed"),
        ("minAvailable: 1, minSuccess: 2,", [Some(0), Some(1), Some(1)], "Failed"),
    ];
    for (changes, exits, phase) in cases {
        let mut story = running(&format!("{{{changes} tasks: [{{name: a, replicas: 2}}, {{name: b, replicas: 1}}]}}"));
        let exits = ["j-a-0", "j-a-1", "j-b-0"].into_iter().zip(exits).filter_map(|(pod, code)| Some((pod, code?)));
        exits.fold(&mut story, |story, (pod, code)| story.exit(pod, code)).assert_is(phase);
    }
    let mut story =
        running("{minAvailable: 2, tasks: [{name: a, replicas: 2, minAvailable: 1}, {name: b, replicas: 1}]}");
    story.exit("j-a-0", 0).exit("j-a-1", 0).exit("j-b-0", 1).assert_is("Failed PodsFailed: task b needs 1");
    admitted("{tasks: [{replicas: 0}]}").assert_is("Running");
}

#[test]
fn an_ended_job_keeps_its_finished_pods_and_their_counts_and_nothing_else() {
    let mut story = running(
        "{minSuccess: 1, ttlSecondsAfterFinished: 60, plugins: {svc: [], ssh: []}, tasks: [{name: a, replicas: 2}]}",
    );
    assert_eq!(story.exit("j-a-0", 0).names(kind::POD), "j-a-0");
    let support = [PodGroup::KIND, kind::SERVICE, kind::CONFIG_MAP, kind::SECRET, kind::NETWORK_POLICY];
    assert_eq!(support.map(|kind| story.names(kind)), [""; 5]);
    assert_eq!(
        (&story.remove(kind::POD, "j-a-0").status()["succeeded"].clone(), story.wakes_at()),
        (&json!(1), Some(60))
    );
    let conditions = story.status()["conditions"].as_array().unwrap();
    assert_eq!(
        (&conditions[0]["type"], &conditions.last().unwrap()["status"]),
        (&json!("Complete"), &json!("Completed"))
    );
    assert_eq!(story.pass_to(60).names(KIND), "");
}

#[test]
fn scaling_follows_the_spec_and_is_no_eviction() {
    let mut story = running(
        "{policies: [{event: PodEvicted, action: AbortJob}], plugins: {svc: []}, tasks: [{name: a, replicas: 3}]}",
    );
    for (replicas, pods) in [(1, "j-a-0"), (2, "j-a-0 j-a-1")] {
        let tasks = job_spec(&format!("{{tasks: [{{name: a, replicas: {replicas}}}]}}"));
        story.edit(&tasks.to_string()).start_all().assert_is("Running");
        assert_eq!(
            (&*story.names(kind::POD), &story.get(PodGroup::KIND, GROUP)["spec"]["minMember"]),
            (pods, &json!(replicas))
        );
        assert_eq!(story.get(kind::CONFIG_MAP, "j-svc")["data"]["VC_A_NUM"], replicas.to_string());
    }
}

#[test]
fn a_task_waits_for_those_it_depends_on_and_the_gang_does_not_wait_for_it() {
    let spec = |iteration: &str| {
        format!(
            "{{tasks: [{{name: a, replicas: 1}}, {{name: b, replicas: 1}}, {{name: c, replicas: 1, dependsOn: {{name: [a, b], iteration: {iteration}}}}}]}}"
        )
    };
    let least = |story: &Story<JobPlanner>| story.get(PodGroup::KIND, GROUP)["spec"]["minMember"].clone();
    let mut story = admitted(&spec("all"));
    story.start("j-a-0").assert_is("Pending DependsOn: task c starts once task b is ready");
    assert_eq!(least(&story), 2);
    assert_eq!((&*story.exit("j-b-0", 0).created(kind::POD), least(&story)), ("a-0 b-0 c-0", json!(3)));

    assert_eq!(admitted(&spec("any")).start("j-a-0").created(kind::POD), "a-0 b-0 c-0");
    admitted(&spec("all"))
        .exit("j-a-0", 0)
        .exit("j-b-0", 1)
        .assert_is("Failed DependencyFailed: task c can't start without b");
}

#[test]
fn a_resume_is_no_retry() {
    let mut story = running("{tasks: [{name: a, replicas: 1}]}");
    for _ in 0..3 {
        story.command("AbortJob").assert_is("Aborted CommandIssued");
        assert_eq!(story.names(kind::POD), "");
        story.command("ResumeJob").admit().start_all().assert_is("Running");
        story.edit("{suspend: true}").assert_is("Aborted Suspended");
        story.edit("{suspend: false}").admit().start_all().assert_is("Running");
    }
    assert_eq!((&story.status()["retryCount"], &*story.names(command::KIND)), (&json!(0), ""));
}

#[test]
fn a_command_is_carried_out_once_even_if_its_deletion_was_lost() {
    let mut story = running("{tasks: [{name: a, replicas: 1}]}");
    let command = json!({"action": "RestartJob", "target": {"uid": "j"}});
    for _ in 0..2 {
        story.add(command::KIND, "again", command.clone()).run().admit();
    }
    assert_eq!((&*story.created(kind::POD), &story.status()["retryCount"]), ("a-0 a-0", &json!(1)));
}

#[test]
fn the_deadline_counts_from_the_first_pods() {
    let mut story =
        Story::of(JobPlanner, json!({"spec": job_spec("{activeDeadlineSeconds: 60, tasks: [{replicas: 1}]}")}));
    story.pass_to(0).pass_to(1000).admit().pass_to(1059).assert_is("Pending");
    story.pass_to(1060).assert_is("Failed DeadlineExceeded");
    assert_eq!(story.names(kind::POD), "");
}

#[test]
fn whatever_holds_a_job_up_is_named_on_it() {
    let mut story = Story::of(JobPlanner, json!({"spec": job_spec("{tasks: [{name: a, replicas: 1}]}")}));
    let full = "{status: {phase: Pending, conditions: [{type: Unschedulable, status: 'True', reason: QueueFull, message: it needs 1 cpu}]}}";
    story.run().change(PodGroup::KIND, GROUP, full).assert_is("Pending QueueFull: it needs 1 cpu");

    let (target, message) = (named(kind::POD, "j-a-0"), "exceeded quota: team".to_owned());
    story.cluster.outcomes.refusals =
        vec![Refusal { target, verb: "create", attempt: String::new(), code: 403, message, retry_at: at(9) }];
    story.change(PodGroup::KIND, GROUP, "{status: {phase: Inqueue, conditions: null}}");
    story.assert_is("Pending QuotaExceeded: cannot create Pod ns/j-a-0: exceeded quota: team");

    story.cluster.outcomes.refusals.clear();
    story.add(kind::POD, "j-a-0", json!({})).run().assert_is("Pending NameTaken: Pod ns/j-a-0 belongs to someone else");
    let pulling =
        "{status: {containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull, message: gone}}}]}}";
    story
        .remove(kind::POD, "j-a-0")
        .change(kind::POD, "j-a-0", pulling)
        .assert_is("Pending ErrImagePull: pod j-a-0: container main: gone");
}

#[test]
fn claims_are_made_or_waited_for_and_mounted() {
    let mut story = admitted(
        "{tasks: [{name: a, replicas: 1}], volumes: [{mountPath: /in, volumeClaimName: data}, {mountPath: /out, volumeClaim: {accessModes: [ReadWriteMany]}}]}",
    );
    story.assert_is("Pending ClaimMissing: PersistentVolumeClaim ns/data does not exist");
    let claims = story.add(kind::PVC, "data", json!({})).run().names(kind::PVC);
    let pod = &story.get(kind::POD, "j-a-0")["spec"];
    let mounted = [0, 1].map(|at| text(&pod["volumes"][at]["persistentVolumeClaim"]["claimName"])).join(" ");
    assert_eq!((&mounted, claims.len()), (&claims, "data j-pvc-".len() + 12));
    assert_eq!(pod["containers"][0]["volumeMounts"][1]["mountPath"], "/out");
}

#[test]
fn a_job_that_volcano_left_running_keeps_its_pods_group_and_keys() {
    let spec = "{plugins: {svc: [], ssh: []}, policies: [{event: PodEvicted, action: RestartJob}], tasks: [{name: a, replicas: 1}]}";
    let status = yaml(
        "{state: {phase: Running}, version: 2, retryCount: 1, running: 1, conditions: [{status: Pending}, {status: Running}]}",
    );
    let mut story = Story::of(JobPlanner, json!({"spec": job_spec(spec), "status": status}));
    let owned = |fields: &str| {
        let mut object = yaml(fields);
        object["metadata"]["ownerReferences"] = json!([{"uid": "j"}]);
        object
    };
    let pod = "{metadata: {labels: {volcano.sh/job-name: j, volcano.sh/task-spec: a}, annotations: {volcano.sh/job-version: '2'}}, status: {phase: Running}}";
    let group = "{spec: {minMember: 1, minTaskMember: {a: 1}, minResources: {cpu: 1, requests.cpu: 1, pods: 1, count/pods: 1}}, status: {phase: Running}}";
    story.add(kind::POD, "j-a-0", owned(pod)).add(PodGroup::KIND, GROUP, owned(group)).add(
        kind::SECRET,
        "j-ssh",
        owned("{data: {id_rsa: theirs}}"),
    );
    story.add(kind::SERVICE, "j", owned("{}")).add(kind::CONFIG_MAP, "j-svc", owned("{}")).add(
        kind::NETWORK_POLICY,
        "j",
        owned("{}"),
    );

    story.run().assert_is("Running");
    let touched: Vec<_> = story
        .plans
        .iter()
        .flat_map(Plan::requests)
        .map(|it| format!("{} {}", it.verb.name(), it.target.kind.name))
        .collect();
    assert_eq!(touched, ["patch Service", "patch ConfigMap", "patch NetworkPolicy", "update the status of Job"]);
    assert_eq!(story.remove(kind::POD, "j-a-0").admit().get(kind::SECRET, "j-ssh")["data"]["id_rsa"], "theirs");
    assert_eq!(story.get(kind::POD, "j-a-0")["metadata"]["annotations"]["volcano.sh/job-version"], "3");
}

use super::*;

/// Four pods in the task `a`, in partitions of two, and one in `b`.
fn with_policies(of_job: &str, of_a: &str) -> Story<JobPlanner> {
    let a = format!(
        "{{name: a, replicas: 4, partitionPolicy: {{totalPartitions: 2, partitionSize: 2}}, policies: [{of_a}]}}"
    );
    running(&format!("{{plugins: {{svc: []}}, policies: [{of_job}], tasks: [{a}, {{name: b, replicas: 1}}]}}"))
}

fn made_again(story: &Story<JobPlanner>) -> String {
    story.created(kind::POD).split(' ').skip(5).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_action_reaches_as_far_as_it_says() {
    let cases = [
        ("RestartJob", "Pending", "a-0 a-1 a-2 a-3 b-0", "j j"),
        ("RestartTask", "Pending", "a-0 a-1 a-2 a-3", "j"),
        ("RestartPartition", "Pending", "a-2 a-3", "j"),
        ("RestartPod", "Pending", "a-3", "j"),
        ("AbortJob", "Aborted PodFailed: pod j-a-3 exited with code 1", "", "j"),
        ("TerminateJob", "Terminated", "", "j"),
        ("CompleteJob", "Completed", "", "j"),
        ("ResumeJob", "Running", "", "j"),
    ];
    for (action, phase, pods, groups) in cases {
        let mut story = with_policies(&format!("{{event: PodFailed, action: {action}}}"), "");
        story.exit("j-a-3", 1).admit().assert_is(phase);
        assert_eq!(
            (&*made_again(&story), &*story.created(PodGroup::KIND), &*story.created(kind::CONFIG_MAP)),
            (pods, groups, "svc"),
            "{action}"
        );
    }
}

#[test]
fn the_tasks_policies_come_first_and_the_first_match_wins() {
    let cases = [
        ("{event: PodFailed, action: TerminateJob}", "{exitCode: 7, action: AbortJob}", "j-a-0", 7, "Aborted"),
        ("{event: PodFailed, action: TerminateJob}", "{exitCode: 7, action: AbortJob}", "j-a-0", 1, "Terminated"),
        ("{event: PodFailed, action: TerminateJob}", "{exitCode: 7, action: AbortJob}", "j-b-0", 7, "Terminated"),
        (
            "{exitCode: 7, action: AbortJob}, {events: [PodEvicted, PodFailed], action: TerminateJob}",
            "",
            "j-a-0",
            7,
            "Aborted",
        ),
        ("{event: '*', action: AbortJob}", "", "j-a-0", 1, "Aborted"),
        (
            "{event: TaskCompleted, action: CompleteJob}",
            "",
            "j-b-0",
            0,
            "Completed TaskCompleted: task b has completed",
        ),
        ("{event: TaskCompleted, action: CompleteJob}", "", "j-a-0", 0, "Running"),
        ("{event: PodEvicted, action: AbortJob}", "", "j-a-0", 1, "Running"),
    ];
    for (of_job, of_a, pod, code, phase) in cases {
        with_policies(of_job, of_a).exit(pod, code).assert_is(phase);
    }
}

#[test]
fn container_restarts_and_a_broken_gang_are_events() {
    let restarted = |count| format!("{{status: {{containerStatuses: [{{name: main, restartCount: {count}}}]}}}}");
    let mut story = with_policies("{event: TaskFailed, action: AbortJob}", "");
    story.change(kind::POD, "j-a-0", &restarted(2)).assert_is("Running");
    story.change(kind::POD, "j-a-1", &restarted(1)).assert_is("Aborted TaskFailed");
    with_policies("{event: Unknown, action: AbortJob}", "")
        .change(PodGroup::KIND, GROUP, "{status: {phase: Unknown}}")
        .assert_is("Aborted Unknown");
}

#[test]
fn a_master_that_has_finished_wins_over_the_workers_that_failed_for_it() {
    let mut story =
        with_policies("{event: PodFailed, action: RestartJob}, {event: TaskCompleted, action: CompleteJob}", "");
    story.exit_unseen("j-a-0", 1).exit("j-b-0", 0).assert_is("Completed");
}

#[test]
fn max_retry_of_3_means_three_runs_and_the_last_ones_failure_stays() {
    let mut story = running("{policies: [{event: PodFailed, action: RestartJob}], tasks: [{name: a, replicas: 2}]}");
    (0..3).fold(&mut story, |story, _| story.admit().exit("j-a-0", 1));
    story.assert_is("Failed RetriesExhausted: pod j-a-0 exited with code 1 (Error), and maxRetry is 3");
    assert_eq!((story.created(kind::POD).split(' ').count(), &*story.names(kind::POD)), (6, "j-a-0"));
}

#[test]
fn an_eviction_counts_once_whether_or_not_it_was_seen_happening() {
    for was_seen in [true, false] {
        let mut story = with_policies("{event: PodEvicted, action: RestartPod}", "");
        if was_seen {
            story.change(kind::POD, "j-a-1", "{metadata: {deletionTimestamp: '2026-01-01T00:00:30Z'}}").pass_to(9);
        }
        story.remove(kind::POD, "j-a-1").pass_to(99);
        assert_eq!((&*made_again(&story), &story.status()["retryCount"]), ("a-1", &json!(1)));
    }
}

#[test]
fn two_evictions_at_once_each_get_their_action() {
    let mut story = with_policies("{event: PodEvicted, action: RestartPod}", "");
    story.cluster.remove(&named(kind::POD, "j-a-0"));
    story.remove(kind::POD, "j-b-0");
    assert_eq!((&*made_again(&story), &story.status()["retryCount"]), ("a-0 b-0", &json!(2)));
}

#[test]
fn without_a_policy_a_deleted_pod_comes_back_and_a_failed_one_does_not() {
    let mut story = with_policies("", "");
    assert_eq!(made_again(story.exit("j-a-0", 1).remove(kind::POD, "j-a-1")), "a-1");
}

#[test]
fn a_pod_that_only_the_cache_lacks_was_not_evicted() {
    let mut story = with_policies("{event: PodEvicted, action: AbortJob}", "");
    story.change(kind::POD, "j-a-0", "{metadata: {labels: {volcano.sh/job-name: null}}}").assert_is("Running");
}

/// The planner keeps nothing between two plans, so these hold across a restart too.
#[test]
fn a_timeout_delays_the_action_and_a_recovery_cancels_it() {
    let policy = |event: &str| format!("{{event: {event}, action: AbortJob, timeout: 1m}}");
    for recovers in [false, true] {
        let mut story = with_policies(&policy("PodEvicted"), "");
        assert_eq!(story.pass_to(100).remove(kind::POD, "j-a-0").wakes_at(), Some(160));
        story.pass_to(159).assert_is("Pending PolicyTimeout: PodEvicted/a/0 holds since");
        if recovers {
            story.start("j-a-0");
        }
        story.pass_to(160).assert_is(if recovers { "Running" } else { "Aborted PodEvicted" });
    }
    let mut story = with_policies(&policy("PodFailed"), "");
    story.exit("j-a-0", 1).pass_to(59).assert_is("Running");
    story.pass_to(60).assert_is("Aborted");
    let mut story = admitted(&format!("{{policies: [{}], tasks: [{{replicas: 1}}]}}", policy("PodPending")));
    story.pass_to(59).assert_is("Pending");
    story.pass_to(60).assert_is("Aborted PodPending");
}

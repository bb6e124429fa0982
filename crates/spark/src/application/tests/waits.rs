use super::*;

#[test]
fn a_driver_that_cannot_start_says_why() {
    let waiting = |reason: &str, message: &str| {
        let state = json!({"waiting": {"reason": reason, "message": message}});
        json!({"containerStatuses": [{"name": labels::DRIVER_CONTAINER, "state": state}]})
    };
    let no_node = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"});
    let cases = [
        (waiting("ErrImagePull", "not found"), "ErrImagePull: container spark-kubernetes-driver: not found"),
        (waiting("CreateContainerConfigError", "secret \"key\" not found"), "secret \"key\" not found"),
        (waiting("ContainerCreating", ""), "DriverStarting"),
        (json!({"conditions": [no_node]}), "Unschedulable: 0/3 nodes"),
    ];
    for (status, words) in cases {
        Story::submitted(json!({})).driver(json!({"status": status})).assert_waits("SUBMITTED", words);
    }
}

/// Airflow waits while there is no state, and takes any state to mean that the driver exists.
#[test]
fn a_full_quota_holds_an_application_without_a_state_and_spends_no_retry() {
    let mut story = Story::unseen(json!({}), Options::default());
    story.refuse_driver(403, "exceeded quota: team, requested: pods=1", 5);
    story.pass_to(0).assert_waits("", "QuotaExceeded: cannot create Pod ns/pi-driver: exceeded quota: team");
    assert_eq!((&story.status()["applicationState"], story.wakes_at()), (&json!({}), Some(5)));
    story.cluster.outcomes.refusals.clear();
    story.pass_to(5);
    assert_eq!((story.state(), &story.status()["submissionAttempts"]), ("SUBMITTED", &json!(1)));
}

#[test]
fn someone_elses_pod_is_reported_and_left_alone() {
    let mut story = Story::unseen(json!({}), Options::default());
    story.cluster.insert(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": DRIVER, "namespace": "ns"}}));
    story.pass_to(0).assert_waits("", "NameTaken: Pod ns/pi-driver belongs to someone else");
    assert_eq!(story.delete(DRIVER).state(), "SUBMITTED");
}

/// With a running application in `namespace`, which was submitted a second ago.
fn behind_another(namespace: &str, brakes: Brakes) -> Story {
    let mut story = Story::unseen(json!({}), Options { brakes, ..Options::default() });
    let mut other = application("other", &json!({}));
    other["metadata"]["namespace"] = namespace.into();
    other["status"] = json!({"applicationState": {"state": "RUNNING"}, "lastSubmissionAttemptTime": at(1000)});
    story.cluster.insert(&other);
    story.pass_to(1001);
    story
}

#[test]
fn caps_count_overall_or_by_namespace() {
    let (active, rate) = (
        |most| Caps { active: Some(most), ..Caps::default() },
        |most| Caps { submissions_per_minute: Some(most), ..Caps::default() },
    );
    let overall = |caps| Brakes { overall: caps, ..Brakes::default() };
    let each = |caps| Brakes { each_namespace: caps, ..Brakes::default() };
    let cases = [
        ("elsewhere", overall(active(1)), "", "TooManyActive"),
        ("elsewhere", overall(active(2)), "SUBMITTED", "DriverStarting"),
        ("elsewhere", each(active(1)), "SUBMITTED", "DriverStarting"),
        ("ns", each(active(1)), "", "TooManyActive"),
        ("elsewhere", overall(rate(1)), "", "RateLimited"),
        ("elsewhere", overall(rate(2)), "SUBMITTED", "DriverStarting"),
        ("elsewhere", each(rate(1)), "SUBMITTED", "DriverStarting"),
        ("ns", each(rate(1)), "", "RateLimited"),
    ];
    for (namespace, brakes, state, reason) in cases {
        behind_another(namespace, brakes).assert_waits(state, reason);
    }

    let mut story = behind_another("ns", overall(rate(1)));
    assert_eq!(story.wakes_at(), Some(1061));
    assert_eq!(story.pass_to(1061).state(), "SUBMITTED");
    let mut story = behind_another("ns", overall(active(1)));
    story.change(SPARK_APPLICATION, "other", json!({"status": {"applicationState": {"state": "FAILED"}}}));
    assert_eq!((story.state(), &story.status()["submissionAttempts"]), ("SUBMITTED", &json!(1)));
}

//! The schedule is hourly, and times are minutes after the start of 1970. A run is named by its tick in minutes.

use oarlock_core::fixture::Fixture;
use oarlock_core::object::text;
use oarlock_core::{Key, Object, Plan, Refusal, Timestamp, Verb, patch};
use serde_json::{Value, json};

use super::*;
use crate::settings::Settings;

fn at(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}

fn with(mut base: Value, changes: Value) -> Value {
    patch::apply(&mut base, &changes);
    base
}

fn fresh() -> Value {
    json!({
        "apiVersion": KIND.api_version, "kind": KIND.name,
        "metadata": {"name": "s", "namespace": "ns", "uid": "schedule"},
        "spec": {"schedule": "@hourly", "template": {
            "type": "Python", "sparkVersion": "4.0.1", "image": "spark", "mainApplicationFile": "local:///pi.py",
            "driver": {}, "executor": {},
        }},
    })
}

/// It has started the run of minute 60, and waits for minute 120.
fn running(spec: Value) -> Value {
    let mut schedule = with(fresh(), json!({"status": {"nextRun": at(60)}}));
    schedule["status"] = plan(&schedule, &[unconfirmed(60)], 60).status().unwrap().clone();
    with(schedule, json!({"spec": spec}))
}

fn run(tick: i64, state: &str) -> Value {
    json!({
        "apiVersion": KIND.api_version, "kind": "SparkApplication",
        "metadata": {
            "name": format!("s-{tick}"), "namespace": "ns", "uid": format!("run-{tick}"), "creationTimestamp": at(tick),
            "ownerReferences": [{"uid": "schedule"}], "annotations": {"oarlock.dev/scheduled-for": at(tick)},
        },
        "spec": fresh()["spec"]["template"],
        "status": {"applicationState": {"state": state}},
    })
}

fn unconfirmed(tick: i64) -> Value {
    with(run(tick, ""), json!({"metadata": {"annotations": {"oarlock.dev/unconfirmed": "true"}}, "status": null}))
}

fn by_kubeflow(tick: i64, state: &str) -> Value {
    with(run(tick, state), json!({"metadata": {"name": format!("old-{tick}"), "annotations": null}}))
}

fn cluster(schedule: &Value, runs: &[Value]) -> Fixture<SchedulePlanner> {
    let options = Options { precision: Precision::Minutes, ..Options::default() };
    let mut cluster = Fixture::new(SchedulePlanner::new(Settings::default(), options));
    [schedule].into_iter().chain(runs).for_each(|object| cluster.insert(object));
    cluster
}

fn plan_in(cluster: &mut Fixture<SchedulePlanner>, minute: i64) -> Plan {
    cluster.plan(&Key::new("ns", "s"), at(minute)).unwrap()
}

fn plan(schedule: &Value, runs: &[Value], minute: i64) -> Plan {
    plan_in(&mut cluster(schedule, runs), minute)
}

/// The writes in order. A status shows the reasons of its conditions, and the minute of its next run.
fn describe(plan: &Plan) -> String {
    let minute = |time: Timestamp| time.as_second() / 60;
    let writes = plan.requests().map(|request| match &request.verb {
        Verb::Status { status, .. } => {
            let reasons = oarlock_core::object::items(&status["conditions"]).iter().map(|it| text(&it["reason"]));
            let next = oarlock_core::time::timestamp(&status["nextRun"]).map(|next| format!(" next {}", minute(next)));
            format!("{}{}", reasons.collect::<Vec<_>>().join("+"), next.unwrap_or_default())
        }
        Verb::Patch(_) => format!("confirm {}", request.target.key.name),
        verb => format!("{} {}", verb.name(), request.target.key.name),
    });
    writes.chain(plan.wake_at.map(|wake| format!("wake {}", minute(wake)))).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn check(schedule: &Value, runs: &[Value], minute: i64, expected: &str) {
    assert_eq!(describe(&plan(schedule, runs, minute)), expected);
}

/// The schedule once the status of its next plan is stored.
fn settled(schedule: &Value, runs: &[Value], minute: i64) -> Value {
    let mut schedule = schedule.clone();
    schedule["status"] = plan(&schedule, runs, minute).status().unwrap().clone();
    schedule
}

#[test]
fn a_run_is_created_recorded_and_confirmed() {
    let schedule = running(json!({}));
    check(&fresh(), &[], 5, "Waiting next 60; wake 60");
    check(&schedule, &[run(60, "RUNNING")], 119, "wake 120");
    check(&schedule, &[run(60, "RUNNING")], 120, "create s-120");
    check(&schedule, &[run(60, "RUNNING"), unconfirmed(120)], 120, "Waiting next 180; confirm s-120; wake 180");
    check(&schedule, &[unconfirmed(60)], 61, "confirm s-60; wake 120");
    check(&schedule, &[unconfirmed(60), unconfirmed(120)], 120, "confirm s-60");
}

#[test]
fn a_tick_whose_run_is_gone_gets_no_second() {
    let schedule = running(json!({}));
    let late_copy = with(unconfirmed(60), json!({"metadata": {"uid": "copy"}}));
    check(&schedule, &[], 70, "wake 120");
    check(&schedule, &[late_copy], 70, "delete s-60; wake 120");
    check(&schedule, &[unconfirmed(0), run(60, "RUNNING")], 70, "delete s-0; wake 120");
}

#[test]
fn a_lagging_cache_is_not_believed() {
    let cases = [
        (json!({"concurrencyPolicy": "Forbid"}), None, run(60, "RUNNING"), 120, "PreviousRunUnfinished next 120"),
        (json!({}), None, unconfirmed(60), 120, "confirm s-60"),
        (json!({}), Some(unconfirmed(0)), run(0, "RUNNING"), 70, "wake 120"),
    ];
    for (spec, cached, live, minute, expected) in cases {
        let mut cluster = cluster(&running(spec), cached.as_slice());
        cluster.insert_unseen(&live);
        assert_eq!(describe(&plan_in(&mut cluster, minute)), expected);
    }
}

#[test]
fn policies_decide_about_an_unfinished_run() {
    let policy = |name: &str| running(json!({"concurrencyPolicy": name}));
    let (busy, both) = ([run(60, "RUNNING")], [run(60, "RUNNING"), unconfirmed(120)]);
    check(&policy("Allow"), &busy, 120, "create s-120");
    check(&policy("Forbid"), &busy, 120, "PreviousRunUnfinished next 120");
    check(&policy("Forbid"), &[run(60, "")], 120, "PreviousRunUnfinished next 120");
    check(&policy("Forbid"), &[run(60, "FAILED")], 130, "Waiting next 120; create s-120");
    check(&policy("Forbid"), &[], 120, "create s-120");
    check(&policy("Replace"), &busy, 120, "create s-120");
    check(&policy("Replace"), &both, 120, "Waiting next 180; delete s-60; confirm s-120; wake 180");
    // A status that is behind knows nothing of the newer run, and leaves it alone.
    check(&policy("Replace"), &[unconfirmed(60), run(120, "RUNNING")], 61, "confirm s-60; wake 120");
}

#[test]
fn missed_ticks_give_one_run_and_say_why() {
    let (away, made) = (running(json!({})), [unconfirmed(120)]);
    check(&away, &[], 500, "create s-120");
    check(&away, &made, 179, "Waiting next 180; confirm s-120; wake 180");
    check(&away, &made, 180, "Waiting+OperatorAway next 240; confirm s-120; wake 240");

    let held_up = settled(&running(json!({"concurrencyPolicy": "Forbid"})), &[run(60, "RUNNING")], 120);
    check(&held_up, &made, 200, "Waiting+PreviousRunUnfinished next 240; confirm s-120; wake 240");
    check(&settled(&held_up, &made, 200), &[unconfirmed(240)], 240, "Waiting next 300; confirm s-240; wake 300");

    let suspended = settled(&running(json!({"suspend": true})), &[], 70);
    check(&suspended, &[], 500, "");
    let resumed = with(suspended, json!({"spec": {"suspend": false}}));
    check(&resumed, &[], 500, "create s-120");
    check(&resumed, &made, 500, "Waiting+Suspended next 540; confirm s-120; wake 540");
    check(&with(fresh(), json!({"spec": {"suspend": true}})), &[], 5, "Suspended");
}

#[test]
fn edits_move_the_next_run() {
    check(&running(json!({"schedule": "@daily"})), &[], 70, "Waiting next 1440; wake 1440");
    check(&running(json!({"schedule": "*/5 * * * *"})), &[], 70, "Waiting next 75; wake 75");
    check(&running(json!({"timeZone": "Asia/Kolkata"})), &[], 70, "Waiting next 90; wake 90");
    check(&running(json!({"template": {"image": "other"}})), &[], 70, "wake 120");
    // The last leader's clock was ahead.
    check(&running(json!({"schedule": "0 * * * *"})), &[], 59, "Waiting next 120; wake 120");

    let broken = settled(&running(json!({"schedule": "hourly"})), &[], 70);
    assert_eq!(broken["status"]["scheduleState"], "FailedValidation");
    check(&broken, &[], 500, "");
    check(&with(broken, json!({"spec": {"schedule": "@hourly"}})), &[], 500, "Waiting next 540; wake 540");
}

#[test]
fn history_keeps_the_newest_of_each_outcome() {
    let runs = [run(0, "COMPLETED"), run(10, "FAILED"), run(20, "RUNNING"), run(30, "FAILED"), run(60, "COMPLETED")];
    let cases = [
        (json!({}), "delete s-0; delete s-10", json!([["s-60"], ["s-30"]])),
        (json!({"successfulRunHistoryLimit": 2}), "delete s-10", json!([["s-60", "s-0"], ["s-30"]])),
        (json!({"failedRunHistoryLimit": 0}), "delete s-0; delete s-30; delete s-10", json!([["s-60"], null])),
    ];
    for (spec, deletes, kept) in cases {
        let plan = plan(&running(spec), &runs, 70);
        assert_eq!(describe(&plan), format!("Waiting next 120; {deletes}; wake 120"));
        let status = plan.status().unwrap();
        assert_eq!(json!([status["pastSuccessfulRunNames"], status["pastFailedRunNames"]]), kept);
    }
}

#[test]
fn what_is_not_ours_is_reported_and_left_alone() {
    let foreign = |tick| with(run(tick, "COMPLETED"), json!({"metadata": {"ownerReferences": null}}));
    check(&running(json!({})), &[foreign(0), foreign(10)], 70, "wake 120");
    check(&running(json!({})), &[foreign(120)], 120, "Waiting+NameTaken next 180; wake 180");
}

#[test]
fn a_refused_run_shows_the_servers_words() {
    let mut cluster = cluster(&running(json!({})), &[]);
    let target = plan_in(&mut cluster, 120).stages[0][0].target.clone();
    let message = "exceeded quota: apps".to_owned();
    let refusal = Refusal { target, verb: "create", attempt: String::new(), code: 403, message, retry_at: at(121) };
    cluster.outcomes.refusals.push(refusal);
    let plan = plan_in(&mut cluster, 120);
    assert_eq!(describe(&plan), "Refused next 120; create s-120");
    let message = text(&plan.status().unwrap()["conditions"][0]["message"]);
    assert!(message.ends_with("exceeded quota: apps; the next try is at 1970-01-01T02:01:00Z"), "{message}");
}

#[test]
fn kubeflows_schedules_carry_on_without_an_extra_run() {
    let stored = |next| {
        let status =
            json!({"scheduleState": "Scheduled", "lastRun": at(60), "lastRunName": "old-60", "nextRun": at(next)});
        with(fresh(), json!({"status": status}))
    };
    let last = by_kubeflow(60, "RUNNING");
    check(&stored(120), std::slice::from_ref(&last), 70, "Waiting next 120; wake 120");
    check(&stored(9999), std::slice::from_ref(&last), 70, "Waiting next 120; wake 120");
    check(&stored(120), std::slice::from_ref(&last), 130, " next 120; create s-120");
    // It was stopped between creating a run and recording it.
    check(&stored(120), &[last, by_kubeflow(121, "")], 130, "Waiting next 180; wake 180");
}

#[test]
fn a_run_carries_the_template_the_labels_and_our_annotations() {
    let annotations = json!({"oarlock.dev/run-deadline": "1h", "other": "x"});
    let schedule = with(running(json!({})), json!({"metadata": {"labels": {"team": "a"}, "annotations": annotations}}));
    let Verb::Create(run) = plan(&schedule, &[], 120).stages[0][0].verb.clone() else { panic!("no run") };
    assert_eq!(run["spec"], schedule["spec"]["template"]);
    assert_eq!(run["metadata"]["labels"], json!({"team": "a", NAME_LABEL: "s"}));
    assert_eq!(run["metadata"]["annotations"]["oarlock.dev/run-deadline"], "1h");
    assert_eq!(run["metadata"]["annotations"].get("other"), None);
    assert_eq!(run["metadata"]["ownerReferences"][0].get("controller"), None);
    assert!(is_unconfirmed(&Object::decode(&run).unwrap()));
    let orphan = with(run, json!({"metadata": {"ownerReferences": null}}));
    assert!(!is_unconfirmed(&Object::decode(&orphan).unwrap()));
}

#[test]
fn run_names_fit_an_application() {
    let name = |length, precision| run::name(&"a".repeat(length), "2026-01-01T00:00:00Z".parse().unwrap(), precision);
    assert_eq!(name(1, Precision::Nanos), "a-1767225600000000000");
    assert_eq!(name(1, Precision::Seconds), "a-1767225600");
    assert_eq!(name(43, Precision::Nanos), format!("{}-1767225600000000000", "a".repeat(43)));
    let (long, longer) = (name(44, Precision::Nanos), name(63, Precision::Nanos));
    assert!(long != longer && long.len() == 63 && longer.len() == 63, "{long} {longer}");
}

#[test]
fn refusals_name_the_field() {
    let cases = [
        (json!({"spec": {"schedule": "0 0 30 2 *"}}), "spec.schedule"),
        (json!({"spec": {"schedule": "TZ=Mars/Olympus @daily"}}), "spec.schedule"),
        (json!({"spec": {"timeZone": "CEST"}}), "spec.timeZone"),
        (json!({"spec": {"concurrencyPolicy": "forbid"}}), "spec.concurrencyPolicy"),
        (json!({"spec": {"failedRunHistoryLimit": -1}}), "spec.failedRunHistoryLimit"),
        (json!({"spec": {"template": {"driver": {"memory": "1.5g"}}}}), "spec.template.driver.memory"),
        (json!({"metadata": {"name": "a b"}}), "metadata.name"),
    ];
    for (changes, field) in cases {
        let problems = validate(&Object::decode(&with(fresh(), changes)).unwrap(), &Settings::default());
        let errors = problems.iter().filter(|problem| problem.is_error()).map(|problem| problem.field.to_string());
        assert_eq!(errors.collect::<Vec<_>>(), [field]);
    }
}

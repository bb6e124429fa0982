use oarlock_testkit::{Fault, Request, holds_for};

use super::*;
use crate::spark::state;

#[test]
fn each_write_can_fail_in_each_way_and_one_driver_results() {
    let stage = Stage::new("faults");
    let _operator = stage.operator(SPARK);
    let faults = [Fault::ServerError, Fault::CommitThenTimeout, Fault::CommitThenCut, Fault::Cut];
    let cases = faults.into_iter().flat_map(|fault| ["configmaps", "pods", "status"].map(|end| (fault, end)));
    for (number, (fault, end)) in cases.enumerate() {
        let name = format!("app-{number}-");
        let is_hit = {
            let name = name.clone();
            move |call: &Request| call.is_work() && call.path.ends_with(end) && call.body.to_string().contains(&name)
        };
        let injected = stage.proxy.inject(fault.on(is_hit).times(1));
        submit(&stage, &format!("{name}x"));
        let status = wait_for_state(&stage, &format!("{name}x"), "SUBMITTED")["status"].take();
        assert_eq!((injected.hits(), &status["submissionAttempts"]), (1, &json!(1)), "{fault:?} on {end}");
    }
    assert_eq!(stage.created("pods"), 12);
}

#[test]
fn a_429_is_retried_no_sooner_than_it_says() {
    let stage = Stage::new("throttled");
    let _operator = stage.operator(SPARK);
    let is_create = |call: &Request| call.method == "POST" && call.resource() == "pods";
    stage.proxy.inject(Fault::TooManyRequests { retry_after_seconds: 2 }.on(is_create).times(1));
    submit(&stage, "pi");
    wait_for_state(&stage, "pi", "SUBMITTED");
    let tries: Vec<_> = stage.proxy.journal().into_iter().filter(is_create).map(|call| call.at).collect();
    assert!(tries.len() == 2 && tries[1] - tries[0] >= seconds(2), "{tries:?}");
}

#[test]
fn a_watch_that_hangs_or_expires_is_replaced() {
    let stage = Stage::new("watches");
    let _operator = stage.operator(&format!("{SPARK} --watch-timeout=3s"));
    for (name, fault) in [("hung", Fault::HangWatch), ("expired", Fault::Gone)] {
        let injected = stage.proxy.inject(fault.on(|call| call.resource() == "sparkapplications"));
        wait_for("the fault to hit", || (injected.hits() > 0).then_some(()));
        injected.lift();
        submit(&stage, name);
        wait_for_state(&stage, name, "SUBMITTED");
    }
}

#[test]
fn a_driver_that_a_lagging_watch_hides_is_not_taken_for_gone() {
    let stage = Stage::new("lag");
    let _operator = stage.operator(SPARK);
    submit(&stage, "pi");
    wait_for_state(&stage, "pi", "SUBMITTED");
    // To a watch, a pod that loses the label it selects by looks deleted.
    let unlabel = json!({"metadata": {"labels": {"sparkoperator.k8s.io/launched-by-spark-operator": null}}});
    stage.patch(kind::POD, "pi-driver", &unlabel);
    holds_for(seconds(2), "it is submitted", || {
        state(&stage.get(kind::SPARK_APPLICATION, "pi").unwrap()) == "SUBMITTED"
    });
    stage.kubelet().exit("pi-driver", 0, "Completed");
    wait_for_state(&stage, "pi", "COMPLETED");
}

#[test]
fn calls_in_flight_are_bounded() {
    let stage = Stage::new("bounded");
    let names: Vec<_> = (0..20).map(|number| format!("app-{number}")).collect();
    let _operator = stage.operator(&format!("{SPARK} --api-concurrency=4 --leader-elect=false"));
    let stalled = stage.proxy.inject(Fault::Stall.on(Request::is_write));
    names.iter().for_each(|name| submit(&stage, name));
    wait_for("a full lane", || (stalled.hits() >= 4).then_some(()));
    holds_for(seconds(1), "no more is sent", || stalled.hits() == 4);
    stalled.lift();
    names.iter().for_each(|name| drop(wait_for_state(&stage, name, "SUBMITTED")));
}

#[test]
fn the_log_can_be_json() {
    let stage = Stage::new("json");
    let operator = stage.operator(&format!("{SPARK} --log-format=json"));
    submit(&stage, "pi");
    wait_for("the submission's line", || operator.log().contains("SparkApplicationSubmitted").then_some(()));
    let lines: Vec<serde_json::Value> =
        operator.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["role"] == "leading" && line["level"] == "INFO"), "{lines:?}");
}

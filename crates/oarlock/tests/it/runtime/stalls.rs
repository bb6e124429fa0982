//! With the default timings: a Lease of 30 s, and a renew deadline of 20 s.

use std::time::Instant;

use oarlock_testkit::{Fault, holds_for};

use super::*;

const RENEW_DEADLINE: Duration = seconds(20);
/// A request is stamped when it reaches the proxy, a moment after the operator's check.
const TRANSIT: Duration = Duration::from_millis(500);

fn outlives(fault: Fault, length: Duration) {
    let stage = Stage::new("stall");
    // A short timeout keeps the operator trying to write throughout, as far as its deadline lets it.
    let operator = stage.operator(&format!("{SPARK} --api-timeout=3s"));
    submit(&stage, "before");
    wait_for_state(&stage, "before", "SUBMITTED");

    let writes = stage.proxy.inject(fault.on(|call| call.is_work()));
    submit(&stage, "during");
    wait_for("a write to hang", || (writes.hits() > 0).then_some(()));
    let (start, everything) = (Instant::now(), stage.proxy.inject(fault));
    holds_for(length, "the liveness probe passes", || operator.get("/healthz").is_some_and(|(code, _)| code == 200));
    assert_eq!(has_role(&operator, "paused"), length > RENEW_DEADLINE);

    let is_late = |call: &oarlock_testkit::Request| {
        call.is_write() && call.resource() != "leases" && call.at > start + RENEW_DEADLINE + TRANSIT
    };
    let late: Vec<_> = stage.proxy.journal().into_iter().filter(is_late).map(|call| call.to_string()).collect();
    assert_eq!(late, [""; 0], "writes began past the deadline");

    writes.lift();
    everything.lift();
    submit(&stage, "after");
    wait_for_driver_within(&stage, "after", seconds(5));
    assert_eq!(wait_for_state(&stage, "during", "SUBMITTED")["status"]["submissionAttempts"], 1);
    assert_eq!(stage.created("pods"), 3);
    assert_eq!(operator.log().contains("paused"), length > RENEW_DEADLINE);
}

#[test]
fn a_stall_of_5_seconds() {
    outlives(Fault::Stall, seconds(5));
}

#[test]
fn a_stall_of_45_seconds() {
    outlives(Fault::Stall, seconds(45));
}

#[test]
#[ignore = "takes five minutes"]
fn a_stall_of_5_minutes() {
    outlives(Fault::Stall, seconds(300));
}

fn works_though_every_call_takes_6_seconds(rounds: usize) {
    let stage = Stage::new("slow");
    stage.proxy.inject(Fault::Delay(seconds(6)));
    let operator = stage.operator(SPARK);
    for name in (0..rounds).map(|round| format!("app-{round}")) {
        submit(&stage, &name);
        stage.kubelet().exit(&format!("{name}-driver"), 0, "Completed");
        assert_eq!(wait_for_state(&stage, &name, "COMPLETED")["status"]["executionAttempts"], 1);
    }
    assert!(has_role(&operator, "leading") && !operator.log().contains("paused"), "{}", operator.log());
}

#[test]
fn a_slow_server_for_one_application() {
    works_though_every_call_takes_6_seconds(1);
}

#[test]
#[ignore = "takes four minutes"]
fn a_slow_server_for_minutes() {
    works_though_every_call_takes_6_seconds(7);
}

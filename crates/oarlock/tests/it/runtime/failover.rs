use std::time::Instant;

use oarlock_testkit::{Proxy, Signal};

use super::*;
use crate::spark::state;

const SHORT_LEASE: &str = "--lease-duration=8s --renew-deadline=6s";

/// A leader behind the stage's proxy, and a standby behind its own.
fn two_replicas(stage: &Stage, flags: &str) -> (Operator, Operator, Proxy) {
    let flags = format!("{SPARK} {flags}");
    let leader = stage.operator(&flags);
    submit(stage, "before");
    wait_for_state(stage, "before", "SUBMITTED");
    let proxy = Proxy::start(stage.kubeconfig());
    let standby = stage.operator_behind(&proxy, &flags);
    assert!(has_role(&leader, "leading") && has_role(&standby, "standby"));
    (leader, standby, proxy)
}

#[test]
fn the_standby_is_at_work_within_2_seconds_of_a_sigterm() {
    let stage = Stage::new("sigterm");
    let (leader, standby, proxy) = two_replicas(&stage, "");
    let series = r#"spark_application_running_count{app_type="Unknown"}"#;
    assert_eq!((leader.metric(series), standby.metric(series)), (Some(0.0), None));
    assert!(proxy.journal().iter().all(|call| !call.is_write()));

    let signalled = Instant::now();
    leader.signal(Signal::Term);
    assert!(leader.wait_exit().success());
    submit(&stage, "after");
    let first_write = wait_for("the standby's work", || proxy.journal().into_iter().find(|call| call.is_work()));
    assert!(first_write.at - signalled < seconds(2), "{:?}", first_write.at - signalled);
    assert_eq!(standby.metric(series), Some(0.0));
}

#[test]
fn the_standby_is_at_work_within_the_lease_and_2_seconds_of_a_sigkill() {
    let stage = Stage::new("sigkill");
    let (leader, _standby, proxy) = two_replicas(&stage, SHORT_LEASE);
    let killed = Instant::now();
    leader.signal(Signal::Kill);
    submit(&stage, "after");
    let first_write = wait_for("the standby's work", || proxy.journal().into_iter().find(|call| call.is_work()));
    assert!((seconds(5)..seconds(10)).contains(&(first_write.at - killed)), "{:?}", first_write.at - killed);
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_writes_nothing_when_it_wakes() {
    let stage = Stage::new("sigstop");
    let (frozen, successor, _proxy) = two_replicas(&stage, SHORT_LEASE);
    frozen.signal(Signal::Stop);
    // Its watches hold news of work that it would do, and that its successor finishes meanwhile.
    submit(&stage, "meanwhile");
    stage.kubelet().exit("meanwhile-driver", 0, "Completed");
    wait_for_state(&stage, "meanwhile", "COMPLETED");
    stage.delete(kind::POD, "meanwhile-driver");

    let woken = Instant::now();
    frozen.signal(Signal::Cont);
    wait_for_role(&frozen, "standby");
    let journal = stage.proxy.journal();
    assert!(journal.iter().all(|call| call.at < woken || !(call.is_work() || call.committed())));
    assert!(has_role(&successor, "leading") && stage.get(kind::POD, "meanwhile-driver").is_none());
    assert_eq!(state(&stage.get(kind::SPARK_APPLICATION, "meanwhile").unwrap()), "COMPLETED");
}

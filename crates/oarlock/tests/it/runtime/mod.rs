//! The operator against an API server that is slow, failing or incomplete. Spark is the workload.

mod failover;
mod faults;
mod lacks;
mod stalls;

use std::time::Duration;

use oarlock_testkit::{Api, Operator, kind, wait_for, wait_within};
use serde_json::json;

use crate::spark::{SPARK, application, wait_for_state};
use crate::stage::Stage;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn submit(api: &Api, name: &str) {
    api.create(&application(name, json!({})));
}

#[track_caller]
fn wait_for_driver_within(api: &Api, name: &str, limit: Duration) {
    wait_within(limit, &format!("the driver of {name}"), || api.get(kind::POD, &format!("{name}-driver")));
}

fn has_role(operator: &Operator, role: &str) -> bool {
    operator.metric(&format!("oarlock_role{{role=\"{role}\"}}")) == Some(1.0)
}

#[track_caller]
fn wait_for_role(operator: &Operator, role: &str) {
    wait_for(&format!("the operator to be {role}"), || has_role(operator, role).then_some(()));
}

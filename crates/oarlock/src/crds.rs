//! Every CustomResourceDefinition that Oarlock brings.

use clap::ValueEnum;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Scheduling {
    /// Oarlock schedules the pods that name `volcano` or `oarlock`
    Own,
    /// Another scheduler does, and Oarlock only makes and removes groups
    Delegate,
}

pub fn all(scheduling: Scheduling) -> Vec<Value> {
    let mut crds = oarlock_spark::crds();
    crds.push(oarlock_graphscope::crd());
    crds.extend(oarlock_energy::crds());
    if scheduling == Scheduling::Own {
        crds.extend(oarlock_job::crds());
        crds.extend([oarlock_scheduler::group_crd(), oarlock_scheduler::queue_crd()]);
    }
    crds
}

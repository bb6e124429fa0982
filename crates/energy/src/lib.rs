//! Energy and carbon for SusQL's LabelGroups, for workloads and for queues, and starts that wait for a clean grid.

pub mod carbon;
pub mod group;
pub mod ledger;
pub mod meter;
pub mod model;
pub mod prometheus;
pub mod starts;
pub mod workload;

pub fn crds() -> Vec<serde_json::Value> {
    vec![group::crd(), workload::crd()]
}

#[cfg(test)]
mod tests;

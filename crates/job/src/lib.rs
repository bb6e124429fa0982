//! Oarlock's planners for Volcano's Jobs, and for what makes and commands them.

pub mod command;
pub mod cron;
pub mod flow;
pub mod job;
pub mod spec;
pub mod template;
#[cfg(test)]
mod testing;

use oarlock_core::rival::Rival;
use oarlock_core::{Index, Object};

pub fn crds() -> Vec<serde_json::Value> {
    vec![job::crd(), cron::crd(), flow::crd(), template::crd(), command::crd()]
}

/// Volcano's controller manager, which always covers every namespace.
pub const VOLCANO: Rival = Rival {
    label: ("app", "volcano-controller"),
    live: Index::new("volcano", |Object { meta, record }| {
        (record.is_live && meta.label("app") == Some("volcano-controller")).then(String::new)
    }),
    covers: |_, _, _| true,
    reason: "LeftToVolcano",
    name: "Volcano's controller",
    remedy: "scale that Deployment to 0",
};

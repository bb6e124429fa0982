//! The lifecycle of a SparkApplication, in the states of Kubeflow's operator.
//!
//! **Invariants**, which the simulation and the crash sweep check:
//! - A submission's id derives from the application's uid, run number and fingerprint, so repeating a submission
//!   finds its own objects.
//! - Nothing is deleted until a *stored* status has put its run in the past. A run never returns from there, so a
//!   planner with a stale view can delete nothing that is wanted.
//! - A driver counts as gone only when the server says so.
//!
//! This module knows nothing of what is in a driver pod. That is [`crate::submit`].

mod brakes;
mod cleanup;
mod driver;
mod executors;
mod lifecycle;
pub mod limits;
mod metrics;
mod pass;
mod record;
mod report;
mod retry;
mod status;
mod submission;
#[cfg(test)]
mod tests;
mod ui;

use oarlock_core::gang::PodGroup;
use oarlock_core::metric::Sample;
use oarlock_core::object::{Claim, ConfigMap, HttpRoute, Ingress, SchedulerPluginsPodGroup, Service};
use oarlock_core::pod::{self, Pod};
use oarlock_core::{Object, Plan, Planner, SignedDuration, View, Watch};

pub use self::brakes::{Brakes, Caps};
use self::limits::Limits;
pub use self::metrics::MetricNaming;
use self::pass::{PODS_BY_APPLICATION, Pass};
pub use self::record::{SparkApplication, crd, validate};
pub use self::status::{AttemptRecord, ExecutorState, FIELDS_IGNORED, State, Status};
use crate::settings::Settings;
use crate::{labels, scheduled};

/// What the operator's administrator decides about all lifecycles.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub brakes: Brakes,
    /// For applications whose annotations don't say.
    pub limits: Limits,
    /// Executors with a higher id are left out of the status.
    pub max_tracked_executors: usize,
    /// How long sidecars and executors get to stop by themselves once the driver has ended.
    pub straggler_grace: SignedDuration,
    /// How long past its grace period a terminating driver is waited for, before its node counts as lost.
    pub lost_node_timeout: SignedDuration,
    pub metrics: MetricNaming,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            brakes: Brakes::default(),
            limits: Limits::default(),
            max_tracked_executors: 1000,
            straggler_grace: SignedDuration::from_secs(30),
            lost_node_timeout: SignedDuration::from_mins(2),
            metrics: MetricNaming::default(),
        }
    }
}

pub struct ApplicationPlanner {
    settings: Settings,
    options: Options,
}

impl ApplicationPlanner {
    pub fn new(settings: Settings, options: Options) -> Self {
        Self { settings, options }
    }
}

impl Planner for ApplicationPlanner {
    type Subject = SparkApplication;
    const EVENT_SOURCE: &'static str = "spark-application-controller";

    fn watches(&self) -> Vec<Watch> {
        vec![
            self.options.brakes.watch(),
            Watch::of::<Pod>().labelled(labels::LAUNCHED_BY, "true").indexed(&PODS_BY_APPLICATION),
            pod::warnings_watch(),
            Watch::managed::<ConfigMap>(),
            Watch::managed::<Service>(),
            Watch::managed::<Claim>().optional(),
            Watch::managed::<Ingress>().optional(),
            Watch::managed::<HttpRoute>().optional(),
            Watch::managed::<PodGroup>().optional(),
            Watch::managed::<SchedulerPluginsPodGroup>().optional(),
        ]
    }

    fn plan(&self, application: &Object<SparkApplication>, view: &View) -> Plan {
        // The garbage collector removes what it owns, or with `--cascade=orphan`, must not.
        if application.meta.deleting.is_some() {
            return Plan::default();
        }
        if scheduled::is_unconfirmed(application) {
            return Plan::default();
        }
        Pass::new(self, application, view).run()
    }

    fn gauges(&self, application: &Object<SparkApplication>, view: &View) -> Vec<Sample> {
        self.options.metrics.gauges(application, view)
    }
}

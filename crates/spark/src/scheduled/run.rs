//! The SparkApplications that a schedule makes.

use std::str::FromStr;

use oarlock_core::names::digest;
use oarlock_core::{Index, Manifest, Meta, Object, Record, Request, Timestamp};
use serde_json::{Value, json};

use super::{KIND, NAME_LABEL, NAME_LIMIT, ScheduledSparkApplication, Status};
use crate::application::SparkApplication;

/// The tick that a run was made for.
const TICK: &str = "oarlock.dev/scheduled-for";
const UNCONFIRMED: &str = "oarlock.dev/unconfirmed";

pub(super) type Run = Object<SparkApplication>;

pub(super) const BY_SCHEDULE: Index<SparkApplication> =
    Index::new("schedule", |run| Some(format!("{}/{}", run.meta.key.namespace, run.meta.owners.first()?)));

/// The bucket of [`BY_SCHEDULE`] that holds this schedule's runs.
pub(super) fn bucket(schedule: &Meta) -> String {
    format!("{}/{}", schedule.key.namespace, schedule.uid)
}

/// The unit of the Unix time that ends a run's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Nanos,
    Micros,
    Millis,
    Seconds,
    Minutes,
}

impl FromStr for Precision {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "nanos" => Ok(Self::Nanos),
            "micros" => Ok(Self::Micros),
            "millis" => Ok(Self::Millis),
            "seconds" => Ok(Self::Seconds),
            "minutes" => Ok(Self::Minutes),
            _ => Err("use nanos, micros, millis, seconds or minutes"),
        }
    }
}

/// `<schedule>-<Unix time>`. Where that is too long for an application, a hash replaces the end of `<schedule>`.
pub(super) fn name(schedule: &str, tick: Timestamp, precision: Precision) -> String {
    let time = match precision {
        Precision::Nanos => tick.as_nanosecond().to_string(),
        Precision::Micros => tick.as_microsecond().to_string(),
        Precision::Millis => tick.as_millisecond().to_string(),
        Precision::Seconds => tick.as_second().to_string(),
        Precision::Minutes => (tick.as_second() / 60).to_string(),
    };
    if schedule.len() + time.len() < NAME_LIMIT {
        return format!("{schedule}-{time}");
    }
    let tail = format!("-{}-{time}", &digest(&[schedule])[..8]);
    format!("{}{tail}", &schedule[..schedule.floor_char_boundary(NAME_LIMIT - tail.len())])
}

pub(super) fn manifest(schedule: &Object<ScheduledSparkApplication>, name: &str, tick: Timestamp) -> Manifest {
    let Object { meta, record } = schedule;
    // Kueue takes an application that has a controller for a part of some larger job.
    let mut owner = meta.controller_reference(KIND);
    owner.as_object_mut().map(|fields| fields.remove("controller"));
    let mut metadata = json!({
        "name": name,
        "namespace": &*meta.key.namespace,
        "labels": meta.labels,
        "annotations": meta.annotations,
        "ownerReferences": [owner],
    });
    metadata["labels"][NAME_LABEL] = meta.key.name.as_ref().into();
    metadata["annotations"][TICK] = tick.to_string().into();
    metadata["annotations"][UNCONFIRMED] = "true".into();
    Manifest::new(SparkApplication::KIND, json!({"metadata": metadata, "spec": *record.spec.template}))
}

/// Whether this is a schedule's run that must not start yet, since it may be the second for its tick.
///
/// A run that has lost its schedule has nobody to wait for, and one that has a state was started by another operator.
pub fn is_unconfirmed(application: &Object<SparkApplication>) -> bool {
    let Object { meta, record } = application;
    meta.annotation(UNCONFIRMED).is_some() && !meta.owners.is_empty() && record.status.state().is_none()
}

pub(super) fn confirm(run: &Run) -> Request {
    let patch = json!({"metadata": {"annotations": {UNCONFIRMED: Value::Null}}});
    Request::patch(SparkApplication::KIND, &run.meta, patch)
}

/// `None` for a run that Kubeflow's operator made.
pub(super) fn tick(run: &Run) -> Option<Timestamp> {
    run.meta.annotation(TICK)?.parse().ok()
}

pub(super) fn is_finished(run: &Run) -> bool {
    run.record.status.state().is_some_and(|state| state.is_terminal())
}

impl Status {
    pub(super) fn names(&self, run: &Run) -> bool {
        self.last_run_uid == run.meta.uid.as_str()
    }

    /// Whether the run's tick is behind this status. A run that is not may belong to a newer status, and is never
    /// deleted.
    pub(super) fn has_passed(&self, run: &Run) -> bool {
        tick(run).is_none_or(|tick| self.last_run.is_some_and(|last| tick <= last))
    }
}

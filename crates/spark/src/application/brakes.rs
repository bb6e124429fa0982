//! Optional caps on how many applications are active and how fast they are submitted.
//!
//! The counts come from statuses, so they survive a restart. An application that is held spends no retry.

use oarlock_core::time::after;
use oarlock_core::{Index, Object, Ref, SignedDuration, Timestamp, Watch};

use super::pass::Pass;
use super::record::SparkApplication;
use super::status::State;
use crate::spec::SPARK_APPLICATION;

/// A second more than a minute, because a status rounds times down.
const RATE_WINDOW: SignedDuration = SignedDuration::from_secs(61);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Brakes {
    pub overall: Caps,
    pub each_namespace: Caps,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caps {
    pub active: Option<usize>,
    pub submissions_per_minute: Option<usize>,
}

type Application = Object<SparkApplication>;

/// The indexes that count for one reach of the caps.
struct Tally {
    active: Index<SparkApplication>,
    submitted: Index<SparkApplication>,
}

fn is_active(application: &Application) -> bool {
    application.record.status.state().is_some_and(State::is_active)
}

fn submitted_at(application: &Application) -> Timestamp {
    application.record.status.last_submission_attempt_time.unwrap_or_default()
}

fn namespace(application: &Application) -> String {
    application.meta.key.namespace.to_string()
}

const OVERALL: Tally = Tally {
    active: Index::new("active", |application| is_active(application).then(String::new)),
    submitted: Index { name: "submitted", bucket: |_| Some(String::new()), order: submitted_at },
};

const BY_NAMESPACE: Tally = Tally {
    active: Index::new("active-by-namespace", |application| is_active(application).then(|| namespace(application))),
    submitted: Index {
        name: "submitted-by-namespace",
        bucket: |application| Some(namespace(application)),
        order: submitted_at,
    },
};

impl Brakes {
    /// Each set of caps, with its indexes and the bucket that a namespace falls in.
    fn reaches<'a>(&self, namespace: &'a str) -> impl Iterator<Item = (Caps, Tally, &'a str)> + use<'a> {
        [(self.each_namespace, BY_NAMESPACE, namespace), (self.overall, OVERALL, "")]
            .into_iter()
            .filter(|(caps, ..)| *caps != Caps::default())
    }

    pub(super) fn watch(&self) -> Watch {
        let indexed =
            |watch: Watch, (_, tally, _): (_, Tally, _)| watch.indexed(&tally.active).indexed(&tally.submitted);
        self.reaches("").fold(Watch::of::<SparkApplication>(), indexed)
    }
}

fn slot(bucket: &str) -> String {
    format!("spark-submission/{bucket}")
}

impl Pass<'_> {
    /// Whether a cap holds the application back. Messages give no count, or every change would rewrite every
    /// waiting status.
    pub(super) fn is_braked(&mut self) -> bool {
        let this = Ref { kind: SPARK_APPLICATION, key: self.meta.key.clone() };
        for (caps, tally, bucket) in self.options.brakes.reaches(&self.meta.key.namespace) {
            let reach = if bucket.is_empty() { "overall" } else { "in a namespace" };
            let starting = self.view.claimed(&slot(bucket), &this);
            if let Some(cap) = caps.active.filter(|cap| self.view.count(&tally.active, bucket) + starting >= *cap) {
                let message =
                    format!("at most {cap} applications may be active {reach}; they start oldest first as others end");
                self.wait("TooManyActive", &message);
                return true;
            }
            let Some(cap) = caps.submissions_per_minute else { continue };
            let is_full = cap.checked_sub(starting + 1).is_none_or(|others| {
                let decisive = self.view.times(&tally.submitted, bucket).nth_back(others);
                decisive.is_some_and(|time| !self.has_reached(after(time, RATE_WINDOW)))
            });
            if is_full {
                let message =
                    format!("at most {cap} applications a minute may be submitted {reach}; they start oldest first");
                self.wait("RateLimited", &message);
                return true;
            }
        }
        false
    }

    /// Counts this application against the caps until its status does.
    pub(super) fn claim_slots(&mut self) {
        self.plan.claims =
            self.options.brakes.reaches(&self.meta.key.namespace).map(|(.., bucket)| slot(bucket)).collect();
    }
}

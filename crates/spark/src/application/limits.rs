//! Deadlines and the retry budget for disruptions.
//!
//! They are annotations and not fields, because Go clients such as Kueue drop spec fields that they don't know,
//! and because changing one must not rerun the application.

use oarlock_core::time::positive_duration;
use oarlock_core::{FieldPath, Meta, Problem, SignedDuration};

pub const START_DEADLINE: &str = "oarlock.dev/start-deadline";
pub const RUN_DEADLINE: &str = "oarlock.dev/run-deadline";
pub const DISRUPTION_RETRIES: &str = "oarlock.dev/disruption-retries";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// From an attempt's submission until its driver runs.
    pub start_deadline: Option<SignedDuration>,
    /// From then until the driver ends.
    pub run_deadline: Option<SignedDuration>,
    /// Retries after an eviction, a preemption or a lost node, on top of those that the restart policy gives.
    pub disruption_retries: u32,
}

impl Limits {
    /// These limits with an application's annotations on top. One that can't be read changes nothing.
    pub fn overridden_by(self, application: &Meta) -> (Self, Vec<Problem>) {
        let mut problems = Vec::new();
        let mut refuse = |annotation: &str, value: &str, wanted: &str, hint: &str| {
            let field = FieldPath::from("metadata.annotations").key(annotation);
            problems.push(Problem::error(field, format!("is {value:?}, which is not {wanted}"), hint));
        };
        let mut limits = self;
        for (annotation, deadline) in
            [(START_DEADLINE, &mut limits.start_deadline), (RUN_DEADLINE, &mut limits.run_deadline)]
        {
            match application.annotation(annotation).map(|value| (value, positive_duration(value))) {
                None => {}
                Some(("none", _)) => *deadline = None,
                Some((_, Ok(duration))) => *deadline = Some(duration),
                Some((value, Err(_))) => {
                    refuse(annotation, value, "a duration", "write one such as `90s` or `1h30m`, or `none`")
                }
            }
        }
        match application.annotation(DISRUPTION_RETRIES).map(|value| (value, value.parse())) {
            None => {}
            Some((_, Ok(retries))) => limits.disruption_retries = retries,
            Some((value, Err(_))) => {
                refuse(DISRUPTION_RETRIES, value, "a count", "write a whole number in quotes, such as \"3\"")
            }
        }
        (limits, problems)
    }
}

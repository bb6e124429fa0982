//! The events that a change of status stands for, under upstream's reasons.

use oarlock_core::Event;

use super::status::{EDIT_REFUSED, State, Status};

/// The state that `new` enters. A submission can fail, or succeed, twice in a row.
pub fn entered(old: &Status, new: &Status) -> Option<State> {
    new.state().filter(|_| (old.state(), &old.submission_id) != (new.state(), &new.submission_id))
}

pub fn events(name: &str, old: &Status, new: &Status) -> Vec<Event> {
    let (driver, error) = (&new.driver_info.pod_name, &new.application_state.error_message);
    let about = |what: &str| format!("SparkApplication {name} {what}");
    let retry = new.next_retry_time.map_or(String::new(), |due| format!("; the next attempt is due at {due}"));
    let change = entered(old, new).and_then(|state| {
        Some(match state {
            State::Submitted if old.submission_id == new.submission_id => {
                Event::normal("SparkDriverPending", format!("Driver {driver} is pending"))
            }
            State::Submitted => Event::normal("SparkApplicationSubmitted", about("was submitted successfully")),
            State::Running => Event::normal("SparkDriverRunning", format!("Driver {driver} is running")),
            State::Unknown => Event::warning("SparkDriverUnknown", format!("Driver {driver} in unknown state")),
            State::Succeeding => Event::normal("SparkDriverCompleted", format!("Driver {driver} completed")),
            State::Failing => Event::warning("SparkDriverFailed", format!("Driver {driver} failed: {error}{retry}")),
            State::Completed => Event::normal("SparkApplicationCompleted", about("completed")),
            State::Failed => Event::warning("SparkApplicationFailed", about(&format!("failed: {error}"))),
            State::SubmissionFailed => {
                let message = format!("failed to submit SparkApplication {name}: {error}{retry}");
                Event::warning("SparkApplicationSubmissionFailed", message)
            }
            State::PendingRerun => Event::warning("SparkApplicationPendingRerun", about("is pending rerun")),
            State::Suspending => Event::warning("SparkApplicationSuspending", about("is suspending")),
            State::Suspended => Event::warning("SparkApplicationSuspended", about("is suspended")),
            State::Resuming => Event::warning("SparkApplicationResuming", about("is resuming")),
            State::Invalidating => return None,
        })
    });
    let refusal = new.conditions.get(EDIT_REFUSED).filter(|refusal| old.conditions.get(EDIT_REFUSED) != Some(refusal));
    let refusal = refusal.map(|refusal| Event::warning("SparkApplicationSpecUpdateFailed", &refusal.message));
    change.into_iter().chain(refusal).collect()
}

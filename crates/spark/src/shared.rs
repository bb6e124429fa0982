//! What the planners of schedules and of Connect servers share: their objects' JSON, and parts of their statuses.

pub(crate) use oarlock_core::json::{decode, encode};
use oarlock_core::problem::summary;
use oarlock_core::time::whole_seconds;
use oarlock_core::{Conditions, Problem, Request, Severity, Timestamp, View};

use crate::application::FIELDS_IGNORED;

/// The server's last "no" to one of `requests`, and when it is asked again.
pub(crate) fn refusal<'a>(view: &View, requests: impl IntoIterator<Item = &'a Request>) -> Option<String> {
    requests.into_iter().find_map(|request| {
        let refusal = view.refusals("").find(|no| no.target == request.target && no.verb == request.verb.name())?;
        Some(format!("{refusal}; the next try is at {}", whole_seconds(refusal.retry_at)))
    })
}

/// Keeps a condition for as long as some field can't do what it says.
pub(crate) fn show_warnings(conditions: &mut Conditions, problems: &[Problem], now: Timestamp) {
    match summary(problems, Severity::Warning) {
        Some(warnings) => conditions.set(FIELDS_IGNORED, true, "NoEffect", &warnings, now),
        None => conditions.remove(FIELDS_IGNORED),
    }
}

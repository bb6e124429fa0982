//! What the planners of schedules and of Connect servers share: their objects' JSON, and parts of their statuses.

pub(crate) use oarlock_core::json::{decode, encode};
pub(crate) use oarlock_core::problem::show_warnings;
use oarlock_core::{Refusal, Request, View};

/// The server's last "no" to one of `requests`, and when it is asked again.
pub(crate) fn refusal<'a>(view: &View, requests: impl IntoIterator<Item = &'a Request>) -> Option<String> {
    view.refusal_of(requests).map(Refusal::with_next_try)
}

//! What the planners of schedules and of Connect servers share: their objects' JSON, and parts of their statuses.

use oarlock_core::problem::summary;
use oarlock_core::time::whole_seconds;
use oarlock_core::{Conditions, Problem, Request, Severity, Timestamp, View};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::application::FIELDS_IGNORED;

/// Reads `null` as absent, at any depth: Go clients write it for what they leave unset.
pub(crate) fn decode<T: DeserializeOwned + Default>(object: &Value, part: &str) -> Result<T, String> {
    let mut json = object[part].clone();
    crate::spec::drop_nulls(&mut json);
    let decoded = serde_json::from_value::<Option<T>>(json).map_err(|error| format!("`{part}` has an {error}"))?;
    Ok(decoded.unwrap_or_default())
}

/// Leaves out each field that is null or empty, as Go's `omitempty` does.
pub(crate) fn encode(part: &impl Serialize) -> Value {
    let mut json = serde_json::to_value(part).unwrap_or_default();
    drop_blanks(&mut json);
    json
}

fn drop_blanks(json: &mut Value) {
    let Value::Object(fields) = json else { return };
    fields.retain(|_, field| {
        drop_blanks(field);
        match field {
            Value::Null => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(inner) => !inner.is_empty(),
            _ => true,
        }
    });
}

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

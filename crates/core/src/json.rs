//! Specs and statuses, read and written as Go clients do.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads `null` as absent, at any depth: Go clients write it for what they leave unset.
///
/// # Errors
/// A sentence that names `part`.
pub fn decode<T: DeserializeOwned + Default>(object: &Value, part: &str) -> Result<T, String> {
    let mut json = object[part].clone();
    drop_nulls(&mut json);
    let decoded = serde_json::from_value::<Option<T>>(json).map_err(|error| format!("`{part}` has an {error}"))?;
    Ok(decoded.unwrap_or_default())
}

/// Leaves out each field that is null or empty, as Go's `omitempty` does.
pub fn encode(part: &impl Serialize) -> Value {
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

pub fn drop_nulls(json: &mut Value) {
    match json {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

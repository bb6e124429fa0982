//! What a CRD says beyond the types: required fields, and the refusals that the API server makes itself.

use schemars::Schema;
use serde_json::{Value, json};

/// For a struct with `#[serde(default)]`: names its required fields, and keeps the blanks that decoding falls back on
/// from becoming defaults that the API server would store.
pub fn requiring(required: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
        for field in fields.filter_map(|(_, field)| field.as_object_mut()) {
            if let Some(default) = field.remove("default").and_then(without_blanks) {
                field.insert("default".to_owned(), default);
            }
        }
        if !required.is_empty() {
            schema.insert("required".to_owned(), required.into());
        }
    }
}

fn without_blanks(default: Value) -> Option<Value> {
    match default {
        Value::String(text) if !text.is_empty() => Some(text.into()),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter_map(|(name, field)| Some((name, without_blanks(field)?)));
            Some(Value::Object(kept.collect())).filter(|kept| *kept != json!({}))
        }
        _ => None,
    }
}

/// A CEL rule that refuses a value for which `fault` holds, with `@` standing for the value.
///
/// A stored object that has the fault already may keep it. Otherwise, before Kubernetes 1.33, even its status could
/// not be written.
pub fn refusal(fault: &str, message: &str) -> Value {
    let (new, old) = (fault.replace('@', "self"), fault.replace('@', "oldSelf.value()"));
    json!({"rule": format!("!({new}) || (oldSelf.hasValue() && ({old}))"), "optionalOldSelf": true, "message": message})
}

/// A [`refusal`] that walks a list or a string. The server's cost estimate takes `oldSelf.value()` for unbounded, so
/// a stored value is only compared, and keeps its fault while it stays as it is.
pub fn scanning_refusal(fault: &str, message: &str) -> Value {
    let rule = format!("!({}) || (oldSelf.hasValue() && oldSelf.value() == self)", fault.replace('@', "self"));
    json!({"rule": rule, "optionalOldSelf": true, "message": message})
}

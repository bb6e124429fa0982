//! JSON merge patches (RFC 7386).

use serde_json::{Map, Value};

/// Maps merge, `null` removes a field, and anything else replaces what was there.
pub fn apply(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return target.clone_from(patch) };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            apply(fields.entry(name).or_insert(Value::Null), change);
        }
    }
    *target = fields.into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn maps_merge_and_all_else_is_replaced() {
        let mut target = json!({"kept": 1, "gone": 1, "list": [1, 2], "map": {"a": 1}, "text": "a"});
        super::apply(&mut target, &json!({"gone": null, "list": [3], "map": {"b": 2}, "text": {"c": 3, "d": null}}));
        assert_eq!(target, json!({"kept": 1, "list": [3], "map": {"a": 1, "b": 2}, "text": {"c": 3}}));
    }
}

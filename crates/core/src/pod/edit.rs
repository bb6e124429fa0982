//! Additions to a pod that is being built as JSON.

use serde_json::{Value, json};

/// Starts the list if there is none.
pub fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

pub fn containers(pod: &mut Value, with_init: bool) -> impl Iterator<Item = &mut Value> {
    let fields = pod["spec"].as_object_mut().into_iter().flatten();
    let lists = fields.filter(move |(name, _)| *name == "containers" || (with_init && *name == "initContainers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

/// It comes last, so it wins over an earlier variable of its name.
pub fn add_env(pod: &mut Value, with_init: bool, variable: &Value) {
    containers(pod, with_init).for_each(|container| push(&mut container["env"], variable.clone()));
}

pub fn set_env(pod: &mut Value, with_init: bool, name: &str, value: String) {
    add_env(pod, with_init, &json!({"name": name, "value": value}));
}

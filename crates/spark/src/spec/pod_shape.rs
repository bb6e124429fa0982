//! Checks a pod template against Kubernetes' schema, as the API server does not.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use oarlock_core::names::clip;
use oarlock_core::object::text;
use oarlock_core::problem::Segment;
use oarlock_core::{FieldPath, Problem, schema};
use serde_json::Value;

static SCHEMA: LazyLock<Value> = LazyLock::new(schema::structural::<PodTemplateSpec>);

/// A value of the wrong type is an error. An unknown field is a warning: it may only be newer than this build.
pub fn problems(template: &Value, at: &FieldPath) -> Vec<Problem> {
    let mut problems = Vec::new();
    check(template, &SCHEMA, &mut at.clone(), &mut problems);
    problems
}

fn check(value: &Value, schema: &Value, at: &mut FieldPath, problems: &mut Vec<Problem>) {
    let (fits, wanted) = match text(&schema["type"]) {
        "object" => (value.is_object(), "a map"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "a string"),
        "integer" => (value.is_i64(), "a whole number"),
        "boolean" => (value.is_boolean(), "true or false"),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_string() || value.is_number(), "a number or a string")
        }
        _ => return,
    };
    if !fits {
        let message = format!("is {}, which is not {wanted}", clip(&value.to_string(), 120));
        return problems.push(Problem::error(at.clone(), message, format!("write {wanted}")));
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        at.0.push(Segment::Index(index));
        check(item, &schema["items"], at, problems);
        at.0.pop();
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        at.0.push(Segment::Key(name.clone()));
        match schema.get("properties").map(|known| known.get(name)) {
            Some(Some(schema)) => check(field, schema, at, problems),
            Some(None) => problems.push(Problem::warning(
                at.clone(),
                "is not a known field at this place in a pod, so Kubernetes may drop it",
                "check its spelling and its indentation",
            )),
            None => check(field, &schema["additionalProperties"], at, problems),
        }
        at.0.pop();
    }
}

//! Holds an object against a CRD's schema, as the API server would.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use oarlock_core::object::{items, text};
use oarlock_core::problem::Segment;
use oarlock_core::schema::{QUANTITY_PATTERN, structural};
use oarlock_core::{FieldPath, Problem};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{SHOWN_PER_FILE, hints};
use crate::manifest::{Content, Node};

static POD_TEMPLATE: LazyLock<Value> = LazyLock::new(structural::<PodTemplateSpec>);

pub struct Admitted {
    /// As the server would store it: with defaults, without nulls. What is wrong is left out, or left blank if it is
    /// required, so that the kind's own checks can still look at the rest.
    pub object: Value,
    pub problems: Vec<Problem>,
    /// The fields of which there is nothing more to say: those with a problem, and the blanks.
    settled: BTreeSet<FieldPath>,
}

impl Admitted {
    pub fn new(object: &Node, schema: &Value) -> Self {
        let mut walk = Walk::default();
        let object = walk.value(object, schema, &FieldPath::default()).unwrap_or_default();
        let settled = walk.problems.iter().map(|problem| problem.field.clone()).chain(walk.blanks).collect();
        Self { object, problems: walk.problems, settled }
    }

    /// Adds what a later check found in the object, unless it only follows from a known fault.
    pub fn add(&mut self, problems: Vec<Problem>) {
        let is_settled = |FieldPath(path): &FieldPath| {
            (1..=path.len()).any(|length| self.settled.contains(&FieldPath(path[..length].to_vec())))
        };
        let news: Vec<_> = problems.into_iter().filter(|problem| !is_settled(&problem.field)).collect();
        self.settled.extend(news.iter().map(|problem| problem.field.clone()));
        self.problems.extend(news);
    }
}

#[derive(Default)]
struct Walk {
    problems: Vec<Problem>,
    blanks: Vec<FieldPath>,
    /// The server stores a pod template unchecked, and finds its faults only in the pod. It may be partial, too.
    in_template: bool,
}

impl Walk {
    fn value(&mut self, node: &Node, schema: &Value, path: &FieldPath) -> Option<Value> {
        let is_unchecked = schema["x-kubernetes-preserve-unknown-fields"] == true && schema["properties"].is_null();
        if is_unchecked && path.0.last() == Some(&Segment::Key("template".to_owned())) {
            self.in_template = true;
            let template = self.value(node, &POD_TEMPLATE, path);
            self.in_template = false;
            return template;
        }
        let value = match (&node.content, text(&schema["type"])) {
            (Content::Map(_), "object") | (_, "") if is_unchecked => node.to_json(),
            (Content::Map(fields), "object") => self.fields(fields, schema, path),
            (Content::List(list), "array") => {
                let item = |(index, item)| {
                    self.value(item, &schema["items"], &path.index(index)).unwrap_or_else(|| blank(&schema["items"]))
                };
                list.iter().enumerate().map(item).collect()
            }
            (Content::Scalar { value, .. }, _) if self.has_type(value, schema) => value.clone(),
            _ => {
                let message = format!("is {}, but must be {}", node.describe(), hints::type_name(schema));
                self.problems.push(Problem::error(path.clone(), message, hints::for_type(node, schema)));
                return None;
            }
        };
        let Some((message, hint)) = broken_limit(&value, schema) else { return Some(value) };
        self.problems.push(Problem::error(path.clone(), message, hint));
        None
    }

    fn has_type(&self, value: &Value, schema: &Value) -> bool {
        match text(&schema["type"]) {
            "string" => value.is_string(),
            "boolean" => value.is_boolean(),
            "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            "number" => value.is_number(),
            // A pod takes `cpu: 0.5`, and a custom resource does not.
            "" if self.in_template && schema["pattern"] == QUANTITY_PATTERN => value.is_string() || value.is_number(),
            "" => value.is_string() || value.is_i64(),
            _ => false,
        }
    }

    fn fields(&mut self, fields: &BTreeMap<String, Node>, schema: &Value, path: &FieldPath) -> Value {
        let mut admitted = Map::new();
        let mut misspelt = Vec::new();
        for (name, field) in fields {
            let known = schema["properties"].get(name).or_else(|| schema.get("additionalProperties"));
            let value = match known {
                Some(_) if field.is_null() => None,
                Some(known) => self.value(field, known, &path.key(name)),
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => Some(field.to_json()),
                // Looking for what was meant is slow, and would be for findings that are not shown.
                None if self.problems.len() > SHOWN_PER_FILE => self.unknown(field, name, &Value::Null, path),
                None => {
                    misspelt.extend(hints::closest_field(name, schema));
                    self.unknown(field, name, schema, path)
                }
            };
            admitted.extend(value.map(|value| (name.clone(), value)));
        }
        for (name, known) in schema["properties"].as_object().into_iter().flatten() {
            if admitted.contains_key(name) {
                continue;
            }
            if let Some(default) = known.get("default") {
                admitted.insert(name.clone(), default.clone());
            } else if !self.in_template && items(&schema["required"]).iter().any(|required| required == name) {
                if fields.get(name).is_none_or(Node::is_null) && !misspelt.contains(&name.as_str()) {
                    self.problems.push(Problem::error(path.key(name), "is missing", hints::for_missing(name, known)));
                }
                self.blanks.push(path.key(name));
                admitted.insert(name.clone(), blank(known));
            }
        }
        admitted.into()
    }

    fn unknown(&mut self, field: &Node, name: &str, parent: &Value, path: &FieldPath) -> Option<Value> {
        let hint = hints::for_unknown(name, parent);
        if self.in_template {
            // The cluster may be newer than this build.
            self.problems.push(Problem::warning(path.key(name), "is not a known field of a pod", hint));
            return Some(field.to_json());
        }
        self.problems.push(Problem::error(path.key(name), "is not a known field", hint));
        None
    }
}

/// Some value of the schema's type.
fn blank(schema: &Value) -> Value {
    match text(&schema["type"]) {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        "object" => {
            let required = items(&schema["required"]).iter().map(text);
            required.map(|name| (name, blank(&schema["properties"][name]))).collect()
        }
        "array" => json!([]),
        "string" => json!(""),
        "boolean" => json!(false),
        _ => json!(1),
    }
}

/// The message and the hint, if a value of the right type is still not allowed.
fn broken_limit(value: &Value, schema: &Value) -> Option<(String, String)> {
    let shown = || oarlock_core::names::clip(&value.to_string(), 80).into_owned();
    if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
        return Some((format!("is {}, which is not allowed", shown()), hints::for_enum(text(value), allowed)));
    }
    if let Some(number) = value.as_number() {
        let (least, most) = match text(&schema["format"]) {
            "int32" => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        };
        let (least, most) = (schema["minimum"].as_i64().unwrap_or(least), schema["maximum"].as_i64().unwrap_or(most));
        let number = number.as_f64()?;
        if number < least as f64 {
            return Some((format!("is {value}, which is too small"), format!("use {least} or more")));
        }
        return (number > most as f64)
            .then(|| (format!("is {value}, which is too large"), format!("use {most} or less")));
    }
    let (size, unit, least, most) = match value {
        Value::String(text) => (text.chars().count(), "characters", "minLength", "maxLength"),
        Value::Array(items) => (items.len(), "items", "minItems", "maxItems"),
        Value::Object(fields) => (fields.len(), "entries", "minProperties", "maxProperties"),
        _ => return None,
    };
    if let Some(least) = schema[least].as_u64().filter(|least| (size as u64) < *least) {
        return Some((format!("has {size} {unit}"), format!("give it at least {least}")));
    }
    if let Some(most) = schema[most].as_u64().filter(|most| size as u64 > *most) {
        return Some((format!("has {size} {unit}"), format!("give it at most {most}")));
    }
    match schema["pattern"].as_str().filter(|pattern| value.as_str().is_some_and(|text| !matches(pattern, text)))? {
        QUANTITY_PATTERN => Some((
            format!("is {}, which is not a Kubernetes quantity", shown()),
            "write it as `2`, `500m` (half a core), `512Mi` or `4Gi`".to_owned(),
        )),
        pattern => Some((format!("is {}, which has the wrong form", shown()), format!("make it match `{pattern}`"))),
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    thread_local! {
        static COMPILED: RefCell<HashMap<String, Option<Regex>>> = RefCell::default();
    }
    COMPILED.with_borrow_mut(|compiled| {
        let regex = compiled.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
        regex.as_ref().is_none_or(|regex| regex.is_match(text))
    })
}

//! CustomResourceDefinitions from Rust types.
//!
//! The API server takes only structural schemas: no references, one type for each node, and none of JSON Schema's
//! newer keywords. This module rewrites what `schemars` derives into that form.

mod embedded;
mod rules;
mod values;

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub use self::embedded::Embedded;
pub use self::rules::{refusal, requiring, scanning_refusal};
pub use self::values::{Amounts, Time};
use crate::kind::Kind;
use crate::object::{items, text};

/// Marks a schema that a CRD only embeds. The descriptions below it are dropped, since `kubectl apply` stores the
/// whole CRD in one annotation of at most 256 KiB. Kubernetes' own types need no mark.
pub const EMBEDDED: &str = "x-oarlock-embedded";

/// The `pattern` of every quantity.
pub const QUANTITY_PATTERN: &str = r"^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?(\d+\.?\d*|\.\d+))?$";

const KUBERNETES_TYPES: &str = "io.k8s.";
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";
/// `k8s-openapi` requires the `name` of these types, and every `metadata`. Kubernetes requires neither.
const OPTIONALLY_NAMED: [&str; 6] = [
    "EnvSource",
    "ConfigMapKeySelector",
    "SecretKeySelector",
    "Projection",
    "ConfigMapVolumeSource",
    ".LocalObjectReference",
];
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const KEEPS_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

type Schema = Map<String, Value>;

/// A column of `kubectl get`.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    name: &'static str,
    value_type: &'static str,
    json_path: &'static str,
    is_wide: bool,
}

impl Column {
    /// `value_type` is `string`, `integer`, `boolean` or `date`, which shows an age.
    pub const fn new(name: &'static str, value_type: &'static str, json_path: &'static str) -> Self {
        Self { name, value_type, json_path, is_wide: false }
    }

    /// Shown only with `-o wide`.
    #[must_use]
    pub const fn wide(self) -> Self {
        Self { is_wide: true, ..self }
    }

    fn build(&self) -> Value {
        let mut column = json!({"name": self.name, "type": self.value_type, "jsonPath": self.json_path});
        if self.is_wide {
            column["priority"] = 1.into();
        }
        column
    }
}

/// A kind with one version and a status subresource.
pub struct Crd {
    pub kind: &'static Kind,
    pub short_names: &'static [&'static str],
    pub description: &'static str,
    pub columns: &'static [Column],
    /// CEL rules on the whole object. Make each one create-only, as [`name_rule`] is: a rule on the root blocks
    /// even status writes to a stored object that breaks it.
    pub root_rules: Vec<Value>,
}

impl Crd {
    /// An `Option` becomes a field that is not required, and the server drops a `null` in it. A `#[serde(default)]`
    /// becomes a default that the server stores, unless it is empty, zero or false.
    pub fn build<Spec: JsonSchema, Status: JsonSchema>(&self) -> Value {
        let Self { kind, .. } = self;
        let mut root = json!({
            "description": self.description,
            "type": "object",
            "required": ["spec"],
            "properties": {
                "apiVersion": {"type": "string"},
                "kind": {"type": "string"},
                "metadata": {"type": "object"},
                "spec": structural::<Spec>(),
                "status": structural::<Status>(),
            },
        });
        if !self.root_rules.is_empty() {
            root["x-kubernetes-validations"] = self.root_rules.clone().into();
        }
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": kind.to_string()},
            "spec": {
                "group": kind.group(),
                "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
                "names": {
                    "kind": kind.name,
                    "listKind": format!("{}List", kind.name),
                    "plural": kind.plural,
                    "singular": kind.name.to_lowercase(),
                    "shortNames": self.short_names,
                },
                "versions": [{
                    "name": kind.version(),
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": self.columns.iter().map(Column::build).collect::<Value>(),
                    "schema": {"openAPIV3Schema": root},
                }],
            },
        });
        if self.short_names.is_empty() {
            crd["spec"]["names"].as_object_mut().map(|names| names.remove("shortNames"));
        }
        // The server refuses a CRD in one of these groups without this annotation.
        if kind.group().ends_with(".k8s.io") {
            crd["metadata"]["annotations"] =
                json!({"api-approved.kubernetes.io": "unapproved, a compatible implementation of this group's API"});
        }
        crd
    }
}

/// For a kind whose objects need no `spec`.
pub fn with_optional_spec(mut crd: Value) -> Value {
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].as_object_mut().map(|root| root.remove("required"));
    crd
}

/// The schema of the objects of a CRD that [`Crd::build`] made.
pub fn of_objects(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// A create-only rule for [`Crd::root_rules`]: the name is a DNS-1035 label of at most `limit` characters.
pub fn name_rule(limit: usize) -> Value {
    let is_label = "self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')";
    json!({
        "rule": format!("oldSelf.hasValue() || (size(self.metadata.name) <= {limit} && {is_label})"),
        "optionalOldSelf": true,
        "message": format!(
            "metadata.name must be a DNS-1035 label of at most {limit} characters: \
             lower-case letters, digits and '-', with a letter first and no '-' last"
        ),
    })
}

/// The schema of one type, as a CRD can hold it.
pub fn structural<T: JsonSchema>() -> Value {
    let mut generator = SchemaGenerator::default();
    let schema = generator.subschema_for::<T>().to_value();
    Rewriter { definitions: generator.definitions() }.rewrite(&schema, true)
}

struct Rewriter<'a> {
    definitions: &'a Schema,
}

impl Rewriter<'_> {
    fn rewrite(&self, schema: &Value, keeps_description: bool) -> Value {
        let mut node = self.resolve(schema);
        let describes_children = node.remove(EMBEDDED).is_none() && keeps_description;
        node.retain(|keyword, value| match keyword.as_str() {
            "description" => keeps_description,
            "default" => !is_empty(value),
            "additionalProperties" => *value != false,
            "title" | "examples" | "deprecated" | "readOnly" | "writeOnly" | "uniqueItems" => false,
            _ => true,
        });
        for (keyword, value) in &mut node {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(fields)) => {
                    fields.values_mut().for_each(|field| *field = self.rewrite(field, describes_children));
                }
                ("items" | "additionalProperties", child) => *child = self.rewrite(child, describes_children),
                ("format", format) if text(format).contains("int") => {
                    let is_wide = ["int", "uint", "int64", "uint64"].contains(&text(format));
                    *format = if is_wide { "int64" } else { "int32" }.into();
                }
                // A doc comment's line breaks are the width of the source, not of the reader's terminal.
                ("description", Value::String(prose)) => {
                    *prose = prose.split("\n\n").map(|lines| lines.replace('\n', " ")).collect::<Vec<_>>().join("\n\n");
                }
                _ => {}
            }
        }
        if !node.contains_key("type") && !node.contains_key(INT_OR_STRING) {
            node.insert(KEEPS_UNKNOWN_FIELDS.into(), true.into());
        }
        require_list_keys(&mut node);
        node.into()
    }

    /// One node without its references and alternatives. What it says itself wins over what it refers to.
    fn resolve(&self, schema: &Value) -> Schema {
        let mut node = schema.as_object().cloned().unwrap_or_default();
        if let Some(Value::Array(types)) = node.get("type") {
            let plain = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
            node.insert("type".into(), plain);
        }
        if let Some(only) = node.remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        if let Some(Value::Array(values)) = node.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        let mut inherited = Schema::new();
        if let Some(reference) = node.remove("$ref") {
            inherited = self.definition(text(&reference).rsplit('/').next().unwrap_or_default());
        } else if let Some(choices) = node.remove("anyOf").or_else(|| node.remove("oneOf")) {
            let choices = items(&choices).iter().filter(|choice| choice["type"] != "null");
            inherited = unite(choices.map(|choice| self.resolve(choice)).collect());
        }
        inherited.extend(node);
        inherited
    }

    fn definition(&self, name: &str) -> Schema {
        let mut node = self.resolve(self.definitions.get(name).unwrap_or(&Value::Null));
        if name.starts_with(KUBERNETES_TYPES) {
            node.remove("description");
            node.insert(EMBEDDED.into(), true.into());
            let names_optionally = OPTIONALLY_NAMED.iter().any(|suffix| name.ends_with(suffix));
            if let Some(Value::Array(required)) = node.get_mut("required") {
                required.retain(|field| field != "metadata" && !(names_optionally && field == "name"));
            }
        }
        // Kubernetes 1.35 has this field and later versions don't. Volcano's CRDs may have stored it.
        if name == "io.k8s.api.core.v1.PodSpec"
            && let Some(fields) = node.get_mut("properties")
        {
            let text = json!({"type": "string"});
            fields["workloadRef"] =
                json!({"type": "object", "properties": {"name": text, "podGroup": text, "podGroupReplicaKey": text}});
        }
        if name == QUANTITY {
            node.insert("pattern".into(), QUANTITY_PATTERN.into());
        }
        node
    }
}

/// One schema that admits whatever any of `choices` admits.
fn unite(mut choices: Vec<Schema>) -> Schema {
    if choices.len() == 1 {
        return choices.remove(0);
    }
    let is_of = |choice: &Schema, name: &str| choice.get("type").is_some_and(|found| found == name);
    let mut united = Schema::new();
    if choices.iter().all(|choice| is_of(choice, "string")) {
        united.insert("type".into(), "string".into());
        if let Some(lists) = choices.iter().map(|choice| choice.get("enum")).collect::<Option<Vec<_>>>() {
            united.insert("enum".into(), lists.into_iter().flat_map(items).cloned().collect());
        }
    } else if choices.iter().all(|choice| is_of(choice, "string") || is_of(choice, "integer")) {
        united.insert(INT_OR_STRING.into(), true.into());
    }
    united
}

/// The server wants each key of a list that merges as a map to be required, or to have a default.
fn require_list_keys(list: &mut Schema) {
    let keys = list.get("x-kubernetes-list-map-keys").cloned().unwrap_or_default();
    let Some(item) = list.get_mut("items") else { return };
    for key in items(&keys) {
        if item["properties"][text(key)].get("default").is_none() && !items(&item["required"]).contains(key) {
            item["required"] = items(&item["required"]).iter().chain([key]).cloned().collect();
        }
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(holds) => !holds,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
    }
}

#[cfg(test)]
mod tests;

//! What every object has: its kind and its metadata.

use oarlock_core::names::{clip, is_dns_label, is_label_value, is_qualified_name};
use oarlock_core::object::text;
use oarlock_core::{FieldPath, Problem};
use serde_json::Value;

use super::hints::closest;
use crate::manifest::{Content, Node};
use crate::workloads::{Workload, Workloads};

/// `None` for a kind that is somebody else's. A near miss is refused, since skipping it would hide the slip.
pub fn identify<'a>(object: &Node, workloads: &'a Workloads) -> Result<Option<&'a Workload>, Problem> {
    if !matches!(object.content, Content::Map(_)) {
        let hint = "write an object with `apiVersion` and `kind`, and put `---` between two";
        return Err(Problem::error(FieldPath::default(), format!("is {}", object.describe()), hint));
    }
    let (api_version, kind) = (object.text_of("apiVersion"), object.text_of("kind"));
    let group = api_version.split('/').next().unwrap_or_default();
    let wrong = |field: &str, hint: String| {
        let found = object.field(field).map_or_else(|| "missing".to_owned(), Node::describe);
        Problem::error(field, format!("is {found}"), hint)
    };
    let of_group: Vec<_> = workloads.iter().map(|known| known.kind).filter(|known| known.group() == group).collect();
    match workloads.iter().find(|known| known.kind.name == kind) {
        Some(known) if known.kind.api_version == api_version => Ok(Some(known)),
        // Other projects have kinds of the same names.
        Some(known) if (!group.contains('.') && group != "batch") || closest(group, [known.kind.group()]).is_some() => {
            Err(wrong("apiVersion", format!("write `apiVersion: {}`", known.kind.api_version)))
        }
        None if !of_group.is_empty() => {
            let names: Vec<_> = of_group.iter().map(|known| known.name).collect();
            let hint = closest(kind, names.iter().copied()).map(|meant| format!("did you mean `{meant}`?"));
            Err(wrong("kind", hint.unwrap_or_else(|| format!("use one of: {}", names.join(", ")))))
        }
        _ if kind.is_empty() => Err(wrong("kind", "name the object's kind, as in `kind: SparkApplication`".to_owned())),
        _ if api_version.is_empty() => Err(wrong("apiVersion", "name the API, as in `apiVersion: v1`".to_owned())),
        _ => Ok(None),
    }
}

/// Fills in the name and the namespace as kubectl and the API server would, and says what they would refuse.
pub fn complete(object: &mut Value, namespace: Option<&str>) -> Vec<Problem> {
    let mut problems = Vec::new();
    object.as_object_mut().map(|fields| fields.remove("status"));
    let metadata = &mut object["metadata"];
    if text(&metadata["name"]).is_empty() {
        let prefix = text(&metadata["generateName"]);
        if prefix.is_empty() {
            problems.push(Problem::error("metadata.name", "is missing", "add `name` under `metadata`"));
        }
        // The server cuts the prefix to fit, and adds five characters at random.
        metadata["name"] = format!("{}xxxxx", &prefix[..prefix.floor_char_boundary(58)]).into();
    }
    let refuse = |found: &str, why: &str, hint: &str| {
        Problem::error("metadata.namespace", format!("is {:?}, {why}", clip(found, 80)), hint)
    };
    match (text(&metadata["namespace"]), namespace) {
        ("", _) => metadata["namespace"] = namespace.unwrap_or("default").into(),
        (own, Some(asked)) if own != asked => {
            problems.push(refuse(own, &format!("but the command says `-n {asked}`"), "remove one of the two"));
        }
        (own, _) if !is_dns_label(own) => {
            problems.push(refuse(
                own,
                "which no namespace is called",
                "use up to 63 lower-case letters, digits and `-`",
            ));
        }
        _ => {}
    }
    for part in ["labels", "annotations"] {
        for (key, value) in metadata.get(part).and_then(Value::as_object).into_iter().flatten() {
            let field = FieldPath::from("metadata").key(part).key(key);
            let rule = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
            if !is_qualified_name(&if part == "labels" { key.clone() } else { key.to_lowercase() }) {
                problems.push(Problem::error(field, "is not a valid key", format!("{rule}, after any `example.com/`")));
            } else if part == "labels" && !is_label_value(text(value)) {
                let message = format!("is {:?}, which is not a valid label", clip(text(value), 80));
                problems.push(Problem::error(field, message, rule));
            }
        }
    }
    problems
}

use std::collections::BTreeMap;

use serde::Serialize;

use super::*;

#[derive(Default, Serialize, JsonSchema)]
#[expect(dead_code)]
enum Mode {
    /// Documented variants derive another schema than plain ones.
    #[default]
    Cluster,
    Client,
}

#[derive(Default, Serialize, JsonSchema)]
struct Port {
    /// Inner.
    name: Option<String>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code)]
enum Target {
    Number(i32),
    Name(String),
}

#[derive(JsonSchema)]
#[expect(dead_code)]
struct Spec {
    optional: Option<Mode>,
    #[serde(default)]
    defaulted: Mode,
    #[serde(default)]
    count: u32,
    /// Outer,
    /// on two lines.
    #[schemars(extend("x-oarlock-embedded" = true))]
    embedded: Option<Port>,
    #[serde(default)]
    described: Port,
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    keyed: Vec<Port>,
    target: Target,
    anything: BTreeMap<String, Value>,
    #[schemars(extend("nullable" = true))]
    time: Option<String>,
}

#[test]
fn derived_schemas_become_structural() {
    let name = json!({"name": {"type": "string", "description": "Inner."}});
    let expected = json!({
        "optional": {"type": "string", "enum": ["Client", "Cluster"]},
        "defaulted": {"type": "string", "enum": ["Client", "Cluster"], "default": "Cluster"},
        "count": {"type": "integer", "format": "int32", "minimum": 0},
        "embedded": {"type": "object", "description": "Outer, on two lines.", "properties": {"name": {"type": "string"}}},
        "described": {"type": "object", "properties": name},
        "keyed": {
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["name"],
            "items": {"type": "object", "properties": name, "required": ["name"]},
        },
        "target": {"x-kubernetes-int-or-string": true},
        "anything": {"type": "object", "additionalProperties": {"x-kubernetes-preserve-unknown-fields": true}},
        "time": {"type": "string", "nullable": true},
    });
    let schema = structural::<Spec>();
    assert_eq!(schema["properties"], expected);
    assert_eq!(schema["required"], json!(["keyed", "target", "anything"]));
}

#[test]
fn only_groups_of_kubernetes_carry_the_approval_annotation() {
    const THEIRS: &Kind = &Kind::new("a.k8s.io/v1", "Thing", "things");
    const OURS: &Kind = &Kind::new("oarlock.dev/v1", "Thing", "things");
    for (kind, name, is_annotated) in [(THEIRS, "things.a.k8s.io", true), (OURS, "things.oarlock.dev", false)] {
        let crd = Crd { kind, short_names: &[], description: "", columns: &[], root_rules: Vec::new() };
        let metadata = &crd.build::<Port, Port>()["metadata"];
        assert_eq!((text(&metadata["name"]), metadata.get("annotations").is_some()), (name, is_annotated));
    }
}

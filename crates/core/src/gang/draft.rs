//! A PodGroup to create.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::kind::{Key, VOLCANO_POD_GROUP};
use crate::object::MANAGED_LABEL;
use crate::plan::Manifest;
use crate::resources::Resources;

/// What is left empty is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupDraft {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Entries of `ownerReferences`, such as [`Meta::controller_reference`](crate::Meta::controller_reference) makes.
    pub owners: Vec<Value>,
    pub queue: Option<String>,
    pub priority_class: Option<String>,
    pub min_member: u32,
    pub min_task_member: BTreeMap<String, u32>,
    pub min_resources: Resources,
}

impl GroupDraft {
    pub fn spec(&self) -> Value {
        without_blanks(json!({
            "queue": self.queue,
            "priorityClassName": self.priority_class,
            "minMember": self.min_member,
            "minTaskMember": self.min_task_member,
            "minResources": self.min_resources.to_json(),
        }))
    }

    /// Labelled as [managed](MANAGED_LABEL).
    pub fn manifest(&self, key: &Key) -> Manifest {
        let mut metadata = without_blanks(json!({
            "namespace": &*key.namespace,
            "name": &*key.name,
            "labels": self.labels,
            "annotations": self.annotations,
            "ownerReferences": self.owners,
        }));
        metadata["labels"][MANAGED_LABEL] = "true".into();
        Manifest::new(VOLCANO_POD_GROUP, json!({"metadata": metadata, "spec": self.spec()}))
    }
}

fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, field| ![Value::Null, json!({}), json!([])].contains(field));
    }
    object
}

//! What planners read of a PersistentVolumeClaim.

use serde_json::Value;

use crate::kind::{self, Kind};
use crate::matching::LabelSelector;
use crate::object::{Record, text, texts};
use crate::quantity::Quantity;

/// A scheduler sets this annotation to have a volume provisioned. The provisioner removes it to ask for another node.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub class: String,
    /// `volumeName`, which a user may set before the claim is bound.
    pub volume: String,
    /// The volume controller has finished binding the claim to its volume.
    pub is_bound: bool,
    /// The volume that it was bound to is gone.
    pub is_lost: bool,
    pub selected_node: Option<String>,
    pub size: Quantity,
    pub access_modes: Vec<String>,
    pub is_block: bool,
    pub attributes_class: String,
    /// Which existing volumes it accepts.
    pub selector: LabelSelector,
}

/// Of a claim or a volume. The old annotation still outranks the field.
pub fn storage_class(object: &Value) -> &str {
    let annotation = object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    annotation.unwrap_or_else(|| text(&object["spec"]["storageClassName"]))
}

impl Record for Claim {
    const KIND: &'static Kind = kind::PVC;

    fn decode(claim: &Value) -> Result<Self, String> {
        let (spec, annotations) = (&claim["spec"], &claim["metadata"]["annotations"]);
        let volume = text(&spec["volumeName"]).to_owned();
        Ok(Self {
            class: storage_class(claim).to_owned(),
            is_bound: !volume.is_empty() && annotations["pv.kubernetes.io/bind-completed"].is_string(),
            volume,
            is_lost: claim["status"]["phase"] == "Lost",
            selected_node: annotations[SELECTED_NODE].as_str().map(str::to_owned),
            size: text(&spec["resources"]["requests"]["storage"]).parse().unwrap_or_default(),
            access_modes: texts(&spec["accessModes"]),
            is_block: spec["volumeMode"] == "Block",
            attributes_class: text(&spec["volumeAttributesClassName"]).to_owned(),
            selector: spec.get("selector").map(LabelSelector::decode).unwrap_or_default(),
        })
    }
}

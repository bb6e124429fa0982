//! What placement reads of volumes and their drivers.

use oarlock_core::claim::{Claim, storage_class};
use oarlock_core::matching::{LabelSelector, Labels, NodeSelector};
use oarlock_core::object::{items, text, texts};
use oarlock_core::pod::Attachment;
use oarlock_core::{Key, Kind, Object, Quantity, Record};
use serde_json::Value;

use crate::placement::NodeState;

const STORAGE: &str = "storage.k8s.io/v1";

/// Each label that older volumes carry in place of node affinity, and its successor.
const ZONE_LABELS: [[&str; 2]; 2] = [
    ["failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"],
    ["failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"],
];

#[derive(Debug, PartialEq, Eq)]
pub struct Volume {
    pub class: String,
    pub size: Quantity,
    /// The claim that it is bound or promised to, and that claim's uid, which may be empty.
    pub claim: Option<(Key, String)>,
    pub attachment: Option<Attachment>,
    is_available: bool,
    is_block: bool,
    access_modes: Vec<String>,
    attributes_class: String,
    nodes: NodeSelector,
}

impl Record for Volume {
    const KIND: &'static Kind = &Kind::cluster_wide("v1", "PersistentVolume", "persistentvolumes");

    fn decode(volume: &Value) -> Result<Self, String> {
        let spec = &volume["spec"];
        let claim = &spec["claimRef"];
        Ok(Self {
            class: storage_class(volume).to_owned(),
            size: text(&spec["capacity"]["storage"]).parse().unwrap_or_default(),
            claim: claim
                .is_object()
                .then(|| (Key::new(text(&claim["namespace"]), text(&claim["name"])), text(&claim["uid"]).to_owned())),
            attachment: Attachment::of(spec),
            is_available: volume["status"]["phase"] == "Available",
            is_block: spec["volumeMode"] == "Block",
            access_modes: texts(&spec["accessModes"]),
            attributes_class: text(&spec["volumeAttributesClassName"]).to_owned(),
            nodes: NodeSelector::decode(&spec["nodeAffinity"]["required"]),
        })
    }
}

pub fn is_promised_to(volume: &Object<Volume>, claim: &Object<Claim>) -> bool {
    let is_this =
        |(key, uid): &(Key, String)| *key == claim.meta.key && (uid.is_empty() || uid == claim.meta.uid.as_str());
    volume.record.claim.as_ref().is_some_and(is_this)
}

/// Whether the volume controller would bind the two, if asked to.
pub fn suits(volume: &Object<Volume>, claim: &Object<Claim>) -> bool {
    let (has, wants) = (&volume.record, &claim.record);
    let is_on_offer = || {
        has.claim.is_none()
            && has.is_available
            && wants.selector.matches(&volume.meta.labels)
            && wants.access_modes.iter().all(|mode| has.access_modes.contains(mode))
    };
    (&has.class, has.is_block, &has.attributes_class) == (&wants.class, wants.is_block, &wants.attributes_class)
        && has.size >= wants.size
        && volume.meta.deleting.is_none()
        && (is_promised_to(volume, claim) || is_on_offer())
}

pub fn reaches(volume: &Object<Volume>, node: &NodeState) -> bool {
    volume.record.nodes.matches(node.name(), node.labels()) && is_in_zone(&volume.meta.labels, node.labels())
}

/// A node without any zone label is taken to be in a cluster of one zone.
fn is_in_zone(volume: &Labels, node: &Labels) -> bool {
    let agrees = |label: &str, successor: &str| {
        let actual = node.get(label).or_else(|| node.get(successor));
        volume.get(label).is_none_or(|zones| actual.is_some_and(|actual| zones.split("__").any(|zone| zone == actual)))
    };
    ZONE_LABELS.iter().all(|[old, new]| agrees(old, new) && agrees(new, new))
        || ZONE_LABELS.as_flattened().iter().all(|label| !node.contains_key(*label))
}

#[derive(Debug, PartialEq, Eq)]
pub struct StorageClass {
    /// `None` if its volumes are made by hand.
    pub driver: Option<String>,
    pub waits_for_consumer: bool,
    pub nodes: NodeSelector,
}

impl Record for StorageClass {
    const KIND: &'static Kind = &Kind::cluster_wide(STORAGE, "StorageClass", "storageclasses");

    fn decode(class: &Value) -> Result<Self, String> {
        let provisioner = class["provisioner"].as_str().filter(|name| *name != "kubernetes.io/no-provisioner");
        Ok(Self {
            driver: provisioner.map(Attachment::driver_of).map(str::to_owned),
            waits_for_consumer: class["volumeBindingMode"] == "WaitForFirstConsumer",
            nodes: NodeSelector::from_topologies(&class["allowedTopologies"]),
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct CsiDriver {
    pub reports_capacity: bool,
}

impl Record for CsiDriver {
    const KIND: &'static Kind = &Kind::cluster_wide(STORAGE, "CSIDriver", "csidrivers");

    fn decode(driver: &Value) -> Result<Self, String> {
        Ok(Self { reports_capacity: driver["spec"]["storageCapacity"] == true })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct CsiNode {
    /// How many volumes each driver can attach. A driver that is not listed has no limit.
    pub limits: Vec<(String, u64)>,
}

impl Record for CsiNode {
    const KIND: &'static Kind = &Kind::cluster_wide(STORAGE, "CSINode", "csinodes");

    fn decode(node: &Value) -> Result<Self, String> {
        let limit = |driver: &Value| Some((text(&driver["name"]).to_owned(), driver["allocatable"]["count"].as_u64()?));
        Ok(Self { limits: items(&node["spec"]["drivers"]).iter().filter_map(limit).collect() })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct StorageCapacity {
    pub class: String,
    pub nodes: LabelSelector,
    pub largest_volume: Option<Quantity>,
}

impl Record for StorageCapacity {
    const KIND: &'static Kind = &Kind::new(STORAGE, "CSIStorageCapacity", "csistoragecapacities");

    fn decode(capacity: &Value) -> Result<Self, String> {
        let size = |field: &str| text(&capacity[field]).parse().ok();
        Ok(Self {
            class: text(&capacity["storageClassName"]).to_owned(),
            nodes: LabelSelector::decode(&capacity["nodeTopology"]),
            largest_volume: size("maximumVolumeSize").or_else(|| size("capacity")),
        })
    }
}

/// A volume keeps its slot on a node until it is detached, which is after its pod has gone.
#[derive(Debug, PartialEq, Eq)]
pub struct VolumeAttachment {
    pub node: String,
    pub volume: String,
}

impl Record for VolumeAttachment {
    const KIND: &'static Kind = &Kind::cluster_wide(STORAGE, "VolumeAttachment", "volumeattachments");

    fn decode(attachment: &Value) -> Result<Self, String> {
        let spec = &attachment["spec"];
        let volume = text(&spec["source"]["persistentVolumeName"]).to_owned();
        Ok(Self { node: text(&spec["nodeName"]).to_owned(), volume })
    }
}

//! What placement reads of a Node.

use oarlock_core::object::{items, text};
use oarlock_core::pod::{ImageId, Taint};
use oarlock_core::resources::Resources;
use oarlock_core::{Kind, Record};
use serde_json::Value;

/// Conditions are left out: the node controller turns them into taints, and heartbeats then change nothing here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub allocatable: Resources,
    pub is_cordoned: bool,
    pub taints: Vec<Taint>,
    /// In order, each with its size in bytes.
    pub images: Vec<(ImageId, u64)>,
}

impl Record for Node {
    const KIND: &'static Kind = &Kind::cluster_wide("v1", "Node", "nodes");

    fn decode(node: &Value) -> Result<Self, String> {
        let (spec, status) = (&node["spec"], &node["status"]);
        let mut images = Vec::new();
        for image in items(&status["images"]) {
            let size = image["sizeBytes"].as_u64().unwrap_or(0);
            images.extend(items(&image["names"]).iter().map(|name| (ImageId::of(text(name)), size)));
        }
        images.sort_unstable();
        images.dedup_by_key(|(image, _)| *image);
        Ok(Self {
            allocatable: Resources::decode(&status["allocatable"])
                .map_err(|why| format!("`status.allocatable`: {why}"))?,
            is_cordoned: spec["unschedulable"] == true,
            taints: items(&spec["taints"]).iter().map(Taint::decode).collect(),
            images,
        })
    }
}

impl Node {
    pub(super) fn image_size(&self, image: ImageId) -> Option<u64> {
        self.images.binary_search_by_key(&image, |(known, _)| *known).ok().map(|at| self.images[at].1)
    }
}

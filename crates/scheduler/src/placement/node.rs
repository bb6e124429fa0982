//! The nodes, each with the pods that count on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

use oarlock_core::gang::SCHEDULER_NAMES;
use oarlock_core::matching::Labels;
use oarlock_core::pod::{ImageId, Shape};
use oarlock_core::resources::{Resource, Resources};
use oarlock_core::selector::Selector;
use oarlock_core::{Object, Uid};

use super::{NO_LABELS, Node, NodeName, PodRef};

/// A place in [`Nodes`], and in every table that has a cell for each node.
pub(super) type NodeId = usize;

static NO_NODE: Node =
    Node { allocatable: Resources::NONE, is_cordoned: false, taints: Vec::new(), images: Vec::new() };

fn is_foreign(pod: &PodRef) -> bool {
    !SCHEDULER_NAMES.contains(&&*pod.record.scheduling.scheduler)
}

#[derive(Default)]
pub struct NodeState {
    name: NodeName,
    /// A pod can be seen before its node, and can outlast it.
    object: Option<Arc<Object<Node>>>,
    is_served: bool,
    pods: Vec<PodRef>,
    used: Resources,
    foreign: Resources,
    pub(super) presumed_use: Resources,
    pub(super) held: Resources,
    pub(super) nominees: Vec<PodRef>,
}

impl NodeState {
    pub fn name(&self) -> &NodeName {
        &self.name
    }

    pub fn labels(&self) -> &Labels {
        self.object.as_ref().map_or(&NO_LABELS, |node| &node.meta.labels)
    }

    /// In the order of their uids, so that the order in which they came decides nothing.
    pub fn pods(&self) -> &[PodRef] {
        &self.pods
    }

    pub fn allocatable(&self) -> &Resources {
        &self.record().allocatable
    }

    /// The requests of its pods.
    pub fn used(&self) -> &Resources {
        &self.used
    }

    /// What is neither used nor held.
    pub fn free(&self) -> Resources {
        self.allocatable().map(|resource, _| self.free_of(resource))
    }

    /// What would be free without Oarlock's pods. Those of other schedulers can't be waited out or evicted.
    pub fn when_empty(&self) -> Resources {
        self.allocatable().minus(&self.foreign)
    }

    /// The part of [`when_empty`](Self::when_empty) that is not held.
    pub fn unclaimed(&self) -> Resources {
        self.when_empty().minus(&self.held)
    }

    pub(super) fn free_of(&self, resource: &Resource) -> u64 {
        self.allocatable().get(resource).saturating_sub(self.used.get(resource)).saturating_sub(self.held.get(resource))
    }

    pub(super) fn exists(&self) -> bool {
        self.object.is_some()
    }

    pub(super) fn is_served(&self) -> bool {
        self.is_served
    }

    pub(super) fn record(&self) -> &Node {
        self.object.as_ref().map_or(&NO_NODE, |node| &node.record)
    }

    pub(super) fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.pods.iter().map(|pod| &*pod.record.scheduling.shape)
    }

    pub(super) fn add(&mut self, pod: &PodRef) {
        self.used += pod.record.requests();
        if is_foreign(pod) {
            self.foreign += pod.record.requests();
        }
        self.presumed_use += &pod.record.scheduling.shape.presumed_use;
        let at = self.pods.partition_point(|other| other.meta.uid < pod.meta.uid);
        self.pods.insert(at, pod.clone());
    }

    pub(super) fn remove(&mut self, uid: &Uid) -> Option<PodRef> {
        let pod = self.pods.remove(self.pods.binary_search_by(|pod| pod.meta.uid.cmp(uid)).ok()?);
        if is_foreign(&pod) {
            self.foreign -= pod.record.requests();
        }
        // A sum that stopped at the largest amount has lost what a subtraction would need.
        if self.used.iter().chain(self.presumed_use.iter()).any(|(_, amount)| amount == u64::MAX) {
            self.used = self.shapes().map(|shape| &shape.requests).sum();
            self.presumed_use = self.shapes().map(|shape| &shape.presumed_use).sum();
        } else {
            self.used -= pod.record.requests();
            self.presumed_use -= &pod.record.scheduling.shape.presumed_use;
        }
        Some(pod)
    }

    pub(super) fn withdraw(&mut self, nominee: &Uid) -> Option<PodRef> {
        let at = self.nominees.iter().position(|pod| pod.meta.uid == *nominee)?;
        Some(self.nominees.remove(at))
    }

    fn is_vacant(&self) -> bool {
        !self.exists() && self.pods.is_empty() && self.nominees.is_empty() && self.held.is_zero()
    }
}

#[derive(Default)]
pub(super) struct Nodes {
    slots: Vec<NodeState>,
    /// How often each slot has changed. Apart from the slots, so that a search runs through little memory.
    revisions: Vec<u64>,
    ids: BTreeMap<NodeName, NodeId>,
    vacant: BTreeSet<NodeId>,
    served: Option<Selector>,
    served_count: usize,
    allocatable: Resources,
    /// How many served nodes have each image.
    copies: HashMap<ImageId, u64>,
}

impl Nodes {
    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    /// The slot lasts only if the next [`change`](Self::change) leaves something in it.
    pub fn entry(&mut self, name: &str) -> NodeId {
        self.id(name).unwrap_or_else(|| {
            let id = self.vacant.pop_first().unwrap_or_else(|| {
                self.slots.push(NodeState::default());
                self.revisions.push(0);
                self.slots.len() - 1
            });
            self.slots[id].name = name.into();
            self.ids.insert(self.slots[id].name.clone(), id);
            id
        })
    }

    pub fn change<T>(&mut self, id: NodeId, change: impl FnOnce(&mut NodeState) -> T) -> T {
        let node = &mut self.slots[id];
        let result = change(node);
        self.revisions[id] += 1;
        if node.is_vacant() {
            self.ids.remove(&node.name);
            self.vacant.insert(id);
        }
        result
    }

    /// Returns whether anything that placement reads has changed.
    pub fn describe(&mut self, name: &str, new: Option<Arc<Object<Node>>>) -> bool {
        let id = self.entry(name);
        let is_served = new.as_ref().is_some_and(|node| self.serves(node));
        let (old, was_served) = self.change(id, |node| {
            (std::mem::replace(&mut node.object, new.clone()), std::mem::replace(&mut node.is_served, is_served))
        });
        let [old, new] = [&old, &new].map(|node| node.as_ref().map(|node| (&node.record, &node.meta.labels)));
        if (old, was_served) == (new, is_served) {
            return false;
        }
        if let Some((old, _)) = old.filter(|_| was_served) {
            self.served_count -= 1;
            self.allocatable -= &old.allocatable;
            for (image, _) in &old.images {
                let left = self.copies.remove(image).unwrap_or(1) - 1;
                self.copies.extend((left > 0).then_some((*image, left)));
            }
        }
        if let Some((new, _)) = new.filter(|_| is_served) {
            self.served_count += 1;
            self.allocatable += &new.allocatable;
            new.images.iter().for_each(|(image, _)| *self.copies.entry(*image).or_default() += 1);
        }
        true
    }

    fn serves(&self, node: &Object<Node>) -> bool {
        self.served.as_ref().is_none_or(|selector| selector.matches(&node.meta.labels))
    }

    pub fn serve_only(&mut self, selector: Option<Selector>) {
        self.served = selector;
        let known: Vec<_> = self.slots.iter().filter_map(|node| node.object.clone()).collect();
        for node in known {
            self.describe(&node.meta.key.name.clone(), Some(node));
        }
    }

    /// Every slot, also those without a Node object.
    pub fn slots(&self) -> &[NodeState] {
        &self.slots
    }

    pub fn served(&self) -> impl Iterator<Item = (NodeId, &NodeState)> {
        self.slots.iter().enumerate().filter(|(_, node)| node.is_served)
    }

    pub fn served_count(&self) -> usize {
        self.served_count
    }

    pub fn revisions(&self) -> &[u64] {
        &self.revisions
    }

    pub fn allocatable(&self) -> &Resources {
        &self.allocatable
    }

    pub fn copies(&self, image: ImageId) -> u64 {
        self.copies.get(&image).copied().unwrap_or(0)
    }
}

impl Index<NodeId> for Nodes {
    type Output = NodeState;

    fn index(&self, id: NodeId) -> &NodeState {
        &self.slots[id]
    }
}

//! Claims, volumes and their drivers, and which of them pods use or were promised.

mod needs;
mod preparation;
mod records;
mod slots;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oarlock_core::cache::{Stored, typed};
use oarlock_core::claim::Claim;
use oarlock_core::pod::Pod;
use oarlock_core::{Key, Kind, Object, Record, Uid, Watch};

pub(super) use self::needs::Needs;
pub use self::preparation::Preparation;
use self::records::{CsiDriver, CsiNode, StorageCapacity, StorageClass, Volume, VolumeAttachment};
use super::{NodeName, NodeState, Reason};

pub(super) fn watches() -> [Watch; 7] {
    [
        // Pods of every namespace take up a node's slots for volumes.
        Watch::of::<Claim>().everywhere(),
        Watch::of::<Volume>(),
        Watch::of::<StorageClass>(),
        Watch::of::<CsiDriver>(),
        Watch::of::<CsiNode>(),
        Watch::of::<StorageCapacity>().everywhere(),
        Watch::of::<VolumeAttachment>(),
    ]
}

type ByName<R> = BTreeMap<Arc<str>, Arc<Object<R>>>;
type ByKey<R> = BTreeMap<Key, Arc<Object<R>>>;

/// What was chosen for the unbound claims of a pod that is not bound yet.
pub(super) struct Choices {
    pub node: NodeName,
    /// For each claim an existing volume, or `None` to have one provisioned.
    volumes: BTreeMap<Key, Option<Arc<str>>>,
    /// A claim whose provisioner has since turned the node down.
    refused: Option<Key>,
}

#[derive(Default)]
pub(super) struct Storage {
    claims: ByKey<Claim>,
    volumes: ByName<Volume>,
    classes: ByName<StorageClass>,
    drivers: ByName<CsiDriver>,
    limits: ByName<CsiNode>,
    capacities: ByKey<StorageCapacity>,
    attachments: ByName<VolumeAttachment>,
    /// The names in `attachments`, by node.
    attached: BTreeSet<(NodeName, Arc<str>)>,
    /// How many pods on nodes use each claim.
    users: BTreeMap<Key, usize>,
    choices: BTreeMap<Uid, Choices>,
}

/// Returns the object that was there.
fn store<K: Ord + Clone, R: Record>(
    all: &mut BTreeMap<K, Arc<Object<R>>>,
    key: &K,
    new: Option<&Arc<dyn Stored>>,
) -> Option<Arc<Object<R>>> {
    match new.and_then(typed) {
        Some(new) => all.insert(key.clone(), new),
        None => all.remove(key),
    }
}

fn claims_of(pod: &Object<Pod>) -> impl Iterator<Item = Key> {
    pod.record.scheduling.shape.mounts.claims.iter().map(|claim| pod.meta.key.sibling(&claim.name))
}

impl Storage {
    pub fn observe(&mut self, kind: &Kind, key: &Key, new: Option<&Arc<dyn Stored>>) -> bool {
        match kind {
            _ if kind == Claim::KIND => self.observe_claim(key, new),
            _ if kind == VolumeAttachment::KIND => self.observe_attachment(&key.name, new),
            _ if kind == Volume::KIND => drop(store(&mut self.volumes, &key.name, new)),
            _ if kind == StorageClass::KIND => drop(store(&mut self.classes, &key.name, new)),
            _ if kind == CsiDriver::KIND => drop(store(&mut self.drivers, &key.name, new)),
            _ if kind == CsiNode::KIND => drop(store(&mut self.limits, &key.name, new)),
            _ if kind == StorageCapacity::KIND => drop(store(&mut self.capacities, key, new)),
            _ => return false,
        }
        true
    }

    fn observe_claim(&mut self, key: &Key, new: Option<&Arc<dyn Stored>>) {
        let had_node = store(&mut self.claims, key, new).is_some_and(|old| old.record.selected_node.is_some());
        if had_node
            && self.claims.get(key).is_some_and(|new| new.record.selected_node.is_none() && !new.record.is_bound)
        {
            let waiting = self.choices.values_mut().filter(|choices| choices.volumes.contains_key(key));
            waiting.for_each(|choices| choices.refused = Some(key.clone()));
        }
    }

    fn observe_attachment(&mut self, name: &Arc<str>, new: Option<&Arc<dyn Stored>>) {
        let entry = |attachment: &Object<VolumeAttachment>| (attachment.record.node.as_str().into(), name.clone());
        if let Some(old) = store(&mut self.attachments, name, new) {
            self.attached.remove(&entry(&old));
        }
        self.attached.extend(self.attachments.get(name).map(|new| entry(new)));
    }

    /// `earlier` is what was chosen when the pod was last added to this node. Its writes may be under way.
    pub fn add(&mut self, pod: &Object<Pod>, node: &NodeState, earlier: Option<Choices>) {
        let choose = || {
            let volumes = self.needs(pod).ok()?.choose(node).ok().filter(|volumes| !volumes.is_empty())?;
            Some(Choices { node: node.name().clone(), volumes, refused: None })
        };
        if pod.record.node.is_empty()
            && let Some(choices) = earlier.or_else(choose)
        {
            self.choices.insert(pod.meta.uid.clone(), choices);
        }
        claims_of(pod).for_each(|claim| *self.users.entry(claim).or_default() += 1);
    }

    pub fn take_choices(&mut self, pod: &Uid) -> Option<Choices> {
        self.choices.remove(pod)
    }

    pub fn remove(&mut self, pod: &Object<Pod>) {
        self.choices.remove(&pod.meta.uid);
        for claim in claims_of(pod) {
            let left = self.users.remove(&claim).unwrap_or(1) - 1;
            self.users.extend((left > 0).then_some((claim, left)));
        }
    }

    pub fn exclusive_claims_are_free(&self, pod: &Object<Pod>) -> Result<(), Reason> {
        let is_exclusive = |claim: &Claim| claim.access_modes.iter().any(|mode| mode == "ReadWriteOncePod");
        let is_taken = |key: &Key| {
            self.users.contains_key(key) && self.claims.get(key).is_some_and(|claim| is_exclusive(&claim.record))
        };
        claims_of(pod).find(is_taken).map_or(Ok(()), |Key { name, .. }| {
            Err(Reason::of_pod(
                "VolumeRestrictions",
                format!("claim {name} is ReadWriteOncePod, and another pod uses it"),
            ))
        })
    }
}

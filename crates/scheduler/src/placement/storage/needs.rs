//! What a pod's volumes ask of a node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oarlock_core::claim::Claim;
use oarlock_core::matching::LabelSelector;
use oarlock_core::pod::{ClaimUse, Disk, Pod};
use oarlock_core::{Key, Object};

use super::Storage;
use super::records::{StorageClass, Volume, is_promised_to, reaches, suits};
use crate::placement::filter::{Obstacle, Verdict, unless};
use crate::placement::{NodeState, Reason};

pub(in crate::placement) struct Needs<'a> {
    storage: &'a Storage,
    pod: &'a Object<Pod>,
    bound: Vec<(&'a str, &'a Object<Volume>)>,
    /// Smallest first, so that a small claim does not take the only volume that suits a large one.
    unbound: Vec<Unbound<'a>>,
}

/// A claim that waits for its first consumer.
struct Unbound<'a> {
    claim: &'a Object<Claim>,
    class: &'a StorageClass,
    /// The node for which its volume is already being provisioned.
    node: Option<&'a str>,
    /// The existing volumes that it may take, smallest first.
    volumes: Vec<&'a Object<Volume>>,
    /// Where there is room to provision it, if the driver says.
    room: Option<Vec<&'a LabelSelector>>,
}

impl Storage {
    /// Fails if the pod has to wait for one of its claims, on whatever node.
    pub(in crate::placement) fn needs<'a>(&'a self, pod: &'a Object<Pod>) -> Result<Needs<'a>, Reason> {
        let mut needs = Needs { storage: self, pod, bound: Vec::new(), unbound: Vec::new() };
        for used in &pod.record.scheduling.shape.mounts.claims {
            needs.add(used).map_err(|why| Reason::of_pod("VolumeBinding", format!("claim {} {why}", used.name)))?;
        }
        needs.unbound.sort_by_key(|unbound| unbound.claim.record.size);
        Ok(needs)
    }

    fn unbound<'a>(&'a self, claim: &'a Object<Claim>, class: &'a StorageClass) -> Unbound<'a> {
        let chosen = self.choices.values().find_map(|other| Some((&other.node, other.volumes.get(&claim.meta.key)?)));
        let node = claim.record.selected_node.as_deref().or(match chosen {
            Some((node, None)) => Some(node),
            _ => None,
        });
        let volumes = match chosen {
            _ if node.is_some() => Vec::new(),
            Some((_, Some(name))) => self.volumes.get(name).map(Arc::as_ref).into_iter().collect(),
            _ => self.volumes_for(claim),
        };
        let driver = class.driver.as_deref().and_then(|driver| self.drivers.get(driver));
        let room = driver.filter(|driver| driver.record.reports_capacity).map(|_| {
            let pools =
                self.capacities.values().map(|pool| &pool.record).filter(|pool| pool.class == claim.record.class);
            pools.filter(|pool| pool.largest_volume >= Some(claim.record.size)).map(|pool| &pool.nodes).collect()
        });
        Unbound { claim, class, node, volumes, room }
    }

    fn volumes_for(&self, claim: &Object<Claim>) -> Vec<&Object<Volume>> {
        let mut suitable: Vec<_> =
            self.volumes.values().map(Arc::as_ref).filter(|volume| suits(volume, claim)).collect();
        if let Some(promised) = suitable.iter().find(|volume| is_promised_to(volume, claim)) {
            return vec![promised];
        }
        let taken: BTreeSet<_> = self.choices.values().flat_map(|other| other.volumes.values().flatten()).collect();
        suitable.retain(|volume| !taken.contains(&volume.meta.key.name));
        suitable.sort_by_key(|volume| volume.record.size);
        suitable
    }
}

impl<'a> Needs<'a> {
    /// The error completes a sentence that starts with the claim.
    fn add(&mut self, used: &'a ClaimUse) -> Result<(), String> {
        let claim = self.storage.claims.get(&self.pod.meta.key.sibling(&used.name)).ok_or("does not exist")?;
        let Claim { class, volume, is_bound, is_lost, .. } = &claim.record;
        if claim.meta.deleting.is_some() {
            return Err("is being deleted".into());
        }
        if used.is_ephemeral && !claim.meta.is_owned_by(&self.pod.meta) {
            return Err("has the name of this pod's ephemeral volume, but belongs to another (hint: delete it)".into());
        }
        if *is_bound || *is_lost {
            let found = self.storage.volumes.get(volume.as_str()).filter(|_| !is_lost);
            self.bound.push((&used.name, found.ok_or_else(|| format!("has lost its volume {volume}"))?));
            return Ok(());
        }
        match self.storage.classes.get(class.as_str()) {
            Some(class) if class.record.waits_for_consumer && volume.is_empty() => {
                self.unbound.push(self.storage.unbound(claim, &class.record));
                Ok(())
            }
            None if !class.is_empty() => Err(format!("is not bound, and its StorageClass {class} does not exist")),
            _ => Err("is not bound to a volume yet".into()),
        }
    }

    /// The part that no pod's coming or going can change.
    pub fn are_in_reach(&self, node: &NodeState) -> Verdict<'a> {
        let elsewhere = self.bound.iter().find(|(_, volume)| !reaches(volume, node));
        unless(elsewhere.map(|(claim, _)| Obstacle::VolumeOutOfReach { claim }))
    }

    pub fn are_met(&self, node: &NodeState) -> Verdict<'a> {
        let mounts = &self.pod.record.scheduling.shape.mounts;
        if mounts.is_empty() {
            return Ok(());
        }
        self.are_in_reach(node)?;
        let is_in_use = |disk: &&Disk| {
            let mut others = node.shapes().flat_map(|shape| &shape.mounts.disks);
            others.any(|other| other.id == disk.id && !(other.is_shareable && disk.is_shareable))
        };
        unless(mounts.disks.iter().find(is_in_use).map(|disk| Obstacle::DiskInUse { disk: &disk.id }))?;
        self.choose(node)?;
        self.storage.has_slots(node, self.pod)
    }

    /// For each unbound claim an existing volume, or `None` to have one provisioned.
    pub(super) fn choose(&self, node: &NodeState) -> Result<BTreeMap<Key, Option<Arc<str>>>, Obstacle<'a>> {
        let mut chosen: BTreeMap<Key, Option<Arc<str>>> = BTreeMap::new();
        for unbound in &self.unbound {
            let claim = &unbound.claim.meta.key;
            if unbound.node.is_some_and(|selected| selected != &**node.name()) {
                return Err(Obstacle::VolumeOutOfReach { claim: &claim.name });
            }
            let reachable = unbound.volumes.iter().filter(|volume| reaches(volume, node));
            let mut names = reachable.map(|volume| &volume.meta.key.name);
            let volume = names.find(|name| !chosen.values().flatten().any(|taken| taken == *name));
            if volume.is_none() && !unbound.can_be_provisioned(node) {
                return Err(Obstacle::NoVolume { claim: &claim.name });
            }
            chosen.insert(claim.clone(), volume.cloned());
        }
        Ok(chosen)
    }
}

impl Unbound<'_> {
    fn can_be_provisioned(&self, node: &NodeState) -> bool {
        self.class.driver.is_some()
            && self.class.nodes.matches(node.name(), node.labels())
            && self.room.as_ref().is_none_or(|pools| pools.iter().any(|pool| pool.matches(node.labels())))
    }
}

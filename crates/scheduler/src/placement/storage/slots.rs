//! How many volumes a CSI driver can attach to a node.

use std::collections::BTreeSet;
use std::sync::Arc;

use oarlock_core::pod::{Attachment, Pod};
use oarlock_core::{Key, Object};

use super::{Storage, claims_of};
use crate::placement::NodeState;
use crate::placement::filter::{Obstacle, Verdict, unless};

/// What takes a slot. Pods that share it take one slot between them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Occupant<'a> {
    Volume { handle: &'a str },
    UnboundClaim(&'a Key),
}

/// With its driver.
type Slot<'a> = (&'a str, Occupant<'a>);

fn slot(attachment: &Attachment) -> Slot<'_> {
    (&attachment.driver, Occupant::Volume { handle: &attachment.handle })
}

impl Storage {
    pub(super) fn has_slots<'a>(&'a self, node: &NodeState, pod: &Object<Pod>) -> Verdict<'a> {
        let Some(csi_node) = self.limits.get(node.name()).filter(|node| !node.record.limits.is_empty()) else {
            return Ok(());
        };
        let attached = self.attached.range((node.name().clone(), Arc::from(""))..);
        let attached = attached.take_while(|(at, _)| at == node.name());
        let attached = attached.filter_map(|(_, name)| self.slot_of_volume(&self.attachments.get(name)?.record.volume));
        let taken: BTreeSet<_> = node.pods().iter().flat_map(|other| self.slots(other)).chain(attached).collect();
        let wanted: BTreeSet<_> = self.slots(pod).filter(|slot| !taken.contains(slot)).collect();
        let is_exceeded = |(driver, limit): &&(String, u64)| {
            let count = |slots: &BTreeSet<Slot>| slots.iter().filter(|(of, _)| of == driver).count() as u64;
            count(&wanted) > 0 && count(&wanted) + count(&taken) > *limit
        };
        unless(csi_node.record.limits.iter().find(is_exceeded).map(|(driver, _)| Obstacle::AttachLimit { driver }))
    }

    fn slots<'a>(&'a self, pod: &'a Object<Pod>) -> impl Iterator<Item = Slot<'a>> {
        let inline = pod.record.scheduling.shape.mounts.attachments.iter().map(slot);
        inline.chain(claims_of(pod).filter_map(|key| {
            let claim = self.claims.get(&key)?;
            if self.volumes.contains_key(claim.record.volume.as_str()) {
                return self.slot_of_volume(&claim.record.volume);
            }
            let driver = self.classes.get(claim.record.class.as_str())?.record.driver.as_deref()?;
            Some((driver, Occupant::UnboundClaim(&claim.meta.key)))
        }))
    }

    fn slot_of_volume(&self, name: &str) -> Option<Slot<'_>> {
        self.volumes.get(name)?.record.attachment.as_ref().map(slot)
    }
}

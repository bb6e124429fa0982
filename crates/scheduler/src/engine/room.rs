//! Room that is kept free on nodes: for a running gang's reservation, and for the gang at the head of a line.

use std::collections::BTreeMap;

use oarlock_core::Key;
use oarlock_core::resources::Resources;

use super::Scheduler;
use super::attempt::Need;
use super::wait::Wake;
use crate::gang::Seat;
use crate::placement::{NodeName, NodeState, PodRef};
use crate::queues::{Limit, QueueId};

pub type Holds = Vec<(NodeName, Resources)>;

pub enum Claim {
    InQueue(QueueId, Resources),
    OnNodes(Need),
}

impl Claim {
    pub fn in_queue(limit: &Limit, amount: Resources) -> Option<Self> {
        match limit {
            Limit::Capability { queue, .. } => Some(Self::InQueue(*queue, amount)),
            Limit::Guarantees { .. } => None,
        }
    }
}

/// How many times `amount` fits in `room`.
fn times_in(amount: &Resources, room: &Resources) -> f64 {
    let asked = amount.iter().filter(|(_, amount)| *amount > 0);
    asked.map(|(resource, amount)| room.get(resource) as f64 / amount as f64).fold(f64::INFINITY, f64::min)
}

/// Lays `amount` over the fewest rooms, in parts of the same proportions. The sizes of the pods to come are unknown.
fn lay_out<'a>(amount: &Resources, rooms: impl Iterator<Item = (&'a NodeName, Resources)>) -> (Holds, bool) {
    let (mut left, mut holds) = (amount.clone(), Holds::new());
    let mut rooms: Vec<_> = rooms.map(|(node, room)| (times_in(amount, &room), node, room)).collect();
    rooms.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (part, node, room) in rooms.into_iter().filter(|(part, ..)| *part > 0.0) {
        if left.is_zero() {
            break;
        }
        let held = amount.map(|_, whole| (whole as f64 * part).ceil() as u64).at_most(&room).at_most(&left);
        left -= &held;
        holds.push((node.clone(), held));
    }
    (holds, left.is_zero())
}

impl Scheduler {
    pub(super) fn hold(&mut self, holds: &Holds) {
        holds.iter().for_each(|(node, room)| self.snapshot.hold(node, room));
    }

    pub(super) fn release(&mut self, holds: &Holds) {
        holds.iter().for_each(|(node, room)| self.snapshot.release(node, room));
    }

    /// As much of `amount` as is free on the nodes that `pod` may use, and whether that is all of it.
    pub(super) fn spread(&self, pod: &PodRef, amount: &Resources) -> (Holds, bool) {
        if amount.is_zero() {
            return (Holds::new(), true);
        }
        lay_out(amount, self.snapshot.eligible(pod).map(|node| (node.name(), node.free())))
    }

    pub(super) fn fits_empty_nodes(&self, pod: &PodRef, amount: &Resources) -> bool {
        lay_out(amount, self.snapshot.eligible(pod).map(|node| (node.name(), node.when_empty()))).1
    }

    /// A reservation that today's nodes can't hold at all is left to an autoscaler, which has to see its pods first.
    pub(super) fn hold_reservation(&mut self, key: &Key, unused: Resources) {
        let books = &self.gangs[key];
        let unused = if books.gang.has_started() && books.is_ours { unused } else { Resources::NONE };
        if books.holds.1 == unused && books.holds.0.iter().all(|(node, _)| self.snapshot.node(node).is_some()) {
            return;
        }
        let (old, _) = std::mem::take(&mut self.books(key).holds);
        self.release(&old);
        let gang = &self.gangs[key].gang;
        let pod = (!unused.is_zero()).then(|| gang.waiting().chain(gang.seated(Seat::Placed)).next()).flatten();
        let pod = pod.filter(|pod| self.fits_empty_nodes(pod, &unused.plus(&gang.tally.used)));
        let holds = pod.map(|pod| self.spread(pod, &unused).0).unwrap_or_default();
        self.hold(&holds);
        self.happened.extend((!old.is_empty()).then_some(Wake::Room));
        self.books(key).holds = (holds, unused);
    }

    /// Returns false if the pods would not fit beside the earlier claims, even on empty nodes.
    pub(super) fn make_claim(&mut self, key: &Key, claim: Claim) -> bool {
        match claim {
            Claim::InQueue(queue, amount) => self.queues[queue].claimed += &amount,
            Claim::OnNodes(need) => {
                let Some(holds) = self.nodes_to_drain(&need) else { return false };
                self.hold(&holds);
                self.books(key).claim = holds;
            }
        }
        true
    }

    pub(super) fn drop_claim(&mut self, key: &Key) {
        let claim = self.gangs.get_mut(key).map(|books| std::mem::take(&mut books.claim));
        self.release(&claim.unwrap_or_default());
    }

    /// The nodes that are closest to having room. What is freed there stays free, so they stay the closest.
    fn nodes_to_drain(&self, need: &Need) -> Option<Holds> {
        let mut taken = BTreeMap::<NodeName, Resources>::new();
        let left_on = |node: &NodeState, room: Resources, taken: &BTreeMap<_, _>| match taken.get(node.name()) {
            Some(taken) => room.minus(taken),
            None => room,
        };
        for alike in need.pods.chunk_by(|a, b| a.record.scheduling.shape == b.record.scheduling.shape) {
            let amount = alike[0].record.requests();
            let mut slots = Vec::new();
            for node in self.snapshot.eligible(&alike[0]) {
                let [now, at_most] =
                    [node.free(), node.unclaimed()].map(|room| times_in(amount, &left_on(node, room, &taken)));
                slots.extend((0..alike.len().min(at_most as usize)).map(|nth| (now - nth as f64, node.name())));
            }
            slots.sort_by(|a, b| b.0.total_cmp(&a.0));
            slots.get(..alike.len())?.iter().for_each(|(_, node)| *taken.entry((*node).clone()).or_default() += amount);
        }
        let mut holds = Holds::new();
        if !need.besides.is_zero() {
            let rooms = self
                .snapshot
                .eligible(&need.pods[0])
                .map(|node| (node.name(), left_on(node, node.unclaimed(), &taken)));
            holds = lay_out(&need.besides, rooms).0;
        }
        holds.extend(taken);
        Some(holds)
    }
}

//! Tries the gangs that are ready, in order.
//!
//! The first gang of a queue that lacks room claims it, so that those behind pass only if they don't delay it.
//! Claims are dropped and made again in each round, so a gang with a better right is never held up by one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use oarlock_core::Key;
use oarlock_core::engine::Turn;
use oarlock_core::pod::Shape;
use oarlock_core::shared::Shared;
use oarlock_core::time::after;

use super::attempt::Lack;
use super::wait::Wake;
use super::{Scheduler, metrics};
use crate::placement::Unfit;
use crate::queues::QueueId;

/// Attempts in one step, so that a long line keeps no reply waiting.
const AT_A_TIME: usize = 256;

#[derive(Default)]
pub struct Round {
    /// Shapes that no node has room for. Within a round, room only shrinks.
    pub hopeless: HashMap<Shared<Shape>, Arc<Unfit>>,
    /// Queues in which a search for victims has failed. Those further back have no better right.
    pub searched: BTreeSet<QueueId>,
    claimed_in: BTreeSet<QueueId>,
    placed: usize,
}

impl Scheduler {
    pub(super) fn run_round(&mut self, turn: &Turn) {
        if self.queues.next().is_none() {
            return;
        }
        self.queues.divide(self.snapshot.allocatable(), self.options.policy.sharing);
        self.queues.drop_claims();
        let former = std::mem::take(&mut self.claimants);
        for key in &former {
            self.drop_claim(key);
            self.make_ready(key);
        }

        let mut round = Round::default();
        for _ in 0..AT_A_TIME {
            let Some((queue, rank)) = self.queues.next().map(|(queue, rank)| (queue, rank.clone())) else { break };
            if round.placed >= turn.room.max(1) {
                break;
            }
            self.queues[queue].ready.remove(&rank);
            match self.attempt(&rank.key, queue, &mut round) {
                Ok(placed) => round.placed += placed,
                Err(lack) => self.give_way(&rank.key, queue, *lack, &mut round),
            }
        }

        if self.queues.next().is_some() {
            self.claimants.extend(former);
        } else if !former.is_subset(&self.claimants) || !std::mem::take(&mut self.amnesties).is_empty() {
            self.happened.insert(Wake::Room);
        }
    }

    fn give_way(&mut self, key: &Key, queue: QueueId, Lack { wait, claim }: Lack, round: &mut Round) {
        self.orders.samples.extend(wait.more_nodes_help.then(|| metrics::attempt("unschedulable")));
        self.put_to_sleep(key, wait);
        let Some(claim) = claim else { return };
        if round.claimed_in.contains(&queue) || self.amnesties.contains(&queue) {
            return;
        }
        // What it waits for may never end, and then the room would lie idle for ever.
        let (now, patience) = (self.now, self.options.patience);
        let books = self.books(key);
        let is_overdue = books.rank.as_ref().is_some_and(|rank| rank.due <= now);
        let (since, lapses) = books.claiming.get_or_insert((now, 0));
        let lapse = after(*since, patience.saturating_mul(1 << *lapses));
        if lapse <= now && !is_overdue {
            (*since, *lapses) = (now, 20.min(*lapses + 1));
            self.amnesties.insert(queue);
            let behind = self.sleepers.range_mut(..=Wake::Room).flat_map(|(_, sleepers)| sleepers.clone());
            return behind.collect::<Vec<_>>().iter().for_each(|other| self.make_ready(other));
        }
        if self.make_claim(key, claim) {
            self.timers.extend((lapse > now).then(|| (lapse, key.clone())));
            self.claimants.insert(key.clone());
            round.claimed_in.insert(queue);
        }
    }
}

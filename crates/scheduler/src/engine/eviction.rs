//! Preemption within a queue, and reclaim between queues.
//!
//! **Invariant:** pods are evicted only if the whole gang then passes every filter and limit, and none is evicted
//! that could stay. Elastic pods go before whole gangs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use oarlock_core::engine::Settled;
use oarlock_core::resources::Resources;
use oarlock_core::time::after;
use oarlock_core::{Event, Key, Request, SignedDuration, Timestamp};

use super::attempt::{Need, Placement};
use super::books::{Books, Standing};
use super::room::Holds;
use super::round::Round;
use super::wait::{Wait, Wake};
use super::{Purpose, Scheduler, metrics};
use crate::gang::Seat;
use crate::placement::{NodeName, PodRef};
use crate::queues::{Account, QueueId};

const SEARCH_PAUSE: SignedDuration = SignedDuration::from_secs(2);

/// The room that a gang gets once its victims have gone.
pub struct Promise {
    pub placement: Placement,
    pub amount: Resources,
    /// With their gangs.
    victims: Vec<(Key, PodRef)>,
    until: Timestamp,
}

impl Promise {
    pub fn holds(&self) -> Holds {
        self.placement.iter().map(|(pod, node)| (node.clone(), pod.record.requests().clone())).collect()
    }
}

/// Pods that go together: one elastic pod, or all that is left of a gang.
struct Bite {
    gang: Key,
    queue: QueueId,
    pods: Vec<(PodRef, NodeName)>,
    freed: Account,
    is_whole: bool,
}

impl Scheduler {
    fn may_evict(&self, books: &Books) -> bool {
        let policy = &self.options.policy;
        (policy.preempts || policy.reclaims)
            && self.class_of(books).may_preempt
            && books.gang.waiting().take(1).all(|pod| pod.record.scheduling.may_preempt)
    }

    fn is_spared(&self, pod: &PodRef) -> bool {
        let scheduling = &pod.record.scheduling;
        let is_system = &*pod.meta.key.namespace == "kube-system"
            || matches!(scheduling.priority_class.as_deref(), Some("system-cluster-critical" | "system-node-critical"));
        !scheduling.is_preemptable || (is_system && self.options.policy.spares_system_pods)
    }

    /// The gangs that `key` has a better right than, each with its queue.
    fn prey(&self, key: &Key, queue: QueueId, amount: &Resources) -> Vec<(&Key, &Books, QueueId)> {
        let (policy, entry) = (&self.options.policy, &self.queues[queue]);
        let priority = self.class_of(&self.gangs[key]).value;
        let ahead =
            self.gangs.values().filter(|books| books.open_in == Some(queue)).filter_map(|books| books.promise.as_ref());
        let then = entry.total.allocated.plus(amount).plus(&ahead.map(|promise| &promise.amount).sum());
        let reclaims = policy.reclaims && !entry.deserved.is_zero() && then.over_limit(&entry.deserved).is_none();
        let lender = self.lender(key);
        let others = self
            .gangs
            .iter()
            .filter(|(other, books)| **other != lender && books.is_ours && books.gang.tally.assumed == 0);
        let prey = others.filter_map(|(other, books)| {
            let (theirs, _) = books.account.as_ref().filter(|_| books.gang.has_started())?;
            let is_prey = match *theirs == queue {
                true => policy.preempts && self.class_of(books).value < priority,
                false => reclaims && self.queues[*theirs].spec.is_reclaimable,
            };
            (is_prey && books.gang.group.as_ref()?.record.is_preemptable).then_some((other, books, *theirs))
        });
        prey.collect()
    }

    /// Whether a full queue would have room for `amount` without the gangs of a lower priority.
    pub(super) fn could_evict_enough(
        &mut self,
        key: &Key,
        queue: QueueId,
        amount: &Resources,
        round: &mut Round,
    ) -> bool {
        if !self.may_evict(&self.gangs[key]) || round.searched.contains(&queue) {
            return false;
        }
        let prey = self.prey(key, queue, amount).into_iter();
        let evictable = prey.filter(|(_, books, _)| books.gang.seated(Seat::Placed).all(|pod| !self.is_spared(pod)));
        let accounts: Vec<_> = evictable.filter_map(|(_, books, _)| books.account.clone()).collect();
        accounts.iter().for_each(|(queue, account)| self.queues.refund(*queue, account));
        let would_fit = self.queues.over_capability(queue, &Resources::NONE, amount).is_none();
        accounts.iter().for_each(|(queue, account)| self.queues.charge(*queue, account));
        round.searched.extend((!would_fit).then_some(queue));
        would_fit
    }

    fn bite(&self, gang: &Key, queue: QueueId, pods: &[&PodRef], is_whole: bool) -> Bite {
        let allocated = pods.iter().map(|pod| pod.record.requests()).sum();
        let reserved = if is_whole { self.reserved(gang) } else { Resources::NONE };
        let pods = pods.iter().filter_map(|pod| Some(((*pod).clone(), self.snapshot.node_of(&pod.meta.uid)?.clone())));
        Bite {
            gang: gang.clone(),
            queue,
            pods: pods.collect(),
            freed: Account { allocated, reserved, ..Account::default() },
            is_whole,
        }
    }

    /// All that could be taken, the least harmful first.
    fn menu(&self, key: &Key, queue: QueueId, need: &Need) -> Vec<Bite> {
        let mut menu = Vec::new();
        for (other, books, theirs) in self.prey(key, queue, &need.amount) {
            let placed: Vec<_> = books.gang.seated(Seat::Placed).collect();
            let spare = if self.lender(other) == *other { books.gang.spare() } else { placed.clone() };
            let elastic: BTreeSet<_> = spare.iter().map(|pod| &pod.meta.uid).collect();
            let core: Vec<_> = placed.iter().copied().filter(|pod| !elastic.contains(&pod.meta.uid)).collect();
            let mut bites: Vec<_> = spare
                .iter()
                .filter(|pod| !self.is_spared(pod))
                .map(|pod| self.bite(other, theirs, &[pod], false))
                .collect();
            if !core.is_empty() && placed.iter().all(|pod| !self.is_spared(pod)) {
                bites.push(self.bite(other, theirs, &core, true));
            }
            let created = books.gang.group.as_ref().map(|group| group.meta.created);
            menu.extend(bites.into_iter().map(|bite| {
                // The gang that covers most of the need comes first, so that few gangs go.
                let covers = if bite.is_whole {
                    bite.freed.allocated.at_most(&need.amount).dominant_share(&need.amount)
                } else {
                    0.0
                };
                let nearness = (theirs == queue, self.queues.distance(queue, theirs));
                (
                    (bite.is_whole, nearness, self.class_of(books).value, Reverse(covers.to_bits()), Reverse(created)),
                    bite,
                )
            }));
        }
        menu.sort_by_key(|(order, _)| *order);
        menu.into_iter().map(|(_, bite)| bite).collect()
    }

    fn take(&mut self, bite: &Bite) {
        self.take_back(&bite.pods);
        self.queues.refund(bite.queue, &bite.freed);
    }

    fn put_back(&mut self, bite: &Bite) {
        bite.pods.iter().for_each(|(pod, node)| self.snapshot.add(pod, node));
        self.queues.charge(bite.queue, &bite.freed);
    }

    /// Whether the bite leaves its queue what it deserves, and every disruption budget whole. If so it is counted.
    fn is_allowed(&self, bite: &Bite, queue: QueueId, disrupted: &mut BTreeMap<Key, u64>) -> bool {
        let theirs = &self.queues[bite.queue];
        let (allocated, freed) = (&theirs.total.allocated, &bite.freed.allocated);
        let is_above = freed.iter().any(|(resource, _)| {
            allocated.get(resource) > theirs.deserved.get(resource) && self.queues[queue].deserved.get(resource) > 0
        });
        let keeps_guarantee = theirs.spec.guarantee.at_most(allocated).fits_in(&allocated.minus(freed));
        if bite.queue != queue && !(is_above && keeps_guarantee) {
            return false;
        }
        let budgets =
            self.budgets.range(bite.gang.sibling("")..).take_while(|(at, _)| at.namespace == bite.gang.namespace);
        let after = budgets.filter_map(|(name, budget)| {
            let hit = bite.pods.iter().filter(|(pod, _)| budget.record.pods.matches(&pod.meta.labels)).count() as u64;
            (hit > 0).then(|| (name.clone(), disrupted.get(name).unwrap_or(&0) + hit, budget.record.allowed))
        });
        let after: Vec<_> = after.collect();
        let is_within = after.iter().all(|(_, count, allowed)| count <= allowed);
        disrupted.extend(after.into_iter().filter(|_| is_within).map(|(name, count, _)| (name, count)));
        is_within
    }

    fn would_fit(&mut self, key: &Key, queue: QueueId, need: &Need) -> Option<Placement> {
        let placement = self.fit(key, queue, need, &mut Round::default()).ok()?;
        self.take_back(&placement);
        Some(placement)
    }

    /// Leaves everything as it was.
    pub(super) fn seek_victims(
        &mut self,
        key: &Key,
        queue: QueueId,
        need: &Need,
        round: &mut Round,
    ) -> Option<Promise> {
        let books = &self.gangs[key];
        let is_entitled = books.gang.is_short() || self.is_within_reservation(key);
        if !is_entitled || !self.may_evict(books) || books.promise.is_some() || round.searched.contains(&queue) {
            return None;
        }
        if self.now < books.next_search {
            self.timers.insert((books.next_search, key.clone()));
            round.searched.insert(queue);
            return None;
        }
        if !self.snapshot.fits_when_empty(need.pods.iter().map(|pod| &**pod)) {
            return None;
        }
        // What is on its way out makes room without any further harm.
        let leaving = self.gangs.iter().filter(|(_, books)| books.gang.tally.count(Seat::Leaving) > 0);
        let leaving = leaving.filter_map(|(other, books)| {
            let pods: Vec<_> = books.gang.seated(Seat::Leaving).collect();
            Some(self.bite(other, books.account.as_ref()?.0, &pods, false))
        });
        let leaving: Vec<_> = leaving.collect();
        leaving.iter().for_each(|bite| self.take(bite));
        let (taken, placement) = self.fewest_victims(key, queue, need);
        leaving.iter().chain(&taken).for_each(|bite| self.put_back(bite));

        let Some(placement) = placement else {
            self.books(key).next_search = after(self.now, SEARCH_PAUSE);
            round.searched.insert(queue);
            return None;
        };
        let pods = |bite: Bite| bite.pods.into_iter().map(move |(pod, _)| (bite.gang.clone(), pod));
        let victims = leaving.into_iter().chain(taken).flat_map(pods).collect();
        Some(Promise {
            placement,
            amount: need.amount.clone(),
            victims,
            until: after(self.now, self.options.gang_timeout),
        })
    }

    /// Returns the bites that are out of the snapshot, and the gang's nodes if that was enough.
    fn fewest_victims(&mut self, key: &Key, queue: QueueId, need: &Need) -> (Vec<Bite>, Option<Placement>) {
        let (mut taken, mut disrupted, mut kept_gangs) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
        let mut placement = self.would_fit(key, queue, need);
        for bite in self.menu(key, queue, need) {
            if placement.is_some() {
                break;
            }
            if (bite.is_whole && kept_gangs.contains(&bite.gang)) || !self.is_allowed(&bite, queue, &mut disrupted) {
                kept_gangs.insert(bite.gang);
                continue;
            }
            self.take(&bite);
            taken.push(bite);
            // Trying is what costs, and those taken in excess are given back below.
            if taken.len().is_power_of_two() {
                placement = self.would_fit(key, queue, need);
            }
        }
        let Some(mut placement) = placement.or_else(|| self.would_fit(key, queue, need)) else { return (taken, None) };

        let mut victims: Vec<Bite> = Vec::new();
        for bite in taken.into_iter().rev() {
            // Elastic pods are of no use without the rest of their gang.
            if !victims.iter().any(|other| other.is_whole && other.gang == bite.gang) {
                self.put_back(&bite);
                if let Some(still) = self.would_fit(key, queue, need) {
                    placement = still;
                    continue;
                }
                self.take(&bite);
            }
            victims.push(bite);
        }
        victims.reverse();
        (victims, Some(placement))
    }

    /// Acts on a new promise, or ends one that has come to nothing. Returns the wait while one stands.
    pub(super) fn keep_promise(&mut self, key: &Key, new: Option<Promise>) -> Option<Wait> {
        if let Some(promise) = new {
            let mut count = 0;
            for (gang, pod) in &promise.victims {
                if self.gangs[gang].gang.member(pod).is_some_and(|member| member.seat() == Seat::Placed) {
                    self.evict(gang, pod, "Preempted", format!("evicted to make room for PodGroup {key}"));
                    count += 1;
                }
            }
            self.orders.samples.extend(metrics::preemption(count));
            self.hold(&promise.holds());
            self.books(key).promise = Some(promise);
            self.post(key);
        }
        let promise = self.gangs[key].promise.as_ref()?;
        let is_leaving = |(gang, pod): &(Key, PodRef)| {
            self.gangs.get(gang).and_then(|books| books.gang.member(pod)).is_some_and(|it| it.seat() == Seat::Leaving)
        };
        if self.now < promise.until && promise.victims.iter().any(is_leaving) {
            let wait = Wait::new("Preempting", "it starts once the pods that make room for it have gone".into());
            return Some(wait.waking(Wake::Room).until(promise.until));
        }
        self.end_promise(key);
        self.touched.insert(key.clone());
        None
    }

    pub(super) fn end_promise(&mut self, key: &Key) {
        if let Some(promise) = self.books(key).promise.take() {
            self.release(&promise.holds());
            self.happened.insert(Wake::Room);
            self.post(key);
        }
    }

    fn evict(&mut self, gang: &Key, pod: &PodRef, reason: &'static str, message: String) {
        let books = self.books(gang);
        books.gang.change(pod, |member| member.is_evicted = true);
        let lender = self.lender(gang);
        if reason == "Preempted" && self.gangs[&lender].standing == Standing::Admitted {
            self.books(&lender).standing = Standing::Forfeit;
        }
        self.post(gang);
        self.touched.extend([gang.clone(), lender]);
        let ticket = self.tickets.issue(Purpose::Evict { gang: gang.clone(), pod: pod.clone() });
        self.orders.requests.push((ticket, Request::evict(&pod.meta)));
        self.orders.events.push((pod.reference(), pod.meta.uid.clone(), Event::warning(reason, message)));
    }

    pub(super) fn settle_eviction(&mut self, gang: &Key, pod: &PodRef, outcome: &Settled) {
        match outcome {
            Settled::Done(_) | Settled::Stale(_) => {}
            Settled::Failed { .. } => {
                let ticket = self.tickets.issue(Purpose::Evict { gang: gang.clone(), pod: pod.clone() });
                self.orders.requests.push((ticket, Request::evict(&pod.meta)));
            }
            Settled::Refused(refusal) => {
                self.books(gang).gang.change(pod, |member| member.is_evicted = false);
                self.touched.insert(gang.clone());
                let counted_on = |books: &Books| {
                    books.promise.iter().flat_map(|it| &it.victims).any(|(_, it)| it.meta.uid == pod.meta.uid)
                };
                let evictors = self.gangs.iter_mut().filter(|(_, books)| counted_on(books)).map(|(key, books)| {
                    books.next_search = refusal.retry_at;
                    key.clone()
                });
                for key in evictors.collect::<Vec<_>>() {
                    self.end_promise(&key);
                    self.touched.insert(key);
                }
            }
        }
    }

    pub(super) fn release_short_gang(&mut self, key: &Key) {
        let timeout = self.options.gang_timeout;
        for pod in self.gangs[key].gang.seated(Seat::Placed).cloned().collect::<Vec<_>>() {
            self.evict(
                key,
                &pod,
                "GangIncomplete",
                format!("the rest of PodGroup {key} found no nodes in {timeout:#}"),
            );
        }
    }

    /// Evicts a pod that a former leader's late write has put past a node's room or a queue's capability.
    pub(super) fn repair_overshoot(&mut self) {
        for (gang, pod) in std::mem::take(&mut self.surprises) {
            let Some(books) = self.gangs.get(&gang).filter(|books| books.is_ours) else { continue };
            if books.gang.member(&pod).is_none_or(|member| member.seat() != Seat::Placed) {
                continue;
            }
            let is_over = |used: &Resources, limit: &Resources| {
                used.map(|resource, amount| if pod.record.requests().get(resource) > 0 { amount } else { 0 })
                    .over_limit(limit)
                    .is_some()
            };
            let passes_capability = books
                .account
                .iter()
                .flat_map(|(queue, _)| self.queues.path(*queue))
                .map(|id| &self.queues[id])
                .any(|queue| is_over(&queue.total.allocated, &queue.spec.capability));
            if passes_capability
                || self.snapshot.node(&pod.record.node).is_some_and(|node| is_over(node.used(), node.allocatable()))
            {
                // With the rest of a gang that has yet to run, which would be left short.
                let is_vital = books.gang.spare().iter().all(|spare| spare.meta.uid != pod.meta.uid);
                let bound = books.gang.seated(Seat::Placed).filter(|other| !other.record.node.is_empty());
                let going: Vec<_> = bound
                    .filter(|other| other.meta.uid == pod.meta.uid || (is_vital && books.gang.tally.running == 0))
                    .cloned()
                    .collect();
                for pod in going {
                    self.evict(
                        &gang,
                        &pod,
                        "Overcommitted",
                        "a former leader bound it after its room was given away".into(),
                    );
                }
            }
        }
    }
}

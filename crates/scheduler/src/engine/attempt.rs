//! One try for one gang: admission, then its minimum or one more pod.

use std::sync::Arc;

use oarlock_core::Key;
use oarlock_core::resources::Resources;

use super::Scheduler;
use super::books::Standing;
use super::room::{Claim, Holds};
use super::round::Round;
use super::wait::{Misfits, Wait, Wake};
use crate::gang::Seat;
use crate::placement::{NodeName, Pick, PodRef};
use crate::queues::{Limit, QueueId};

/// How many shapes of one gang are explained, since each explanation looks at every node.
const EXPLAINED: usize = 8;

/// Why a gang can't go on, and what would have to be kept for it.
pub struct Lack {
    pub wait: Wait,
    pub claim: Option<Claim>,
}

impl From<Wait> for Box<Lack> {
    fn from(wait: Wait) -> Self {
        Box::new(Lack { wait, claim: None })
    }
}

/// The pods that a gang needs next, if nodes are no object.
pub struct Need {
    pub pods: Vec<PodRef>,
    pub amount: Resources,
    one_by_one: bool,
    /// What is held for these pods already.
    reserved: Resources,
    /// The rest of its reservation, which must be free on nodes too when the gang starts.
    pub besides: Resources,
}

pub type Placement = Vec<(PodRef, NodeName)>;

pub enum Misfit {
    Limit(Limit),
    Nodes(Misfits),
    Reservation,
}

fn requests<'a>(pods: impl IntoIterator<Item = &'a PodRef>) -> Resources {
    pods.into_iter().map(|pod| pod.record.requests()).sum()
}

impl Scheduler {
    /// Returns how many pods got nodes.
    pub(super) fn attempt(&mut self, key: &Key, queue: QueueId, round: &mut Round) -> Result<usize, Box<Lack>> {
        let (books, entry) = (&self.gangs[key], &self.queues[queue]);
        if entry.spec.is_fifo && books.place.is_some() && entry.line.first() != books.place.as_ref() {
            let message = format!("groups start strictly in order here; it is {}", self.place_in_line(books, queue));
            return Err(Wait::new("NotFirstInLine", message).waking(Wake::Room).into());
        }
        if books.standing == Standing::Outside {
            self.admit(key, queue, round)?;
        }
        let need = self.need(key)?;

        // What is kept for this gang is free for it.
        let lender = self.lender(key);
        let kept = [self.gangs[&lender].holds.0.clone(), self.promised_room(key)].concat();
        self.release(&kept);
        let mut fresh = Round::default();
        let outcome = self.fit(key, queue, &need, if kept.is_empty() { round } else { &mut fresh });
        let promise = outcome.is_err().then(|| self.seek_victims(key, queue, &need, round)).flatten();
        self.hold(&kept);

        match outcome {
            Ok(placement) => Ok(self.commit(key, placement)),
            Err(misfit) => Err(match self.keep_promise(key, promise) {
                Some(wait) => wait.into(),
                None => Box::new(self.explain(key, queue, need, misfit)),
            }),
        }
    }

    fn admit(&mut self, key: &Key, queue: QueueId, round: &mut Round) -> Result<(), Box<Lack>> {
        let (books, amount) = (&self.gangs[key], self.unused_minimum(key));
        if let Some(limit) = self.queues.never_allows(queue, &amount) {
            return Err(self.at_limit(books, queue, &amount, &limit).into());
        }
        // Pods that exist have passed the namespace's quota.
        let quotas = self.quotas.range(key.sibling("")..).take_while(|(at, _)| at.namespace == key.namespace);
        for (Key { name, .. }, quota) in quotas.filter(|_| books.gang.is_empty()) {
            if let Some(resource) = amount.over_limit(&quota.record.left) {
                let needs = resource.quantity(amount.get(resource));
                let message = format!("it needs {needs} {resource}, and less is left of ResourceQuota {name}");
                return Err(Wait::new("QuotaExceeded", message).waking(Wake::Room).into());
            }
        }
        if let Some(limit) = self.queues.over_capability(queue, &Resources::NONE, &amount)
            && !self.could_evict_enough(key, queue, &amount, round)
        {
            let wait = self.at_limit(&self.gangs[key], queue, &amount, &limit);
            return Err(Box::new(Lack { wait, claim: Claim::in_queue(&limit, amount) }));
        }
        let books = self.books(key);
        (books.standing, books.has_run, books.claiming) = (Standing::Admitted, false, None);
        // Whoever makes the pods waits to hear of this.
        if books.gang.is_empty() {
            self.reports.hurry(key);
        }
        self.post(key);
        Ok(())
    }

    fn need(&self, key: &Key) -> Result<Need, Box<Lack>> {
        let books = &self.gangs[key];
        // Members of a running gang that have failed may never be replaced.
        let ways = [false, true].into_iter().filter(|one_by_one| !one_by_one || books.has_run);
        let found = ways.into_iter().find_map(|one_by_one| {
            let mut pods = Vec::new();
            let is_enough = books.gang.offer(one_by_one, |unit| {
                pods.extend(unit.iter().copied().cloned());
                true
            });
            is_enough.then_some((pods, one_by_one))
        });
        let Some((pods, one_by_one)) = found else {
            let message = match books.gang.minimum() {
                least if books.gang.tally.count(Seat::Waiting) + books.gang.tally.count(Seat::Placed) < least => {
                    format!("PodGroup {} needs {least} pods, and not all of them are there yet", key.name)
                }
                _ => format!("PodGroup {} lacks pods for its minTaskMember or subGroupPolicy", key.name),
            };
            return Err(Wait::new(Wait::FOR_PODS, message).into());
        };
        let (amount, lender) = (requests(&pods), self.lender(key));
        let is_start = lender == *key && !books.gang.has_started() && books.standing == Standing::Admitted;
        let besides = if is_start { self.unused_minimum(key).minus(&amount) } else { Resources::NONE };
        Ok(Need { pods, amount, one_by_one, reserved: self.reserved(&lender), besides })
    }

    fn over_limit(&self, queue: QueueId, asked: &Resources, need: &Need) -> Option<Limit> {
        let over_capability = self.queues.over_capability(queue, asked, &asked.minus(&need.reserved));
        over_capability.or_else(|| self.queues.over_guarantees(queue, asked, self.snapshot.allocatable()))
    }

    /// On success the pods are in the snapshot. On failure nothing has changed.
    pub(super) fn fit(
        &mut self,
        key: &Key,
        queue: QueueId,
        need: &Need,
        round: &mut Round,
    ) -> Result<Placement, Misfit> {
        // A quota comes first: while it forbids the pods, more nodes would not help.
        if let Some(limit) = self.over_limit(queue, &need.amount, need) {
            return Err(Misfit::Limit(limit));
        }
        let is_mixed = need.pods.iter().any(|pod| pod.record.requests() != need.pods[0].record.requests());
        let placement = match self.place(key, need, Pick::Best, round) {
            // Spreading pods of different sizes can leave no node with room for the last.
            Err(misfits) if is_mixed => self.place(key, need, Pick::First, round).map_err(|_| misfits),
            outcome => outcome,
        };
        let placement = placement.map_err(Misfit::Nodes)?;

        // Pods that stood in for others may be larger.
        let misfit = self.over_limit(queue, &requests(placement.iter().map(|(pod, _)| pod)), need).map(Misfit::Limit);
        let lacks_room = || {
            !self.spread(&need.pods[0], &need.besides).1
                && self.fits_empty_nodes(&need.pods[0], &need.besides.plus(&need.amount))
        };
        match misfit.or_else(|| lacks_room().then_some(Misfit::Reservation)) {
            Some(misfit) => {
                self.take_back(&placement);
                Err(misfit)
            }
            None => Ok(placement),
        }
    }

    fn place(&mut self, key: &Key, need: &Need, pick: Pick, round: &mut Round) -> Result<Placement, Misfits> {
        let (snapshot, mut placement, mut misfits) = (&mut self.snapshot, Placement::new(), Misfits::new());
        let is_placed = self.gangs[key].gang.offer(need.one_by_one, |unit| {
            let start = placement.len();
            for pod in unit {
                let shape = &pod.record.scheduling.shape;
                let known = misfits.iter().find(|(known, _)| known == shape).map(|(_, unfit)| unfit.is_about_room());
                let hopeless = round.hopeless.get(shape).cloned();
                let found = (known != Some(true) && hopeless.is_none()).then(|| snapshot.pick(pod, pick)).flatten();
                if let Some(node) = found {
                    snapshot.add(pod, &node);
                    placement.push(((*pod).clone(), node));
                    continue;
                }
                if known.is_none() && misfits.len() < EXPLAINED {
                    let unfit = hopeless.unwrap_or_else(|| Arc::new(snapshot.explain(pod)));
                    if placement.is_empty() && unfit.is_about_room() {
                        round.hopeless.insert(shape.clone(), unfit.clone());
                    }
                    misfits.push((shape.clone(), unfit));
                }
                placement.drain(start..).for_each(|(pod, _)| drop(snapshot.remove(&pod.meta.uid)));
                return false;
            }
            true
        });
        if is_placed {
            return Ok(placement);
        }
        self.take_back(&placement);
        Err(misfits)
    }

    pub(super) fn take_back(&mut self, placement: &Placement) {
        placement.iter().for_each(|(pod, _)| drop(self.snapshot.remove(&pod.meta.uid)));
    }

    fn explain(&self, key: &Key, queue: QueueId, need: Need, misfit: Misfit) -> Lack {
        let books = &self.gangs[key];
        match misfit {
            Misfit::Limit(limit) => {
                let is_hopeless = self.queues.never_allows(queue, &need.amount).is_some();
                let claim = Claim::in_queue(&limit, need.amount.minus(&need.reserved)).filter(|_| !is_hopeless);
                Lack { wait: self.at_limit(books, queue, &need.amount, &limit), claim }
            }
            Misfit::Reservation => {
                let message = format!(
                    "the nodes lack room for the rest of its minResources ({}); it is {}",
                    need.besides,
                    self.place_in_line(books, queue)
                );
                let wait =
                    Wait { more_nodes_help: true, ..Wait::new("NotEnoughResources", message).waking(Wake::Room) };
                Lack { wait, claim: Some(Claim::OnNodes(need)) }
            }
            Misfit::Nodes(misfits) => {
                let wake = match () {
                    () if misfits.iter().any(|(_, unfit)| unfit.is_about_neighbours()) => Wake::Neighbours,
                    () if misfits.iter().all(|(_, unfit)| !unfit.fits_when_empty) => Wake::Cluster,
                    () => Wake::Room,
                };
                let wait = self.without_nodes(books, queue, &need.pods, &misfits, wake);
                let can_claim =
                    wake != Wake::Cluster && wait.more_nodes_help && misfits.iter().any(|(_, it)| it.lacks_resources());
                Lack { wait, claim: can_claim.then_some(Claim::OnNodes(need)) }
            }
        }
    }

    fn promised_room(&self, key: &Key) -> Holds {
        self.gangs[key].promise.as_ref().map(|promise| promise.holds()).unwrap_or_default()
    }
}

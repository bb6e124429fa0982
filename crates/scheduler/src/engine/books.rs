//! What the scheduler knows of each gang, and how that is kept in step with the queues' totals and lines.

use std::cmp::Reverse;

use oarlock_core::engine::Turn;
use oarlock_core::gang::{DRAWS_ON_ANNOTATION, GroupPhase};
use oarlock_core::priority::PriorityClass;
use oarlock_core::resources::Resources;
use oarlock_core::time::after;
use oarlock_core::{Key, Timestamp};

use super::Scheduler;
use super::eviction::Promise;
use super::room::Holds;
use super::wait::{Access, Wait, Wake};
use crate::gang::{Gang, Seat};
use crate::queues::{Account, QueueId, Queues, Rank};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Outside,
    Admitted,
    /// It lost pods to a gang with a better right, so nothing is held for it any more.
    Forfeit,
    /// Its pods never came. It holds nothing and is in nobody's way, until one does.
    Dormant,
}

#[derive(Default)]
pub struct Books {
    pub gang: Gang,
    pub standing: Standing,
    /// Its minimum has had nodes, since it was last admitted.
    pub has_run: bool,
    pub is_ours: bool,
    pub wait: Option<Wait>,
    /// A write has failed, and the gang rests until this ends.
    pub setback: Option<Wait>,
    /// Since when it has been bound in part, or has lacked pods.
    pub short_since: Option<Timestamp>,
    /// When room was first kept for it, and how often others were let past since.
    pub claiming: Option<(Timestamp, u32)>,
    /// Looking for victims is costly, so a search that found none is not repeated before this.
    pub next_search: Timestamp,
    pub promise: Option<Promise>,
    /// Its reservation on nodes, and the amount that those holds were made for.
    pub holds: (Holds, Resources),
    pub claim: Holds,

    /// What it has entered in the queues' books, so that it can be taken out again.
    pub account: Option<(QueueId, Account)>,
    draw: Option<((Key, QueueId), Resources)>,
    /// The queue in which it may be tried.
    pub open_in: Option<QueueId>,
    pub rank: Option<Rank>,
    pub place: Option<Rank>,
}

impl Books {
    /// A pod has come that wants a node.
    pub fn welcome(&mut self) {
        if self.standing == Standing::Dormant {
            self.standing = Standing::Outside;
        }
        if !self.gang.has_started() {
            self.short_since = None;
        }
    }

    pub fn phase(&self) -> GroupPhase {
        let count = |seat| self.gang.tally.count(seat);
        let bound = count(Seat::Placed).saturating_sub(self.gang.tally.assumed);
        let is_whole = bound + count(Seat::Succeeded) + count(Seat::Failed) >= self.gang.minimum();
        match self.standing {
            _ if bound > 0 && is_whole => GroupPhase::Running,
            _ if bound > 0 && self.has_run && count(Seat::Waiting) > 0 => GroupPhase::Unknown,
            _ if bound > 0 && self.has_run => GroupPhase::Running,
            _ if self.has_run && count(Seat::Waiting) + count(Seat::Placed) == 0 => GroupPhase::Completed,
            Standing::Outside => GroupPhase::Pending,
            _ => GroupPhase::Inqueue,
        }
    }

    pub fn has_work(&self) -> bool {
        self.standing != Standing::Dormant && (self.gang.tally.count(Seat::Waiting) > 0 || !self.has_run)
    }

    fn follow_pods(&mut self) {
        let has_ended =
            self.gang.tally.count(Seat::Succeeded) + self.gang.tally.count(Seat::Failed) >= self.gang.minimum();
        if self.gang.has_started() {
            if matches!(self.standing, Standing::Outside | Standing::Dormant) {
                self.standing = Standing::Admitted;
            }
            self.has_run |= self.phase() == GroupPhase::Running;
        } else if self.has_run || (has_ended && self.gang.tally.count(Seat::Waiting) == 0) {
            (self.standing, self.has_run) = (Standing::Outside, true);
        }
    }
}

impl Scheduler {
    /// Brings the books up to date with all that was observed, and wakes whom that concerns.
    pub(super) fn catch_up(&mut self, turn: &Turn) {
        if std::mem::take(&mut self.is_shaken) {
            self.queues = Queues::new(&self.queue_objects);
            self.drawn.clear();
            self.amnesties.clear();
            self.reports.are_queues_stale = true;
            for books in self.gangs.values_mut() {
                (books.account, books.draw, books.open_in, books.rank, books.place) = (None, None, None, None, None);
            }
            self.touched.extend(self.gangs.keys().cloned());
        }
        while self.timers.first().is_some_and(|(at, _)| *at <= self.now) {
            self.touched.extend(self.timers.pop_first().map(|(_, key)| key));
        }
        while let Some(key) = self.touched.pop_first() {
            self.review(&key, turn);
        }
        if let Some(&widest) = std::mem::take(&mut self.happened).last() {
            let woken = self.sleepers.range_mut(..=widest).flat_map(|(_, sleepers)| std::mem::take(sleepers));
            woken.collect::<Vec<_>>().iter().for_each(|key| self.make_ready(key));
        }
    }

    fn review(&mut self, key: &Key, turn: &Turn) {
        let Some(books) = self.gangs.get_mut(key) else { return };
        books.follow_pods();
        self.leave_line(key);
        let access = self.access(key, &self.gangs[key], turn);
        let books = self.books(key);
        books.is_ours = !matches!(access, Access::NotOurs);
        match access {
            Access::Open(queue) => books.open_in = Some(queue),
            Access::Barred(wait) => self.put_to_sleep(key, wait),
            Access::NotOurs => books.wait = None,
        }
        self.time_out(key);
        self.post(key);
        self.make_ready(key);
        self.reports.note(key, self.now);

        let Books { gang, open_in, .. } = &self.gangs[key];
        let (is_gone, is_idle) =
            (gang.is_empty() && gang.group.is_none(), open_in.is_none() || !self.gangs[key].has_work());
        if is_idle {
            self.end_promise(key);
        }
        if is_idle && self.claimants.remove(key) {
            self.drop_claim(key);
            self.happened.insert(Wake::Room);
        }
        if is_gone {
            self.gangs.remove(key);
            self.sleepers.values_mut().for_each(|sleepers| drop(sleepers.take(key)));
        }
    }

    fn leave_line(&mut self, key: &Key) {
        let books = self.books(key);
        let (Some(id), rank, place) = (books.open_in.take(), books.rank.take(), books.place.take()) else { return };
        let queue = &mut self.queues[id];
        rank.map(|rank| queue.ready.remove(&rank));
        if let Some(place) = place {
            let was_first = queue.line.first() == Some(&place);
            queue.line.remove(&place);
            // The next one is the first now, which its pods should say, and in a fifo queue its turn has come.
            if let Some(next) = queue.line.first().filter(|_| was_first).cloned() {
                self.books(&next.key).rank.clone().map(|rank| self.queues[id].ready.insert(rank));
            }
        }
    }

    fn time_out(&mut self, key: &Key) {
        let (now, timeout) = (self.now, self.options.gang_timeout);
        let books = self.books(key);
        let is_bound_in_part = books.gang.has_started() && !books.has_run && books.gang.tally.assumed == 0;
        let lacks_pods =
            !books.gang.has_started() && books.wait.as_ref().is_some_and(|wait| wait.reason == Wait::FOR_PODS);
        if !books.is_ours || !books.has_work() || !(is_bound_in_part || lacks_pods) {
            return books.short_since = None;
        }
        let limit = after(*books.short_since.get_or_insert(now), timeout);
        if now < limit {
            self.timers.insert((limit, key.clone()));
        } else if lacks_pods {
            books.standing = Standing::Dormant;
        } else {
            books.short_since = None;
            self.release_short_gang(key);
        }
    }

    /// The group whose reservation this one's pods use: another that it names, or else its own.
    pub(super) fn lender(&self, key: &Key) -> Key {
        let named = self.gangs[key].draw.as_ref().filter(|((lender, queue), _)| {
            self.gangs.get(lender).and_then(|books| books.account.as_ref()).is_some_and(|(theirs, _)| theirs == queue)
        });
        named.map_or(key, |((lender, _), _)| lender).clone()
    }

    /// The part of `minResources` that its pods have yet to use.
    pub(super) fn unused_minimum(&self, key: &Key) -> Resources {
        let Books { gang, .. } = &self.gangs[key];
        let Some(group) = gang.group.as_ref().filter(|_| self.options.policy.enqueues) else { return Resources::NONE };
        let unused = group.record.min_resources.minus(&gang.tally.used).minus(&gang.tally.excused);
        let drawn = self.queues.id(&group.record.queue).and_then(|queue| self.drawn.get(&(key.clone(), queue)));
        drawn.map_or_else(|| unused.clone(), |drawn| unused.minus(drawn))
    }

    pub(super) fn reserved(&self, key: &Key) -> Resources {
        self.gangs[key].account.as_ref().map(|(_, account)| account.reserved.clone()).unwrap_or_default()
    }

    /// Enters what the gang uses and holds in its queue's totals.
    pub(super) fn post(&mut self, key: &Key) {
        let books = &self.gangs[key];
        let queue = books.gang.group.as_ref().and_then(|group| self.queues.id(&group.record.queue));
        let unused = if books.standing == Standing::Admitted { self.unused_minimum(key) } else { Resources::NONE };
        let account = queue.map(|queue| {
            let reserved =
                books.promise.as_ref().map_or_else(|| unused.clone(), |promise| unused.at_least(&promise.amount));
            let (allocated, wanted) = (books.gang.tally.used.clone(), books.gang.tally.wanted.clone());
            (queue, Account { allocated, reserved, wanted, phase: Some(books.phase()) })
        });
        let lender = books.gang.group.as_ref().and_then(|group| group.meta.annotation(DRAWS_ON_ANNOTATION));
        let lender = lender.map(|name| key.sibling(name)).filter(|lender| lender != key);
        let draw = lender.zip(queue).map(|lender| (lender, books.gang.tally.used.clone()));

        let old = std::mem::replace(&mut self.books(key).account, account.clone());
        if old != account {
            let charge = |entry: &Option<(QueueId, Account)>| {
                entry.as_ref().map(|(queue, account)| (*queue, account.allocated.plus(&account.reserved)))
            };
            let is_covered = |(queue, before): (_, Resources)| {
                charge(&account).is_some_and(|(now_in, now)| now_in == queue && before.fits_in(&now))
                    || before.is_zero()
            };
            if !charge(&old).is_none_or(is_covered) {
                self.happened.insert(Wake::Room);
            }
            old.iter().for_each(|(queue, account)| self.queues.refund(*queue, account));
            account.iter().for_each(|(queue, account)| self.queues.charge(*queue, account));
            self.reports.are_queues_stale = true;
        }
        self.hold_reservation(key, unused);
        self.post_draw(key, draw);
    }

    fn post_draw(&mut self, key: &Key, draw: Option<((Key, QueueId), Resources)>) {
        let old = std::mem::replace(&mut self.books(key).draw, draw.clone());
        if old == draw {
            return;
        }
        if let Some((lender, amount)) = &old {
            let left = self.drawn.remove(lender).unwrap_or_default().minus(amount);
            self.drawn.extend((!left.is_zero()).then(|| (lender.clone(), left)));
        }
        if let Some((lender, amount)) = draw.as_ref().filter(|(_, amount)| !amount.is_zero()) {
            *self.drawn.entry(lender.clone()).or_default() += amount;
        }
        for ((lender, _), _) in old.into_iter().chain(draw) {
            if self.gangs.contains_key(&lender) {
                self.post(&lender);
            }
        }
    }

    pub(super) fn class_of(&self, books: &Books) -> PriorityClass {
        let named =
            books.gang.group.as_ref().and_then(|group| self.classes.get(group.record.priority_class.as_deref()?));
        let class = named.or_else(|| self.classes.values().find(|class| class.is_default));
        class.copied().unwrap_or(PriorityClass { value: 0, is_default: true, may_preempt: true })
    }

    /// Whether what it holds is of no use until it gets more. Such a gang goes before those that hold nothing.
    pub(super) fn is_needy(&self, key: &Key) -> bool {
        let (books, lender) = (&self.gangs[key], self.lender(key));
        let is_executor =
            books.gang.waiting().next().is_some_and(|pod| pod.meta.label("spark-role") == Some("executor"));
        let lacks_executor = is_executor && books.gang.tally.count(Seat::Placed) <= u32::from(lender == *key);
        let is_under_way = self.gangs[&lender].gang.has_started() && self.gangs[&lender].standing == Standing::Admitted;
        books.promise.is_some()
            || (is_under_way
                && (lacks_executor
                    || (books.gang.has_started() && books.gang.is_short())
                    || self.is_within_reservation(key)))
    }

    pub(super) fn is_within_reservation(&self, key: &Key) -> bool {
        let reserved = self.reserved(&self.lender(key));
        let next = self.gangs[key].gang.waiting().next();
        !reserved.is_zero() && next.is_some_and(|pod| pod.record.requests().over_limit(&reserved).is_none())
    }

    /// Puts a gang among those to try, at the rank that it has now.
    pub(super) fn make_ready(&mut self, key: &Key) {
        let Some(books) = self.gangs.get(key) else { return };
        let (Some(id), Some(group)) = (books.open_in, books.gang.group.clone()) else { return };
        if !books.has_work() {
            if books.standing != Standing::Dormant && books.gang.tally.assumed == 0 {
                self.books(key).wait = None;
            }
            return;
        }
        let policy = &self.options.policy;
        let waiting_time = policy.waiting_time.and_then(|usual| group.record.waiting_time.or(usual));
        let place = Rank {
            can_wait: true,
            priority: Reverse(if policy.orders_by_priority { self.class_of(books).value } else { 0 }),
            due: waiting_time.map_or(Timestamp::MAX, |time| after(group.meta.created, time)),
            share: 0,
            created: group.meta.created,
            key: key.clone(),
        };
        let share = books.gang.tally.used.dominant_share(self.snapshot.allocatable());
        let share = if policy.orders_by_share { share.to_bits() } else { 0 };
        let rank = Rank { can_wait: !self.is_needy(key), share, ..place.clone() };
        let place = (!books.gang.has_started() && self.lender(key) == *key).then_some(place);
        if books.place.is_some() && books.place != place {
            self.leave_line(key);
        }

        let books = self.books(key);
        (books.open_in, books.place) = (Some(id), place.clone());
        let old = books.rank.replace(rank.clone());
        let queue = &mut self.queues[id];
        old.map(|old| queue.ready.remove(&old));
        queue.ready.insert(rank);
        queue.line.extend(place);
    }

    pub(super) fn put_to_sleep(&mut self, key: &Key, wait: Wait) {
        self.timers.extend(wait.until.map(|until| (until, key.clone())));
        if let Some(wake) = wait.wake {
            self.sleepers.entry(wake).or_default().insert(key.clone());
        }
        let books = self.books(key);
        if books.wait.as_ref() != Some(&wait) {
            books.wait = Some(wait);
            self.reports.note(key, self.now);
            self.time_out(key);
        }
    }
}

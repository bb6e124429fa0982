//! Watches in, plans carried out: the runtime's logic, without its I/O.
//!
//! **Invariant:** a write is handed out only while [`Authority::role`] says `Leading` at that very moment, and a
//! subject has at most one plan under way.

mod controller;
mod engines;
mod events;
mod executor;
mod feed;
mod feeds;
mod lanes;
mod mirror;
mod outcome;
mod planning;
mod queue;
mod report;
mod subject;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarlock_core::cache::Cache;
use oarlock_core::engine::Ticket;
use oarlock_core::object::Namespace;
use oarlock_core::selector::Selector;
use oarlock_core::view::Claims;
use oarlock_core::{Manifest, Ref, Watch};
use serde_json::Value;

pub use self::controller::Controller;
use self::controller::{PlannerController, Sort};
use self::engines::{Order, Seat};
use self::feed::Feed;
use self::feeds::Feeds;
use self::lanes::{Lanes, Work};
use self::mirror::Mirror;
use self::queue::WorkQueue;
pub use self::report::Readiness;
use self::subject::Subject;
use crate::api::{CallId, Command, Failure, Reply};
use crate::clock::{Instant, Jitter, Now};
use crate::election::{Authority, Role};
use crate::exposition::Registry;
use crate::outbox::{Open, Outbox};

/// Plans in one [`Machine::advance`], so that a long queue keeps no reply and no probe waiting.
const PLANS_AT_A_TIME: usize = 64;
/// The API server gives a write up after 34 s.
const WRITE_LIFETIME: Duration = Duration::from_secs(35);

/// The namespaces to serve: those listed and those selected, or with neither, all.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub namespaces: BTreeSet<String>,
    pub selector: Option<Selector>,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub scope: Scope,
    /// Calls in flight in the main lane.
    pub concurrency: usize,
    pub call_timeout: Duration,
    /// How long the server is asked to keep a watch open, before jitter. A hung one is replaced within twice this.
    pub watch_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            scope: Scope::default(),
            concurrency: 32,
            call_timeout: WRITE_LIFETIME,
            watch_timeout: Duration::from_secs(30),
        }
    }
}

enum Purpose {
    Feed(usize),
    Work(Work),
    Order(Order),
    /// Of the engine at this position.
    Fetch(usize, Ticket),
    Event(Manifest),
}

pub struct Machine {
    config: Config,
    controllers: Vec<PlannerController>,
    seats: Vec<Seat>,
    /// Alternates, so that under load neither planners nor engines get all the room.
    engines_go_first: bool,
    /// Behind [`oarlock_core::View::entropy`], with the number of plans so far.
    secret: ([u8; 32], u64),
    mirror: Mirror,
    feeds: Feeds,
    outbox: Outbox<Purpose>,
    jitter: Jitter,
    authority: Authority,
    role: Role,
    is_draining: bool,
    /// Until then, a write with an unknown outcome may still land.
    in_doubt_until: Instant,
    queue: WorkQueue,
    /// Subjects whose feeds were not ready.
    parked: BTreeSet<Ref>,
    subjects: BTreeMap<Ref, Subject>,
    claims: Claims,
    lanes: Lanes,
    own_metrics: Registry,
    workload_metrics: Registry,
}

impl Machine {
    /// `seed` is for jitter, and `secret` for the keys that planners make.
    pub fn new(parts: Vec<Controller>, config: Config, seed: u64, secret: [u8; 32]) -> Self {
        let (mut watches, mut controllers, mut seats) = (Vec::new(), Vec::new(), Vec::new());
        for mut part in parts {
            let own = part.watches_mut();
            let namespaces = config.scope.selector.as_ref().map(|_| Watch::of::<Namespace>());
            *own = Watch::merge(own.drain(..).chain(namespaces));
            watches.extend(own.iter().cloned());
            match part.0 {
                Sort::Planner(planner) => controllers.push(planner),
                Sort::Engine(engine) => seats.push(Seat::new(engine)),
            }
        }
        let watches = Watch::merge(watches);
        Self {
            mirror: Mirror::new(Cache::new(&watches)),
            feeds: Feeds::new(&watches, &config.scope),
            config,
            controllers,
            seats,
            engines_go_first: false,
            secret: (secret, 0),
            outbox: Outbox::new(),
            jitter: Jitter::new(seed),
            authority: Authority::default(),
            role: Role::Standby,
            is_draining: false,
            in_doubt_until: Instant::default(),
            queue: WorkQueue::default(),
            parked: BTreeSet::new(),
            subjects: BTreeMap::new(),
            claims: Claims::new(),
            lanes: Lanes::default(),
            own_metrics: Registry::default(),
            workload_metrics: Registry::default(),
        }
    }

    pub fn set_authority(&mut self, authority: &Authority, now: Now) {
        if *authority == self.authority {
            return;
        }
        // A renewal that comes after the deadline must not hide the pause: the plans under way are that old.
        self.follow_role(now);
        let old = std::mem::replace(&mut self.authority, authority.clone());
        if authority.term != old.term {
            self.change_term(now);
        } else if authority.recovered != old.recovered {
            self.recover(now);
        }
    }

    /// Another leader may have acted, so nothing that is remembered holds, and even a warm cache may be behind.
    fn change_term(&mut self, now: Now) {
        self.abandon_work(now);
        self.subjects.clear();
        self.claims.clear();
        self.parked.clear();
        self.queue = WorkQueue::default();
        self.lanes.background.clear();
        self.seats.iter_mut().for_each(Seat::vacate);
        if self.authority.term.is_some() {
            self.outbox.cancel(|_| true);
            self.feeds.list.iter_mut().for_each(|feed| feed.refresh(now.mono));
            self.wake_all();
        }
    }

    /// The server answers again, so stop waiting for what it lost and for back-offs that grew meanwhile.
    fn recover(&mut self, now: Now) {
        let recovered = self.authority.recovered;
        for open in self.outbox.cancel(|open| open.sent < recovered) {
            self.settle(open, Err(Failure::NoAnswer("it was sent during an outage".into())), now);
        }
        self.feeds.list.iter_mut().filter(|feed| feed.due != Instant::NEVER).for_each(|feed| feed.retry_now(now.mono));
        self.lanes.background_not_before = now.mono;
        self.seats.iter_mut().for_each(|seat| seat.release_held(Instant::NEVER, now));
        for (name, subject) in
            self.subjects.iter_mut().filter(|(_, subject)| subject.failures + subject.extra_failures > 0)
        {
            (subject.not_before, subject.extras_not_before) = (now.mono, now.mono);
            self.queue.push(name.clone());
        }
    }

    fn follow_role(&mut self, now: Now) {
        let role = self.authority.role(now.mono);
        if std::mem::replace(&mut self.role, role) == role {
            return;
        }
        match role {
            Role::Leading => tracing::info!(role = role.name(), "leading"),
            Role::Standby => tracing::info!(role = role.name(), "standing by"),
            Role::Paused => {
                tracing::warn!(role = role.name(), "paused: the Lease was not renewed in time, so nothing is written");
                self.abandon_work(now);
            }
        }
    }

    pub fn on_reply(&mut self, id: CallId, reply: Reply, now: Now) {
        if let Some(open) = self.outbox.close(id) {
            self.settle(open, reply, now);
        }
    }

    pub fn on_watch_event(&mut self, id: CallId, event: &Value, now: Now) {
        let Some(&Purpose::Feed(position)) = self.outbox.purpose(id) else { return };
        if let Err(failure) = self.feeds.list[position].on_event(event, &mut self.mirror) {
            for open in self.outbox.cancel(|open| matches!(open.purpose, Purpose::Feed(other) if other == position)) {
                self.settle(open, Err(failure.clone()), now);
            }
        }
    }

    fn settle(&mut self, open: Open<Purpose>, reply: Reply, now: Now) {
        self.count_call(&open.purpose, &reply);
        match open.purpose {
            Purpose::Feed(position) => {
                self.feeds.list[position].on_reply(reply, open.sent, now.mono, &mut self.mirror, &mut self.jitter);
                let parked = std::mem::take(&mut self.parked);
                self.wake(parked.into_iter().collect());
            }
            Purpose::Work(work) => self.settle_work(work, reply, now),
            Purpose::Order(order) => self.settle_order(order, reply, now),
            Purpose::Fetch(engine, ticket) => self.settle_fetch(engine, ticket, reply, now),
            Purpose::Event(event) => self.settle_event(event, reply, now),
        }
    }

    /// Does what is due. Call it after every batch of inputs, and at [`next_wake`](Self::next_wake).
    pub fn advance(&mut self, now: Now) -> Vec<Command> {
        self.follow_role(now);
        for open in self.outbox.expire(now.mono) {
            self.settle(open, Err(Failure::NoAnswer("the call timed out".into())), now);
        }
        for (position, feed) in self.feeds.list.iter_mut().enumerate().filter(|(_, feed)| feed.due <= now.mono) {
            let (call, timeout) = feed.call(self.config.call_timeout, self.config.watch_timeout, &mut self.jitter);
            self.outbox.send(call, Purpose::Feed(position), now.mono, timeout, Instant::NEVER);
        }
        self.wake_readers_of_changes(now);
        self.seats.iter_mut().for_each(|seat| seat.release_held(now.mono, now));
        let due = self.queue.take_due(now.mono);
        self.wake(due);
        if self.role == Role::Leading {
            self.send_main(now);
            self.engines_go_first ^= true;
            if self.engines_go_first {
                self.step_engines(now);
            }
            for _ in 0..PLANS_AT_A_TIME {
                let Some(subject) = self.can_plan().then(|| self.queue.pop()).flatten() else { break };
                self.plan(&subject, now);
                self.send_main(now);
            }
            if !self.engines_go_first {
                self.step_engines(now);
            }
            self.send_background(now);
        }
        self.outbox.take_commands()
    }

    /// Planning waits for room in the main lane, so that a plan is fresh when it is sent.
    fn can_plan(&self) -> bool {
        self.role == Role::Leading && !self.is_draining && self.main_has_room()
    }

    pub fn next_wake(&self) -> Instant {
        if self.queue.len() > 0 && self.can_plan() {
            return Instant::default();
        }
        let leading = (self.role == Role::Leading).then(|| self.authority.until.min(self.background_due()));
        let feeds = self.feeds.list.iter().map(|feed| feed.due);
        feeds
            .chain(leading)
            .chain([self.engines_due()])
            .fold(self.outbox.next_deadline().min(self.queue.next_timer()), Instant::min)
    }

    /// Starts no more plans. Those under way are finished.
    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    pub fn is_drained(&self) -> bool {
        self.is_draining
            && self.lanes.main.is_empty()
            && self.outbox.purposes().all(|purpose| matches!(purpose, Purpose::Feed(_) | Purpose::Fetch(..)))
    }

    /// Whether a write could still land. If so the Lease should run out, not be released.
    pub fn has_write_in_doubt(&self, now: Instant) -> bool {
        now < self.in_doubt_until
            || self.outbox.purposes().any(|purpose| matches!(purpose, Purpose::Work(_) | Purpose::Order(_)))
    }

    /// Whether every feed is watching, and no plan is waiting or under way.
    pub fn is_idle(&self) -> bool {
        let is_watching = self.feeds.list.iter().all(Feed::is_watching);
        is_watching
            && self.queue.len() == 0
            && self.seats.iter().all(Seat::is_idle)
            && self.subjects.values().all(|subject| subject.run.is_none() && subject.extras.is_empty())
    }

    /// Plans for every subject again. In a settled cluster, that writes nothing.
    pub fn wake_all(&mut self) {
        let subjects = self.controllers.iter().flat_map(|controller| {
            self.mirror
                .cache
                .all(controller.kind)
                .map(|stored| Ref { kind: controller.kind, key: stored.meta().key.clone() })
        });
        self.wake(subjects.collect());
        self.seats.iter_mut().for_each(Seat::wake);
    }
}

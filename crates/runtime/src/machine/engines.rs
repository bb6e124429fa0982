//! Feeds engines, carries their orders out, and builds them anew for each term.
//!
//! **Invariant:** a new engine starts only on fresh lists, and with no order of the last one under way.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use oarlock_core::engine::{Orders, Settled, Ticket, Turn};
use oarlock_core::metric::Sample;
use oarlock_core::view::Outcomes;
use oarlock_core::{Ref, Refusal, Request, View};
use serde_json::Value;

use super::controller::{AnyEngine, EngineController, panic_message};
use super::lanes::{Chore, Lane};
use super::outcome::{Action, Outcome, Step};
use super::planning::LONGEST_SLEEP;
use super::subject::{refused_until, retry_wait};
use super::{Machine, Purpose, WRITE_LIFETIME, events};
use crate::api::{Call, Failure, Reply};
use crate::clock::{Instant, Now};

/// Long enough for the watches to show what the fallen engine did.
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(10);

/// A request of an engine.
pub struct Order {
    engine: usize,
    ticket: Ticket,
    pub lane: Lane,
    pub step: Step,
    /// This is the read that follows a conflict.
    is_correction: bool,
}

pub(super) struct Seat {
    pub controller: EngineController,
    engine: Option<Box<dyn AnyEngine>>,
    /// When to step, or without an engine, the earliest time to build one.
    due: Instant,
    open_tickets: usize,
    /// Failures that the engine hears of after their back-off.
    held: BTreeMap<(Instant, Ticket), Settled>,
    /// For each target whose last request failed: how many in a row, and the refusal if it was one.
    setbacks: BTreeMap<Ref, (u32, Option<Refusal>)>,
    pub panic: Option<String>,
}

impl Seat {
    pub fn new(controller: EngineController) -> Self {
        Self {
            controller,
            engine: None,
            due: Instant::default(),
            open_tickets: 0,
            held: BTreeMap::new(),
            setbacks: BTreeMap::new(),
            panic: None,
        }
    }

    /// Its orders must have been abandoned.
    pub fn vacate(&mut self) {
        *self = Self::new(self.controller.clone());
    }

    pub fn is_idle(&self) -> bool {
        self.engine.is_some() && self.open_tickets == 0 && self.due != Instant::default()
    }

    pub fn wake(&mut self) {
        if self.engine.is_some() {
            self.due = Instant::default();
        }
    }

    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.setbacks.values().filter_map(|(_, refusal)| refusal.as_ref())
    }

    pub fn gauges(&self, view: &View) -> Vec<Sample> {
        let gauges = |engine| catch_unwind(AssertUnwindSafe(|| AnyEngine::gauges(engine, view))).ok();
        self.engine.as_deref().and_then(gauges).unwrap_or_default()
    }

    /// A panic can leave the engine's state half changed, so it is thrown away.
    fn guarded<T>(&mut self, now: Instant, call: impl FnOnce(&mut dyn AnyEngine) -> T) -> Option<T> {
        let engine = self.engine.as_deref_mut()?;
        let panic = match catch_unwind(AssertUnwindSafe(|| call(engine))) {
            Ok(result) => return Some(result),
            Err(panic) => panic_message(&*panic),
        };
        tracing::error!(engine = self.controller.name, "{panic}; starting it anew");
        (self.engine, self.panic, self.due) = (None, Some(panic), now + PAUSE_AFTER_PANIC);
        None
    }

    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Now) {
        self.open_tickets -= 1;
        self.guarded(now.mono, |engine| engine.settle(ticket, outcome, now.wall));
        self.wake();
    }

    /// Tells the engine of the failures whose back-off ends by `until`.
    pub fn release_held(&mut self, until: Instant, now: Now) {
        while let Some(held) = self.held.first_entry().filter(|held| held.key().0 <= until) {
            let ((_, ticket), outcome) = held.remove_entry();
            self.settle(ticket, outcome, now);
        }
    }
}

impl Machine {
    pub(super) fn show_engines(&mut self, changed: &Ref, now: Now) {
        let object = self.mirror.cache.get(changed.kind, &changed.key);
        for seat in self.seats.iter_mut().filter(|seat| seat.controller.watches_kind(changed.kind)) {
            if object.is_none() {
                seat.setbacks.remove(changed);
            }
            seat.guarded(now.mono, |engine| engine.observe(changed, object));
            seat.wake();
        }
    }

    fn step_due(&self, seat: &Seat) -> Instant {
        let is_ready =
            self.feeds.can_serve(&seat.controller.watches, "") && (seat.engine.is_some() || seat.open_tickets == 0);
        if is_ready && self.can_plan() { seat.due } else { Instant::NEVER }
    }

    pub(super) fn engines_due(&self) -> Instant {
        let held = self.seats.iter().filter_map(|seat| seat.held.first_key_value()).map(|((at, _), _)| *at);
        self.seats.iter().map(|seat| self.step_due(seat)).chain(held).min().unwrap_or(Instant::NEVER)
    }

    pub(super) fn step_engines(&mut self, now: Now) {
        for position in 0..self.seats.len() {
            if self.step_due(&self.seats[position]) <= now.mono
                && let Some(orders) = self.step_engine(position, now)
            {
                self.carry_out(position, orders, now);
            }
        }
        self.send_main(now);
    }

    fn step_engine(&mut self, position: usize, now: Now) -> Option<Orders> {
        let room = self.main_room();
        let (seat, cache) = (&mut self.seats[position], &self.mirror.cache);
        if seat.engine.is_none() {
            seat.engine = Some(seat.controller.build());
            for kind in seat.controller.watches.iter().map(|watch| watch.kind).collect::<Vec<_>>() {
                for stored in cache.all(kind) {
                    let target = Ref { kind, key: stored.meta().key.clone() };
                    seat.guarded(now.mono, |engine| engine.observe(&target, Some(stored)))?;
                }
            }
        }
        let outcomes = Outcomes::default();
        let view = View::new(now.wall, cache, &outcomes, &self.claims);
        let serves = |namespace: &str| self.config.scope.covers(namespace, &view);
        let orders = seat.guarded(now.mono, |engine| engine.step(&Turn { view: &view, serves: &serves, room }))?;
        let wait = |at: jiff::Timestamp| Duration::try_from(at.duration_since(now.wall)).unwrap_or_default();
        seat.due = orders.wake_at.map_or(Instant::NEVER, |at| now.mono + wait(at).min(LONGEST_SLEEP));
        seat.panic = None;
        Some(orders)
    }

    fn carry_out(&mut self, engine: usize, orders: Orders, now: Now) {
        let Orders { requests, extras, fetches, events, samples, .. } = orders;
        self.seats[engine].open_tickets += requests.len() + extras.len() + fetches.len();
        let order = |ticket, lane, request: &Request| Order {
            engine,
            ticket,
            lane,
            step: Step::of(request),
            is_correction: false,
        };
        for (ticket, request) in requests {
            self.lanes.main.push_back((Purpose::Order(order(ticket, Lane::Main, &request)), request));
        }
        for (ticket, request) in extras {
            let chore = Chore::Order(Box::new((order(ticket, Lane::Background, &request), request)));
            if !self.lanes.add_chore(chore) {
                let full = Settled::Failed { why: "the background lane is full".into(), is_in_doubt: false };
                self.seats[engine].held.insert((now.mono + super::executor::RETRY_IF_LANE_IS_FULL, ticket), full);
            }
        }
        for (ticket, fetch) in fetches {
            let timeout = fetch.timeout;
            self.outbox.send(Call::Fetch(fetch), Purpose::Fetch(engine, ticket), now.mono, timeout, Instant::NEVER);
        }
        for (object, uid, event) in events {
            tracing::debug!(subject = %object, reason = event.reason, "{}", event.message.escape_debug());
            let source = self.seats[engine].controller.event_source;
            let manifest = events::manifest(&event, &object, &uid, source, self.jitter.id(), now.wall);
            self.lanes.add_chore(Chore::Event(manifest));
        }
        self.workload_metrics.extend(samples);
    }

    pub(super) fn settle_fetch(&mut self, engine: usize, ticket: Ticket, reply: Reply, now: Now) {
        let outcome = match reply {
            Ok(answer) => Settled::Done(answer),
            Err(Failure::NoAnswer(why)) => Settled::Failed { why, is_in_doubt: false },
            Err(failure) => Settled::Failed { why: failure.to_string(), is_in_doubt: false },
        };
        self.seats[engine].settle(ticket, outcome, now);
    }

    pub(super) fn settle_order(&mut self, mut order: Order, reply: Reply, now: Now) {
        let (target, verb) = (order.step.target.clone(), order.step.verb);
        let seat = &mut self.seats[order.engine];
        let (earlier, was_refused) =
            seat.setbacks.get(&target).map_or((0, false), |(count, it)| (*count, it.is_some()));
        let in_a_row = earlier.saturating_add(1);
        let object = match Outcome::of(&order.step, reply) {
            Outcome::Written(object) | Outcome::Read(Some(object)) => object,
            Outcome::Accepted | Outcome::Read(None) => Value::Null,
            Outcome::ReadNext(_) => {
                (order.step.action, order.is_correction) = (Action::Get, true);
                return self.lanes.main.push_front((Purpose::Order(order), Request::get(target)));
            }
            Outcome::Refused { code, message } => {
                let retry_at = refused_until(in_a_row, now.wall, &mut self.jitter);
                let refusal = Refusal { target: target.clone(), verb, attempt: String::new(), code, message, retry_at };
                if !was_refused {
                    tracing::warn!(engine = seat.controller.name, code, "{}", refusal.to_string().escape_debug());
                }
                seat.setbacks.insert(target, (in_a_row, Some(refusal.clone())));
                return seat.settle(order.ticket, Settled::Refused(refusal), now);
            }
            Outcome::Failed(failure) => {
                tracing::warn!(engine = seat.controller.name, %failure, "cannot {verb} {target}");
                let is_in_doubt = order.step.is_write() && failure.may_have_committed();
                if is_in_doubt {
                    self.in_doubt_until = now.mono + WRITE_LIFETIME;
                }
                let due = now.mono + retry_wait(in_a_row, failure.retry_after(), &mut self.jitter);
                seat.setbacks.insert(target, (in_a_row, None));
                seat.held.insert((due, order.ticket), Settled::Failed { why: failure.to_string(), is_in_doubt });
                return;
            }
        };
        seat.setbacks.remove(&target);
        if let Some(feed) = self.feeds.covering(target.kind, &target.key.namespace).filter(|_| !object.is_null()) {
            feed.remember(&object, &mut self.mirror);
        }
        self.wake_readers_of_changes(now);
        let outcome = if order.is_correction { Settled::Stale(object) } else { Settled::Done(object) };
        self.seats[order.engine].settle(order.ticket, outcome, now);
    }
}

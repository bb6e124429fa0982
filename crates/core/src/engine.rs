//! The contract for work that no single object decides, such as scheduling.
//!
//! **Invariant:** an engine's state follows from what it was told. It has no client, clock or randomness, and the
//! runtime builds a new one from the cache for each term, so it must be able to lose everything at any moment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::cache::Stored;
use crate::kind::Ref;
use crate::metric::Sample;
use crate::object::Uid;
use crate::plan::{Event, Request};
use crate::planner::Watch;
use crate::view::{Refusal, View};

/// A deterministic machine with state: changes in, orders out.
pub trait Engine: Send + 'static {
    /// Its name on `/readyz` and in metrics.
    const NAME: &'static str;
    /// The `source.component` of its events.
    const EVENT_SOURCE: &'static str;

    /// It starts once each of these has been listed, or is optional and lacking.
    fn watches(&self) -> Vec<Watch>;

    /// An object of a watched kind is new, has changed or, with `None`, is gone. Changes can be merged, so the
    /// next object of one name may have another uid. A new version alone is no change: a write that needs the
    /// version takes it from [`Turn::view`].
    fn observe(&mut self, target: &Ref, object: Option<&Arc<dyn Stored>>);

    /// Runs after `observe` or `settle`, and at the wake-up that the last step asked for.
    fn step(&mut self, turn: &Turn) -> Orders;

    /// Called once for each ticket. What the reply put in the cache has been observed by then.
    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Timestamp);

    fn gauges(&self, _view: &View) -> Vec<Sample> {
        Vec::new()
    }
}

pub struct Turn<'a> {
    /// The time and the cache. Unlike a planner's reads, these wake nobody.
    pub view: &'a View<'a>,
    /// Whether the operator serves a namespace. An engine observes others too.
    pub serves: &'a dyn Fn(&str) -> bool,
    /// How many requests could go out at once. More than these wait their turn, and planners wait behind them.
    pub room: usize,
}

/// The engine's own name for an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// What each of an engine's open orders is for.
pub struct Tickets<P> {
    issued: u64,
    open: BTreeMap<Ticket, P>,
}

impl<P> Default for Tickets<P> {
    fn default() -> Self {
        Self { issued: 0, open: BTreeMap::new() }
    }
}

impl<P> Tickets<P> {
    pub fn issue(&mut self, purpose: P) -> Ticket {
        self.issued += 1;
        self.open.insert(Ticket(self.issued), purpose);
        Ticket(self.issued)
    }

    pub fn redeem(&mut self, ticket: Ticket) -> Option<P> {
        self.open.remove(&ticket)
    }
}

/// A question for something other than the API server. The binary knows how to put it.
#[derive(Clone, Debug, PartialEq)]
pub struct Fetch {
    pub source: &'static str,
    pub question: Value,
    pub timeout: Duration,
}

#[derive(Debug, Default)]
pub struct Orders {
    /// They go out together, in no fixed order.
    pub requests: Vec<(Ticket, Request)>,
    /// Requests for the lane of lower priority. They can wait there for long.
    pub extras: Vec<(Ticket, Request)>,
    pub fetches: Vec<(Ticket, Fetch)>,
    pub events: Vec<(Ref, Uid, Event)>,
    pub samples: Vec<Sample>,
    /// Replaces the last one. A time that has come asks for another step as soon as there is room.
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Settled {
    /// With the object that was written or read, or what a fetch found. `Null` if there is none. A bind, an
    /// eviction and a delete bring no object, so only the watch shows their effect.
    Done(Value),
    /// The target is gone, has changed, or exists already. With what the server has now, or `Null`.
    Stale(Value),
    Refused(Refusal),
    /// For a request this comes only after a back-off, so it may be sent again at once.
    Failed {
        why: String,
        /// The server may have carried the write out, or may yet.
        is_in_doubt: bool,
    },
}

//! What can go wrong, and for which requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use super::Request;

/// A request that was delayed or stalled still reaches the server if its sender has given up, as one in
/// the server's own queue would.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Requests reach the server this much later.
    Delay(Duration),
    /// Requests, and the events of open watches, are held until the fault is lifted.
    Stall,
    /// Requests are never passed on or answered, and open watches fall silent. Lifting it helps only new ones.
    BlackHole,
    /// 429 with `Retry-After` and a plain-text body, as from priority and fairness.
    TooManyRequests { retry_after_seconds: u32 },
    /// 500, and the request does not reach the server.
    ServerError,
    /// A write reaches the server, and is answered 504.
    CommitThenTimeout,
    /// A write reaches the server, and its connection closes without an answer.
    CommitThenCut,
    /// Connections close before their request reaches the server, and so do open watches.
    Cut,
    /// Events of watches come this much later, until the fault is lifted.
    LagWatch(Duration),
    /// Watches stay open, and say nothing ever again.
    HangWatch,
    /// Watches end with 410, as an `ERROR` event under status 200.
    Gone,
}

impl Fault {
    pub fn on(self, matcher: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Rule {
        Rule::from(self).on(matcher)
    }

    pub fn times(self, count: usize) -> Rule {
        Rule::from(self).times(count)
    }

    fn can_hit(self, request: &Request, moment: Moment) -> bool {
        match self {
            Self::Stall | Self::BlackHole | Self::Cut => true,
            Self::LagWatch(_) | Self::HangWatch | Self::Gone => request.is_watch(),
            Self::CommitThenTimeout | Self::CommitThenCut => request.is_write(),
            Self::Delay(_) | Self::TooManyRequests { .. } | Self::ServerError => moment == Moment::Arrival,
        }
    }

    /// Whether a later fault can hit the same request too.
    fn only_slows(self) -> bool {
        matches!(self, Self::Delay(_) | Self::Stall | Self::LagWatch(_))
    }
}

/// A fault, limited to some requests.
pub struct Rule {
    fault: Fault,
    matcher: Box<dyn Fn(&Request) -> bool + Send + Sync>,
    limit: usize,
}

impl Rule {
    pub fn on(self, matcher: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        Self { matcher: Box::new(matcher), ..self }
    }

    /// Only the first `count` requests or open watches that match.
    pub fn times(self, count: usize) -> Self {
        Self { limit: count, ..self }
    }
}

impl From<Fault> for Rule {
    fn from(fault: Fault) -> Self {
        Self { fault, matcher: Box::new(|_| true), limit: usize::MAX }
    }
}

/// A fault in force. Dropping this does not lift it.
#[derive(Clone)]
pub struct Injected(Arc<Active>);

struct Active {
    rule: Rule,
    hits: AtomicUsize,
    lifted: watch::Sender<bool>,
}

impl Injected {
    pub fn lift(&self) {
        self.0.lifted.send_replace(true);
    }

    /// How many requests and open watches it has hit.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    pub(super) fn fault(&self) -> Fault {
        self.0.rule.fault
    }

    pub(super) async fn lifted(&self) {
        let _ = self.0.lifted.subscribe().wait_for(|lifted| *lifted).await;
    }

    fn hit(&self, request: &Request, moment: Moment) -> bool {
        let Active { rule, hits, lifted } = &*self.0;
        let count = |hits| (hits < rule.limit).then_some(hits + 1);
        !*lifted.borrow()
            && rule.fault.can_hit(request, moment)
            && (rule.matcher)(request)
            && hits.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count).is_ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moment {
    Arrival,
    Streaming,
}

/// Every fault ever injected, oldest first.
#[derive(Default)]
pub(super) struct Rules(watch::Sender<Vec<Injected>>);

impl Rules {
    pub fn add(&self, rule: Rule) -> Injected {
        let injected =
            Injected(Arc::new(Active { rule, hits: AtomicUsize::new(0), lifted: watch::Sender::new(false) }));
        self.0.send_modify(|rules| rules.push(injected.clone()));
        injected
    }

    pub fn arrive(&self, request: Request) -> Exposure {
        let mut exposure = Exposure { request, hit_by: Vec::new(), rules: self.0.subscribe(), seen: 0 };
        exposure.meet_new_rules(Moment::Arrival);
        exposure
    }
}

/// One request, and the faults that have hit it. It meets each rule once.
pub(super) struct Exposure {
    pub request: Request,
    pub hit_by: Vec<Injected>,
    rules: watch::Receiver<Vec<Injected>>,
    seen: usize,
}

impl Exposure {
    /// The fault that decides how the request ends, if any.
    pub fn fate(&self) -> Option<Fault> {
        self.hit_by.last().map(Injected::fault).filter(|fault| !fault.only_slows())
    }

    pub fn meet_new_rules(&mut self, moment: Moment) {
        let new = self.rules.borrow_and_update()[self.seen..].to_vec();
        self.seen += new.len();
        for rule in new {
            if self.fate().is_none() && rule.hit(&self.request, moment) {
                self.hit_by.push(rule);
            }
        }
    }

    pub async fn rule_added(&mut self) {
        if self.rules.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

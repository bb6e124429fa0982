//! Keeps every account up to date, in rounds.
//!
//! A round asks Prometheus once for all accounts, and once more if some are behind. Then each account gets its turn,
//! spread over the round. A turn starts from what is stored and ends in one conditional write.

mod groups;
mod pods;
mod queues;
mod sources;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oarlock_core::cache::{Stored, typed};
use oarlock_core::engine::{Engine, Orders, Settled, Ticket, Tickets, Turn};
use oarlock_core::gang::{PodGroup, Queue};
use oarlock_core::metric::Sample;
use oarlock_core::pod::Pod;
use oarlock_core::time::after;
use oarlock_core::{
    Event, Key, Object, Record, Ref, Request, SignedDuration, Timestamp, Uid, View, Watch, kind, names,
};

use self::pods::Pods;
use self::sources::{Question, Sources};
use crate::carbon::Provider;
use crate::group::{self, LabelGroup};
use crate::model::Model;
use crate::prometheus;
use crate::workload::{self, Accounted, EnergyLedger};

#[derive(Clone)]
pub struct Options {
    pub interval: SignedDuration,
    /// The name of the series of Kepler before 0.10.
    pub old_metric: String,
    /// Estimates in place of Prometheus.
    pub model: Option<Model>,
    /// Whether there is a Prometheus that may remember a new group's totals.
    pub reloads: bool,
    /// Grams a joule, until a provider has answered.
    pub intensity: f64,
    pub provider: Option<Provider>,
    pub workloads: Vec<Accounted>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interval: SignedDuration::from_secs(15),
            old_metric: prometheus::OLD_METRIC.to_owned(),
            model: None,
            reloads: true,
            intensity: 0.000_115_833_333_333_3,
            provider: None,
            workloads: Vec::new(),
        }
    }
}

enum Purpose {
    Question(Question),
    Write(Ref, Uid),
}

pub struct Meter {
    options: Options,
    tickets: Tickets<Purpose>,
    orders: Orders,
    sources: Sources,
    pods: Pods,
    groups: BTreeMap<Key, Arc<Object<LabelGroup>>>,
    ledgers: BTreeMap<Key, Arc<Object<EnergyLedger>>>,
    queues: BTreeSet<Key>,
    /// The first step of this term.
    started: Option<Timestamp>,
    next_round: Timestamp,
    /// The accounts whose turn in this round is still to come.
    turns: BTreeSet<(Timestamp, Ref)>,
    /// Whether the round waits for Prometheus before it hands out turns.
    is_asking: bool,
    writing: BTreeSet<Ref>,
    /// Those whose last write was refused. Only the first refusal in a row makes an event.
    refused: BTreeSet<Ref>,
}

impl Meter {
    pub fn new(options: Options) -> Self {
        Self {
            sources: Sources::new(&options),
            options,
            tickets: Tickets::default(),
            orders: Orders::default(),
            pods: Pods::default(),
            groups: BTreeMap::new(),
            ledgers: BTreeMap::new(),
            queues: BTreeSet::new(),
            started: None,
            next_round: Timestamp::MIN,
            turns: BTreeSet::new(),
            is_asking: false,
            writing: BTreeSet::new(),
            refused: BTreeSet::new(),
        }
    }

    fn write(&mut self, about: &Uid, request: Request) {
        if self.writing.insert(request.target.clone()) {
            let ticket = self.tickets.issue(Purpose::Write(request.target.clone(), about.clone()));
            self.orders.extras.push((ticket, request));
        }
    }

    fn start_round(&mut self, turn: &Turn) {
        let now = turn.view.now;
        self.next_round = after(now, self.options.interval);
        let has_accounts = !self.groups.is_empty() || !self.options.workloads.is_empty();
        self.pods.index(has_accounts, &self.options.workloads, now);
        self.open_ledgers(turn);
        self.ask_prometheus(turn);
        self.is_asking = true;
    }

    fn hand_out_turns(&mut self, turn: &Turn) {
        let groups = self.groups.keys().map(|key| (group::KIND, key));
        let ledgers = self.ledgers.keys().map(|key| (workload::KIND, key));
        let accounts = groups.chain(ledgers).filter(|(_, key)| (turn.serves)(&key.namespace));
        let spread = self.options.interval.as_millis() as u64 * 2 / 3;
        for (kind, key) in accounts.chain(self.queues.iter().map(|key| (Queue::KIND, key))) {
            let hash = u64::from_str_radix(&names::digest(&[&key.namespace, &key.name])[..8], 16).unwrap_or(0);
            let delay = SignedDuration::from_millis((hash % spread.max(1)) as i64);
            self.turns.insert((after(turn.view.now, delay), Ref { kind, key: key.clone() }));
        }
    }

    fn take_turn(&mut self, account: &Ref, turn: &Turn) {
        match account.kind {
            _ if self.writing.contains(account) => {}
            kind if kind == group::KIND => self.count_group(&account.key, turn.view),
            kind if kind == workload::KIND => self.count_workload(&account.key, turn.view),
            _ => self.count_queue(&account.key, turn),
        }
    }
}

fn keep<R: Record>(all: &mut BTreeMap<Key, Arc<Object<R>>>, key: &Key, object: Option<&Arc<dyn Stored>>) {
    match object.and_then(typed) {
        Some(object) => all.insert(key.clone(), object),
        None => all.remove(key),
    };
}

impl Engine for Meter {
    const NAME: &'static str = "energy";
    const EVENT_SOURCE: &'static str = "energy-controller";

    fn watches(&self) -> Vec<Watch> {
        let mut watches = vec![Watch::of::<Pod>(), Watch::of::<LabelGroup>()];
        if !self.options.workloads.is_empty() {
            watches.extend([
                Watch::of::<EnergyLedger>(),
                Watch::of::<PodGroup>().optional(),
                Watch::of::<Queue>().optional(),
            ]);
            watches.extend(self.options.workloads.iter().map(|kind| kind.watch.clone()));
        }
        watches
    }

    fn observe(&mut self, Ref { kind, key }: &Ref, object: Option<&Arc<dyn Stored>>) {
        match *kind {
            kind if kind == kind::POD => self.pods.observe(key, object.and_then(typed)),
            kind if kind == PodGroup::KIND => self.pods.observe_group(key, object.and_then(typed)),
            kind if kind == group::KIND => keep(&mut self.groups, key, object),
            kind if kind == workload::KIND => keep(&mut self.ledgers, key, object),
            kind if kind == Queue::KIND && object.is_some() => drop(self.queues.insert(key.clone())),
            kind if kind == Queue::KIND => drop(self.queues.remove(key)),
            _ => {}
        }
    }

    fn step(&mut self, turn: &Turn) -> Orders {
        let now = turn.view.now;
        self.started.get_or_insert(now);
        self.pods.note_departures(now);
        self.ask_for_intensity(now);
        if self.next_round <= now && !self.is_asking && self.turns.is_empty() {
            self.start_round(turn);
        }
        if self.is_asking && self.sources.has_answers() {
            self.is_asking = false;
            self.hand_out_turns(turn);
        }
        while self.turns.first().is_some_and(|(due, _)| *due <= now) {
            self.turns.pop_first().inspect(|(_, account)| self.take_turn(account, turn));
        }
        let next = self.turns.first().map(|(due, _)| *due).or((!self.is_asking).then_some(self.next_round));
        self.orders.wake_at = next.into_iter().chain(self.sources.intensity_due).min();
        std::mem::take(&mut self.orders)
    }

    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Timestamp) {
        match self.tickets.redeem(ticket) {
            Some(Purpose::Question(question)) => self.take_answer(question, outcome, now),
            Some(Purpose::Write(target, uid)) => {
                self.writing.remove(&target);
                let complaint = match outcome {
                    Settled::Refused(refusal) => Some(refusal.to_string()),
                    Settled::Done(stored) if target.kind == group::KIND && stored["status"]["conditions"].is_null() => {
                        Some("SusQL's CRD drops Oarlock's ledger: run `oarlock crds | kubectl apply -f -`".to_owned())
                    }
                    _ => None,
                };
                match complaint {
                    Some(why) if self.refused.insert(target.clone()) => {
                        self.orders.events.push((target, uid, Event::warning("CannotStoreTotals", why)));
                    }
                    Some(_) => {}
                    None => drop(self.refused.remove(&target)),
                }
            }
            None => {}
        }
    }

    fn gauges(&self, view: &View) -> Vec<Sample> {
        let mut samples = group::gauges(self.groups.values().map(|group| &**group));
        samples.extend(
            self.queues.iter().filter_map(|key| view.get::<Queue>(key)).flat_map(|it| queues::gauges(&it.meta)),
        );
        samples
    }
}

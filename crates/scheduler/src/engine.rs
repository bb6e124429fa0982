//! The scheduler as one deterministic machine. It has no cycle: a change wakes only the gangs that it can help.
//!
//! **Invariant:** a step gives nodes to all of a gang's minimum or to none of it, within every capability and every
//! node's room, given all that the engine has observed or ordered.
//!
//! Of Spark it knows only that executors carry the label `spark-role=executor`.

mod attempt;
mod binding;
mod books;
mod eviction;
mod metrics;
mod observe;
mod queue_report;
mod report;
mod room;
mod round;
mod wait;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use oarlock_core::cache::Stored;
use oarlock_core::deployment::{Deployment, Lookout};
use oarlock_core::engine::{Engine, Orders, Settled, Ticket, Tickets, Turn};
use oarlock_core::gang::{PodGroup, Queue};
use oarlock_core::metric::Sample;
use oarlock_core::pod::Pod;
use oarlock_core::priority::PriorityClass;
use oarlock_core::resources::Resources;
use oarlock_core::selector::Selector;
use oarlock_core::{Key, Meta, Object, Ref, SignedDuration, Timestamp, View, Watch};

use self::binding::Batch;
use self::books::Books;
use self::report::Reports;
use self::wait::Wake;
use crate::config::Policy;
use crate::placement::{self, PodRef, Snapshot};
use crate::queues::{QueueId, Queues};
use crate::records::{DisruptionBudget, ResourceQuota};

#[derive(Clone, Debug)]
pub struct Options {
    pub policy: Policy,
    /// Pods go only to these nodes.
    pub nodes: Option<Selector>,
    /// Where a live Volcano scheduler is looked for.
    pub lookout: Lookout,
    /// How long a gang may stay short of pods: bound in part, or holding a reservation that no pods come for.
    pub gang_timeout: SignedDuration,
    /// How long room is kept for the head of a line before others may pass once. It doubles each time.
    pub patience: SignedDuration,
    /// Whether some other part plans when groups with `start-within` start.
    pub awaits_start_plans: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            nodes: None,
            lookout: Lookout::default(),
            gang_timeout: SignedDuration::from_mins(5),
            patience: SignedDuration::from_mins(10),
            awaits_start_plans: false,
        }
    }
}

enum Purpose {
    Bind { gang: Key, pod: PodRef },
    Prepare { batch: u64 },
    Evict { gang: Key, pod: PodRef },
    Report { gang: Option<Key>, target: Ref },
}

pub struct Scheduler {
    options: Options,
    now: Timestamp,
    snapshot: Snapshot,
    pods: HashMap<Key, PodRef>,
    gangs: BTreeMap<Key, Books>,
    /// What the pods of other groups use of a group's reservation, if they are in the queue given.
    drawn: BTreeMap<(Key, QueueId), Resources>,
    queue_objects: BTreeMap<Arc<str>, Arc<Object<Queue>>>,
    queues: Queues,
    classes: BTreeMap<Arc<str>, PriorityClass>,
    budgets: BTreeMap<Key, Arc<Object<DisruptionBudget>>>,
    quotas: BTreeMap<Key, Arc<Object<ResourceQuota>>>,
    /// Live Volcano schedulers, each with whether it has been told of us.
    rivals: BTreeMap<Key, (Meta, bool)>,

    /// Something has changed that bears on every gang.
    is_shaken: bool,
    touched: BTreeSet<Key>,
    /// What has happened since the last step, and who waits for it.
    happened: BTreeSet<Wake>,
    sleepers: BTreeMap<Wake, BTreeSet<Key>>,
    timers: BTreeSet<(Timestamp, Key)>,
    /// The gangs that room is kept for.
    claimants: BTreeSet<Key>,
    /// Queues in which no room is kept until everybody has had one try.
    amnesties: BTreeSet<QueueId>,
    batches: BTreeMap<u64, Batch>,
    /// Pods that somebody else has bound, which can only be a former leader.
    surprises: Vec<(Key, PodRef)>,
    reports: Reports,
    tickets: Tickets<Purpose>,
    orders: Orders,
}

impl Scheduler {
    pub fn new(options: Options) -> Self {
        let mut snapshot = Snapshot::new(options.policy.scores.clone());
        snapshot.serve_only(options.nodes.clone());
        Self {
            options,
            now: Timestamp::UNIX_EPOCH,
            snapshot,
            pods: HashMap::new(),
            gangs: BTreeMap::new(),
            drawn: BTreeMap::new(),
            queue_objects: BTreeMap::new(),
            queues: Queues::new(&BTreeMap::new()),
            classes: BTreeMap::new(),
            budgets: BTreeMap::new(),
            quotas: BTreeMap::new(),
            rivals: BTreeMap::new(),
            is_shaken: true,
            touched: BTreeSet::new(),
            happened: BTreeSet::new(),
            sleepers: BTreeMap::new(),
            timers: BTreeSet::new(),
            claimants: BTreeSet::new(),
            amnesties: BTreeSet::new(),
            batches: BTreeMap::new(),
            surprises: Vec::new(),
            reports: Reports::default(),
            tickets: Tickets::default(),
            orders: Orders::default(),
        }
    }

    fn books(&mut self, gang: &Key) -> &mut Books {
        self.gangs.entry(gang.clone()).or_default()
    }

    fn wake_at(&self) -> Option<Timestamp> {
        if self.queues.next().is_some() || !self.touched.is_empty() || !self.happened.is_empty() {
            return Some(self.now);
        }
        self.timers.first().map(|(at, _)| *at).into_iter().chain(self.reports.next_due()).min()
    }
}

impl Engine for Scheduler {
    const NAME: &'static str = "Scheduler";
    const EVENT_SOURCE: &'static str = "oarlock-scheduler";

    fn watches(&self) -> Vec<Watch> {
        let policy = &self.options.policy;
        let mut watches = placement::watches();
        watches.extend([Watch::of::<Pod>().everywhere(), Watch::of::<PodGroup>().everywhere()]);
        watches.extend([Watch::of::<Queue>(), Watch::of::<PriorityClass>()]);
        watches.extend((policy.preempts || policy.reclaims).then(Watch::of::<DisruptionBudget>));
        watches.extend(policy.heeds_resource_quotas.then(Watch::of::<ResourceQuota>));
        let (label, value) = observe::VOLCANO_LABEL;
        let rivals = Watch::of::<Deployment>().labelled(label, value).everywhere();
        watches.extend((self.options.lookout != Lookout::Nowhere).then_some(rivals));
        watches
    }

    fn observe(&mut self, target: &Ref, object: Option<&Arc<dyn Stored>>) {
        self.take_in(target, object);
    }

    fn step(&mut self, turn: &Turn) -> Orders {
        self.now = turn.view.now;
        self.catch_up(turn);
        self.repair_overshoot();
        self.run_round(turn);
        self.send_batches(turn.view);
        self.report(turn.view);
        Orders { wake_at: self.wake_at(), ..std::mem::take(&mut self.orders) }
    }

    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Timestamp) {
        self.now = now;
        match self.tickets.redeem(ticket) {
            Some(Purpose::Bind { gang, pod }) => self.settle_bind(&gang, &pod, outcome),
            Some(Purpose::Prepare { batch }) => self.settle_preparation(batch, outcome),
            Some(Purpose::Evict { gang, pod }) => self.settle_eviction(&gang, &pod, &outcome),
            Some(Purpose::Report { gang, target }) => self.settle_report(gang, &target, &outcome),
            None => {}
        }
    }

    fn gauges(&self, _: &View) -> Vec<Sample> {
        self.measure()
    }
}

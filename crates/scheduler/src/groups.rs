//! Groups for pods that have none: Spark's executors in client mode, plain pods, Deployments and the like.
//!
//! **Invariant:** a group exists because of the pods that are there now, never because of an event, and only a
//! group that was made automatically is ever deleted.

mod draft;
mod driver;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use oarlock_core::cache::{Stored, typed};
use oarlock_core::engine::{Engine, Orders, Settled, Ticket, Tickets, Turn};
use oarlock_core::gang::{AUTOMATIC_LABEL, GROUP_ANNOTATION, PodGroup, SCHEDULER_NAMES};
use oarlock_core::object::{ConfigMap, Namespace};
use oarlock_core::pod::Pod;
use oarlock_core::time::after;
use oarlock_core::{Event, Key, Meta, Object, Record, Ref, Request, SignedDuration, Timestamp, Uid, View, Watch, kind};
use serde_json::{Value, json};

use self::draft::{Answers, Inquiry};
use crate::placement::PodRef;

const ROLE: &str = "spark-role";
const APP_ID: &str = "spark-app-selector";
/// How long a ConfigMap stands for an application whose driver is unknown. One that is killed leaves it behind.
const ORPHAN_LIFE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long an automatic group may be empty, while its owner could still make pods.
    pub grace: SignedDuration,
    /// Whether the executors' ConfigMap calls for the group. Volcano up to 1.11 refuses pods of a missing one.
    pub anticipates_executors: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { grace: SignedDuration::from_secs(30), anticipates_executors: false }
    }
}

/// All that bears on one group's name.
#[derive(Default)]
struct Case {
    group: Option<Arc<Object<PodGroup>>>,
    /// The live pods that belong in it, and of those, the ones that don't name it yet.
    pods: BTreeSet<Arc<str>>,
    unnamed: BTreeSet<Arc<str>>,
    config_map: Option<Meta>,
    /// The application's executors were seen to do without this group.
    is_unused: bool,
    empty_since: Option<Timestamp>,
    answers: Answers,
    open_requests: usize,
    not_before: Timestamp,
}

pub struct Groups {
    options: Options,
    cases: BTreeMap<Key, Case>,
    /// The case of each pod and ConfigMap that has one.
    filed: HashMap<Ref, Key>,
    /// The cases whose group or ConfigMap an object owns, and the live pods that could be such an owner.
    by_owner: BTreeSet<(Uid, Key)>,
    live: HashMap<Uid, Key>,
    uids: HashMap<Key, Uid>,
    touched: BTreeSet<Key>,
    timers: BTreeSet<(Timestamp, Key)>,
    tickets: Tickets<Errand>,
    orders: Orders,
}

struct Errand {
    case: Key,
    read: Option<Ref>,
    /// What to say, and on which object, once the request has succeeded.
    notice: Option<(Ref, Uid, Event)>,
}

fn spark_group(object: &Meta) -> Option<String> {
    Some(format!("{}-podgroup", object.label(APP_ID).filter(|_| object.label(ROLE) == Some("executor"))?))
}

/// The name of the group that a pod gets if it names none, as Volcano spells it.
fn usual_name(pod: &Meta) -> String {
    let ownerless = || spark_group(pod).unwrap_or_else(|| format!("podgroup-{}", pod.uid));
    pod.owners.first().map_or_else(ownerless, |owner| format!("podgroup-{owner}"))
}

/// Any other pod that names a missing group waits for whoever is about to make it.
fn calls_for_group(pod: &PodRef, name: &str) -> bool {
    let is_operated = pod.meta.label("sparkoperator.k8s.io/launched-by-spark-operator").is_some();
    name == usual_name(&pod.meta) || spark_group(&pod.meta).is_some_and(|sparks| sparks == name || !is_operated)
}

fn is_automatic(group: &Meta) -> bool {
    let is_volcanos = |owner: &Uid| group.key.name.strip_prefix("podgroup-") == Some(owner.as_str());
    group.label(AUTOMATIC_LABEL) == Some("true") || group.owners.iter().any(is_volcanos)
}

impl Groups {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            cases: BTreeMap::new(),
            filed: HashMap::new(),
            by_owner: BTreeSet::new(),
            live: HashMap::new(),
            uids: HashMap::new(),
            touched: BTreeSet::new(),
            timers: BTreeSet::new(),
            tickets: Tickets::default(),
            orders: Orders::default(),
        }
    }

    fn case(&mut self, key: &Key) -> &mut Case {
        self.touched.insert(key.clone());
        self.cases.entry(key.clone()).or_default()
    }

    fn observe_pod(&mut self, target: &Ref, pod: Option<PodRef>) {
        let name = &target.key.name;
        let pod = pod.filter(|pod| !pod.record.has_ended());
        let uid = pod.as_ref().map(|pod| &pod.meta.uid);
        if self.uids.get(&target.key) != uid {
            if let Some(ended) = self.uids.remove(&target.key) {
                self.live.remove(&ended);
                let owned =
                    self.by_owner.range((ended.clone(), Key::new("", ""))..).take_while(|(owner, _)| *owner == ended);
                self.touched.extend(owned.map(|(_, case)| case.clone()));
            }
            self.uids.extend(uid.map(|uid| (target.key.clone(), uid.clone())));
            self.live.extend(uid.map(|uid| (uid.clone(), target.key.clone())));
        }
        if let Some(key) = self.filed.remove(target) {
            let case = self.case(&key);
            case.pods.remove(name);
            case.unnamed.remove(name);
        }
        let Some(pod) = pod else { return };
        let (named, is_ours) =
            (&pod.record.scheduling.group, SCHEDULER_NAMES.contains(&&*pod.record.scheduling.scheduler));
        let group = is_ours.then(|| named.clone().unwrap_or_else(|| usual_name(&pod.meta)));
        if let Some(sparks) =
            spark_group(&pod.meta).filter(|sparks| self.options.anticipates_executors && named.as_ref() != Some(sparks))
        {
            self.case(&target.key.sibling(&sparks)).is_unused = true;
        }
        if let Some(key) = group.map(|group| target.key.sibling(&group)) {
            let case = self.case(&key);
            case.pods.insert(name.clone());
            case.unnamed.extend((named.is_none() && pod.meta.deleting.is_none()).then(|| name.clone()));
            self.filed.insert(target.clone(), key);
        }
    }

    fn observe_config_map(&mut self, target: &Ref, map: Option<&Meta>) {
        if let Some(key) = self.filed.remove(target) {
            self.with_owners_indexed(&key, |case| case.config_map = None);
        }
        if let Some((map, name)) = map.and_then(|map| Some((map, spark_group(map)?))) {
            let key = target.key.sibling(&name);
            self.with_owners_indexed(&key, |case| case.config_map = Some(map.clone()));
            self.filed.insert(target.clone(), key);
        }
    }

    fn with_owners_indexed(&mut self, key: &Key, change: impl FnOnce(&mut Case)) {
        let owners = |case: &Case| {
            let owned =
                case.group.iter().map(|group| &group.meta).filter(|group| is_automatic(group)).chain(&case.config_map);
            owned.flat_map(|meta| &meta.owners).map(|owner| (owner.clone(), key.clone())).collect::<Vec<_>>()
        };
        let case = self.case(key);
        let before = owners(case);
        change(case);
        let now = owners(case);
        before.iter().for_each(|entry| drop(self.by_owner.take(entry)));
        self.by_owner.extend(now);
    }

    /// The ConfigMap of an application that is at work and has no executor yet.
    fn live_config_map(&mut self, key: &Key, now: Timestamp) -> Option<Ref> {
        let case = &self.cases[key];
        let map = case.config_map.as_ref().filter(|_| !case.is_unused)?;
        let end = after(map.created, ORPHAN_LIFE);
        let is_live = map.owners.first().map_or(now < end, |driver| self.live.contains_key(driver));
        self.timers.extend((is_live && map.owners.is_empty()).then(|| (end, key.clone())));
        is_live.then(|| Ref { kind: kind::CONFIG_MAP, key: map.key.clone() })
    }

    fn send(&mut self, case: &Key, request: Request, notice: Option<(Ref, Uid, Event)>) {
        let read = (request.verb == oarlock_core::Verb::Get).then(|| request.target.clone());
        self.cases.entry(case.clone()).or_default().open_requests += 1;
        self.orders.requests.push((self.tickets.issue(Errand { case: case.clone(), read, notice }), request));
    }

    fn decide(&mut self, key: &Key, view: &View) {
        let Some(case) = self.cases.get(key).filter(|case| case.open_requests == 0) else { return };
        if view.now < case.not_before {
            self.timers.insert((case.not_before, key.clone()));
            return;
        }
        let config_map = self.live_config_map(key, view.now);
        let case = &self.cases[key];
        let pods = |names: &BTreeSet<Arc<str>>| {
            names.iter().filter_map(|name| view.shared::<Pod>(&key.sibling(name))).take(64).collect::<Vec<_>>()
        };
        let Some(group) = case.group.clone() else {
            let caller =
                pods(&case.pods).into_iter().find(|pod| pod.meta.deleting.is_none() && calls_for_group(pod, &key.name));
            return match caller.map(|pod| pod.reference()).or(config_map) {
                Some(cause) => self.make(key, &cause, view),
                None if case.pods.is_empty() && case.config_map.is_none() => drop(self.cases.remove(key)),
                None => {}
            };
        };
        for pod in pods(&case.unnamed) {
            let patch = json!({"metadata": {"annotations": {GROUP_ANNOTATION: &*key.name}}});
            self.send(key, Request::patch(kind::POD, &pod.meta, patch), None);
        }

        let case = self.cases.entry(key.clone()).or_default();
        case.answers.clear();
        if !is_automatic(&group.meta) || !case.pods.is_empty() || config_map.is_some() {
            return case.empty_since = None;
        }
        let has_lost_its_pod = group.meta.annotation(draft::OWNED_BY_POD).is_some()
            && group.meta.owners.iter().all(|owner| !self.live.contains_key(owner));
        let end = after(*case.empty_since.get_or_insert(view.now), self.options.grace);
        if has_lost_its_pod || end <= view.now {
            case.not_before = after(view.now, self.options.grace);
            self.send(key, Request::delete(PodGroup::KIND, &group.meta), None);
        } else {
            self.timers.insert((end, key.clone()));
        }
    }

    fn make(&mut self, key: &Key, cause: &Ref, view: &View) {
        match (Inquiry { key, answers: &self.cases[key].answers, view }).draft(cause) {
            Err(unread) => self.send(key, Request::get(unread), None),
            // What called for the group is gone, and the watch is about to say so.
            Ok(None) => self.cases.entry(key.clone()).or_default().answers.clear(),
            Ok(Some((draft, notice))) => self.send(key, Request::create(draft.manifest(key)), notice),
        }
    }
}

impl Engine for Groups {
    const NAME: &'static str = "Groups";
    const EVENT_SOURCE: &'static str = "oarlock-groups";

    fn watches(&self) -> Vec<Watch> {
        let mut watches = vec![Watch::of::<Pod>().indexed(&driver::BY_ADDRESS), Watch::of::<PodGroup>()];
        watches.push(Watch::of::<Namespace>().optional());
        watches.extend(self.options.anticipates_executors.then(|| Watch::of::<ConfigMap>().labelled(ROLE, "executor")));
        watches
    }

    fn observe(&mut self, target: &Ref, object: Option<&Arc<dyn Stored>>) {
        match target.kind {
            kind if kind == Pod::KIND => self.observe_pod(target, object.and_then(typed)),
            kind if kind == ConfigMap::KIND => self.observe_config_map(target, object.map(|map| map.meta())),
            kind if kind == PodGroup::KIND => self.with_owners_indexed(&target.key, |case| {
                case.group = object.and_then(typed);
                if case.group.is_none() {
                    (case.empty_since, case.not_before) = (None, Timestamp::UNIX_EPOCH);
                }
            }),
            // Its labels can bring a namespace into the operator's scope.
            _ => self.touched.extend(self.cases.keys().filter(|key| key.namespace == target.key.name).cloned()),
        }
    }

    fn step(&mut self, turn: &Turn) -> Orders {
        let now = turn.view.now;
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            self.touched.extend(self.timers.pop_first().map(|(_, key)| key));
        }
        while self.orders.requests.len() < turn.room.max(1)
            && let Some(key) = self.touched.pop_first()
        {
            if (turn.serves)(&key.namespace) {
                self.decide(&key, turn.view);
            }
        }
        let wake_at = if self.touched.is_empty() { self.timers.first().map(|(at, _)| *at) } else { Some(now) };
        Orders { wake_at, ..std::mem::take(&mut self.orders) }
    }

    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Timestamp) {
        let Some(Errand { case: key, read, notice }) = self.tickets.redeem(ticket) else { return };
        let case = self.case(&key);
        case.open_requests -= 1;
        match (read, outcome) {
            (Some(target), Settled::Done(found)) => drop(case.answers.insert(target, found)),
            // An owner or a Namespace that may not be read says nothing.
            (Some(target), Settled::Refused(_)) if target.kind != kind::POD => {
                drop(case.answers.insert(target, Value::Null))
            }
            (_, Settled::Refused(refusal)) => {
                case.not_before = refusal.retry_at;
                let warning = Event::warning("PodGroupRefused", refusal.to_string());
                self.orders.events.extend(notice.map(|(object, uid, _)| (object, uid, warning)));
            }
            (None, Settled::Done(_)) => self.orders.events.extend(notice),
            (_, Settled::Stale(Value::Null)) => case.not_before = after(now, SignedDuration::from_secs(1)),
            (_, Settled::Failed { .. }) => case.not_before = Timestamp::UNIX_EPOCH,
            _ => {}
        }
    }
}

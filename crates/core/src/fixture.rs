//! A cluster in a box, to run one planner without the runtime.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cache::Cache;
use crate::kind::{Key, Kind, Ref};
use crate::object::{Meta, Record};
use crate::patch;
use crate::plan::{Plan, Request, Verb};
use crate::planner::{Planner, Watch};
use crate::view::{Answer, Claims, Outcomes, View};

/// A planner settles in far fewer passes than this.
const PASS_LIMIT: usize = 100;

pub struct Fixture<P> {
    planner: P,
    watches: Vec<Watch>,
    cache: Cache,
    objects: BTreeMap<Ref, Value>,
    created: u64,
    pub outcomes: Outcomes,
    pub claims: Claims,
}

impl<P: Planner> Fixture<P> {
    pub fn new(planner: P) -> Self {
        let watches = Watch::merge([Watch::of::<P::Subject>()].into_iter().chain(planner.watches()));
        let (cache, objects) = (Cache::new(&watches), BTreeMap::new());
        Self { planner, watches, cache, objects, created: 0, outcomes: Outcomes::default(), claims: Claims::new() }
    }

    fn watch_of(&self, kind: &Kind) -> Option<&Watch> {
        self.watches.iter().find(|watch| watch.kind == kind)
    }

    fn place_of(&self, object: &Value) -> Option<Ref> {
        let is_of = |kind: &&Kind| object["kind"] == kind.name && object["apiVersion"] == kind.api_version;
        let kind = self.watches.iter().map(|watch| watch.kind).find(is_of)?;
        Some(Ref { kind, key: Meta::of(object).key })
    }

    /// Puts an object of a watched kind on the server and, if the watch selects it, in the cache.
    pub fn insert(&mut self, object: &Value) {
        if let Some(target) = self.place_of(object) {
            self.store(target, object.clone());
        }
    }

    /// As [`insert`](Self::insert), for any kind.
    pub fn store(&mut self, target: Ref, object: Value) {
        if let Some(watch) = self.watch_of(target.kind) {
            let stored = (watch.decode)(&object);
            let is_selected = watch.labels.as_ref().is_none_or(|labels| labels.matches(&stored.meta().labels));
            self.cache.set(target.kind, &target.key, is_selected.then_some(stored));
        }
        self.objects.insert(target, object);
    }

    /// Puts an object of a watched kind on the server alone, as when a watch lags.
    pub fn insert_unseen(&mut self, object: &Value) {
        self.objects.extend(self.place_of(object).map(|target| (target, object.clone())));
    }

    /// Deletes an object, as the watch would report it.
    pub fn remove(&mut self, target: &Ref) {
        self.cache.set(target.kind, &target.key, None);
        self.objects.remove(target);
    }

    pub fn get(&self, target: &Ref) -> Option<&Value> {
        self.objects.get(target)
    }

    /// In the order of their names.
    pub fn all<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().filter(move |(target, _)| target.kind == kind).map(|(_, object)| object)
    }

    /// A merge patch. It does nothing if there is no such object.
    pub fn patch(&mut self, target: &Ref, changes: &Value) {
        if let Some(mut object) = self.objects.remove(target) {
            patch::apply(&mut object, changes);
            self.store(target.clone(), object);
        }
    }

    fn answer(&self, target: &Ref) -> Option<Answer> {
        let body = self.objects.get(target)?;
        Some(Answer { body: body.clone(), stored: self.watch_of(target.kind).map(|watch| (watch.decode)(body)) })
    }

    /// Plans for one subject. As the runtime does, it answers live reads, shows who holds a name that a create
    /// asks for, and plans again. `None` if there is no such subject.
    pub fn plan(&mut self, subject: &Key, now: Timestamp) -> Option<Plan> {
        loop {
            let view = View::new(now, &self.cache, &self.outcomes, &self.claims);
            let plan = self.planner.plan(self.cache.get(P::Subject::KIND, subject)?.downcast()?, &view);
            let unasked = plan.requests().filter(|request| !self.outcomes.answers.contains_key(&request.target));
            let answers: Vec<_> = unasked
                .map(|request| (request, self.answer(&request.target)))
                .filter(|(request, answer)| match request.verb {
                    Verb::Get => true,
                    Verb::Create(_) => answer.is_some(),
                    _ => false,
                })
                .map(|(request, answer)| (request.target.clone(), answer))
                .collect();
            if answers.is_empty() {
                self.outcomes.answers.clear();
                return Some(plan);
            }
            self.outcomes.answers.extend(answers);
        }
    }

    /// Returns whether that changed anything. A deleted pod is gone at once.
    pub fn carry_out(&mut self, Request { target, verb }: &Request, now: Timestamp) -> bool {
        let before = self.objects.get(target).cloned();
        match (verb, before.clone()) {
            (Verb::Create(body), None) => {
                self.created += 1;
                self.store(target.clone(), body.clone());
                let added = json!({"uid": format!("uid-{}", self.created), "creationTimestamp": now});
                self.patch(target, &json!({"metadata": added}));
            }
            (Verb::Status { status, .. }, Some(mut object)) => {
                object["status"] = status.clone();
                self.store(target.clone(), object);
            }
            (Verb::Patch(changes), _) => self.patch(target, changes),
            (Verb::Delete { .. }, _) => self.remove(target),
            _ => {}
        }
        self.objects.get(target) != before.as_ref()
    }

    /// Carries plans out until one changes nothing, and returns them all. Refused requests are held back.
    ///
    /// # Panics
    /// If the planner never settles.
    pub fn settle(&mut self, subject: &Key, now: Timestamp) -> Vec<Plan> {
        let mut plans = Vec::new();
        while let Some(plan) = self.plan(subject, now) {
            assert!(plans.len() < PASS_LIMIT, "{subject} never settles: {plan:#?}");
            let mut has_changed = false;
            for request in plan.requests() {
                if self.outcomes.refusals.iter().any(|no| no.target == request.target && no.verb == request.verb.name())
                {
                    break;
                }
                has_changed |= self.carry_out(request, now);
            }
            plans.push(plan);
            if !has_changed {
                break;
            }
        }
        plans
    }
}

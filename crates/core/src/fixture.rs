//! A cluster in a box, to run one planner without the runtime.

use jiff::Timestamp;
use serde_json::Value;

use crate::cache::Cache;
use crate::kind::{Key, Ref};
use crate::object::{Meta, Record};
use crate::plan::{Plan, Verb};
use crate::planner::{Planner, Watch};
use crate::view::{Answer, Claims, Outcomes, View};

pub struct Fixture<P> {
    planner: P,
    watches: Vec<Watch>,
    cache: Cache,
    objects: Vec<(Ref, Value)>,
    pub outcomes: Outcomes,
    pub claims: Claims,
}

impl<P: Planner> Fixture<P> {
    pub fn new(planner: P) -> Self {
        let watches = Watch::merge([Watch::of::<P::Subject>()].into_iter().chain(planner.watches()));
        let cache = Cache::new(&watches);
        Self { planner, watches, cache, objects: Vec::new(), outcomes: Outcomes::default(), claims: Claims::new() }
    }

    fn watch_for(&self, object: &Value) -> Option<&Watch> {
        let is_of =
            |watch: &&Watch| object["kind"] == watch.kind.name && object["apiVersion"] == watch.kind.api_version;
        self.watches.iter().find(is_of)
    }

    /// Puts an object of a watched kind on the server and, if the watch selects it, in the cache.
    pub fn insert(&mut self, object: &Value) {
        let Some(watch) = self.watch_for(object) else { return };
        let (kind, stored) = (watch.kind, (watch.decode)(object));
        let key = stored.meta().key.clone();
        let is_selected = watch.labels.as_ref().is_none_or(|labels| labels.matches(&stored.meta().labels));
        self.cache.set(kind, &key, is_selected.then_some(stored));
        self.insert_unseen(object);
    }

    /// Puts an object of a watched kind on the server alone, as when a watch lags.
    pub fn insert_unseen(&mut self, object: &Value) {
        let Some(kind) = self.watch_for(object).map(|watch| watch.kind) else { return };
        self.objects.push((Ref { kind, key: Meta::of(object).key }, object.clone()));
    }

    /// Deletes an object, as the watch would report it.
    pub fn remove(&mut self, target: &Ref) {
        self.cache.set(target.kind, &target.key, None);
        self.objects.retain(|(known, _)| known != target);
    }

    fn answer(&self, target: &Ref) -> Option<Answer> {
        let (_, body) = self.objects.iter().rfind(|(known, _)| known == target)?;
        Some(Answer { body: body.clone(), stored: self.watch_for(body).map(|watch| (watch.decode)(body)) })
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
}

//! Wakes subjects and runs their planners.

use std::time::Duration;

use oarlock_core::cache::Topic;
use oarlock_core::object::Namespace;
use oarlock_core::{Event, Key, Plan, Ref, Request, View};

use super::controller::PlannerController;
use super::lanes::Chore;
use super::subject::Subject;
use super::{Machine, Scope, events};
use crate::clock::Now;

/// Timers run on the monotonic clock, but planners mean the wall clock. Looking this often catches its jumps.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_mins(10);
/// Keeps a planner that asks for a time in the past from spinning.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

impl Scope {
    /// A kind that one controller watches everywhere shows the others objects that are not theirs.
    fn may_cover(&self, namespace: &str) -> bool {
        self.selector.is_some() || self.namespaces.is_empty() || self.names(namespace)
    }

    /// Cluster-wide objects are in every scope.
    fn names(&self, namespace: &str) -> bool {
        namespace.is_empty() || self.namespaces.contains(namespace)
    }

    pub(super) fn covers(&self, namespace: &str, view: &View) -> bool {
        let Some(selector) = &self.selector else { return self.may_cover(namespace) };
        self.names(namespace)
            || view.get::<Namespace>(&Key::new("", namespace)).is_some_and(|found| selector.matches(&found.meta.labels))
    }
}

pub(super) fn controller_of<'a>(controllers: &'a [PlannerController], subject: &Ref) -> Option<&'a PlannerController> {
    controllers.iter().find(|controller| controller.kind == subject.kind)
}

impl Machine {
    /// Oldest first, so that those who wait for the same thing get it in order.
    pub(super) fn wake(&mut self, mut subjects: Vec<Ref>) {
        let cache = &self.mirror.cache;
        subjects.sort_by_cached_key(|name| {
            (cache.get(name.kind, &name.key).map(|found| found.meta().created), name.clone())
        });
        subjects.into_iter().for_each(|subject| self.queue.push(subject));
    }

    pub(super) fn wake_readers_of_changes(&mut self, now: Now) {
        let changes = self.mirror.take_changes();
        if self.authority.term.is_none() {
            return;
        }
        let mut topics = Vec::new();
        let mut woken = Vec::new();
        for (object, changed) in changes {
            topics.extend(changed);
            self.show_engines(&object, now);
            woken.extend(controller_of(&self.controllers, &object).map(|_| object));
        }
        topics.sort_unstable();
        topics.dedup();
        woken.extend(topics.into_iter().flat_map(|topic| self.queue.readers(topic)).cloned());
        self.wake(woken);
    }

    pub(super) fn plan(&mut self, name: &Ref, now: Now) {
        let stored = self.mirror.cache.get(name.kind, &name.key).cloned();
        if let Some(known) = self.subjects.get_mut(name) {
            if let Some(run) = &mut known.run {
                run.plan_again = true;
                return;
            }
            if stored.as_ref().is_none_or(|stored| stored.meta().uid != known.uid) {
                self.forget(name);
            }
        }
        let (Some(stored), Some(controller)) = (stored, controller_of(&self.controllers, name)) else { return };
        if !self.config.scope.may_cover(&name.key.namespace) {
            return;
        }
        if !self.feeds.can_serve(&controller.watches, &name.key.namespace) {
            self.parked.insert(name.clone());
            return;
        }
        let subject = self.subjects.entry(name.clone()).or_insert_with(|| Subject::new(stored.meta().uid.clone()));
        if subject.is_gone {
            return;
        }
        if now.mono < subject.not_before {
            return self.queue.wake_at(name, subject.not_before);
        }
        subject.see_version(stored.meta().version);
        if subject.is_in_doubt {
            return self.start(name, Plan { stages: vec![vec![Request::get(name.clone())]], ..Plan::default() }, now);
        }

        self.secret.1 += 1;
        let view = View::new(now.wall, &self.mirror.cache, &subject.outcomes, &self.claims)
            .with_secret(self.secret.0, self.secret.1);
        let is_served = self.config.scope.covers(&name.key.namespace, &view);
        let planned = if is_served { controller.plan(&*stored, &view) } else { Ok(Plan::default()) };
        self.queue.subscribe(name, view.into_reads());
        self.queue.clear_timer(name);
        let (mut plan, fault) = planned.map_or_else(|fault| (Plan::default(), Some(fault)), |plan| (plan, None));
        if subject.trim(&mut plan, now.wall) {
            self.queue.push(name.clone());
        }
        self.count_plan(name, fault.as_ref());
        if let Some(fault) = fault {
            tracing::error!(subject = %name, reason = fault.reason, "{}", fault.message);
            self.report(name, &fault, now);
            // Events expire, so it is said again.
            self.queue.wake_at(name, now.mono + LONGEST_SLEEP);
        }
        if let Some(wake_at) = plan.wake_at {
            let wait = Duration::try_from(wake_at.duration_since(now.wall)).unwrap_or_default();
            self.queue.wake_at(name, now.mono + wait.clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
        }
        self.set_claims(name, std::mem::take(&mut plan.claims));
        self.start(name, plan, now);
    }

    fn forget(&mut self, name: &Ref) {
        self.set_claims(name, Vec::new());
        self.queue.subscribe(name, Vec::new());
        self.queue.clear_timer(name);
        self.subjects.remove(name);
    }

    fn set_claims(&mut self, name: &Ref, claims: Vec<String>) {
        let Some(subject) = self.subjects.get_mut(name).filter(|subject| subject.claims != claims) else { return };
        for slot in &claims {
            self.claims.entry(slot.clone()).or_default().insert(name.clone());
        }
        let mut woken = Vec::new();
        for slot in std::mem::replace(&mut subject.claims, claims).iter().filter(|slot| !subject.claims.contains(slot))
        {
            if self.claims.get_mut(slot).is_some_and(|holders| holders.remove(name) && holders.is_empty()) {
                self.claims.remove(slot);
            }
            woken.extend(self.queue.readers(Topic::claim(slot)).filter(|reader| *reader != name).cloned());
        }
        self.wake(woken);
    }

    /// Queues an event on a subject.
    pub(super) fn report(&mut self, name: &Ref, event: &Event, now: Now) {
        if let (Some(subject), Some(controller)) = (self.subjects.get(name), controller_of(&self.controllers, name)) {
            let manifest =
                events::manifest(event, name, &subject.uid, controller.event_source, self.jitter.id(), now.wall);
            self.lanes.add_chore(Chore::Event(manifest));
        }
    }
}

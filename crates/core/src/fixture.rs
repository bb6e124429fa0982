//! A cluster in a box, to run one planner or engine without the runtime.

mod engine;
mod objects;

use std::ops::{Deref, DerefMut};

use jiff::Timestamp;

pub use self::engine::EngineFixture;
pub use self::objects::Objects;
use crate::kind::Key;
use crate::object::Record;
use crate::plan::{Plan, Verb};
use crate::planner::{Planner, Watch};
use crate::view::{Claims, Outcomes, View};

/// A planner settles in far fewer passes than this.
const PASS_LIMIT: usize = 100;

pub struct Fixture<P> {
    planner: P,
    objects: Objects,
    pub outcomes: Outcomes,
    pub claims: Claims,
}

impl<P> Deref for Fixture<P> {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl<P> DerefMut for Fixture<P> {
    fn deref_mut(&mut self) -> &mut Objects {
        &mut self.objects
    }
}

impl<P: Planner> Fixture<P> {
    pub fn new(planner: P) -> Self {
        let objects = Objects::new([Watch::of::<P::Subject>()].into_iter().chain(planner.watches()));
        Self { planner, objects, outcomes: Outcomes::default(), claims: Claims::new() }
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

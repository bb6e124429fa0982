//! A planner or an engine of any type. A planner is behind a guard against its panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use oarlock_core::cache::{Stored, Undecodable};
use oarlock_core::engine::{Engine, Orders, Settled, Ticket, Turn};
use oarlock_core::metric::Sample;
use oarlock_core::{Event, Kind, Plan, Planner, Record, Ref, Timestamp, View, Watch};

/// One part of the operator.
#[derive(Clone)]
pub struct Controller(pub(super) Sort);

#[derive(Clone)]
pub(super) enum Sort {
    Planner(PlannerController),
    Engine(EngineController),
}

impl Controller {
    /// There can be one planner for each kind of subject.
    pub fn new<P: Planner>(planner: P) -> Self {
        Self(Sort::Planner(PlannerController {
            kind: P::Subject::KIND,
            event_source: P::EVENT_SOURCE,
            watches: Watch::merge([Watch::of::<P::Subject>()].into_iter().chain(planner.watches())),
            planner: Arc::new(planner),
        }))
    }

    /// `build` makes an engine that has been told nothing yet.
    pub fn engine<E: Engine>(build: impl Fn() -> E + Send + Sync + 'static) -> Self {
        Self(Sort::Engine(EngineController {
            name: E::NAME,
            event_source: E::EVENT_SOURCE,
            watches: Watch::merge(build().watches()),
            build: Arc::new(move || Box::new(build())),
        }))
    }

    pub(super) fn watches_mut(&mut self) -> &mut Vec<Watch> {
        match &mut self.0 {
            Sort::Planner(planner) => &mut planner.watches,
            Sort::Engine(engine) => &mut engine.watches,
        }
    }
}

trait AnyPlanner: Send + Sync {
    fn plan(&self, subject: &dyn Stored, view: &View) -> Option<Plan>;
    fn gauges(&self, subject: &dyn Stored, view: &View) -> Option<Vec<Sample>>;
}

impl<P: Planner> AnyPlanner for P {
    fn plan(&self, subject: &dyn Stored, view: &View) -> Option<Plan> {
        Some(Planner::plan(self, subject.downcast()?, view))
    }

    fn gauges(&self, subject: &dyn Stored, view: &View) -> Option<Vec<Sample>> {
        Some(Planner::gauges(self, subject.downcast()?, view))
    }
}

#[derive(Clone)]
pub(super) struct PlannerController {
    pub kind: &'static Kind,
    pub event_source: &'static str,
    pub watches: Vec<Watch>,
    planner: Arc<dyn AnyPlanner>,
}

impl PlannerController {
    /// # Errors
    /// The event that tells the subject's owner why there is no plan.
    pub fn plan(&self, subject: &dyn Stored, view: &View) -> Result<Plan, Event> {
        if let Some(undecodable) = subject.downcast::<Undecodable>() {
            let message = format!("Oarlock cannot read this object, and leaves it alone: {}", undecodable.record.0);
            return Err(Event::warning("Undecodable", message));
        }
        // Planners hold no state that a panic could leave half changed.
        catch_unwind(AssertUnwindSafe(|| self.planner.plan(subject, view).unwrap_or_default()))
            .map_err(|panic| Event::warning("PlannerPanicked", panic_message(&*panic)))
    }

    pub fn gauges(&self, subject: &dyn Stored, view: &View) -> Vec<Sample> {
        catch_unwind(AssertUnwindSafe(|| self.planner.gauges(subject, view))).ok().flatten().unwrap_or_default()
    }
}

pub(super) trait AnyEngine: Send {
    fn observe(&mut self, target: &Ref, object: Option<&Arc<dyn Stored>>);
    fn step(&mut self, turn: &Turn) -> Orders;
    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Timestamp);
    fn gauges(&self, view: &View) -> Vec<Sample>;
}

impl<E: Engine> AnyEngine for E {
    fn observe(&mut self, target: &Ref, object: Option<&Arc<dyn Stored>>) {
        Engine::observe(self, target, object);
    }

    fn step(&mut self, turn: &Turn) -> Orders {
        Engine::step(self, turn)
    }

    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Timestamp) {
        Engine::settle(self, ticket, outcome, now);
    }

    fn gauges(&self, view: &View) -> Vec<Sample> {
        Engine::gauges(self, view)
    }
}

#[derive(Clone)]
pub(super) struct EngineController {
    pub name: &'static str,
    pub event_source: &'static str,
    pub watches: Vec<Watch>,
    build: Arc<dyn Fn() -> Box<dyn AnyEngine> + Send + Sync>,
}

impl EngineController {
    pub fn build(&self) -> Box<dyn AnyEngine> {
        (self.build)()
    }

    pub fn watches_kind(&self, kind: &Kind) -> bool {
        self.watches.iter().any(|watch| watch.kind == kind)
    }
}

pub(super) fn panic_message(panic: &dyn Any) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    format!("Oarlock has hit a bug; please report it: {}", text.unwrap_or("a panic"))
}

//! A planner of any kind, behind a guard against its panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use oarlock_core::cache::{Stored, Undecodable};
use oarlock_core::metric::Sample;
use oarlock_core::{Event, Kind, Plan, Planner, Record, View, Watch};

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
pub struct Controller {
    pub(super) kind: &'static Kind,
    pub(super) event_source: &'static str,
    pub(super) watches: Vec<Watch>,
    planner: Arc<dyn AnyPlanner>,
}

impl Controller {
    pub fn new<P: Planner>(planner: P) -> Self {
        Self {
            kind: P::Subject::KIND,
            event_source: P::EVENT_SOURCE,
            watches: Watch::merge([Watch::of::<P::Subject>()].into_iter().chain(planner.watches())),
            planner: Arc::new(planner),
        }
    }

    /// # Errors
    /// The event that tells the subject's owner why there is no plan.
    pub(super) fn plan(&self, subject: &dyn Stored, view: &View) -> Result<Plan, Event> {
        if let Some(undecodable) = subject.downcast::<Undecodable>() {
            let message = format!("Oarlock cannot read this object, and leaves it alone: {}", undecodable.record.0);
            return Err(Event::warning("Undecodable", message));
        }
        // Planners hold no state that a panic could leave half changed.
        catch_unwind(AssertUnwindSafe(|| self.planner.plan(subject, view).unwrap_or_default())).map_err(|panic| {
            let message = format!("Oarlock has a bug that this object sets off; please report it: {}", reason(&*panic));
            Event::warning("PlannerPanicked", message)
        })
    }

    pub(super) fn gauges(&self, subject: &dyn Stored, view: &View) -> Vec<Sample> {
        catch_unwind(AssertUnwindSafe(|| self.planner.gauges(subject, view))).ok().flatten().unwrap_or_default()
    }
}

fn reason(panic: &dyn Any) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied()).unwrap_or("a panic")
}

//! Leaves work to a live controller that Oarlock replaces. Two of them would run everything twice.

use crate::deployment::{Deployment, Lookout};
use crate::metric::Sample;
use crate::object::Namespace;
use crate::{Event, Index, Key, Object, Plan, Planner, View, Watch};

pub struct Rival {
    /// Of its Deployment.
    pub label: (&'static str, &'static str),
    /// Puts its live Deployments in the bucket without a name. It must check the label too, since a watch that is
    /// shared is wider.
    pub live: Index<Deployment>,
    pub covers: fn(&Deployment, &str, &View) -> bool,
    /// Of the event that says why nothing happens.
    pub reason: &'static str,
    pub name: &'static str,
    pub remedy: &'static str,
}

impl Rival {
    pub fn watches(&self, lookout: &Lookout) -> Vec<Watch> {
        let deployments = Watch::of::<Deployment>().labelled(self.label.0, self.label.1).indexed(&self.live);
        let watches = [deployments.everywhere().optional(), Watch::of::<Namespace>().optional()];
        watches.into_iter().filter(|_| *lookout != Lookout::Nowhere).collect()
    }

    /// The event that says so, if it is at work in the namespace.
    pub fn claim_on(&self, namespace: &str, lookout: &Lookout, view: &View) -> Option<Event> {
        let mut believed = view.indexed(&self.live, "").filter(|found| lookout.believes(&found.meta));
        let key: &Key = &believed.find(|found| (self.covers)(&found.record, namespace, view))?.meta.key;
        let Self { name, remedy, .. } = self;
        let message = format!(
            "{name} (Deployment {key}) covers namespace {namespace}, so Oarlock leaves it alone; to hand over, {remedy}"
        );
        Some(Event::normal(self.reason, message))
    }
}

/// A planner that stands back wherever its rival is at work.
pub struct Yielding<P> {
    pub planner: P,
    pub rival: Rival,
    pub lookout: Lookout,
}

impl<P: Planner> Planner for Yielding<P> {
    type Subject = P::Subject;
    const EVENT_SOURCE: &'static str = P::EVENT_SOURCE;

    fn watches(&self) -> Vec<Watch> {
        [self.planner.watches(), self.rival.watches(&self.lookout)].concat()
    }

    fn plan(&self, subject: &Object<P::Subject>, view: &View) -> Plan {
        match self.rival.claim_on(&subject.meta.key.namespace, &self.lookout, view) {
            Some(event) => Plan { events: vec![event], ..Plan::default() },
            None => self.planner.plan(subject, view),
        }
    }

    fn gauges(&self, subject: &Object<P::Subject>, view: &View) -> Vec<Sample> {
        let is_ours = self.rival.claim_on(&subject.meta.key.namespace, &self.lookout, view).is_none();
        if is_ours { self.planner.gauges(subject, view) } else { Vec::new() }
    }
}

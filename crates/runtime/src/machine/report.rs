//! What the machine says about itself on `/metrics` and `/readyz`.

use std::collections::BTreeSet;
use std::fmt;

use oarlock_core::metric::{Sample, Shape};
use oarlock_core::view::Outcomes;
use oarlock_core::{Event, Ref, Refusal, View, Watch};

use super::outcome::OUTDATED_CRD;
use super::{Machine, Purpose};
use crate::api::Reply;
use crate::clock::Now;
use crate::election::Role;

pub struct Readiness {
    role: Role,
    /// Each part of the operator, with what it lacks.
    parts: Vec<(&'static str, Vec<String>)>,
}

impl Readiness {
    pub fn is_ready(&self) -> bool {
        self.parts.iter().all(|(_, problems)| problems.is_empty())
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "role: {}", self.role.name())?;
        self.parts.iter().try_for_each(|(part, problems)| match &problems[..] {
            [] => writeln!(f, "{part}: ok"),
            problems => writeln!(f, "{part}: {}", problems.join("; ")),
        })
    }
}

fn gauge(name: &'static str, help: &'static str, value: usize) -> Sample {
    Sample::new(name, help, Shape::Gauge, value as f64)
}

impl Machine {
    fn problems<'a>(&self, watches: &[Watch], refusals: impl Iterator<Item = &'a Refusal>) -> Vec<String> {
        let lack = |refusal: &Refusal| {
            let Refusal { verb, target, message, .. } = refusal;
            let denial = || match &*target.key.namespace {
                "" => format!("no permission to {verb} {}", target.kind),
                namespace => format!("no permission to {verb} {} in namespace {namespace}", target.kind),
            };
            refusal.is_denied().then(denial).or_else(|| message.starts_with(OUTDATED_CRD).then(|| message.clone()))
        };
        let mut problems = self.feeds.problems(watches);
        problems.extend(refusals.filter_map(lack).collect::<BTreeSet<_>>());
        problems
    }

    /// Each controller, with what it lacks.
    fn parts(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let planners = self.controllers.iter().map(|controller| {
            let subjects = self.subjects.iter().filter(|(name, _)| name.kind == controller.kind);
            let refusals = subjects.flat_map(|(_, subject)| &subject.outcomes.refusals);
            (controller.kind.name, self.problems(&controller.watches, refusals))
        });
        planners.chain(self.seats.iter().map(|seat| {
            let mut problems = self.problems(&seat.controller.watches, seat.refusals());
            problems.extend(seat.panic.clone());
            (seat.controller.name, problems)
        }))
    }

    pub fn readiness(&self, now: Now) -> Readiness {
        let election = ("election", self.authority.problem.iter().cloned().collect());
        Readiness { role: self.authority.role(now.mono), parts: [election].into_iter().chain(self.parts()).collect() }
    }

    /// In Prometheus' text format. Only the leader has the workloads' series, so a sum over replicas counts once.
    pub fn metrics(&self, now: Now) -> String {
        let role = self.authority.role(now.mono);
        let mut own = self.own_metrics.clone();
        own.extend(Role::ALL.map(|each| {
            gauge("oarlock_role", "1 for this replica's role in the election.", usize::from(each == role))
                .label("role", each.name())
        }));
        own.extend(self.parts().map(|(name, problems)| {
            let is_ready = usize::from(problems.is_empty());
            gauge("oarlock_controller_ready", "1 if the controller has its CRDs and permissions.", is_ready)
                .label("kind", name)
        }));
        own.extend(self.mirror.cache.sizes().map(|(kind, size)| {
            gauge("oarlock_cached_objects", "Objects in the cache.", size).label("resource", kind.to_string())
        }));
        let depths =
            [("plans", self.queue.len()), ("main", self.lanes.main.len()), ("background", self.lanes.background.len())];
        own.extend(
            depths.map(|(queue, depth)| gauge("oarlock_queue_depth", "Work that waits.", depth).label("queue", queue)),
        );
        let help = "Events that were lost, and extras that were put off.";
        own.add(Sample::new("oarlock_background_dropped_total", help, Shape::Counter, self.lanes.dropped as f64));
        if role != Role::Leading {
            return own.to_string();
        }

        let mut workloads = self.workload_metrics.clone();
        let outcomes = Outcomes::default();
        let view = View::new(now.wall, &self.mirror.cache, &outcomes, &self.claims);
        for controller in &self.controllers {
            let subjects = self.mirror.cache.all(controller.kind);
            let served = subjects.filter(|stored| self.config.scope.covers(&stored.meta().key.namespace, &view));
            workloads.extend(served.flat_map(|stored| controller.gauges(&**stored, &view)));
        }
        workloads.extend(self.seats.iter().flat_map(|seat| seat.gauges(&view)));
        format!("{own}{workloads}")
    }

    pub(super) fn count_call(&mut self, purpose: &Purpose, reply: &Reply) {
        let call = match purpose {
            Purpose::Feed(_) => "list_or_watch",
            Purpose::Work(work) if work.step.is_write() => "write",
            Purpose::Order(order) if order.step.is_write() => "write",
            Purpose::Work(_) | Purpose::Order(_) => "get",
            Purpose::Fetch(..) => return,
            Purpose::Event(_) => "event",
        };
        let result = match reply {
            Ok(_) => "ok".to_owned(),
            Err(failure) => failure.code().map_or("no_answer".to_owned(), |code| code.to_string()),
        };
        let sample =
            Sample::new("oarlock_api_calls_total", "Calls to the API server, but for the Lease.", Shape::Counter, 1.0);
        self.own_metrics.add(sample.label("call", call).label("result", result));
    }

    pub(super) fn count_plan(&mut self, subject: &Ref, fault: Option<&Event>) {
        let sample = Sample::new("oarlock_plans_total", "Runs of a planner.", Shape::Counter, 1.0);
        self.own_metrics
            .add(sample.label("kind", subject.kind.name).label("result", fault.map_or("ok", |fault| fault.reason)));
    }
}

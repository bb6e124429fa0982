//! Keeps one set of pods running that matches the spec, and starts a new set when this one can't be trusted.
//!
//! **Invariant:** an object that holds pods is deleted only once a stored status has a higher run number than its
//! own. So a stale view, or a leader's late write, never takes down a newer cluster.

mod adoption;
mod members;
mod objects;

use oarlock_core::deployment::Deployment;
use oarlock_core::gang::PodGroup;
use oarlock_core::object::{ConfigMap, NetworkPolicy, Role, RoleBinding, Service, ServiceAccount, StatefulSet};
use oarlock_core::pod::{self, Cause, Pod};
use oarlock_core::problem::{show_warnings, summary};
use oarlock_core::time::whole_seconds;
use oarlock_core::{Event, Object, Plan, Planner, Ref, Request, Severity, View, Watch, json, kind};

use crate::layout::{APP_LABEL, COORDINATOR, COORDINATOR_PORT, Layout, run_of};
use crate::status::{Loss, READY, Status};
use crate::{Cluster, validate};

pub struct ClusterPlanner {
    /// What follows `.svc.` in a Service's full name.
    pub cluster_domain: String,
}

impl Planner for ClusterPlanner {
    type Subject = Cluster;
    const EVENT_SOURCE: &'static str = "graphscope-controller";

    fn watches(&self) -> Vec<Watch> {
        vec![
            Watch::of::<Pod>().labelled(APP_LABEL.0, APP_LABEL.1).indexed(&members::PODS),
            Watch::managed::<ConfigMap>(),
            Watch::managed::<Deployment>(),
            Watch::managed::<NetworkPolicy>(),
            Watch::managed::<PodGroup>().optional(),
            Watch::managed::<Role>(),
            Watch::managed::<RoleBinding>(),
            Watch::managed::<Service>(),
            Watch::managed::<ServiceAccount>(),
            Watch::managed::<StatefulSet>(),
            pod::warnings_watch(),
        ]
    }

    fn plan(&self, subject: &Object<Cluster>, view: &View) -> Plan {
        let Object { meta, record: Cluster { spec, status } } = subject;
        if meta.deleting.is_some() {
            return Plan::default();
        }
        let layout = Layout { meta, spec, run: status.run, cluster_domain: &self.cluster_domain };
        let mut pass = Pass { layout, view, status: status.clone(), plan: Plan::default() };
        let problems = validate(subject);
        let outcome = match summary(&problems, Severity::Error) {
            Some(errors) => Err(Halt::Wait(Cause::new("InvalidSpec", &errors))),
            None => pass.advance(),
        };
        let wait = match outcome {
            Err(Halt::Ask(targets)) => {
                return Plan { stages: vec![targets.into_iter().map(Request::get).collect()], ..Plan::default() };
            }
            Err(Halt::Wait(cause)) => Some(cause),
            Ok(()) => None,
        };
        pass.report(wait);
        show_warnings(&mut pass.status.conditions, &problems, view.now);
        if pass.status != *status {
            pass.plan.stages.insert(0, vec![Request::status(subject, json::encode(&pass.status))]);
        }
        pass.plan
    }
}

/// Why a pass stops short of a ready cluster.
enum Halt {
    /// The cache can't settle it: read these from the server first.
    Ask(Vec<Ref>),
    Wait(Cause),
}

type Progress<T = ()> = Result<T, Halt>;

fn wait<T>(reason: &str, message: &str) -> Progress<T> {
    Err(Halt::Wait(Cause::new(reason, message)))
}

struct Pass<'a> {
    layout: Layout<'a>,
    view: &'a View<'a>,
    status: Status,
    plan: Plan,
}

impl Pass<'_> {
    fn advance(&mut self) -> Progress {
        self.follow_edits();
        self.follow_members()?;
        self.layout.run = self.status.run;
        self.converge()
    }

    fn follow_edits(&mut self) {
        let (spec, fingerprint) = (self.layout.spec, self.layout.spec.fingerprint());
        if self.status.fingerprint.is_empty() {
            // If the status was lost, what is running carries on.
            let runs = self.view.owned(kind::CONFIG_MAP, self.layout.meta).filter_map(run_of);
            self.status.run = runs.max().unwrap_or(1).saturating_add(spec.suspend.into());
        } else if self.status.fingerprint != fingerprint {
            self.start_anew(&if spec.suspend {
                Cause::new("Suspended", "the cluster was suspended")
            } else {
                Cause::new("SpecChanged", "the spec changed, so every pod is replaced")
            });
        }
        self.status.fingerprint = fingerprint;
    }

    fn start_anew(&mut self, cause: &Cause) {
        self.note_loss(cause);
        self.status.run = self.status.run.saturating_add(1);
        self.status.members.clear();
    }

    fn note_loss(&mut self, Cause { reason, message }: &Cause) {
        // Without a coordinator there was no session.
        if self.has_member(COORDINATOR) {
            let time = Some(whole_seconds(self.view.now));
            self.status.graphs_lost = Some(Loss { time, reason: reason.clone(), message: message.clone() });
            self.plan.events.push(Event::warning("GraphsLost", format!("{reason}: {message}")));
        }
    }

    fn report(&mut self, wait: Option<Cause>) {
        let refusal = self.view.refusal_of(self.plan.requests());
        let wait = refusal.map(|refusal| Cause::new(refusal.reason(), &refusal.with_next_try())).or(wait);
        let is_ready = wait.is_none();
        let Cause { reason, message } = wait.unwrap_or_else(|| Cause::new(READY, "a session can connect"));
        if self.status.conditions.get(READY).is_none_or(|before| before.reason != reason) {
            self.plan.events.extend(match &*reason {
                READY => Some(Event::normal(READY, &message)),
                "InvalidSpec" | "NameTaken" | "HelmOwned" => Some(Event::warning("CannotStart", &message)),
                _ => None,
            });
        }
        self.status.conditions.set(READY, is_ready, &reason, &message, self.view.now);

        let service = self.view.get::<Service>(&self.layout.key("coordinator-service"));
        let service = service.filter(|service| service.meta.is_owned_by(self.layout.meta)).map(|it| &it.record);
        let address = |host: &str| format!("{host}:{COORDINATOR_PORT}");
        self.status.address = service.map(|_| address(&self.layout.host("coordinator-service")));
        self.status.external_address = service.and_then(|service| service.load_balancer.as_deref().map(address));
        self.status.node_port = service.and_then(|service| service.node_port);
    }
}

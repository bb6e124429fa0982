//! One run of the planner: what it knows, and the status and plan that it builds up.

use oarlock_core::kind::POD;
use oarlock_core::names::uuid;
use oarlock_core::pod::Pod;
use oarlock_core::time::whole_seconds;
use oarlock_core::{Index, Meta, Object, Plan, Ref, Request, SignedDuration, Timestamp, View};

use super::limits::Limits;
use super::record::SparkApplication;
use super::status::{PROGRESSING, State, Status};
use super::{ApplicationPlanner, Options, report};
use crate::labels;
use crate::settings::Settings;
use crate::submit::Application;

pub const PODS_BY_APPLICATION: Index<Pod> =
    Index::new("spark-application", |pod| Some(bucket(&pod.meta, pod.meta.label(labels::APP_NAME)?)));

/// How often to ask about an object that no watch covers.
pub const POLL: SignedDuration = SignedDuration::from_secs(10);

fn bucket(neighbour: &Meta, application: &str) -> String {
    format!("{}/{application}", neighbour.key.namespace)
}

/// Every pod with this application's name as its label, whoever it belongs to.
pub fn labelled_pods<'a>(application: &Meta, view: &View<'a>) -> impl Iterator<Item = &'a Object<Pod>> + use<'a> {
    view.indexed(&PODS_BY_APPLICATION, &bucket(application, &application.key.name))
}

pub fn has_role(pod: &Object<Pod>, role: &str) -> bool {
    pod.meta.label(labels::ROLE) == Some(role)
}

/// 0 for what Kubeflow's operator made.
pub fn run_of(object: &Meta) -> u64 {
    object.annotation(labels::RUN_ANNOTATION).and_then(|run| run.parse::<u32>().ok()).map_or(0, u64::from)
}

/// How an object relates to the application's stored status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Foreign,
    /// Of an earlier run.
    Past,
    /// Of the submission that the status names.
    Current,
    /// Of the submission that comes next, which was begun and is not in the status yet.
    Next,
    /// Of a submission that was begun under another spec. It is past once the status has taken its number.
    Abandoned,
}

pub struct Pass<'a> {
    pub settings: &'a Settings,
    pub options: &'a Options,
    pub meta: &'a Meta,
    pub record: &'a SparkApplication,
    subject: &'a Object<SparkApplication>,
    pub view: &'a View<'a>,
    pub limits: Limits,
    /// The id that the next submission has.
    pub next_id: String,
    /// The pods that belong to the application, of any run.
    pub pods: Vec<&'a Object<Pod>>,
    pub status: Status,
    pub plan: Plan,
}

impl<'a> Pass<'a> {
    pub fn new(planner: &'a ApplicationPlanner, subject: &'a Object<SparkApplication>, view: &'a View<'a>) -> Self {
        let Object { meta, record } = subject;
        let next_run = record.status.run_number.saturating_add(1).to_string();
        let mut pass = Self {
            settings: &planner.settings,
            options: &planner.options,
            meta,
            record,
            subject,
            view,
            limits: planner.options.limits,
            next_id: uuid(&[meta.uid.as_str(), &next_run, &record.fingerprint]),
            pods: Vec::new(),
            status: record.status.clone(),
            plan: Plan::default(),
        };
        pass.pods = labelled_pods(meta, view).filter(|pod| pass.standing(&pod.meta) != Standing::Foreign).collect();
        pass
    }

    pub fn run(mut self) -> Plan {
        let stored = &self.record.status;
        self.plan.attempt.clone_from(&self.next_id);
        self.advance();
        if self.is_asking() {
            // Decide nothing yet. The plan runs again with the answer.
            return Plan { extras: Vec::new(), events: Vec::new(), samples: Vec::new(), ..self.plan };
        }
        self.track_executors();
        self.expose_ui();
        if self.status != *stored {
            self.plan.stage([Request::status(self.subject, serde_json::json!(self.status))]);
            self.plan.events.splice(..0, report::events(&self.meta.key.name, stored, &self.status));
            self.plan.samples = self.options.metrics.changes(self.meta, stored, &self.status, self.view.now);
        }
        let position = |status: &Status| (status.state(), status.run_number, status.submission_id.clone());
        if position(&self.status) == position(stored) {
            self.clean_up();
        }
        self.plan
    }

    pub fn standing(&self, object: &Meta) -> Standing {
        let stored = &self.record.status;
        let id = object.label(labels::SUBMISSION_ID).unwrap_or_default();
        let is_current = !id.is_empty() && id == stored.submission_id;
        match object.is_owned_by(self.meta) {
            // Kubeflow 1.x gave pods an owner only through its optional webhook.
            _ if is_current => Standing::Current,
            false => Standing::Foreign,
            true if id == self.next_id => Standing::Next,
            true if run_of(object) > stored.run_number => Standing::Abandoned,
            true => Standing::Past,
        }
    }

    /// The application with its spec, unless an edit to that is pending or refused.
    pub fn application(&self) -> Option<Application<'a>> {
        let spec = self.record.spec.as_deref().filter(|_| self.record.fingerprint == self.status.spec_fingerprint)?;
        Some(Application { meta: self.meta, spec })
    }

    pub fn state(&self) -> Option<State> {
        self.status.state()
    }

    pub fn enter(&mut self, state: State) {
        self.status.application_state.state = Some(state);
    }

    /// To the second, as a status holds times.
    pub fn now(&self) -> Timestamp {
        whole_seconds(self.view.now)
    }

    /// Whether `time` has come. If not, the plan wakes then.
    pub fn has_reached(&mut self, time: Timestamp) -> bool {
        if self.view.now < time {
            self.plan.wake(time);
        }
        self.view.now >= time
    }

    pub fn progress(&mut self, reason: &str, message: &str) {
        self.status.conditions.set(PROGRESSING, true, reason, message, self.view.now);
    }

    pub fn wait(&mut self, reason: &str, message: &str) {
        self.status.conditions.set(PROGRESSING, false, reason, message, self.view.now);
    }

    pub fn pod_ref(&self, name: &str) -> Ref {
        Ref { kind: POD, key: self.meta.key.sibling(name) }
    }

    /// Whether the view holds the server's own answer about `target`. If not, the plan asks for it.
    pub fn has_asked(&mut self, target: &Ref) -> bool {
        let asked = self.view.asked(target);
        if !asked {
            self.plan.stage([Request::get(target.clone())]);
        }
        asked
    }

    fn is_asking(&self) -> bool {
        self.plan.requests().any(|request| request.verb == oarlock_core::Verb::Get)
    }

    /// A pod by its name. One that lost its labels is outside the watch, so it is followed by asking.
    pub fn pod(&mut self, target: &Ref) -> Option<&'a Object<Pod>> {
        let pod = self.view.get::<Pod>(&target.key)?;
        if self.pods.iter().all(|known| known.meta.uid != pod.meta.uid) && self.standing(&pod.meta) != Standing::Foreign
        {
            self.pods.push(pod);
            self.plan.wake(self.view.now + POLL);
        }
        Some(pod)
    }
}

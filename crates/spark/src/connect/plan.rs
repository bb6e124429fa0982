//! Keeps one server running that matches the spec.
//!
//! **Invariant:** a server is deleted only once a stored status carries a higher run number than its own. So a stale
//! view, or a leader's late write, never takes down a newer server.

use oarlock_core::object::{ConfigMap, Service};
use oarlock_core::pod::{self, Pod};
use oarlock_core::problem::summary;
use oarlock_core::time::{after, whole_seconds};
use oarlock_core::{
    Event, Index, Kind, Manifest, Meta, Object, Plan, Planner, Problem, Ref, Request, Severity, SignedDuration, View,
    Watch, backoff, kind,
};
use serde_json::Value;

use super::support::{self, run_of};
use super::{NAME_LABEL, SparkConnect, Status, conf, server, service, validate};
use crate::labels::{LAUNCHED_BY, ROLE};
use crate::settings::Settings;
use crate::shared;

const READY: &str = "ServerPodReady";
const UP_TO_DATE: &str = "UpToDate";

const RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
/// Somebody else's object is in no cache, so only a timer notices that it has gone.
const FOREIGN_POLL: SignedDuration = SignedDuration::from_secs(30);

const EXECUTORS: Index<Pod> = Index::new("connect-executors", |pod| {
    let name = pod.meta.label(NAME_LABEL).filter(|_| pod.meta.label(ROLE) == Some("executor"))?;
    Some(pod.meta.key.sibling(name).to_string())
});

pub struct ConnectPlanner {
    settings: Settings,
}

impl ConnectPlanner {
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }
}

impl Planner for ConnectPlanner {
    type Subject = SparkConnect;
    const EVENT_SOURCE: &'static str = "spark-connect-controller";

    fn watches(&self) -> Vec<Watch> {
        vec![
            Watch::of::<Pod>().labelled(LAUNCHED_BY, "true").indexed(&EXECUTORS),
            Watch::managed::<ConfigMap>(),
            Watch::managed::<Service>(),
            pod::warnings_watch(),
        ]
    }

    fn plan(&self, subject: &Object<SparkConnect>, view: &View) -> Plan {
        let meta = &subject.meta;
        if meta.deleting.is_some() {
            return Plan::default();
        }
        let problems = validate(subject);
        let errors = summary(&problems, Severity::Error);
        let target = |kind: &'static Kind, name: String| Ref { kind, key: meta.key.sibling(&name) };
        let mut targets = vec![target(kind::POD, server::pod_name(meta))];
        if errors.is_none() {
            targets.push(target(kind::CONFIG_MAP, support::config_map_name(meta)));
            targets.push(target(kind::SERVICE, service::name(subject)));
        }
        let unseen = targets.iter().filter(|target| view.meta(target).is_none() && !view.asked(target));
        let reads: Vec<_> = unseen.cloned().map(Request::get).collect();
        if !reads.is_empty() {
            return Plan { stages: vec![reads], ..Plan::default() };
        }

        let pod = view.get::<Pod>(&targets[0].key).filter(|pod| pod.meta.is_owned_by(meta));
        let foreign = targets.iter().find(|target| view.meta(target).is_some_and(|found| !found.is_owned_by(meta)));
        let mut pass = Pass { subject, view, pod, status: subject.record.status.clone(), plan: Plan::default() };
        let (stages, hold_up) = match (errors, foreign) {
            (Some(errors), _) => (Vec::new(), Some(("InvalidSpec", errors))),
            (None, Some(foreign)) => {
                pass.plan.wake(after(view.now, FOREIGN_POLL));
                let message = format!("{foreign} belongs to someone else: delete it, or use another name");
                (Vec::new(), Some(("NameTaken", message)))
            }
            (None, None) => pass.converge(&self.settings),
        };
        pass.report(hold_up, &problems);
        stages.into_iter().for_each(|stage| pass.plan.stage(stage));
        pass.plan
    }
}

/// Why the server does not match the spec yet: a reason and a message.
type HoldUp = (&'static str, String);

struct Pass<'a> {
    subject: &'a Object<SparkConnect>,
    view: &'a View<'a>,
    /// The server's pod, if it is ours.
    pod: Option<&'a Object<Pod>>,
    status: Status,
    plan: Plan,
}

impl<'a> Pass<'a> {
    fn current_pod(&self) -> Option<&'a Object<Pod>> {
        self.pod.filter(|pod| run_of(&pod.meta) >= self.status.run && pod.meta.deleting.is_none())
    }

    /// The writes that follow the status, in stages.
    fn converge(&mut self, settings: &Settings) -> (Vec<Vec<Request>>, Option<HoldUp>) {
        self.follow_edits();
        self.follow_failures();
        let (subject, run) = (self.subject, self.status.run);
        let conf = conf::properties(subject, settings);
        let config_map = support::config_map(&subject.meta, &server::executor_template(subject, settings), run);
        let supporting = [
            self.ensure(config_map, |existing, wanted| support::update_config_map(existing, wanted, run)),
            self.ensure(service::manifest(subject, &conf, run), |existing, _| {
                service::update(subject, &conf, existing)
            }),
        ];
        self.status.server.service_name = service::name(subject);
        let is_renamed = |old: &&Meta| {
            *old.key.name != self.status.server.service_name && run_of(old) < run && old.deleting.is_none()
        };
        let renamed = self.view.owned(kind::SERVICE, &subject.meta).filter(is_renamed);
        let mut last_stage: Vec<_> = renamed.map(|old| Request::delete(kind::SERVICE, old)).collect();

        let hold_up = match (self.pod, self.status.next_retry_time.filter(|retry| *retry > self.view.now)) {
            // The pod that ended stays until then, for its log.
            (_, Some(retry)) => {
                self.plan.wake(retry);
                Some(("BackOff", format!("the last server ended; the next starts at {retry}")))
            }
            (None, None) => {
                last_stage.push(Request::create(server::pod(subject, &conf, settings, run)));
                None
            }
            (Some(_), None) if self.current_pod().is_some() => {
                self.status.next_retry_time = None;
                None
            }
            (Some(old), None) => {
                last_stage.extend(old.meta.deleting.is_none().then(|| Request::delete(kind::POD, &old.meta)));
                Some(("Replacing", format!("the next server starts once pod {} is gone", old.meta.key.name)))
            }
        };
        let stages = vec![supporting.into_iter().flatten().collect(), last_stage];
        let refusal = shared::refusal(self.view, stages.iter().flatten());
        (stages, refusal.map(|message| ("Refused", message)).or(hold_up))
    }

    fn ensure(&self, wanted: Manifest, patch: impl Fn(&Meta, &Manifest) -> Option<Value>) -> Option<Request> {
        match self.view.meta(&wanted.target) {
            Some(existing) => Some(Request::patch(wanted.target.kind, existing, patch(existing, &wanted)?)),
            None => Some(Request::create(wanted)),
        }
    }

    fn follow_edits(&mut self) {
        let fingerprint = server::fingerprint(self.subject);
        let status = &mut self.status;
        if status.fingerprint.is_empty() {
            // Kubeflow's operator drops this part of the status. What is running carries on.
            status.run = self.pod.map_or(0, |pod| run_of(&pod.meta));
        } else if status.fingerprint != fingerprint {
            (status.run, status.failures, status.next_retry_time) = (status.run.saturating_add(1), 0, None);
            self.plan.events.push(Event::normal("SparkConnectEdited", "the spec changed, so the server is replaced"));
        }
        status.fingerprint = fingerprint;
    }

    /// The kubelet restarts a container, but nobody restarts a pod that has ended, as an evicted one has.
    fn follow_failures(&mut self) {
        let Some(pod) = self.current_pod().filter(|pod| pod.record.has_ended()) else { return };
        let (status, now) = (&mut self.status, self.view.now);
        status.run = status.run.saturating_add(1);
        status.failures = backoff::failures_in_a_row(status.failures, now.duration_since(pod.meta.created));
        status.next_retry_time = Some(whole_seconds(after(now, backoff::delay(RETRY_INTERVAL, status.failures))));
        self.plan.events.push(Event::warning("SparkConnectServerEnded", how_it_ended(&pod.record)));
    }

    /// Why the server takes no clients.
    fn unreadiness(&self, hold_up: Option<&HoldUp>) -> Option<String> {
        let hold_up = hold_up.map(|(_, message)| message.clone());
        match (self.pod.filter(|pod| pod.record.has_ended()), self.current_pod()) {
            (Some(ended), _) => Some(how_it_ended(&ended.record)),
            (None, None) => hold_up.or_else(|| Some("it is starting".to_owned())),
            (None, Some(pod)) if pod.record.is_ready => None,
            (None, Some(pod)) => Some(match pod::obstacle(pod, self.view) {
                Some(cause) => format!("{}: {}", cause.reason, cause.message),
                None => "it is starting".to_owned(),
            }),
        }
    }

    /// Completes the status, and writes it first of all if it has changed.
    fn report(&mut self, hold_up: Option<HoldUp>, problems: &[Problem]) {
        let (subject, now) = (self.subject, self.view.now);
        let (stored, unreadiness) = (&subject.record.status, self.unreadiness(hold_up.as_ref()));
        let status = &mut self.status;
        status.state = match (&unreadiness, &hold_up) {
            (None, _) => "Ready",
            (_, Some(("InvalidSpec", _))) if self.pod.is_none() => "Failed",
            _ => "NotReady",
        }
        .to_owned();
        match unreadiness {
            None => status.conditions.set(READY, true, READY, "Server pod is ready", now),
            Some(why) => {
                status.conditions.set(
                    READY,
                    false,
                    "ServerPodNotReady",
                    &format!("Server pod is not ready: {why}"),
                    now,
                );
            }
        }
        let (reason, message) = hold_up.unwrap_or((UP_TO_DATE, String::new()));
        status.conditions.set(UP_TO_DATE, reason == UP_TO_DATE, reason, &message, now);
        let is_news = stored.conditions.get(UP_TO_DATE) != status.conditions.get(UP_TO_DATE);
        if is_news && matches!(reason, "InvalidSpec" | "NameTaken") {
            self.plan.events.push(Event::warning(reason, message));
        }
        shared::show_warnings(&mut status.conditions, problems, now);

        status.server.pod_name = server::pod_name(&subject.meta);
        status.server.pod_ip = self.pod.map(|pod| pod.record.ip.clone()).unwrap_or_default();
        status.executors.clear();
        for executor in self.view.indexed(&EXECUTORS, &subject.meta.key.to_string()) {
            *status.executors.entry(format!("{:?}", executor.record.phase).to_lowercase()).or_default() += 1;
        }
        status.start_time.get_or_insert(whole_seconds(now));
        if status != stored {
            status.last_update_time = Some(whole_seconds(now));
            self.plan.stage([Request::status(subject, shared::encode(status))]);
        }
    }
}

fn how_it_ended(pod: &Pod) -> String {
    let exits = pod.containers.iter().filter_map(|container| Some((&container.name, container.exit()?)));
    match (pod.disruption.as_ref().or(pod.failure.as_ref()), exits.max_by_key(|(_, exit)| exit.code != 0)) {
        (Some(cause), _) => format!("the pod ended: {}: {}", cause.reason, cause.message),
        (None, Some((name, exit))) => {
            format!("container {name} exited with code {} ({})", exit.code, exit.cause.reason)
        }
        (None, None) => "the pod ended".to_owned(),
    }
}

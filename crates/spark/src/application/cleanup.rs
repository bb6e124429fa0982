//! Removes what the stored status has put in the past, and stops what outlives its driver.

use oarlock_core::kind::{self, Kind};
use oarlock_core::object::{MANAGED_LABEL, Service};
use oarlock_core::pod::{Container, Phase, Pod};
use oarlock_core::time::after;
use oarlock_core::{Meta, Object, Request, SignedDuration};
use serde_json::json;

use super::driver::spark_container;
use super::pass::{Pass, Standing, has_role, run_of};
use super::status::State;

/// What a driver pod mounts or is reached by. It stays as long as the pod does.
const SUPPORT: [&Kind; 3] = [kind::CONFIG_MAP, kind::SERVICE, kind::PVC];
/// What serves only a live driver. The Services of its UI count among these.
const COMPANIONS: [&Kind; 4] =
    [kind::INGRESS, kind::HTTP_ROUTE, kind::VOLCANO_POD_GROUP, kind::SCHEDULER_PLUGINS_POD_GROUP];
/// Deletes and patches in one plan, so that one application's thousands of executors hold up no other.
const AT_A_TIME: usize = 64;
const RECHECK: SignedDuration = SignedDuration::from_secs(1);

impl<'a> Pass<'a> {
    fn supporting_objects(&self) -> impl Iterator<Item = (&'static Kind, &'a Meta)> + use<'a> {
        let (view, owner) = (self.view, self.meta);
        SUPPORT
            .into_iter()
            .chain(COMPANIONS)
            .flat_map(move |kind| view.owned(kind, owner).map(move |meta| (kind, meta)))
    }

    /// Takes the run number of a submission that was begun and is no longer wanted, which puts it in the past.
    /// If the view is only stale, the status write fails. Returns whether there was one.
    pub(super) fn write_off_abandoned(&mut self, will_submit: bool) -> bool {
        let objects = self.pods.iter().map(|pod| &pod.meta).chain(self.supporting_objects().map(|(_, meta)| meta));
        let abandoned = objects.filter(|meta| match self.standing(meta) {
            Standing::Abandoned => true,
            Standing::Next => !will_submit,
            _ => false,
        });
        let highest = abandoned.map(run_of).max().filter(|run| *run > self.status.run_number);
        self.status.run_number = highest.unwrap_or(self.status.run_number);
        highest.is_some()
    }

    pub(super) fn clean_up(&mut self) {
        let state = self.record.status.state();
        let (is_active, has_ended) = (state.is_some_and(State::is_active), state.is_some_and(State::has_run_ended));
        let mut requests = Vec::new();
        let mut keeps_driver = false;
        for pod in self.pods.clone() {
            let is_launcher = has_role(pod, "launcher");
            let request = match self.standing(&pod.meta) {
                Standing::Current if is_active => {
                    let has_launched = is_launcher && spark_container(&pod.record).and_then(Container::exit).is_some();
                    has_launched.then(|| self.remove(pod)).flatten()
                }
                Standing::Current if has_ended || (is_launcher && state == Some(State::SubmissionFailed)) => {
                    keeps_driver |= has_role(pod, "driver");
                    self.stop(pod)
                }
                Standing::Current | Standing::Past => self.remove(pod),
                Standing::Next | Standing::Abandoned | Standing::Foreign => None,
            };
            requests.extend(request);
        }
        for (kind, meta) in self.supporting_objects().filter(|(_, meta)| meta.deleting.is_none()) {
            let is_over = match self.standing(meta) {
                Standing::Current if is_active => false,
                Standing::Current => !(keeps_driver && self.is_support(kind, meta)),
                standing => standing == Standing::Past,
            };
            requests.extend(is_over.then(|| Request::delete(kind, meta)));
        }
        requests.retain(|request| self.plan.requests().all(|planned| planned.target != request.target));
        requests.truncate(AT_A_TIME);
        // Removing a finished run's UI can wait. Anything else may be in the next run's way, or hold quota.
        if state.is_some_and(State::is_terminal) {
            self.plan.extras.extend(requests);
        } else {
            self.plan.stage(requests);
        }
    }

    fn is_support(&self, kind: &Kind, meta: &Meta) -> bool {
        let is_headless =
            || self.view.get::<Service>(&meta.key).is_some_and(|service| service.record.cluster_ip == "None");
        SUPPORT.contains(&kind) && (kind != kind::SERVICE || is_headless())
    }

    fn remove(&mut self, pod: &Object<Pod>) -> Option<Request> {
        match (pod.meta.deleting, self.lost_at(pod)) {
            (None, _) => Some(Request::delete(kind::POD, &pod.meta)),
            // The next driver needs this one's name. Executors can wait for their node.
            (_, Some(at)) if !has_role(pod, "executor") => {
                self.has_reached(at).then(|| Request::delete_at_once(kind::POD, &pod.meta))
            }
            _ => None,
        }
    }

    /// Ends a pod of a finished run, so that it holds no quota, and keeps its log where it has one.
    fn stop(&mut self, pod: &Object<Pod>) -> Option<Request> {
        if pod.record.has_ended() || pod.meta.deleting.is_some() {
            return None;
        }
        let ended =
            self.record.status.attempts.last().and_then(|last| last.end_time).or(self.record.status.termination_time);
        let is_straggler =
            has_role(pod, "executor") || spark_container(&pod.record).and_then(Container::exit).is_some();
        if is_straggler && ended.is_some_and(|ended| !self.has_reached(after(ended, self.options.straggler_grace))) {
            return None;
        }
        if pod.record.phase == Phase::Pending {
            return Some(Request::delete(kind::POD, &pod.meta));
        }
        // The one change to a running pod that makes the kubelet stop its containers and keep their logs.
        let deadline = json!({"spec": {"activeDeadlineSeconds": 1}});
        (pod.record.active_deadline != Some(1)).then(|| Request::patch(kind::POD, &pod.meta, deadline))
    }

    /// Removes an earlier run's object that Kubeflow's operator made. No watch covers those, nor shows them go.
    pub(super) fn remove_unwatched(&mut self, kind: &'static Kind, object: &Meta) {
        if kind != kind::POD && object.label(MANAGED_LABEL).is_none() {
            self.plan.extras.push(Request::delete(kind, object));
        }
        self.plan.wake(self.view.now + RECHECK);
    }
}

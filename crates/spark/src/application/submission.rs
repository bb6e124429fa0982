//! Starts the next attempt, or picks up one that was begun, or says what it waits for.

use oarlock_core::kind::CONFIG_MAP;
use oarlock_core::pod::{self, Container, Phase, Pod};
use oarlock_core::problem::{show_warnings, summary};
use oarlock_core::time::after;
use oarlock_core::{Manifest, Object, Ref, Refusal, Request, Severity, SignedDuration};

use super::driver::spark_container;
use super::pass::{POLL, Pass, Standing, has_role, run_of};
use super::retry::Ending;
use super::status::{EDIT_REFUSED, State};
use crate::submit::{self, Application, Attempt, Submission};
use crate::{labels, validate};

/// The wait after a quota refused a launcher's driver. Each try costs a JVM.
const LAUNCHER_QUOTA_WAIT: SignedDuration = SignedDuration::from_secs(30);

impl<'a> Pass<'a> {
    pub(super) fn submit(&mut self) {
        let Some(application) = self.application() else {
            let message = self.status.conditions.get(EDIT_REFUSED).map(|condition| condition.message.clone());
            return self.wait(EDIT_REFUSED, &message.unwrap_or_default());
        };
        let driver_ref = self.pod_ref(&submit::driver_pod_name(&application));
        if self.pick_up(&application, &driver_ref) || !self.is_retry_due() || !self.is_last_driver_gone() {
            return;
        }
        if self.heed_refusals(&driver_ref) || self.is_braked() {
            return;
        }
        let Ok(spark_defaults) = self.spark_defaults(&application) else { return };
        let attempt = Attempt {
            number: self.next_run(),
            submission_id: &self.next_id,
            fingerprint: &self.record.fingerprint,
            now: self.view.now,
            spark_defaults,
        };
        match submit::build(&application, &attempt, self.settings) {
            Ok(submission) => self.create(&application, submission, &driver_ref),
            Err(problems) => {
                self.fail_submission(&driver_ref, &summary(&problems, Severity::Error).unwrap_or_default())
            }
        }
    }

    fn next_run(&self) -> u64 {
        self.record.status.run_number.saturating_add(1)
    }

    /// Adopts the pod of a submission that a restart or a lost reply cut short. Returns whether there was one.
    fn pick_up(&mut self, application: &Application, driver_ref: &Ref) -> bool {
        let driver = self.pod(driver_ref).map(|pod| (pod, self.standing(&pod.meta)));
        // Kubeflow's operator, too, can be stopped between a submission and its status.
        if let Some((pod, Standing::Past)) = driver
            && (run_of(&pod.meta), self.record.status.run_number) == (0, 0)
            && let Some(id) = pod.meta.label(labels::SUBMISSION_ID)
        {
            id.clone_into(&mut self.next_id);
            self.submitted(application, driver_ref);
            return true;
        }
        let driver = driver.filter(|(_, standing)| *standing == Standing::Next).map(|(pod, _)| pod);
        let launcher = submit::launcher_pod_name(application, &self.next_id, self.settings)
            .and_then(|name| self.pod(&self.pod_ref(&name)))
            .filter(|pod| self.standing(&pod.meta) == Standing::Next);
        // spark-submit creates the driver's ConfigMap after the driver, so a pending driver proves nothing.
        match launcher.filter(|_| driver.is_none_or(|driver| driver.record.phase == Phase::Pending)) {
            Some(launcher) => self.follow_launcher(application, launcher, driver_ref),
            None if driver.is_some() => self.submitted(application, driver_ref),
            None => return false,
        }
        true
    }

    fn follow_launcher(&mut self, application: &Application, launcher: &Object<Pod>, driver_ref: &Ref) {
        let name = &launcher.meta.key.name;
        let exit = spark_container(&launcher.record).and_then(Container::exit);
        let cause = exit.map(|exit| &exit.cause).or(launcher.record.failure.as_deref());
        let output = cause.map_or("", |cause| if cause.message.is_empty() { &cause.reason } else { &cause.message });
        let deadline = self.limits.start_deadline.map(|limit| after(launcher.meta.created, limit));
        if exit.is_some_and(|exit| exit.code == 0) {
            self.submitted(application, driver_ref);
        } else if output.contains("exceeded quota") {
            let due = after(self.now(), LAUNCHER_QUOTA_WAIT);
            (self.status.run_number, self.status.next_retry_time) = (self.next_run(), Some(due));
            self.wait("QuotaExceeded", &format!("a ResourceQuota refused the driver; trying again at {due}"));
        } else if exit.is_some() || launcher.record.has_ended() {
            self.fail_submission(driver_ref, &format!("see the log of pod {name}: {output}"));
        } else if deadline.into_iter().chain(self.lost_at(launcher)).any(|limit| self.has_reached(limit)) {
            self.fail_submission(driver_ref, &format!("pod {name} did not finish in time"));
        } else {
            self.claim_slots();
            match pod::obstacle(launcher, self.view) {
                Some(cause) => self.wait(&cause.reason, &format!("pod {name}: {}", cause.message)),
                None => self.progress("Launching", &format!("spark-submit runs in pod {name}")),
            }
        }
    }

    /// Whether no driver of an earlier attempt is left. If one is, the status says so.
    pub(super) fn is_last_driver_gone(&mut self) -> bool {
        let last = self.pod_ref(&self.status.driver_info.pod_name);
        let is_named = !last.key.name.is_empty();
        if is_named {
            self.pod(&last);
        }
        let remaining = self.pods.iter().find(|pod| {
            let could_start_driver = has_role(pod, "launcher") && !pod.record.has_ended();
            has_role(pod, "driver") || pod.meta.key == last.key || could_start_driver
        });
        if let Some(pod) = remaining {
            let until = self.lost_at(pod).map(|at| format!("; at {at} its node counts as lost"));
            self.progress(
                "StoppingDriver",
                &format!("waiting for pod {} to go{}", pod.meta.key.name, until.unwrap_or_default()),
            );
            return false;
        }
        if is_named && !self.has_asked(&last) {
            return false;
        }
        self.status.driver_info.pod_name.clear();
        true
    }

    /// Acts on how the last try ended. Returns whether that stops this one.
    fn heed_refusals(&mut self, driver_ref: &Ref) -> bool {
        let id = self.next_id.clone();
        let of_submission = |refusal: &&Refusal| ["create", "get"].contains(&refusal.verb);
        let Some(refusal) = self.view.refusals(&id).filter(of_submission).min_by_key(|refusal| refusal.may_pass())
        else {
            return false;
        };
        if !refusal.may_pass() {
            self.fail_submission(driver_ref, &refusal.to_string());
            return true;
        }
        if self.has_reached(refusal.retry_at) {
            return false;
        }
        // After a server error the driver may exist, so it keeps its place under the caps.
        if refusal.code >= 500 {
            self.claim_slots();
        }
        self.wait(refusal.reason(), &format!("{refusal}; trying again at least every 30 s"));
        true
    }

    /// The `spark-defaults.conf` of `sparkConfigMap`. `Err` while that has yet to be read.
    fn spark_defaults(&mut self, application: &Application) -> Result<Option<&'a str>, ()> {
        let Some(name) = application.spec.spark_config_map.as_deref().filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let target = Ref { kind: CONFIG_MAP, key: self.meta.key.sibling(name) };
        if !self.has_asked(&target) {
            return Err(());
        }
        Ok(self.view.answer(&target).and_then(|map| map["data"]["spark-defaults.conf"].as_str()))
    }

    fn create(&mut self, application: &Application, Submission { support, pod }: Submission, driver_ref: &Ref) {
        let targets = support.iter().map(|manifest| &manifest.target).chain([&pod.target, driver_ref]);
        let holders = targets.filter_map(|target| Some((target, self.view.meta(target)?)));
        let in_the_way: Vec<_> = holders.filter(|(_, holder)| self.standing(holder) != Standing::Next).collect();
        if let Some((target, _)) = in_the_way.iter().find(|(_, holder)| self.standing(holder) == Standing::Foreign) {
            self.plan.wake(self.view.now + POLL);
            return self.wait(
                "NameTaken",
                &format!("{target} belongs to someone else; the application starts once it is gone"),
            );
        }
        if let Some((first, _)) = in_the_way.first() {
            self.progress("CleaningUp", &format!("waiting for {first}, of an earlier run, to go"));
            return in_the_way.into_iter().for_each(|(target, holder)| self.remove_unwatched(target.kind, holder));
        }
        let is_missing = |manifest: &Manifest| self.view.meta(&manifest.target).is_none();
        let missing: Vec<_> = support.into_iter().filter(is_missing).map(Request::create).collect();
        let (is_launcher, name) = (pod.target != *driver_ref, pod.target.key.name.clone());
        self.plan.stage(missing);
        self.plan.stage([Request::create(pod)]);
        self.claim_slots();
        if is_launcher {
            self.progress("Launching", &format!("spark-submit runs in pod {name}"));
        } else {
            self.submitted(application, driver_ref);
        }
    }

    fn note_submission(&mut self, driver_ref: &Ref) {
        self.status.run_number = self.next_run();
        self.status.submission_id.clone_from(&self.next_id);
        self.status.submission_attempts = self.status.submission_attempts.saturating_add(1);
        self.status.last_submission_attempt_time = Some(self.now());
        self.status.driver_info.pod_name = driver_ref.key.name.to_string();
        self.status.next_retry_time = None;
    }

    fn submitted(&mut self, application: &Application, driver_ref: &Ref) {
        self.note_submission(driver_ref);
        self.enter(State::Submitted);
        self.status.execution_attempts = self.status.execution_attempts.saturating_add(1);
        self.status.application_state.error_message.clear();
        self.status.spark_application_id = submit::application_id(&self.next_id);
        self.progress("DriverStarting", &format!("pod {} is starting", driver_ref.key.name));
        show_warnings(&mut self.status.conditions, &validate::application(application, self.settings), self.view.now);
    }

    fn fail_submission(&mut self, driver_ref: &Ref, cause: &str) {
        // An earlier try whose reply was lost may have made the driver after all.
        if self.has_asked(driver_ref) {
            self.note_submission(driver_ref);
            // Users match this text.
            let ending = Ending::of(None, "SubmissionFailed", &format!("failed to run spark-submit: {cause}"));
            self.fail(State::SubmissionFailed, &ending);
        }
    }
}

//! Follows a submitted driver until it ends, and says how it did.

use oarlock_core::pod::{self, Cause, Container, Phase, Pod};
use oarlock_core::time::after;
use oarlock_core::{Object, Ref, Request, SignedDuration, Timestamp, kind};
use serde_json::json;

use super::pass::{Pass, Standing};
use super::retry::Ending;
use super::status::{PROGRESSING, State};
use crate::spec::SPARK_APPLICATION;
use crate::{labels, submit};

const EVICTED: &str = "Evicted";
const PREEMPTED: &str = "Preempted";
const NODE_LOST: &str = "NodeLost";

/// The container that runs Spark. In a pod that names it otherwise, Spark takes the first.
pub fn spark_container(pod: &Pod) -> Option<&Container> {
    let named = pod.container(labels::DRIVER_CONTAINER).or_else(|| pod.container(labels::EXECUTOR_CONTAINER));
    named.or_else(|| pod.containers.iter().find(|container| !container.is_init))
}

/// Why the cluster is ending a pod, if it is.
fn disruption(pod: &Pod) -> Option<Cause> {
    let known = |cause: &Cause| match &*cause.reason {
        "PreemptionByScheduler" | "Preempting" => Some(PREEMPTED),
        "DeletionByTaintManager" | "DeletionByPodGC" | "NodeLost" | "NodeShutdown" | "Terminated" => Some(NODE_LOST),
        "Evicted" => Some(EVICTED),
        _ => None,
    };
    let failure = pod.failure.as_deref().and_then(|cause| Some(Cause::new(known(cause)?, &cause.message)));
    failure
        .or_else(|| pod.disruption.as_deref().map(|cause| Cause::new(known(cause).unwrap_or(EVICTED), &cause.message)))
}

fn disrupted(driver: Option<&Object<Pod>>, cause: &Cause, error: &str) -> Ending {
    let message = format!("{error} ({}: {})", cause.reason, cause.message);
    Ending { is_disruption: true, ..Ending::of(driver, &cause.reason, &message) }
}

/// `Ok` or `Err` with how the driver ended, or `None` while it has not. Sidecars don't count.
fn ending(driver: &Object<Pod>) -> Option<Result<Ending, Ending>> {
    let pod = &driver.record;
    let exit = spark_container(pod).and_then(Container::exit);
    if exit.map_or(pod.phase == Phase::Succeeded, |exit| exit.code == 0) {
        return Some(Ok(Ending::of(Some(driver), "Completed", "")));
    }
    // Users match these texts.
    let (reason, error) = match exit {
        Some(exit) => {
            let reason = &*exit.cause.reason;
            (reason, format!("driver container failed with ExitCode: {}, Reason: {reason}", exit.code))
        }
        None if pod.phase == Phase::Failed => ("", "driver container status missing".to_owned()),
        None => return None,
    };
    let failed_init =
        pod.containers.iter().filter(|container| container.is_init && exit.is_none()).find_map(|container| {
            let code = container.exit().map(|exit| exit.code).filter(|code| *code != 0)?;
            Some(Cause::new(
                "InitContainerFailed",
                &format!("init container {} exited with code {code}", container.name),
            ))
        });
    let start_error = exit.map(|exit| &exit.cause).filter(|cause| cause.reason == "StartError");
    Some(Err(match (disruption(pod), failed_init.as_ref().or(pod.failure.as_deref()).or(start_error)) {
        (Some(cause), _) if reason != "OOMKilled" => disrupted(Some(driver), &cause, &error),
        (_, Some(cause)) => {
            Ending::of(Some(driver), &cause.reason, &format!("{error} ({}: {})", cause.reason, cause.message))
        }
        _ => Ending::of(Some(driver), if reason.is_empty() { "Error" } else { reason }, &error),
    }))
}

impl<'a> Pass<'a> {
    pub(super) fn follow_driver(&mut self) {
        if let Some(application) = self.application().filter(|_| self.status.driver_info.pod_name.is_empty()) {
            self.status.driver_info.pod_name = submit::driver_pod_name(&application);
        }
        let target = self.pod_ref(&self.status.driver_info.pod_name);
        let Some(driver) = self.pod(&target).filter(|pod| self.standing(&pod.meta) == Standing::Current) else {
            if self.has_asked(&target) {
                self.explain_absence(&target);
            }
            return;
        };
        if let Some(id) = driver.meta.label(labels::APP_ID) {
            id.clone_into(&mut self.status.spark_application_id);
        }
        if driver.meta.owners.is_empty() {
            let owners = json!({"metadata": {"ownerReferences": [self.meta.controller_reference(SPARK_APPLICATION)]}});
            self.plan.extras.push(Request::patch(kind::POD, &driver.meta, owners));
        }
        match ending(driver).or_else(|| self.overdue(driver).filter(|_| self.has_asked(&target)).map(Err)) {
            Some(ending) => self.end(ending),
            None => self.describe(driver),
        }
    }

    fn end(&mut self, ending: Result<Ending, Ending>) {
        match ending {
            Ok(ending) => self.succeed(&ending),
            Err(ending) => self.fail(State::Failing, &ending),
        }
    }

    /// The server has no such driver. Its last record, or else the last status, may say why.
    fn explain_absence(&mut self, target: &Ref) {
        const ERROR: &str = "driver pod not found";
        let last = self.view.departed::<Pod>(&target.key).filter(|pod| self.standing(&pod.meta) == Standing::Current);
        let noted =
            self.status.conditions.get(PROGRESSING).map(|condition| Cause::new(&condition.reason, &condition.message));
        let noted = noted.filter(|cause| [EVICTED, PREEMPTED, NODE_LOST].contains(&&*cause.reason));
        let lost = match last.and_then(|pod| disruption(&pod.record)).or(noted) {
            Some(cause) => disrupted(last, &cause, ERROR),
            None => Ending::of(last, "DriverDeleted", ERROR),
        };
        let has_exit =
            |ending: &Result<Ending, Ending>| ending.as_ref().err().is_none_or(|ending| ending.exit_code.is_some());
        self.end(last.and_then(ending).filter(has_exit).unwrap_or(Err(lost)));
    }

    /// When a terminating pod's node counts as lost, since it never confirmed that the pod stopped.
    pub(super) fn lost_at(&self, pod: &Object<Pod>) -> Option<Timestamp> {
        let awaits_kubelet = !pod.record.node.is_empty() && !pod.record.has_ended();
        pod.meta.deleting.filter(|_| awaits_kubelet).map(|grace_end| after(grace_end, self.options.lost_node_timeout))
    }

    /// The limit that a driver has passed, if any.
    fn overdue(&mut self, driver: &'a Object<Pod>) -> Option<Ending> {
        if self.lost_at(driver).is_some_and(|at| self.has_reached(at)) {
            let message = format!("node {} never confirmed that the pod stopped", driver.record.node);
            return Some(disrupted(Some(driver), &Cause::new(NODE_LOST, &message), "driver pod is stuck terminating"));
        }
        let (limits, submitted, view) = (self.limits, self.status.last_submission_attempt_time, self.view);
        let mut passed = |since: Option<Timestamp>, limit: Option<SignedDuration>| {
            limit.filter(|limit| since.is_some_and(|since| self.has_reached(after(since, *limit))))
        };
        match spark_container(&driver.record).and_then(Container::started) {
            Some(started) => {
                let limit = passed(Some(started), limits.run_deadline)?;
                Some(Ending::of(
                    Some(driver),
                    "RunDeadlineExceeded",
                    &format!("the driver ran for longer than {limit:#}"),
                ))
            }
            None => {
                let limit = passed(submitted, limits.start_deadline)?;
                let why = pod::obstacle(driver, view).map(|cause| format!(" ({}: {})", cause.reason, cause.message));
                let message = format!("the driver did not start within {limit:#}{}", why.unwrap_or_default());
                Some(Ending::of(Some(driver), "StartDeadlineExceeded", &message))
            }
        }
    }

    fn describe(&mut self, driver: &Object<Pod>) {
        let name = &driver.meta.key.name;
        self.enter(match driver.record.phase {
            Phase::Pending => State::Submitted,
            Phase::Unknown => State::Unknown,
            _ => State::Running,
        });
        let deletion =
            driver.meta.deleting.map(|_| Cause::new("DriverTerminating", &format!("pod {name} is being deleted")));
        let trouble = disruption(&driver.record).or(deletion).or_else(|| match driver.record.phase {
            Phase::Pending => pod::obstacle(driver, self.view),
            Phase::Unknown => {
                Some(Cause::new("DriverUnknown", &format!("node {} does not report on pod {name}", driver.record.node)))
            }
            _ => self.executor_obstacle(),
        });
        match trouble {
            Some(cause) => self.wait(&cause.reason, &cause.message),
            None if driver.record.phase == Phase::Pending => {
                self.progress("DriverStarting", &format!("pod {name} is starting"))
            }
            None => self.progress("DriverRunning", &format!("pod {name} is running")),
        }
    }
}

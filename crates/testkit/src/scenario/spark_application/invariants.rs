//! What must hold of SparkApplications, judged from the server's objects alone.

use std::collections::BTreeMap;

use oarlock_core::object::{items, text};
use oarlock_core::time::timestamp;
use oarlock_core::{Ref, kind};
use oarlock_spark::labels::{ROLE, SUBMISSION_ID};
use oarlock_spark::spec::SPARK_APPLICATION;
use serde_json::Value;

use super::label;
use crate::ensure;
use crate::sim::{Author, CLOCK_SKEW, Change, Server, Verdict, kubelet};

/// The only reason for which a submission may fail.
pub const REJECTION: &str = "no such service account";

/// What really became of one submission.
#[derive(Default)]
struct Submission {
    /// The application's `arguments` that its driver was given.
    arguments: Value,
    is_stored: bool,
    /// One of its writes was held up. docs/reliability.md says what can follow from that.
    was_late: bool,
    has_succeeded: bool,
    /// The driver failed, or someone other than the operator deleted it.
    has_failed: bool,
}

/// What the user has asked of one application since it last ran afresh.
#[derive(Default)]
struct Wishes {
    has_unheeded_edit: bool,
    resumptions: u64,
}

pub struct Ledger {
    submissions: BTreeMap<String, Submission>,
    wishes: BTreeMap<String, Wishes>,
    cap: Option<usize>,
}

fn state(application: &Value) -> &str {
    text(&application["status"]["applicationState"]["state"])
}

fn is_active(application: &Value) -> bool {
    matches!(state(application), "SUBMITTED" | "RUNNING")
}

fn is_terminal(application: &Value) -> bool {
    matches!(state(application), "COMPLETED" | "FAILED")
}

fn count(application: &Value, field: &str) -> u64 {
    application["status"][field].as_u64().unwrap_or(0)
}

impl Ledger {
    pub fn new(cap: Option<usize>) -> Self {
        Self { submissions: BTreeMap::new(), wishes: BTreeMap::new(), cap }
    }

    pub fn check(&mut self, change: &Change, server: &Server) -> Verdict {
        match (&change.old, &change.new) {
            (Some(old), Some(new)) if change.target.kind == SPARK_APPLICATION => {
                self.check_application(old, new, change.author, server)
            }
            (Some(old), None) if change.target.kind == SPARK_APPLICATION && change.author != Author::Others => {
                ensure!(
                    is_terminal(old) && old["spec"]["timeToLiveSeconds"].is_number(),
                    "an application was deleted in {}",
                    state(old)
                );
                let is_edited =
                    self.wishes.get(text(&old["metadata"]["uid"])).is_some_and(|wishes| wishes.has_unheeded_edit);
                ensure!(!is_edited, "an application expired though an edit asked for a rerun");
                Ok(())
            }
            _ if change.target.kind == SPARK_APPLICATION => Ok(()),
            _ => self.check_child(change, server),
        }
    }

    fn check_child(&mut self, Change { target, old, new, author, .. }: &Change, server: &Server) -> Verdict {
        let object = new.as_ref().or(old.as_ref()).expect("a change has a side");
        let id = label(object, SUBMISSION_ID);
        let is_wanted = server.owner(object).is_some_and(|app| is_active(app) && app["status"]["submissionID"] == id);
        let is_deleted = new.as_ref().is_none_or(|new| kubelet::is_terminating(new));
        ensure!(
            !(is_wanted && is_deleted && *author != Author::Others),
            "{target} was deleted while its run is active"
        );
        if target.kind != kind::POD || label(object, ROLE) != "driver" {
            return Ok(());
        }
        let submission = self.submissions.entry(id.to_owned()).or_default();
        submission.was_late |= *author == Author::Operator { is_late: true };
        submission.has_succeeded |= kubelet::phase(object) == "Succeeded";
        submission.has_failed |= kubelet::phase(object) == "Failed" || (is_deleted && *author == Author::Others);
        if old.is_some() {
            return Ok(());
        }
        ensure!(!submission.is_stored || submission.was_late, "submission {id} got a second driver");
        submission.arguments = items(&object["spec"]["containers"][0]["args"]).last().into_iter().cloned().collect();
        let maps = items(&object["spec"]["volumes"]).iter().filter_map(|volume| volume["configMap"]["name"].as_str());
        let mut missing =
            maps.filter(|name| server.get(&Ref { kind: kind::CONFIG_MAP, key: target.key.sibling(name) }).is_none());
        let is_excused = submission.was_late || server.owner(object).is_none();
        ensure!(is_excused || missing.next().is_none(), "{target} was created before its ConfigMaps");
        Ok(())
    }

    fn check_application(&mut self, old: &Value, new: &Value, author: Author, server: &Server) -> Verdict {
        let wishes = self.wishes.entry(text(&new["metadata"]["uid"]).to_owned()).or_default();
        let Author::Operator { is_late } = author else {
            wishes.has_unheeded_edit |= old["spec"]["arguments"] != new["spec"]["arguments"];
            wishes.resumptions += u64::from(old["spec"]["suspend"] == true && new["spec"]["suspend"] == false);
            return Ok(());
        };
        let (before, status) = (&old["status"], &new["status"]);
        ensure!(
            status["terminationTime"].is_string() == is_terminal(new),
            "terminationTime does not fit {}",
            state(new)
        );
        ensure!(count(new, "runNumber") >= count(old, "runNumber"), "the run number fell");
        ensure!(
            items(&status["conditions"]).iter().any(|it| it["type"] == "Progressing") || state(new).is_empty(),
            "{} gives no reason",
            state(new)
        );
        if status["specFingerprint"] != before["specFingerprint"] {
            ensure!(wishes.has_unheeded_edit || before.is_null(), "the application was invalidated without an edit");
            wishes.has_unheeded_edit = false;
        } else {
            ensure!(!is_terminal(old) || state(old) == state(new), "{} was left without an edit", state(old));
        }

        let id = text(&status["submissionID"]);
        let is_new_submission = status["submissionID"] != before["submissionID"];
        let submission = self.submissions.entry(id.to_owned()).or_default();
        if is_new_submission {
            ensure!(!submission.is_stored, "submission id {id} was used twice");
            ensure!(new["spec"]["suspend"] != true, "a suspended application was submitted");
            ensure!(
                count(new, "submissionAttempts") == count(old, "submissionAttempts") + 1,
                "a submission was miscounted"
            );
            ensure!(
                !is_active(new) || submission.arguments == new["spec"]["arguments"],
                "the driver does not have the spec's arguments"
            );
            (submission.is_stored, submission.was_late) = (true, submission.was_late || is_late);
        }
        let retries = match text(&new["spec"]["restartPolicy"]["type"]) {
            "Never" => 0,
            "OnFailure" => 2,
            _ => u64::from(u32::MAX),
        };
        ensure!(
            count(new, "executionAttempts") <= 1 + retries + wishes.resumptions,
            "more runs than the policy allows"
        );
        let error = text(&status["applicationState"]["errorMessage"]);
        match (state(old), state(new)) {
            (from, to) if from == to && !is_new_submission => {}
            (_, "FAILING") => ensure!(submission.has_failed, "a false failure: {error}"),
            (_, "SUCCEEDING") => ensure!(submission.has_succeeded, "a false success"),
            (_, "SUBMISSION_FAILED") => ensure!(error.contains(REJECTION), "a false failure: {error}"),
            ("FAILING", "PENDING_RERUN") => {
                let due = timestamp(&before["nextRetryTime"]);
                ensure!(due.is_some_and(|due| due <= server.now() + CLOCK_SKEW), "a retry came before its time");
            }
            ("FAILING", "FAILED") => ensure!(count(new, "executionAttempts") > retries, "a retry was left unused"),
            _ => {}
        }
        let active = server.all(SPARK_APPLICATION).iter().filter(|(_, application)| is_active(application)).count();
        ensure!(self.cap.is_none_or(|cap| active <= cap), "{active} applications are active, above the cap");
        Ok(())
    }

    pub fn settled(&self, server: &Server) -> Verdict {
        for (target, object) in server.objects().filter(|(target, _)| target.kind != kind::LEASE) {
            if target.kind == SPARK_APPLICATION {
                let is_suspended = state(object) == "SUSPENDED" && object["spec"]["suspend"] == true;
                let stays = is_terminal(object) && object["spec"]["timeToLiveSeconds"].is_null();
                ensure!(is_suspended || stays, "{target} is at {}", object["status"]);
                let is_edited =
                    self.wishes.get(text(&object["metadata"]["uid"])).is_some_and(|wishes| wishes.has_unheeded_edit);
                ensure!(!is_edited, "{target} has not heeded an edit");
                let unfinished = ["PENDING", "RUNNING", "UNKNOWN"];
                let mut executors = object["status"]["executorState"].as_object().into_iter().flatten();
                ensure!(
                    executors.all(|(_, state)| !unfinished.contains(&text(state))),
                    "{target} lists a live executor"
                );
                continue;
            }
            let application = server.owner(object).ok_or_else(|| format!("{target} outlives its application"))?;
            let is_of_last_run =
                is_terminal(application) && application["status"]["submissionID"] == label(object, SUBMISSION_ID);
            let driver =
                Ref { kind: kind::POD, key: target.key.sibling(text(&application["status"]["driverInfo"]["podName"])) };
            let may_stay = match target.kind.name {
                "Pod" => kubelet::has_ended(object) && !kubelet::is_terminating(object),
                "Service" if object["spec"]["clusterIP"] != "None" => false,
                _ => server.get(&driver).is_some(),
            };
            ensure!(is_of_last_run && may_stay, "{target} has leaked");
        }
        Ok(())
    }
}

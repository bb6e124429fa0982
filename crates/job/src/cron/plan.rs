//! Decides when a CronJob starts a Job, and which Jobs it keeps.

use oarlock_core::cron::{Schedule, TimeZone};
use oarlock_core::object::text;
use oarlock_core::problem::summary;
use oarlock_core::time::after;
use oarlock_core::{
    Event, Index, Manifest, Object, Plan, Planner, Ref, Request, Severity, SignedDuration, Timestamp, View, Watch,
    json, patch,
};
use serde_json::json;

use super::{CronJob, KIND, STARTED_BY, Status, TICK, schedule, validate};
use crate::job::{self, Job, Phase};

const BY_OWNER: Index<Job> =
    Index::new("cron", |job| Some(format!("{}/{}", job.meta.key.namespace, job.meta.owners.first()?)));

type JobRef<'a> = &'a Object<Job>;

fn tick_of(job: JobRef) -> Timestamp {
    job.record.annotations.get(TICK).and_then(|tick| tick.parse().ok()).unwrap_or(job.meta.created)
}

fn has_ended(job: JobRef) -> bool {
    job.record.status.state.phase.is_some_and(Phase::is_final)
}

/// The last tick from `first` up to `now`. It looks back in growing steps, since `first` can be years ago.
fn latest(schedule: &Schedule, first: Timestamp, now: Timestamp) -> Timestamp {
    let next = |time: &Timestamp| schedule.next_after(*time).filter(|tick| *tick <= now);
    let starts =
        (6..40).map(|power| after(now, SignedDuration::from_secs(-1 << power))).take_while(|start| *start > first);
    let recent = next(&first).and_then(|_| starts.filter_map(|start| next(&start)).next());
    std::iter::successors(Some(recent.unwrap_or(first)), next).last().unwrap_or(first)
}

pub struct CronPlanner {
    /// For schedules that name no zone.
    pub time_zone: TimeZone,
}

impl Planner for CronPlanner {
    type Subject = CronJob;
    const EVENT_SOURCE: &'static str = "vc-controller-manager";

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<Job>().indexed(&BY_OWNER)]
    }

    fn plan(&self, subject: &Object<CronJob>, view: &View) -> Plan {
        let Object { meta, record: CronJob { status: stored, .. } } = subject;
        let mut plan = Plan::default();
        let listed =
            stored.active.iter().map(|active| Ref { kind: job::KIND, key: meta.key.sibling(text(&active["name"])) });
        plan.stage(listed.filter(|target| view.meta(target).is_none() && !view.asked(target)).map(Request::get));
        if meta.deleting.is_some() || !plan.stages.is_empty() {
            return plan;
        }
        let mut jobs: Vec<_> = view.indexed(&BY_OWNER, &format!("{}/{}", meta.key.namespace, meta.uid)).collect();
        jobs.sort_by_key(|job| tick_of(job));
        let mut pass = Pass { subject, view, jobs, status: stored.clone(), plan, writes: Vec::new() };
        pass.follow_jobs();
        pass.trim_history();

        let errors = summary(&validate(subject), Severity::Error);
        let (reason, message) = match (errors, schedule(&subject.record.spec, &self.time_zone)) {
            (None, Ok(schedule)) => pass.start_due_job(&schedule),
            (errors, _) => ("InvalidSpec", errors.unwrap_or_default()),
        };
        let refusal = view.refusals("").find(|no| pass.writes.iter().any(|write| write.target == no.target));
        let (reason, message) = refusal.map_or((reason, message), |refusal| (refusal.reason(), refusal.to_string()));
        pass.status.conditions.set("OnSchedule", reason == "Waiting", reason, &message, view.now);
        pass.plan.stage((pass.status != *stored).then(|| Request::status(subject, json::encode(&pass.status))));
        pass.plan.stage(pass.writes);
        pass.plan
    }
}

struct Pass<'a> {
    subject: &'a Object<CronJob>,
    view: &'a View<'a>,
    /// By their ticks.
    jobs: Vec<JobRef<'a>>,
    status: Status,
    plan: Plan,
    writes: Vec<Request>,
}

impl<'a> Pass<'a> {
    fn delete(&mut self, job: JobRef) {
        self.writes.extend(job.meta.deleting.is_none().then(|| Request::delete(job::KIND, &job.meta)));
    }

    fn follow_jobs(&mut self) {
        let CronJob { spec, status: stored } = &self.subject.record;
        let is_unfinished = |name: &str, uid: &str| {
            self.view
                .get::<Job>(&self.subject.meta.key.sibling(name))
                .is_some_and(|job| job.meta.uid.as_str() == uid && !has_ended(job))
        };
        self.status.active.retain(|active| is_unfinished(text(&active["name"]), text(&active["uid"])));
        for job in self.jobs.clone() {
            let state = &job.record.status.state;
            if state.phase == Some(Phase::Completed) {
                self.status.last_successful_time = self.status.last_successful_time.max(state.last_transition_time);
            }
            let is_stray = state.phase.is_none() && !stored.lists(job) && job.meta.annotation(STARTED_BY).is_some();
            let is_replaced = spec.concurrency_policy == "Replace" && Some(tick_of(job)) < stored.last_schedule_time;
            if Some(tick_of(job)) > stored.last_schedule_time {
                self.record(job);
            } else if is_stray || (is_replaced && !has_ended(job)) {
                self.delete(job);
            }
        }
    }

    fn record(&mut self, job: JobRef) {
        let key = &job.meta.key;
        self.status.last_schedule_time = Some(tick_of(job));
        if !has_ended(job) && !self.status.lists(job) {
            let kind = job::KIND;
            let reference = json!({"apiVersion": kind.api_version, "kind": kind.name, "namespace": &*key.namespace, "name": &*key.name, "uid": job.meta.uid.as_str()});
            self.status.active.push(reference.into());
        }
        self.plan.events.push(Event::normal("SuccessfulCreate", format!("Created job {}", key.name)));
    }

    fn trim_history(&mut self) {
        let CronJob { spec, status: stored } = &self.subject.record;
        for (is_success, limit) in [
            (true, spec.successful_jobs_history_limit.unwrap_or(3)),
            (false, spec.failed_jobs_history_limit.unwrap_or(1)),
        ] {
            let is_past = |job: &JobRef| has_ended(job) && Some(tick_of(job)) <= stored.last_schedule_time;
            let past = self.jobs.iter().rev().copied().filter(is_past);
            let surplus = past
                .filter(|job| (job.record.status.state.phase == Some(Phase::Completed)) == is_success)
                .skip(limit as usize);
            surplus.collect::<Vec<_>>().into_iter().for_each(|job| self.delete(job));
        }
    }

    /// Returns the reason and message of what comes next.
    fn start_due_job(&mut self, schedule: &Schedule) -> (&'static str, String) {
        let (Object { meta, record: CronJob { spec, .. } }, now) = (self.subject, self.view.now);
        if spec.suspend {
            return ("Suspended", "no Job starts while spec.suspend is true".into());
        }
        // A Job's name holds its tick in minutes, so a minute has room for one.
        let last = self.status.last_schedule_time;
        let is_in_new_minute = |tick: &Timestamp| last.is_none_or(|last| tick.as_second() / 60 > last.as_second() / 60);
        let ticks =
            std::iter::successors(schedule.next_after(last.unwrap_or(meta.created)), |tick| schedule.next_after(*tick));
        let first = ticks.take(61).find(is_in_new_minute);
        let due = first.filter(|first| *first <= now).map(|first| latest(schedule, first, now));
        let upcoming = due.map_or(first, |due| schedule.next_after(due));
        upcoming.into_iter().for_each(|tick| self.plan.wake(tick));
        let next =
            upcoming.map_or("the schedule has no further tick".into(), |tick| format!("the next Job starts at {tick}"));
        let Some(tick) = due else { return ("Waiting", next) };

        let name = format!("{}-{}", meta.key.name, tick.as_second() / 60);
        if spec.starting_deadline_seconds.is_some_and(|limit| now.as_second() - tick.as_second() > limit) {
            return ("MissedSchedule", format!("{tick} passed its startingDeadlineSeconds without a Job; {next}"));
        }
        if let Some(active) = self.status.active.last().filter(|_| spec.concurrency_policy == "Forbid") {
            return (
                "PreviousRunUnfinished",
                format!("the next Job starts when {} ends, as concurrencyPolicy is Forbid", text(&active["name"])),
            );
        }
        if self.view.get::<Job>(&meta.key.sibling(&name)).is_some() {
            return ("NameTaken", format!("{tick} gets no Job while another is called {name}; {next}"));
        }
        let template = &spec.job_template;
        let mut metadata = json!({"labels": template.metadata["labels"], "annotations": meta.annotations});
        patch::apply(&mut metadata["annotations"], template.metadata.get("annotations").unwrap_or(&json!({})));
        let own = json!({
            "namespace": &*meta.key.namespace, "name": name, "ownerReferences": [meta.controller_reference(KIND)],
            "annotations": {TICK: tick, STARTED_BY: &*meta.key.name},
        });
        patch::apply(&mut metadata, &own);
        self.writes
            .push(Request::create(Manifest::new(job::KIND, json!({"metadata": metadata, "spec": *template.spec}))));
        ("Waiting", next)
    }
}

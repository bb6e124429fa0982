//! Decides when a schedule starts a run, and which runs it keeps.

use oarlock_core::cron::{Schedule, TimeZone};
use oarlock_core::names::{clip, digest};
use oarlock_core::problem::summary;
use oarlock_core::time::whole_seconds;
use oarlock_core::{Event, Object, Plan, Planner, Record, Ref, Request, Severity, Timestamp, View, Watch};

use super::run::{self, BY_SCHEDULE, Precision, Run, is_unconfirmed};
use super::{ScheduleSpec, ScheduledSparkApplication, Status, validate};
use crate::application::{SparkApplication, State};
use crate::settings::Settings;
use crate::shared;

const ON_SCHEDULE: &str = "OnSchedule";
const TICK_SKIPPED: &str = "TickSkipped";

/// Keeps the status small whatever the history limits are.
const LISTED_RUNS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Options {
    /// For schedules that name no zone, or `Local`.
    pub time_zone: TimeZone,
    pub precision: Precision,
}

impl Default for Options {
    fn default() -> Self {
        Self { time_zone: TimeZone::UTC, precision: Precision::default() }
    }
}

pub struct SchedulePlanner {
    settings: Settings,
    options: Options,
}

impl SchedulePlanner {
    pub fn new(settings: Settings, options: Options) -> Self {
        Self { settings, options }
    }
}

impl Planner for SchedulePlanner {
    type Subject = ScheduledSparkApplication;
    const EVENT_SOURCE: &'static str = "scheduled-spark-application-controller";

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<SparkApplication>().indexed(&BY_SCHEDULE)]
    }

    fn plan(&self, subject: &Object<Self::Subject>, view: &View) -> Plan {
        if subject.meta.deleting.is_some() {
            return Plan::default();
        }
        let ScheduledSparkApplication { spec, status } = &subject.record;
        let problems = validate(subject, &self.settings);
        let schedule = match summary(&problems, Severity::Error) {
            Some(errors) => Err(errors),
            None => validate::schedule(spec, &self.options.time_zone).map_err(|problem| problem.to_string()),
        };
        let mut pass = Pass {
            subject,
            spec,
            view,
            precision: self.options.precision,
            schedule,
            runs: Vec::new(),
            status: status.clone(),
            plan: Plan::default(),
        };
        shared::show_warnings(&mut pass.status.conditions, &problems, view.now);
        match pass.gather_runs() {
            reads if reads.is_empty() => pass.decide(),
            reads => Plan { stages: vec![reads], ..Plan::default() },
        }
    }
}

struct Pass<'a> {
    subject: &'a Object<ScheduledSparkApplication>,
    spec: &'a ScheduleSpec,
    view: &'a View<'a>,
    precision: Precision,
    /// Or why the spec is refused.
    schedule: Result<Schedule, String>,
    /// Oldest first.
    runs: Vec<&'a Run>,
    status: Status,
    plan: Plan,
}

impl<'a> Pass<'a> {
    /// Returns the live reads that must come before any decision.
    fn gather_runs(&mut self) -> Vec<Request> {
        let (meta, view) = (&self.subject.meta, self.view);
        let cached = view.indexed(&BY_SCHEDULE, &run::bucket(meta));
        let mut names: Vec<_> = cached.map(|run| run.meta.key.name.to_string()).collect();
        let last = Some(self.status.last_run_name.clone()).filter(|name| !name.is_empty());
        names.extend(self.status.next_run.map(|tick| self.run_name(tick)).into_iter().chain(last.clone()));
        self.runs = names.iter().filter_map(|name| self.find(name)).filter(|run| run.meta.is_owned_by(meta)).collect();
        self.runs.sort_by_key(|run| (run.meta.created, run::tick(run), &run.meta.key));
        self.runs.dedup_by_key(|run| &run.meta.key);

        // A lagging cache may hide the last run, or show a run as unconfirmed that has long been at work.
        let moves_on = self.due_tick().is_some() || self.candidate().is_some();
        let hidden = last.filter(|name| moves_on && self.find(name).is_none()).map(|name| self.target(&name));
        let doubtful = self.strays().map(Object::reference).chain(hidden);
        doubtful.filter(|target| !view.asked(target)).map(Request::get).collect()
    }

    fn decide(mut self) -> Plan {
        let strays = self.strays().map(delete).collect();
        self.follow_edits();
        // Until the last run is confirmed, only the status tells it from a stray. So the status stays where it is.
        let mut starting = self.runs.iter().copied().find(|run| is_unconfirmed(run) && self.status.names(run));
        if let (None, Some((run, tick))) = (starting, self.candidate()) {
            self.record(run, tick);
            starting = is_unconfirmed(run).then_some(run);
        }
        let (replaced, start) = match starting {
            Some(run) => (self.replaced_by(run), Some(run::confirm(run))),
            None => (Vec::new(), self.start_due_run()),
        };
        let stages = [replaced, [start.into_iter().collect(), strays, self.trim_history()].concat()];
        self.explain(&stages);

        if let Some(next) = self.status.next_run.filter(|next| *next > self.view.now && !self.spec.suspend) {
            self.plan.wake(next);
        }
        if self.status != self.subject.record.status {
            self.plan.stage([Request::status(self.subject, shared::encode(&self.status))]);
        }
        stages.into_iter().for_each(|stage| self.plan.stage(stage));
        self.plan
    }

    fn run_name(&self, tick: Timestamp) -> String {
        run::name(&self.subject.meta.key.name, tick, self.precision)
    }

    fn target(&self, name: &str) -> Ref {
        Ref { kind: SparkApplication::KIND, key: self.subject.meta.key.sibling(name) }
    }

    fn find(&self, name: &str) -> Option<&'a Run> {
        self.view.get(&self.subject.meta.key.sibling(name))
    }

    fn due_tick(&self) -> Option<Timestamp> {
        self.status.next_run.filter(|tick| *tick <= self.view.now && !self.spec.suspend)
    }

    /// Never a tick that is behind the status, even if the last leader's clock was ahead of this one's.
    fn upcoming_tick(&self) -> Option<Timestamp> {
        let from = self.status.last_run.map_or(self.view.now, |last| last.max(self.view.now));
        self.schedule.as_ref().ok()?.next_after(from)
    }

    /// A run that exists and that the status does not count yet, with its tick.
    fn candidate(&self) -> Option<(&'a Run, Timestamp)> {
        self.runs.iter().rev().find_map(|run| match run::tick(run) {
            Some(tick) => (!self.status.has_passed(run)).then_some((*run, tick)),
            // Kubeflow's operator made this one, and was stopped before it wrote the status.
            None => {
                let is_new =
                    |tick: &Timestamp| *tick <= run.meta.created && *run.meta.key.name != self.status.last_run_name;
                Some((*run, self.due_tick().filter(is_new)?))
            }
        })
    }

    /// Second runs for a tick.
    fn strays(&self) -> impl Iterator<Item = &'a Run> {
        self.runs
            .iter()
            .copied()
            .filter(|run| is_unconfirmed(run) && self.status.has_passed(run) && !self.status.names(run))
    }

    fn unfinished(&self) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().copied().filter(|run| !run::is_finished(run) && !is_unconfirmed(run))
    }

    /// Keeps `nextRun` true to the spec.
    fn follow_edits(&mut self) {
        let fingerprint = digest(&[&self.spec.schedule, &self.spec.time_zone])[..16].to_owned();
        let (stored, upcoming) = (self.status.next_run, self.upcoming_tick());
        self.status.next_run = match stored {
            Some(stored) if self.status.fingerprint == fingerprint => upcoming.and(Some(stored)),
            // Kubeflow's operator wrote it, perhaps for an earlier schedule.
            Some(stored) if self.status.fingerprint.is_empty() => upcoming.map(|upcoming| upcoming.min(stored)),
            _ => upcoming.filter(|_| !self.spec.suspend),
        };
        self.status.fingerprint = fingerprint;
        let (state, reason) = match &self.schedule {
            Ok(_) => ("Scheduled", ""),
            Err(errors) => ("FailedValidation", &*clip(errors, oarlock_core::condition::MESSAGE_LIMIT)),
        };
        if !reason.is_empty() && self.status.reason != reason {
            self.plan.events.push(Event::warning("FailedValidation", reason));
        }
        (self.status.schedule_state, self.status.reason) = (state.to_owned(), reason.to_owned());
    }

    /// Makes `run` the one run of `tick`, and of every later tick that has passed.
    fn record(&mut self, run: &Run, tick: Timestamp) {
        let (name, now) = (&run.meta.key.name, self.view.now);
        let following = self.schedule.as_ref().ok().and_then(|schedule| schedule.next_after(tick));
        match following.filter(|following| *following <= now) {
            Some(first) => {
                let hold_up = self.status.conditions.get(ON_SCHEDULE).filter(|condition| !condition.is_true());
                let reason = hold_up.map_or("OperatorAway", |condition| &condition.reason).to_owned();
                let message = format!("the run for {tick} started late, and stands for the ticks from {first} on too");
                self.skip(&reason, &format!("{message} ({reason})"));
            }
            None => self.status.conditions.remove(TICK_SKIPPED),
        }
        self.status.last_run = Some(whole_seconds(now).max(tick));
        self.status.last_run_name = name.to_string();
        self.status.last_run_uid = run.meta.uid.to_string();
        self.status.next_run = self.upcoming_tick();
        self.plan.events.push(Event::normal("RunStarted", format!("started {name} for {tick}")));
    }

    fn skip(&mut self, reason: &str, message: &str) {
        self.status.conditions.set(TICK_SKIPPED, true, reason, message, self.view.now);
        self.plan.events.push(Event::warning(TICK_SKIPPED, message));
    }

    fn replaced_by(&self, successor: &Run) -> Vec<Request> {
        let is_replaced = |run: &&Run| {
            self.spec.concurrency_policy == "Replace"
                && self.status.has_passed(run)
                && run.meta.key != successor.meta.key
        };
        self.unfinished().filter(is_replaced).map(delete).collect()
    }

    /// The unfinished run that the due one waits for.
    fn blocker(&self) -> Option<&'a Run> {
        self.due_tick()?;
        self.unfinished().last().filter(|_| self.spec.concurrency_policy == "Forbid")
    }

    fn start_due_run(&mut self) -> Option<Request> {
        let tick = self.due_tick().filter(|_| self.blocker().is_none())?;
        let name = self.run_name(tick);
        if self.view.meta(&self.target(&name)).is_none() {
            return Some(Request::create(run::manifest(self.subject, &name, tick)));
        }
        self.skip("NameTaken", &format!("{tick} got no run: another SparkApplication is called {name}"));
        self.status.next_run = self.upcoming_tick();
        None
    }

    /// Lists the finished runs that are kept, and deletes the others.
    fn trim_history(&mut self) -> Vec<Request> {
        let mut surplus = Vec::new();
        let mut keep = |state: State, limit: Option<i32>| {
            // A negative limit is refused, and deletes nothing.
            let limit = usize::try_from(limit.unwrap_or(1)).unwrap_or(usize::MAX);
            let is_past = |run: &&&Run| run.record.status.state() == Some(state) && self.status.has_passed(run);
            let mut newest_first = self.runs.iter().rev().filter(is_past);
            let mut kept: Vec<_> = newest_first.by_ref().take(limit).map(|run| run.meta.key.name.to_string()).collect();
            surplus.extend(newest_first.copied().map(delete));
            kept.truncate(LISTED_RUNS);
            kept
        };
        let successful = keep(State::Completed, self.spec.successful_run_history_limit);
        let failed = keep(State::Failed, self.spec.failed_run_history_limit);
        (self.status.past_successful_run_names, self.status.past_failed_run_names) = (successful, failed);
        surplus
    }

    /// Says what the next run waits for.
    fn explain(&mut self, stages: &[Vec<Request>]) {
        let (reason, message) = if let Err(errors) = &self.schedule {
            ("FailedValidation", errors.clone())
        } else if let Some(refusal) = shared::refusal(self.view, stages.iter().flatten()) {
            ("Refused", refusal)
        } else if self.spec.suspend {
            ("Suspended", "no run starts while spec.suspend is true".to_owned())
        } else if let Some(blocker) = self.blocker() {
            let name = &blocker.meta.key.name;
            ("PreviousRunUnfinished", format!("the next run starts when {name} ends, as concurrencyPolicy is Forbid"))
        } else if let Some(next) = self.status.next_run.filter(|next| *next > self.view.now) {
            ("Waiting", format!("the next run starts at {next}"))
        } else {
            // The run is being made. Once it is recorded, what held it up explains the ticks that it stands for.
            return;
        };
        self.status.conditions.set(ON_SCHEDULE, reason == "Waiting", reason, &message, self.view.now);
    }
}

fn delete(run: &Run) -> Request {
    Request::delete(SparkApplication::KIND, &run.meta)
}

//! What is wrong with a ScheduledSparkApplication.

use oarlock_core::cron::{self, CronError, Schedule, TimeZone};
use oarlock_core::names::is_dns_1035_label;
use oarlock_core::problem::Segment;
use oarlock_core::{Object, Problem, Timestamp};

use super::{NAME_LABEL, Precision, ScheduleSpec, ScheduledSparkApplication, run};
use crate::application;
use crate::settings::Settings;
use crate::submit::conf::{Fault, quoted};

/// Errors and warnings, those of its runs included.
pub fn validate(scheduled: &Object<ScheduledSparkApplication>, settings: &Settings) -> Vec<Problem> {
    let (name, spec) = (&*scheduled.meta.key.name, &scheduled.record.spec);
    let mut problems = Vec::new();
    if !is_dns_1035_label(name) {
        let hint = "use up to 63 lower-case letters, digits and '-', with a letter first and no '-' last";
        problems.push(Fault::new("can't start the name of a run", hint).error("metadata.name", name));
    }
    problems.extend(schedule(spec, &TimeZone::UTC).err());
    if !spec.time_zone.is_empty() && ["TZ=", "CRON_TZ="].iter().any(|prefix| spec.schedule.starts_with(prefix)) {
        let fault = Fault::new("has no effect, since the schedule names a zone itself", "remove one of the two");
        problems.push(fault.warning("spec.timeZone", &spec.time_zone));
    }
    if !["", "Allow", "Forbid", "Replace"].contains(&&*spec.concurrency_policy) {
        let fault = Fault::new("is not a policy", "write Allow, Forbid or Replace");
        problems.push(fault.error("spec.concurrencyPolicy", &spec.concurrency_policy));
    }
    let limits = [
        ("spec.successfulRunHistoryLimit", spec.successful_run_history_limit),
        ("spec.failedRunHistoryLimit", spec.failed_run_history_limit),
    ];
    for (field, limit) in limits {
        if let Some(limit @ ..0) = limit {
            problems.push(Problem::error(field, format!("is {limit}, which is negative"), "use 0 or more"));
        }
    }
    problems.extend(of_a_run(scheduled, settings));
    problems
}

/// `local` is the zone of a schedule that names none.
pub(super) fn schedule(spec: &ScheduleSpec, local: &TimeZone) -> Result<Schedule, Problem> {
    let zone = cron::time_zone(if spec.time_zone.is_empty() { "Local" } else { &spec.time_zone }, local)
        .map_err(|error| Fault::new("is not a time zone", error.hint).error("spec.timeZone", &spec.time_zone))?;
    let refuse = |CronError { reason, hint }| {
        Problem::error("spec.schedule", format!("is {}, but {reason}", quoted(&spec.schedule)), hint)
    };
    let schedule = Schedule::parse(&spec.schedule, &zone).map_err(refuse)?;
    match schedule.next_after(Timestamp::UNIX_EPOCH) {
        Some(_) => Ok(schedule),
        None => Err(Fault::new("never comes", "name a day that the month has").error("spec.schedule", &spec.schedule)),
    }
}

fn of_a_run(scheduled: &Object<ScheduledSparkApplication>, settings: &Settings) -> Vec<Problem> {
    // Every tick for centuries gives a name of this length.
    let tick = Timestamp::constant(2_000_000_000, 0);
    // A fault in the schedule's name is reported once, not again for each place that a run would repeat it.
    let name = Some(&*scheduled.meta.key.name).filter(|name| is_dns_1035_label(name)).unwrap_or("run");
    let mut run = run::manifest(scheduled, &run::name(name, tick, Precision::Nanos), tick);
    run.body["metadata"]["labels"][NAME_LABEL] = name.into();
    let mut problems = match Object::decode(&run.body) {
        Ok(run) => application::validate(&run, settings),
        Err(why) => vec![Problem::error("spec", format!("can't be read: {why}"), "correct it")],
    };
    for Problem { field, .. } in &mut problems {
        if matches!(field.0.first(), Some(Segment::Key(key)) if key == "spec") {
            field.0.insert(1, Segment::Key("template".to_owned()));
        }
    }
    problems
}

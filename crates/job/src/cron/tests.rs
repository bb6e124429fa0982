//! The schedule is hourly.

use oarlock_core::object::{items, text};
use serde_json::json;

use super::*;
use crate::job::{self, JobPlanner};
use crate::testing::{START, Story, at, job_spec, named, yaml};

const HOUR: i64 = 3600;

fn hourly(changes: &str) -> Story<CronPlanner> {
    let template = json!({"metadata": {"labels": {"team": "x"}}, "spec": job_spec("{tasks: [{replicas: 1}]}")});
    let mut story = Story::of(
        CronPlanner { time_zone: TimeZone::UTC },
        json!({"spec": {"schedule": "@hourly", "jobTemplate": template}}),
    );
    story.edit(changes);
    story
}

fn job_of(hour: i64) -> String {
    format!("j-{}", (START + hour * HOUR) / 60)
}

impl Story<CronPlanner> {
    fn end(&mut self, hour: i64, phase: &str) -> &mut Self {
        self.change(
            job::KIND,
            &job_of(hour),
            &format!("{{status: {{state: {{phase: {phase}, lastTransitionTime: '{}'}}}}}}", at(self.now)),
        )
    }

    #[track_caller]
    fn assert_has(&self, hours: &[i64], reason: &str) {
        assert_eq!(self.names(job::KIND), hours.iter().map(|hour| job_of(*hour)).collect::<Vec<_>>().join(" "));
        assert_eq!(self.status()["conditions"][0]["reason"], reason);
    }
}

#[test]
fn each_tick_makes_one_job_and_missed_ones_make_one_between_them() {
    let mut story = hourly("{}");
    assert_eq!(story.wakes_at(), Some(HOUR));
    story.pass_to(HOUR - 1).assert_has(&[], "Waiting");
    story.pass_to(HOUR).pass_to(HOUR + 1).assert_has(&[1], "Waiting");
    let metadata = &story.get(job::KIND, &job_of(1))["metadata"];
    assert_eq!([&metadata["annotations"][TICK], &metadata["labels"]["team"]], ["2026-01-01T01:00:00Z", "x"]);
    story.pass_to(90_000 * HOUR + 5).assert_has(&[1, 90_000], "Waiting");
    assert_eq!((items(&story.status()["active"]).len(), story.wakes_at()), (2, Some(90_001 * HOUR)));
}

#[test]
fn the_policy_decides_what_an_unfinished_job_means() {
    for (policy, hours, reason) in
        [("Allow", &[1, 2][..], "Waiting"), ("Replace", &[2], "Waiting"), ("Forbid", &[1], "PreviousRunUnfinished")]
    {
        hourly(&format!("{{concurrencyPolicy: {policy}}}")).pass_to(HOUR).pass_to(2 * HOUR).assert_has(hours, reason);
    }
    hourly("{concurrencyPolicy: Forbid}")
        .pass_to(HOUR)
        .pass_to(2 * HOUR)
        .end(1, "Failed")
        .assert_has(&[1, 2], "Waiting");
}

#[test]
fn a_deadline_a_suspension_and_a_zone_move_or_skip_ticks() {
    hourly("{startingDeadlineSeconds: 60}").pass_to(HOUR + 60).assert_has(&[1], "Waiting");
    hourly("{startingDeadlineSeconds: 60}").pass_to(HOUR + 61).assert_has(&[], "MissedSchedule");
    hourly("{suspend: true}").pass_to(HOUR).assert_has(&[], "Suspended");
    assert_eq!(hourly("{timeZone: Asia/Kolkata}").wakes_at(), Some(HOUR / 2));
    for wrong in [
        "{schedule: often}",
        "{schedule: 'TZ=UTC @daily'}",
        "{timeZone: Local}",
        "{timeZone: Mars}",
        "{jobTemplate: {spec: {minAvailable: 9}}}",
    ] {
        hourly(wrong).pass_to(HOUR).assert_has(&[], "InvalidSpec");
    }
}

#[test]
fn history_is_trimmed_as_jobs_end() {
    let mut story = hourly("{successfulJobsHistoryLimit: 2}");
    for (hour, phase) in (1..).zip(["Completed", "Failed", "Completed", "Terminated", "Completed", "Aborted"]) {
        story.pass_to(hour * HOUR).end(hour, phase);
    }
    story.assert_has(&[3, 4, 5, 6], "Waiting");
    assert_eq!(
        (&story.status()["lastSuccessfulTime"], text(&story.status()["active"][0]["name"])),
        (&json!(at(5 * HOUR)), &*job_of(6))
    );
}

#[test]
fn a_second_job_for_a_tick_never_starts_and_is_deleted() {
    let mut story = hourly("{}");
    let mut job = story.pass_to(HOUR).get(job::KIND, &job_of(1)).clone();
    for (uid, starts) in [(job["metadata"]["uid"].clone(), true), (json!("late"), false)] {
        job["metadata"]["uid"] = uid;
        let mut jobs = Story::of(JobPlanner, yaml("{}"));
        jobs.cluster.insert(story.get(KIND, "j"));
        jobs.cluster.insert(&job);
        assert_eq!(jobs.cluster.plan(&named(job::KIND, &job_of(1)).key, at(HOUR)).unwrap().stages.is_empty(), !starts);
    }
    story.cluster.insert(&job);
    story.run().assert_has(&[], "Waiting");
}

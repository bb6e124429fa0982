use serde_json::json;

use super::*;
use crate::testing::{Story, job_spec, yaml};
use crate::{job, template};

const DIAMOND: &str = "[{name: a}, {name: b, dependsOn: {targets: [a]}}, {name: c, dependsOn: {targets: [a]}}, {name: d, dependsOn: {targets: [b, c]}}]";

fn flow(steps: &str, policy: &str) -> Story<FlowPlanner> {
    let mut story = Story::of(FlowPlanner, json!({"spec": {"flows": yaml(steps), "jobRetainPolicy": policy}}));
    for name in ["a", "b", "c", "d"] {
        story.add(template::KIND, name, json!({"spec": job_spec("{tasks: [{replicas: 1}]}")}));
    }
    story.run();
    story
}

impl Story<FlowPlanner> {
    fn end(&mut self, step: &str, phase: &str) -> &mut Self {
        self.change(
            job::KIND,
            &format!("j-{step}"),
            &format!("{{status: {{state: {{phase: {phase}, message: its words}}}}}}"),
        )
    }
}

#[test]
fn a_diamond_runs_in_order() {
    for (policy, left) in [("retain", "j-a j-b j-c j-d"), ("delete", "")] {
        let mut story = flow(DIAMOND, policy);
        story.assert_is("Pending WaitingForJobs: Job j-a is Pending");
        let labels = &story.get(job::KIND, "j-a")["metadata"]["labels"];
        assert_eq!(*labels, json!({CREATED_BY: "ns.j", template::CREATED_BY: "ns.a"}));
        for (step, jobs) in [("a", "j-a j-b j-c"), ("c", "j-a j-b j-c"), ("b", "j-a j-b j-c j-d"), ("d", left)] {
            assert_eq!(story.end(step, "Completed").names(job::KIND), jobs);
        }
        story.assert_is("Succeed");
        assert_eq!(story.status()["completedJobs"], json!(["j-a", "j-b", "j-c", "j-d"]));
    }
}

#[test]
fn a_step_that_fails_is_terminated_or_vanishes_fails_the_flow_and_starts_nothing_more() {
    for phase in ["Failed", "Terminated", "Deleted"] {
        let mut story = flow(DIAMOND, "delete");
        story.end("a", "Completed");
        let story = if phase == "Deleted" { story.remove(job::KIND, "j-b") } else { story.end("b", phase) };
        story.end("c", "Completed").assert_is(&format!("Failed StepFailed: Job j-b is {phase}"));
        assert!(story.get(job::KIND, "j-d").is_null());
    }
}

#[test]
fn a_completed_job_that_is_deleted_does_not_run_again() {
    assert_eq!(flow(DIAMOND, "retain").end("a", "Completed").remove(job::KIND, "j-a").names(job::KIND), "j-b j-c");
}

#[test]
fn what_holds_a_flow_up_is_named() {
    flow("[{name: z}]", "").assert_is("Pending TemplateMissing: JobTemplate z does not exist");
    flow("[{name: a, dependsOn: {targets: [a]}}]", "")
        .assert_is("Pending InvalidSpec: `spec.flows[0].dependsOn` leads into a cycle");
    flow("[{name: a, dependsOn: {targets: [z]}}]", "")
        .assert_is("Pending InvalidSpec: `spec.flows[0].dependsOn.targets[0]` is \"z\"");
    flow(DIAMOND, "").end("a", "Aborted").assert_is("Running WaitingForJobs: Job j-a is Aborted: its words");
}

mod lifecycle;
mod plugins;
mod policies;
mod refusals;

use oarlock_core::{Verb, kind};
use serde_json::json;

use super::*;
use crate::testing::{Story, job_spec, named, yaml};

const GROUP: &str = "j-j";

/// A Job whose group has been admitted.
fn admitted(spec: &str) -> Story<JobPlanner> {
    let mut story = Story::of(JobPlanner, json!({"spec": job_spec(spec)}));
    story.run().admit();
    story
}

fn running(spec: &str) -> Story<JobPlanner> {
    let mut story = admitted(spec);
    story.start_all();
    story
}

impl Story<JobPlanner> {
    fn admit(&mut self) -> &mut Self {
        self.change(PodGroup::KIND, GROUP, "{status: {phase: Inqueue}}")
    }

    fn start(&mut self, pod: &str) -> &mut Self {
        self.change(kind::POD, pod, "{status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}")
    }

    fn start_all(&mut self) -> &mut Self {
        self.names(kind::POD).split_whitespace().fold(self, |story, pod| story.start(pod))
    }

    fn exit_unseen(&mut self, pod: &str, code: i32) -> &mut Self {
        let container = json!({"name": "main", "state": {"terminated": {"exitCode": code, "reason": "Error"}}});
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        let status = json!({"phase": phase, "conditions": null, "containerStatuses": [container]});
        self.cluster.patch(&named(kind::POD, pod), &json!({"status": status}));
        self
    }

    fn exit(&mut self, pod: &str, code: i32) -> &mut Self {
        self.exit_unseen(pod, code).run()
    }

    fn command(&mut self, action: &str) -> &mut Self {
        let name = format!("command-{}", self.plans.len());
        self.add(command::KIND, &name, json!({"action": action, "target": {"kind": "Job", "name": "j", "uid": "j"}}))
            .run()
    }

    /// The names of all that were created of a kind, in order, without the Job's own.
    fn created(&self, kind: &Kind) -> String {
        let creates = self.plans.iter().flat_map(Plan::requests).filter(|it| matches!(it.verb, Verb::Create(_)));
        creates.filter(|it| it.target.kind == kind).map(|it| &it.target.key.name[2..]).collect::<Vec<_>>().join(" ")
    }
}

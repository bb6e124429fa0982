//! What Volcano's webhook would refuse, and the fields that have no effect.

use std::collections::BTreeSet;

use oarlock_core::gang::{NetworkTopology, topology_problem};
use oarlock_core::graph::stuck_in_cycle;
use oarlock_core::names::is_dns_label;
use oarlock_core::object::items;
use oarlock_core::time::positive_duration;
use oarlock_core::{FieldPath, Problem};

use super::{Action, JobEvent, JobSpec, Policy, Task};
use crate::job::Plugins;

/// A Job's status and its list of hosts must stay within the size of one object.
const POD_LIMIT: u32 = 20_000;

struct Findings(Vec<Problem>);

impl Findings {
    fn refuse_if(&mut self, is_wrong: bool, field: FieldPath, message: impl Into<String>, hint: impl Into<String>) {
        self.0.extend(is_wrong.then(|| Problem::error(field, message, hint)));
    }

    fn topology(&mut self, topology: Option<&NetworkTopology>, at: &FieldPath) {
        self.0.extend(topology_problem(&serde_json::json!({"networkTopology": topology}), at));
    }
}

/// `spec` is [completed](JobSpec::completed), lies at `at`, and is for a Job of this name.
pub fn validate(spec: &JobSpec, name: &str, at: &FieldPath) -> Vec<Problem> {
    let (mut found, total) = (Findings(Vec::new()), spec.replicas());
    found.refuse_if(spec.tasks.is_empty(), at.key("tasks"), "is empty", "add a task");
    found.refuse_if(
        total > POD_LIMIT,
        at.key("tasks"),
        format!("have {total} replicas"),
        format!("use at most {POD_LIMIT}"),
    );
    let (least, lower) = (spec.min_available, format!("write {total} or less"));
    found.refuse_if(least > total, at.key("minAvailable"), format!("is {least}, above the {total} replicas"), lower);
    found.refuse_if(spec.queue == "root", at.key("queue"), "is \"root\", which takes no work", "name a queue below it");
    found.topology(spec.network_topology.as_ref(), at);
    if !spec.running_estimate.is_empty() {
        found.0.push(Problem::warning(at.key("runningEstimate"), "has no effect", "remove it"));
    }
    policies(&spec.policies, &at.key("policies"), &mut found);

    let mut names = BTreeSet::new();
    for (position, each) in spec.tasks.iter().enumerate() {
        let at = at.key("tasks").index(position);
        found.refuse_if(
            !names.insert(&each.name),
            at.key("name"),
            format!("is {:?}, as in an earlier task", each.name),
            "rename it",
        );
        task(each, spec, name, &at, &mut found);
    }
    let needs = spec.tasks.iter().map(|task| (&*task.name, task.depends_on.as_ref().map_or(&[][..], |on| &on.name)));
    if let Some(position) = stuck_in_cycle(&needs.collect::<Vec<_>>()) {
        let field = at.key("tasks").index(position).key("dependsOn");
        found.refuse_if(true, field, "leads into a cycle", "remove one of the dependencies");
    }

    let mut paths = BTreeSet::new();
    for (position, volume) in spec.volumes.iter().enumerate() {
        let (at, path) = (at.key("volumes").index(position), &volume.mount_path);
        found.refuse_if(
            !paths.insert(path),
            at.key("mountPath"),
            format!("is {path:?}, as in an earlier volume"),
            "choose another",
        );
        let has_neither = volume.volume_claim.is_none() && volume.volume_claim_name.is_empty();
        found.refuse_if(has_neither, at, "has no claim", "give volumeClaim or volumeClaimName");
    }
    found.0.extend(Plugins::of(spec, at).1);
    found.0
}

fn task(task: &Task, spec: &JobSpec, job: &str, at: &FieldPath, found: &mut Findings) {
    let (replicas, pod) = (task.replicas, format!("{job}-{}-{}", task.name, task.replicas.saturating_sub(1)));
    let hint = "use lower-case letters, digits and '-', and shorten the Job's name or the task's to fit 63 characters";
    found.refuse_if(!is_dns_label(&pod.replace('.', "-")), at.key("name"), format!("gives the pod name {pod:?}"), hint);
    let message = format!("is {}, above its {replicas} replicas", task.minimum());
    found.refuse_if(task.minimum() > replicas, at.key("minAvailable"), message, format!("write {replicas} or less"));
    let field = at.key("template").key("spec").key("containers");
    found.refuse_if(items(&task.template["spec"]["containers"]).is_empty(), field, "is empty", "add a container");
    policies(&task.policies, &at.key("policies"), found);

    if let Some(on) = &task.depends_on {
        for (position, name) in on.name.iter().enumerate() {
            let field = at.key("dependsOn").key("name").index(position);
            found.refuse_if(
                spec.task(name).is_none(),
                field,
                format!("is {name:?}, which is no task"),
                "name one of the Job's",
            );
        }
        let field = at.key("dependsOn").key("iteration");
        found.refuse_if(
            !["", "all", "any"].contains(&&*on.iteration),
            field,
            format!("is {:?}", on.iteration),
            "write all or any",
        );
    }
    if let Some(policy) = &task.partition_policy {
        let (at, product) =
            (at.key("partitionPolicy"), u64::from(policy.total_partitions) * u64::from(policy.partition_size));
        found.topology(policy.network_topology.as_ref(), &at);
        found.refuse_if(
            product != u64::from(replicas),
            at,
            format!("comes to {product} pods, not {replicas}"),
            "make the two agree",
        );
    }
    if !["", "none"].contains(&&*task.topology_policy) {
        let message = "has no effect, since Oarlock does not read NUMA topologies";
        found.0.push(Problem::warning(at.key("topologyPolicy"), message, "set the kubelet's topology manager policy"));
    }
}

fn policies(policies: &[Policy], at: &FieldPath, found: &mut Findings) {
    let (mut events, mut codes) = (BTreeSet::new(), BTreeSet::new());
    for (position, policy) in policies.iter().enumerate() {
        let (at, action) = (at.index(position), Action::named(&policy.action));
        let hint = "write AbortJob, TerminateJob, CompleteJob, RestartJob, RestartTask, RestartPartition or RestartPod";
        found.refuse_if(action.is_none(), at.key("action"), format!("is {:?}", policy.action), hint);
        let has_both_or_neither = policy.exit_code.is_some() == policy.all_events().next().is_some();
        found.refuse_if(
            has_both_or_neither,
            at.clone(),
            "needs either events or an exitCode",
            "give exactly one of the two",
        );
        if let Some(code) = policy.exit_code {
            found.refuse_if(
                code == 0 || !codes.insert(code),
                at.key("exitCode"),
                format!("is {code}"),
                "give each failing code once",
            );
        }
        if let Some(Err(why)) = policy.timeout.as_deref().filter(|timeout| *timeout != "0s").map(positive_duration) {
            found.refuse_if(true, at.key("timeout"), format!("can't be read: {why}"), "correct it");
        }
        let field = at.key(if policy.event.is_some() { "event" } else { "events" });
        for event in policy.all_events().collect::<BTreeSet<_>>() {
            let is_internal = matches!(event, JobEvent::PodRunning | JobEvent::OutOfSync | JobEvent::CommandIssued);
            found.refuse_if(
                is_internal,
                field.clone(),
                format!("has {event:?}, which is not for policies"),
                "remove it",
            );
            let is_covered = !events.insert(event) || (events.contains(&JobEvent::Any) && events.len() > 1);
            found.refuse_if(
                is_covered,
                field.clone(),
                format!("has {event:?}, which another entry covers"),
                "give each event one action",
            );
            let is_idle = event == JobEvent::JobUpdated || (event == JobEvent::PodPending && policy.timeout.is_none());
            found.0.extend(is_idle.then(|| {
                Problem::warning(
                    field.clone(),
                    format!("has {event:?}, which never fires so"),
                    "remove it, or give PodPending a timeout",
                )
            }));
        }
        if action == Some(Action::ResumeJob) {
            found.0.push(Problem::warning(
                at.key("action"),
                "is ResumeJob, which has no effect on a live Job",
                "remove it",
            ));
        }
    }
}

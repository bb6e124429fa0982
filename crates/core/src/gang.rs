//! Volcano's PodGroup and Queue, where the workloads meet the scheduler.

mod draft;
mod group;
mod queue;

pub use self::draft::GroupDraft;
pub use self::group::{
    GroupCondition, GroupPhase, GroupStatus, NetworkTopology, PodGroup, SubGroupPolicy, topology_problem,
};
pub use self::queue::{Queue, QueueState, QueueStatus};
use crate::names::is_qualified_name;
use crate::problem::{FieldPath, Problem};
use crate::resources::{Resource, Resources};
use crate::time::{after, positive_duration};
use crate::{Meta, Timestamp};

/// The `schedulerName`s that Oarlock answers to.
pub const SCHEDULER_NAMES: [&str; 2] = [VOLCANO, OARLOCK];
pub const VOLCANO: &str = "volcano";
pub const OARLOCK: &str = "oarlock";

pub const DEFAULT_QUEUE: &str = "default";
pub const ROOT_QUEUE: &str = "root";

/// On a pod: the group that it joins, in its namespace.
pub const GROUP_ANNOTATION: &str = "scheduling.k8s.io/group-name";
/// On a pod, its owner or its namespace: the queue of a group that is made for it.
pub const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";
/// On a pod's owner: the `minMember` of a group that is made for it.
pub const MIN_MEMBER_ANNOTATION: &str = "scheduling.volcano.sh/group-min-member";
/// On a pod, as an annotation or a label: its role in `minTaskMember`.
pub const TASK_KEY: &str = "volcano.sh/task-spec";
/// On a pod or a group, as an annotation or a label: `false` spares it from eviction.
pub const PREEMPTABLE_KEY: &str = "volcano.sh/preemptable";

/// On a group, with the value `true`: Oarlock made it for pods that had none, and removes it.
pub const AUTOMATIC_LABEL: &str = "oarlock.dev/automatic";
/// On a group: another group in its namespace, whose reservation its pods use up.
pub const DRAWS_ON_ANNOTATION: &str = "oarlock.dev/draws-on";
/// On a queue: `Open` or `Closed`. The scheduler carries it into the status, of which it is the one writer.
pub const STATE_ANNOTATION: &str = "oarlock.dev/state";

/// On a queue: Oarlock serves it even while Volcano's scheduler is live.
pub const OWN_QUEUE_LABEL: &str = "oarlock.dev/scheduler";
/// On a Spark driver in client mode, or on its Job: what to hold for it and its executors together.
pub const SIZE_ANNOTATION: &str = "oarlock.dev/min-resources";
/// On a workload: how long its start may be put off, for a time when the grid is cleaner.
pub const START_WITHIN_ANNOTATION: &str = "oarlock.dev/start-within";
pub const RUNTIME_ANNOTATION: &str = "oarlock.dev/expected-runtime";
/// On a group: the start that was planned for it, and why.
pub const START_AT_ANNOTATION: &str = "oarlock.dev/start-at";
pub const START_REASON_ANNOTATION: &str = "oarlock.dev/start-reason";

/// Whether an annotation of a workload is copied to the group that is made for it.
pub fn passes_to_group(annotation: &str) -> bool {
    annotation.starts_with("volcano.sh/")
        || [START_WITHIN_ANNOTATION, RUNTIME_ANNOTATION, "sla-waiting-time"].contains(&annotation)
}

/// The latest start of a group that may be put off.
pub fn start_deadline(group: &Meta) -> Option<Timestamp> {
    Some(after(group.created, positive_duration(group.annotation(START_WITHIN_ANNOTATION)?).ok()?))
}

/// Reads the value of [`SIZE_ANNOTATION`].
///
/// # Errors
/// If it is not of the form `cpu=4,memory=16Gi`.
pub fn declared_size(text: &str) -> Result<Resources, Problem> {
    let amount = |pair: &str| {
        let (name, quantity) = pair.split_once('=')?;
        let resource = Resource::named(Some(name.trim()).filter(|name| is_qualified_name(name))?);
        let amount = resource.amount(quantity.trim().parse().ok()?);
        Some((resource, amount))
    };
    text.split(',').map(amount).collect::<Option<_>>().ok_or_else(|| {
        let field = FieldPath::from("metadata.annotations").key(SIZE_ANNOTATION);
        Problem::error(field, format!("is {text:?}, which is no size"), "write amounts such as \"cpu=4,memory=16Gi\"")
    })
}

/// A count that the schema keeps from being negative, or 0.
fn count(value: &serde_json::Value) -> u32 {
    value.as_u64().map_or(0, |count| count.try_into().unwrap_or(u32::MAX))
}

fn given(value: &serde_json::Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// An object with one bad amount stays readable, so that its status and its pods can say what is wrong.
fn amounts(map: &serde_json::Value, field: &str, problems: &mut Vec<Problem>) -> Resources {
    Resources::decode(map).unwrap_or_else(|why| {
        let hint = "write an amount that is not negative";
        problems.push(Problem::error(FieldPath::from(field), format!("can't be read at {why}"), hint));
        Resources::NONE
    })
}

#[cfg(test)]
mod tests;

//! Volcano's PodGroup and Queue, where the workloads meet the scheduler.

mod draft;
mod group;
mod queue;

pub use self::draft::GroupDraft;
pub use self::group::{GroupCondition, GroupPhase, GroupStatus, PodGroup, SubGroupPolicy};
pub use self::queue::{Queue, QueueState, QueueStatus};
use crate::problem::{FieldPath, Problem};
use crate::resources::Resources;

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

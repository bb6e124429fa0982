//! The Job's PodGroup.

use std::cmp::Reverse;

use oarlock_core::gang::{GroupDraft, PodGroup, SIZE_ANNOTATION, TASK_KEY, declared_size};
use oarlock_core::pod::requests;
use oarlock_core::resources::Resources;
use oarlock_core::{Key, Object, Record, Request, patch};
use serde_json::{Value, json};

use super::KIND;
use super::pass::Pass;
use super::pod::PARTITION_LABEL;
use crate::spec::{JobSpec, Task};

/// The requests of the first `minAvailable` pods: each task's own minimum first, if that many cover them all.
fn min_resources(spec: &JobSpec) -> Resources {
    let mut tasks: Vec<_> = spec.tasks.iter().collect();
    tasks.sort_by_key(|task| Reverse(task.template["spec"]["priority"].as_i64()));
    let covers_all = spec.min_available >= tasks.iter().map(|task| task.minimum()).sum();
    let own = |task: &Task| if covers_all { task.minimum() } else { 0 };
    let mut left = spec.min_available - tasks.iter().map(|task| own(task)).sum::<u32>();
    let mut total = Resources::NONE;
    for task in tasks {
        let more = left.min(task.replicas - own(task));
        left -= more;
        total += &requests(&task.template).times((own(task) + more).into());
    }
    total
}

fn partitions(task: &Task) -> Option<Value> {
    let policy = task.partition_policy.as_ref()?;
    Some(json!({
        "name": task.name, "labelSelector": {"matchLabels": {TASK_KEY: task.name}}, "matchLabelKeys": [PARTITION_LABEL],
        "subGroupSize": policy.partition_size, "minSubGroups": policy.min_partitions,
    }))
}

impl<'a> Pass<'a> {
    pub(super) fn group_key(&self) -> Key {
        self.meta.key.sibling(&format!("{}-{}", self.meta.key.name, self.meta.uid))
    }

    pub(super) fn group(&self) -> Option<&'a Object<PodGroup>> {
        self.view.get::<PodGroup>(&self.group_key()).filter(|group| group.meta.is_owned_by(self.meta))
    }

    /// What makes the group match the spec. Its minimum counts only the tasks whose pods may exist yet, or it would
    /// wait for pods that wait for it. Its resources are for all.
    pub(super) fn group_write(&self) -> Option<Request> {
        let spec = self.spec;
        let startable: Vec<_> = spec.tasks.iter().filter(|task| self.awaited_by(task).is_none()).collect();
        let of_startable = startable.iter().map(|task| task.minimum()).sum();
        let declared = self.meta.annotation(SIZE_ANNOTATION).and_then(|size| declared_size(size).ok());
        let draft = GroupDraft {
            queue: Some(spec.queue.clone()),
            priority_class: Some(spec.priority_class_name.clone()).filter(|name| !name.is_empty()),
            min_member: if startable.len() == spec.tasks.len() {
                spec.min_available
            } else {
                spec.min_available.min(of_startable)
            },
            min_task_member: startable.iter().map(|task| (task.name.clone(), task.minimum())).collect(),
            min_resources: min_resources(spec).at_least(&declared.unwrap_or_default()),
            ..GroupDraft::default()
        };
        let mut wanted = draft.spec();
        let policies: Vec<_> = startable.iter().filter_map(|task| partitions(task)).collect();
        patch::apply(&mut wanted, &json!({"subGroupPolicy": (!policies.is_empty()).then_some(&policies)}));

        let Some(group) = self.group() else {
            let (labels, annotations) = (self.meta.labels.clone(), self.subject.record.annotations.clone());
            let owners = vec![self.meta.controller_reference(KIND)];
            let mut manifest = GroupDraft { labels, annotations, owners, ..draft }.manifest(&self.group_key());
            manifest.body["spec"] = wanted;
            return Some(Request::create(manifest));
        };
        let (has, is) = (&group.record, PodGroup::decode(&json!({"spec": wanted})).ok()?);
        let is_current =
            (
                &has.queue,
                &has.priority_class,
                has.min_member,
                &has.min_task_member,
                &has.min_resources,
                &has.sub_groups,
            ) == (&is.queue, &is.priority_class, is.min_member, &is.min_task_member, &is.min_resources, &is.sub_groups);
        // A merge patch keeps what it does not name.
        let mut changes =
            json!({"priorityClassName": null, "subGroupPolicy": null, "minTaskMember": {}, "minResources": {}});
        has.min_task_member.keys().for_each(|task| changes["minTaskMember"][task] = Value::Null);
        has.min_resources.iter().for_each(|(resource, _)| changes["minResources"][resource.name()] = Value::Null);
        patch::apply(&mut changes, &wanted);
        (!is_current).then(|| Request::patch(PodGroup::KIND, &group.meta, json!({"spec": changes})))
    }
}

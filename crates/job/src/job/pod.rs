//! One pod of a Job, with Volcano's names, labels and annotations.

use oarlock_core::gang::{GROUP_ANNOTATION, TASK_KEY};
use oarlock_core::names::digest;
use oarlock_core::object::text;
use oarlock_core::pod::edit::{containers, push};
use oarlock_core::{Manifest, Meta, kind, patch};
use serde_json::{Value, json};

use super::pass::Pass;
use super::plugins::Plugins;
use super::{KIND, NAME_LABEL};
use crate::spec::{Task, Volume};

pub const PARTITION_LABEL: &str = "volcano.sh/partition-id";
pub const NAMESPACE_LABEL: &str = "volcano.sh/job-namespace";
const INHERITED: [&str; 5] =
    ["preemptable", "cooldown-time", "revocable-zone", "jdb-min-available", "jdb-max-unavailable"];

/// Volcano writes the name of a claim that it has made back into the spec.
pub fn claim_name(job: &Meta, volume: &Volume) -> String {
    let made = || format!("{}-pvc-{}", job.key.name, &digest(&[job.uid.as_str(), &volume.mount_path])[..12]);
    Some(volume.volume_claim_name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(made)
}

impl Pass<'_> {
    pub(super) fn pod(&self, task: &Task, index: u32, plugins: &Plugins) -> Manifest {
        let (job, spec, key) = (&*self.meta.key.name, self.spec, self.pod_key(task, index));
        let given = &task.template["metadata"];
        let kept = ["labels", "annotations", "finalizers"]
            .into_iter()
            .filter_map(|field| Some((field, given.get(field)?.clone())));
        let mut pod = json!({"metadata": kept.collect::<Value>(), "spec": task.template["spec"]});

        let marks = json!({NAME_LABEL: job, "volcano.sh/queue-name": spec.queue, TASK_KEY: task.name, "volcano.sh/task-index": index.to_string()});
        let own = json!({
            "namespace": &*key.namespace,
            "name": &*key.name,
            "ownerReferences": [self.meta.controller_reference(KIND)],
            "labels": {NAMESPACE_LABEL: &*key.namespace, PARTITION_LABEL: task.partition_of(index).map(|id| id.to_string())},
            "annotations": {
                GROUP_ANNOTATION: &*self.group_key().name,
                "volcano.sh/job-version": self.stored.version.to_string(),
                "volcano.sh/job-retry-count": self.stored.retry_count.to_string(),
                "volcano.sh/template-uid": format!("{job}-{}", task.name),
            },
        });
        patch::apply(&mut pod["metadata"], &json!({"labels": marks, "annotations": marks}));
        patch::apply(&mut pod["metadata"], &own);
        for name in INHERITED.map(|name| format!("volcano.sh/{name}")) {
            let (label, annotation) = (self.meta.labels.get(&name), self.subject.record.annotations.get(&name));
            for (field, value) in [("labels", label), ("annotations", annotation)] {
                value.into_iter().for_each(|value| pod["metadata"][field][&name] = value.as_str().into());
            }
        }

        let dns_policy = if pod["spec"]["hostNetwork"] == true { "ClusterFirstWithHostNet" } else { "" };
        let defaults = [
            ("schedulerName", &*spec.scheduler_name),
            ("priorityClassName", &spec.priority_class_name),
            ("dnsPolicy", dns_policy),
        ];
        for (field, value) in defaults.into_iter().filter(|(_, value)| !value.is_empty()) {
            if text(&pod["spec"][field]).is_empty() {
                pod["spec"][field] = value.into();
            }
        }
        let claims: Vec<_> = spec.volumes.iter().map(|volume| claim_name(self.meta, volume)).collect();
        for (position, (volume, claim)) in spec.volumes.iter().zip(&claims).enumerate() {
            let first = claims.iter().position(|earlier| earlier == claim).unwrap_or(position);
            let name = format!("job-volume-{first}");
            if first == position {
                push(&mut pod["spec"]["volumes"], json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}));
            }
            for container in containers(&mut pod, false) {
                push(&mut container["volumeMounts"], json!({"name": name, "mountPath": volume.mount_path}));
            }
        }
        plugins.shape_pod(&mut pod, self.meta, task, index);
        Manifest::new(kind::POD, pod)
    }
}

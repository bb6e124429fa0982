//! Groups for batch schedulers, sized from what the pods really request.
//!
//! A group's minimum is one member, since the executors exist only once the driver runs. Its resources hold room for all.

use oarlock_core::kind;
use serde_json::{Value, json};

use super::conf::{self, Fault};
use super::draft::Draft;
use super::given;
use super::job::Job;
use super::names::suffixed;
use super::resources::{self, Amounts};
use super::role::Role;
use crate::spec::BatchSchedulerOptions;

const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
const PLUGINS_GROUP: &str = "scheduling.x-k8s.io/pod-group";

pub fn form(job: &mut Job, driver: &mut Draft, executor: &mut Draft) {
    let (spec, no_options) = (job.app.spec, BatchSchedulerOptions::default());
    let options = spec.batch_scheduler_options.as_ref().unwrap_or(&no_options);
    let own = given(&spec.batch_scheduler);
    let Some(scheduler) = own.or(given(&job.settings.default_batch_scheduler)) else {
        return warn_of_unused(job, options, &[], "there is no batchScheduler");
    };
    for draft in [&mut *driver, &mut *executor] {
        match (own, given(&draft.role.of(spec).scheduler_name)) {
            (None, Some(_)) => continue,
            (Some(_), Some(other)) if other != scheduler => {
                let fault = Fault::new("has no effect, since batchScheduler overrides it", "remove it");
                job.problems.push(fault.warning(draft.role.field("schedulerName"), other));
            }
            _ => {}
        }
        draft.spec()["schedulerName"] = scheduler.into();
    }
    let lacks = format!("{scheduler} has no such setting");
    if job.settings.kube_scheduler_names.iter().any(|name| name == scheduler) {
        let name = suffixed(&job.app.meta.key.name, "pg");
        let group = json!({"spec": {"minMember": 1, "minResources": min_resources(job, options, driver, executor)}});
        job.add(kind::SCHEDULER_PLUGINS_POD_GROUP, &name, group);
        driver.label(PLUGINS_GROUP, &*name);
        executor.label(PLUGINS_GROUP, name);
        warn_of_unused(job, options, &["resources"], &lacks);
    } else if scheduler == "volcano" {
        volcano(job, options, driver, executor);
    } else if scheduler == "yunikorn" {
        yunikorn(job, options, driver, executor);
        warn_of_unused(job, options, &["queue"], &lacks);
    } else {
        let hint = "write volcano, yunikorn or one of the operator's --kube-scheduler-names";
        let fault = Fault::new("becomes the pods' scheduler, but gets no group", hint);
        job.problems.push(fault.warning("spec.batchScheduler", scheduler));
        warn_of_unused(job, options, &[], "no group is made");
    }
}

fn volcano(job: &mut Job, options: &BatchSchedulerOptions, driver: &mut Draft, executor: &mut Draft) {
    if !driver.pod["metadata"]["annotations"][VOLCANO_GROUP].is_null() {
        return warn_of_unused(job, options, &[], "the driver's annotations name a group already");
    }
    let name = format!("spark-{}-pg", job.app.meta.key.name);
    let mut group = json!({"spec": {"minMember": 1, "minResources": min_resources(job, options, driver, executor)}});
    for (field, value) in [("queue", &options.queue), ("priorityClassName", &options.priority_class_name)] {
        if let Some(value) = given(value) {
            group["spec"][field] = value.into();
        }
    }
    for (name, value) in job.app.meta.annotations.iter().filter(|(name, _)| oarlock_core::gang::passes_to_group(name)) {
        group["metadata"]["annotations"][name] = value.as_str().into();
    }
    job.add(kind::VOLCANO_POD_GROUP, &name, group);
    driver.annotate(VOLCANO_GROUP, &*name);
    executor.annotate(VOLCANO_GROUP, name);
}

fn yunikorn(job: &mut Job, options: &BatchSchedulerOptions, driver: &mut Draft, executor: &mut Draft) {
    let mut groups = Vec::new();
    for (draft, members) in [(&mut *driver, 1), (executor, initial_executors(job))] {
        let (name, spec) = (format!("spark-{}", draft.role), &draft.pod["spec"]);
        let mut group =
            json!({"name": name, "minMember": members, "minResource": spelled(resources::pod_requests(spec))});
        for field in ["nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"] {
            if let Some(value) = spec.get(field) {
                group[field] = value.clone();
            }
        }
        // Only the role's own: with Spark's labels, a placeholder would pass for a driver or an executor.
        let labels = &draft.role.of(job.app.spec).labels;
        if !labels.is_empty() {
            group["labels"] = json!(labels);
        }
        groups.extend((members > 0).then_some(group));
        draft.annotate("yunikorn.apache.org/task-group-name", name);
        if let Some(queue) = given(&options.queue) {
            draft.label("queue", queue);
        }
    }
    driver.annotate("yunikorn.apache.org/task-groups", Value::from(groups).to_string());
}

fn initial_executors(job: &mut Job) -> u32 {
    let is_dynamic = job.conf.is_true("spark.dynamicAllocation.enabled");
    let dynamic = ["spark.dynamicAllocation.initialExecutors", "spark.dynamicAllocation.minExecutors"];
    let keys =
        dynamic.into_iter().filter(|_| is_dynamic).map(str::to_owned).chain([Role::Executor.spark_key("instances")]);
    keys.filter_map(|key| job.read(&key, conf::count)).max().unwrap_or(0)
}

fn min_resources(job: &mut Job, options: &BatchSchedulerOptions, driver: &Draft, executor: &Draft) -> Value {
    if !options.resources.is_empty() {
        return json!(options.resources);
    }
    let (mut total, count) = (resources::pod_requests(&driver.pod["spec"]), initial_executors(job));
    let each = resources::pod_requests(&executor.pod["spec"]).into_iter().filter(|_| count > 0);
    resources::add(&mut total, each.map(|(name, amount)| (name, amount.times(count.into()))));
    spelled(total)
}

fn spelled(amounts: Amounts) -> Value {
    amounts.into_iter().map(|(name, amount)| (name, amount.to_string())).collect()
}

fn warn_of_unused(job: &mut Job, options: &BatchSchedulerOptions, used: &[&str], reason: &str) {
    let fields = [
        ("queue", given(&options.queue).is_some()),
        ("priorityClassName", given(&options.priority_class_name).is_some()),
        ("resources", !options.resources.is_empty()),
    ];
    for (field, _) in fields.into_iter().filter(|(field, is_set)| *is_set && !used.contains(field)) {
        job.warn(
            &*format!("spec.batchSchedulerOptions.{field}"),
            format!("has no effect, since {reason}"),
            "remove it",
        );
    }
}

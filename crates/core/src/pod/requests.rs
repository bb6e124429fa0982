//! How much of a node a pod takes.

use serde_json::Value;

use crate::object::{items, text};
use crate::resources::{Resource, Resources};

/// The effective requests of a pod, or of a template, with `pods: 1`.
pub fn requests(pod: &Value) -> Resources {
    total(pod, &Resources::NONE)
}

/// The requests for scoring, where a container that names no CPU or memory is taken to use a little.
pub(super) fn presumed_use(pod: &Value) -> Resources {
    total(pod, &Resources::from_iter([(Resource::Cpu, 100), (Resource::Memory, 200 << 20)]))
}

pub(super) fn is_sidecar(init_container: &Value) -> bool {
    init_container["restartPolicy"] == "Always"
}

fn total(pod: &Value, defaults: &Resources) -> Resources {
    let (spec, status) = (&pod["spec"], &pod["status"]);
    let is_infeasible = items(&status["conditions"])
        .iter()
        .any(|condition| condition["type"] == "PodResizePending" && condition["reason"] == "Infeasible");
    let of = |container: &Value, statuses: &Value| {
        let status = items(statuses).iter().find(|status| status["name"] == container["name"]);
        overlaid(defaults, &while_resizing(asked(&container["resources"]), status, is_infeasible))
    };

    let (mut running, mut peak) = (Resources::NONE, Resources::NONE);
    for init in items(&spec["initContainers"]) {
        if is_sidecar(init) {
            running += &of(init, &status["initContainerStatuses"]);
        } else {
            peak = peak.at_least(&running.plus(&of(init, &Value::Null)));
        }
    }
    for container in items(&spec["containers"]) {
        running += &of(container, &status["containerStatuses"]);
    }

    let mut whole_pod = amounts(&spec["resources"]["requests"]);
    whole_pod.retain(|resource, _| {
        matches!(resource, Resource::Cpu | Resource::Memory) || resource.name().starts_with("hugepages-")
    });
    let mut total = overlaid(&running.at_least(&peak), &whole_pod).plus(&amounts(&spec["overhead"]));
    total.set(Resource::Pods, 1);
    total
}

/// The API server copies a lone limit into the requests of a pod, but not of a template.
fn asked(resources: &Value) -> Resources {
    overlaid(&amounts(&resources["limits"]), &amounts(&resources["requests"]))
}

/// Until a resize is through, the container may be using either size.
fn while_resizing(asked: Resources, status: Option<&Value>, is_infeasible: bool) -> Resources {
    let Some(status) = status.filter(|status| status["resources"].is_object()) else { return asked };
    let given = amounts(&status["resources"]["requests"]).at_least(&amounts(&status["allocatedResources"]));
    if is_infeasible { given } else { given.at_least(&asked) }
}

fn overlaid(below: &Resources, above: &Resources) -> Resources {
    below.iter().chain(above.iter()).map(|(resource, amount)| (resource.clone(), amount)).collect()
}

/// The API server has validated a pod's quantities, so one that can't be read is too large to count.
fn amounts(map: &Value) -> Resources {
    let entry = |(name, value): (&String, &Value)| {
        let resource = Resource::named(name);
        let parsed = if value.is_number() { value.to_string().parse() } else { text(value).parse() };
        let amount = parsed.map_or(u64::MAX, |quantity| resource.amount(quantity));
        (resource, amount)
    };
    map.as_object().into_iter().flatten().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cpu(amount: &str) -> Value {
        json!({"name": "c", "resources": {"requests": {"cpu": amount}}})
    }

    #[test]
    fn requests_add_up_as_the_kubelet_admits_them() {
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
        let cases = [
            (json!({"containers": [{}]}), "pods 1"),
            (json!({"containers": [cpu("1"), cpu("2")], "initContainers": [cpu("2")]}), "cpu 3, pods 1"),
            (
                json!({"initContainers": [sidecar, cpu("4")], "containers": [cpu("2")], "overhead": {"cpu": "250m"}}),
                "cpu 5250m, pods 1",
            ),
            (json!({"initContainers": [cpu("4"), sidecar], "containers": [cpu("2")]}), "cpu 4, pods 1"),
            (json!({"initContainers": [sidecar], "containers": [cpu("2")]}), "cpu 3, pods 1"),
            (json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": "3"}}}), "cpu 3, pods 1"),
            (
                json!({"containers": [{"resources": {"requests": {"cpu": "0"}, "limits": {"cpu": 2, "a.io/gpu": 1}}}]}),
                "pods 1, a.io/gpu 1",
            ),
        ];
        for (spec, expected) in cases {
            assert_eq!(requests(&json!({"spec": spec})).to_string(), expected, "{spec}");
        }
    }

    #[test]
    fn a_resize_counts_the_larger_size_unless_it_is_infeasible() {
        for (asked, reason, expected) in [("1", "", 3000), ("8", "Deferred", 8000), ("8", "Infeasible", 3000)] {
            let container =
                json!({"name": "c", "resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"}});
            let conditions = json!([{"type": "PodResizePending", "reason": reason}]);
            let status = json!({"containerStatuses": [container], "conditions": conditions});
            let pod = json!({"spec": {"containers": [cpu(asked)]}, "status": status});
            assert_eq!(requests(&pod).get(&Resource::Cpu), expected, "{asked} {reason}");
        }
    }
}

//! What Spark's container requests, by Spark's own arithmetic, and what the whole pod then needs.

use std::collections::BTreeMap;

use oarlock_core::Quantity;
use oarlock_core::object::{items, text};
use serde_json::Value;

use super::conf::{self, Fault, quoted};
use super::draft::Draft;
use super::job::Job;
use super::layers::OVERHEAD_FACTOR_KEY;
use super::role::Role;
use super::{given, size};
use crate::spec::SparkApplicationSpec;

const MIN_OVERHEAD_MIB: u64 = 384;
/// Spark reserves 300 MiB of a heap, and refuses to start on less than one and a half times that.
const MIN_HEAP_MIB: u64 = 450;

pub type Amounts = BTreeMap<String, Quantity>;

/// What runs the main file. Spark goes by its extension, not by `spec.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Jvm,
    Python,
    R,
}

impl Runner {
    pub fn of(spec: &SparkApplicationSpec) -> Self {
        match given(&spec.main_application_file).and_then(|file| file.rsplit_once('.')) {
            Some((_, "py")) => Self::Python,
            Some((_, "R" | "r")) => Self::R,
            _ => Self::Jvm,
        }
    }

    pub fn overhead_factor(self) -> f64 {
        if self == Self::Jvm { 0.1 } else { 0.4 }
    }
}

/// Sets the CPU, memory and custom resources of Spark's container, as Spark does.
pub fn apply(job: &mut Job, draft: &mut Draft) {
    let role = draft.role;
    let memory = format!("{}Mi", memory(job, role));
    let cores = job.read(&role.spark_key("cores"), conf::positive).unwrap_or(1);
    let mut spelled = |key: String| job.read(&key, conf::quantity).and(job.conf.get(&key)).map(str::to_owned);
    let (request, limit) = (spelled(role.pod_key("request.cores")), spelled(role.pod_key("limit.cores")));

    let resources = &mut draft.container_mut()["resources"];
    resources["requests"]["cpu"] = request.unwrap_or_else(|| cores.to_string()).into();
    resources["requests"]["memory"] = memory.as_str().into();
    resources["limits"]["memory"] = memory.into();
    if let Some(limit) = limit {
        resources["limits"]["cpu"] = limit.into();
    }
    let prefix = role.spark_key("resource.");
    for (rest, amount) in job.conf.under(&prefix) {
        let Some(name) = rest.strip_suffix(".amount") else { continue };
        let vendor_key = format!("{prefix}{name}.vendor");
        let no_vendor =
            || Fault::new("needs a vendor on Kubernetes", format!("set {vendor_key}, as in \"nvidia.com\""));
        match conf::count(amount.value).and_then(|count| Ok((job.conf.get(&vendor_key).ok_or_else(no_vendor)?, count)))
        {
            Ok((vendor, count)) => resources["limits"][format!("{vendor}/{name}")] = count.to_string().into(),
            Err(fault) => job.problems.push(amount.error(fault)),
        }
    }

    let cpu = |side: &str| amount(&resources[side]["cpu"]);
    if let Some((request, limit)) = cpu("requests").zip(cpu("limits")).filter(|(request, limit)| limit < request) {
        let fault =
            Fault::new(format!("is below the CPU request of {request}"), "raise it, or set a lower coreRequest");
        job.problems.push(match job.conf.property(&role.pod_key("limit.cores")) {
            Some(property) => property.error(fault),
            None => fault.error(role.field("template"), &format!("a CPU limit of {limit}")),
        });
    }
}

/// In MiB: the heap, the overhead and, for an executor, Python's and the off-heap memory.
fn memory(job: &mut Job, role: Role) -> u64 {
    let (runner, heap_key) = (Runner::of(job.app.spec), role.spark_key("memory"));
    let heap = job.read(&heap_key, size::heap).unwrap_or(1024);
    if let Some(property) = job.conf.property(&heap_key).filter(|_| heap < MIN_HEAP_MIB) {
        let fault = Fault::new("is less than Spark needs to start", format!("give at least \"{MIN_HEAP_MIB}m\""));
        job.problems.push(property.warning(fault));
    }
    let shared_factor = job.read(OVERHEAD_FACTOR_KEY, conf::factor).unwrap_or(runner.overhead_factor());
    let factor = job.read(&role.spark_key("memoryOverheadFactor"), conf::factor).unwrap_or(shared_factor);
    let least = job.read(&role.spark_key("minMemoryOverhead"), size::mebibytes).unwrap_or(MIN_OVERHEAD_MIB);
    // Spark truncates the product to a 32-bit number.
    let by_factor = u64::from(((factor * heap as f64) as i32).unsigned_abs());
    let mut total = heap + job.read(&role.spark_key("memoryOverhead"), size::mebibytes).unwrap_or(by_factor.max(least));
    if role == Role::Executor && runner == Runner::Python {
        total += job.read("spark.executor.pyspark.memory", size::mebibytes).unwrap_or(0);
    }
    if role == Role::Executor && job.conf.is_true("spark.memory.offHeap.enabled") {
        total += job.read("spark.memory.offHeap.size", size::mebibytes_from_bytes).unwrap_or(0);
    }
    total
}

/// The role's `memoryLimit`, for a draft that has its resources.
pub fn memory_limit(job: &mut Job, draft: &Draft) -> Option<Quantity> {
    let (field, written) = (draft.role.field("memoryLimit"), given(&draft.role.of(job.app.spec).memory_limit)?);
    let request = amount(&draft.container()["resources"]["requests"]["memory"]).unwrap_or_default();
    let too_low = || Fault::new(format!("is below the request of {request}"), "allow for the heap and its overhead");
    let limit = size::limit(written).and_then(|limit| if limit < request { Err(too_low()) } else { Ok(limit) });
    let limit = limit.map_err(|fault| job.problems.push(fault.error(field.clone(), written))).ok()?;
    if draft.role == Role::Executor && limit > request && draft.all_containers().all(is_guaranteed) {
        let message = format!(
            "is {}, which has no effect: a resize may not take a pod out of the Guaranteed QoS class",
            quoted(written)
        );
        job.warn(field, message, "remove coreLimit, or set it above the CPU request");
    }
    Some(limit)
}

fn is_guaranteed(container: &Value) -> bool {
    ["cpu", "memory"].into_iter().all(|name| {
        let limit = amount(&container["resources"]["limits"][name]);
        limit.is_some() && amount(&container["resources"]["requests"][name]).or(limit) == limit
    })
}

fn amount(value: &Value) -> Option<Quantity> {
    value.as_number().map_or_else(|| text(value).parse(), |number| number.to_string().parse()).ok()
}

fn amounts(list: &Value) -> impl Iterator<Item = (String, Quantity)> {
    list.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), amount(value)?)))
}

pub fn add(total: &mut Amounts, more: impl IntoIterator<Item = (String, Quantity)>) {
    for (name, amount) in more {
        let sum = total.entry(name).or_default();
        *sum = *sum + amount;
    }
}

/// What the scheduler must find room for: the containers and native sidecars, or an init container if that is more.
pub fn pod_requests(spec: &Value) -> Amounts {
    // A limit without a request is also the request.
    let requests = |container: &Value| -> Amounts {
        amounts(&container["resources"]["limits"]).chain(amounts(&container["resources"]["requests"])).collect()
    };
    let (mut running, mut peak) = (Amounts::new(), Amounts::new());
    for container in items(&spec["initContainers"]) {
        if container["restartPolicy"] == "Always" {
            add(&mut running, requests(container));
            continue;
        }
        for (name, amount) in requests(container) {
            let beside_sidecars = amount + running.get(&name).copied().unwrap_or_default();
            let most = peak.entry(name).or_default();
            *most = beside_sidecars.max(*most);
        }
    }
    items(&spec["containers"]).iter().for_each(|container| add(&mut running, requests(container)));
    for (name, amount) in peak {
        let most = running.entry(name).or_default();
        *most = amount.max(*most);
    }
    running.extend(amounts(&spec["resources"]["requests"]));
    add(&mut running, amounts(&spec["overhead"]));
    running
}

//! Volcano's metrics, by name. Gauges are worked out when they are asked for, so no series outlives its queue.

use oarlock_core::Timestamp;
use oarlock_core::metric::{Sample, Shape};
use oarlock_core::resources::{Resource, Resources};

use super::Scheduler;
use super::attempt::Placement;
use crate::gang::Seat;

const MILLISECONDS: Shape =
    Shape::Histogram(&[32.0, 128.0, 512.0, 2048.0, 8192.0, 32_768.0, 131_072.0, 524_288.0, 2_097_152.0, 8_388_608.0]);

pub fn attempt(result: &str) -> Sample {
    Sample::new("volcano_schedule_attempts_total", "Attempts to place pods.", Shape::Counter, 1.0)
        .label("result", result)
}

/// `started` is the creation time of a group that starts with this placement.
pub fn placement(started: Option<Timestamp>, placement: &Placement, now: Timestamp) -> impl Iterator<Item = Sample> {
    let latency = move |name, help, since| {
        Sample::new(name, help, MILLISECONDS, now.duration_since(since).as_millis_f64().max(0.0))
    };
    let pods = placement.iter().map(move |(pod, _)| {
        latency("volcano_task_scheduling_latency_milliseconds", "From a pod's creation to its node.", pod.meta.created)
    });
    let group = started.map(|created| {
        latency("volcano_e2e_job_scheduling_latency_milliseconds", "From a group's creation to its start.", created)
    });
    pods.chain(group).chain([attempt("scheduled")])
}

pub fn preemption(victims: u32) -> [Sample; 2] {
    [
        Sample::new("volcano_total_preemption_attempts", "Gangs that room was made for.", Shape::Counter, 1.0),
        Sample::new("volcano_pod_preemption_victims", "Pods evicted to make room.", Shape::Gauge, victims.into()),
    ]
}

fn gauge(name: &str, help: &'static str, value: f64) -> Sample {
    Sample::new(format!("volcano_{name}"), help, Shape::Gauge, value)
}

fn amounts(what: &str, help: &'static str, amounts: &Resources) -> Vec<Sample> {
    let sample = |unit: &str, amount: u64| gauge(&format!("queue_{what}_{unit}"), help, amount as f64);
    let scalars = amounts.iter().filter(|(resource, _)| !matches!(resource, Resource::Cpu | Resource::Memory));
    // Volcano counts every scalar but pods in thousandths.
    let scalars = scalars.map(|(resource, amount)| {
        let scale = if *resource == Resource::Pods { 1 } else { 1000 };
        sample("scalar_resources", amount.saturating_mul(scale)).label("resource", resource.name())
    });
    let usual = [("milli_cpu", Resource::Cpu), ("memory_bytes", Resource::Memory)];
    usual.into_iter().map(|(unit, resource)| sample(unit, amounts.get(&resource))).chain(scalars).collect()
}

impl Scheduler {
    pub(super) fn measure(&self) -> Vec<Sample> {
        let stuck =
            || self.gangs.values().filter(|books| books.wait.is_some() && books.gang.tally.count(Seat::Waiting) > 0);
        let pods: u32 = stuck().map(|books| books.gang.tally.count(Seat::Waiting)).sum();
        let mut samples = vec![
            gauge("unschedule_job_count", "Groups with pods that wait.", stuck().count() as f64),
            gauge("unschedule_task_count", "Pods that wait.", pods.into()),
        ];
        for (id, queue) in self.queues.iter().filter(|(_, queue)| self.serves_queue(&queue.name)) {
            let cluster = self.snapshot.allocatable().clone();
            let ceiling =
                self.queues.path(id).fold(cluster, |most, at| most.limited_by(&self.queues[at].spec.capability));
            let is_overused = queue.share() >= 1.0;
            let mut own = [
                amounts("allocated", "The requests of the queue's pods on nodes.", &queue.total.allocated),
                amounts("request", "The requests of all its pods.", &queue.total.allocated.plus(&queue.total.wanted)),
                amounts("deserved", "Its share of the cluster.", &queue.deserved),
                amounts("capacity", "Its capability.", &queue.spec.capability),
                amounts("real_capacity", "The most that it can have of today's cluster.", &ceiling),
            ]
            .concat();
            own.extend([
                gauge("queue_share", "The largest part that it uses of its share.", queue.share().min(f64::MAX)),
                gauge("queue_weight", "Its weight.", queue.spec.weight.into()),
                gauge("queue_overused", "1 if it uses all its share.", u8::from(is_overused).into()),
            ]);
            let phases = ["pending", "inqueue", "running", "unknown", "completed"].into_iter().zip(queue.groups);
            own.extend(phases.map(|(phase, count)| {
                gauge(&format!("queue_pod_group_{phase}_count"), "Its groups in this phase.", count.into())
            }));
            samples.extend(own.into_iter().map(|sample| sample.label("queue_name", &*queue.name)));
        }
        samples
    }
}

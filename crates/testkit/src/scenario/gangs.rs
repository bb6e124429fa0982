//! Gangs and plain pods of several sizes, in two queues on three nodes, with or without eviction.

use std::collections::BTreeMap;

use fastrand::Rng;
use oarlock_core::gang::{GROUP_ANNOTATION, PodGroup, Queue};
use oarlock_core::object::text;
use oarlock_core::priority::PriorityClass;
use oarlock_core::{Record, Ref, SignedDuration, kind};
use oarlock_runtime::Controller;
use oarlock_scheduler::config::Policy;
use oarlock_scheduler::groups::{self, Groups};
use oarlock_scheduler::placement::Node;
use oarlock_scheduler::{Options, Scheduler};
use serde_json::{Value, json};

use super::{annotation, manifest, named};
use crate::ensure;
use crate::sim::{Author, Change, Scenario, Server, TURMOIL, Verdict, kubelet};

const NODE_CPU: u64 = 4;
/// Of the queue `small`. The queue `default` has none.
const CAPABILITY: u64 = 5;

pub struct Gangs {
    has_faults: bool,
    evicts: bool,
    serial: u32,
    /// The pods that each gang is meant to have, as a Job would see to: how many, and of what size.
    wanted: BTreeMap<String, (u64, u64)>,
    /// The second of the last eviction, until a pod is bound after it.
    evicted_at: Option<u64>,
    /// A bind was held up on its way, so its room may have been given away.
    has_late_bind: bool,
}

fn cpu(pod: &Value) -> u64 {
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_u64().unwrap_or(0)
}

fn holds_room(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string() && !kubelet::has_ended(pod)
}

fn used(server: &Server, counts: impl Fn(&Value) -> bool) -> u64 {
    server.all(kind::POD).iter().filter(|(_, pod)| holds_room(pod) && counts(pod)).map(|(_, pod)| cpu(pod)).sum()
}

fn group_of<'a>(pod: &Value, server: &'a Server) -> Option<&'a Value> {
    server.get(&named(PodGroup::KIND, annotation(pod, GROUP_ANNOTATION))).map(|group| &**group)
}

fn add_pod(server: &mut Server, name: &str, cpu: u64, group: Option<&str>) {
    let spec =
        json!({"schedulerName": "volcano", "containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]});
    let mut pod = manifest(&named(kind::POD, name), spec);
    if let Some(group) = group {
        pod.body["metadata"]["annotations"] = json!({GROUP_ANNOTATION: group});
    }
    server.create(pod);
}

impl Gangs {
    fn furnish(server: &mut Server) {
        for name in ["n0", "n1", "n2"] {
            let mut node = manifest(&named(Node::KIND, name), json!({}));
            node.body["status"] = json!({"allocatable": {"cpu": NODE_CPU, "pods": 99}});
            server.create(node);
        }
        server.create(manifest(&named(Queue::KIND, "small"), json!({"capability": {"cpu": CAPABILITY}})));
        let mut class = manifest(&named(PriorityClass::KIND, "high"), json!({}));
        class.body["value"] = 9.into();
        server.create(class);
    }

    fn submit(&mut self, server: &mut Server, rng: &mut Rng) {
        self.serial += 1;
        let name = format!("g{}", self.serial);
        let (queue, least, size) = match rng.u8(..6) {
            0 => return add_pod(server, &name, 1, None),
            1 | 2 => ("small", rng.u64(1..=2), rng.u64(1..=2)),
            _ => ("default", rng.u64(1..=3), rng.u64(1..=4)),
        };
        let spec = json!({
            "queue": queue, "minMember": least, "priorityClassName": (rng.u8(..3) == 0).then_some("high"),
            "minResources": rng.bool().then(|| json!({"cpu": least * size + rng.u64(..2)})),
        });
        server.create(manifest(&named(PodGroup::KIND, &name), spec));
        self.wanted.insert(name, (least + rng.u64(..2), size));
    }

    /// As in MPI, no pod finishes before its gang's minimum has nodes.
    fn run_pod(target: &Ref, pod: &Value, server: &mut Server, rng: &mut Rng) {
        if !holds_room(pod) || rng.u8(..3) == 0 || kubelet::stop_if_told(server, target, pod) {
            return;
        }
        let all = server.all(kind::POD);
        let mates =
            all.iter().filter(|(_, other)| annotation(other, GROUP_ANNOTATION) == annotation(pod, GROUP_ANNOTATION));
        let bound =
            mates.filter(|(_, other)| other["spec"]["nodeName"].is_string() && !kubelet::is_terminating(other)).count();
        let is_whole =
            group_of(pod, server).is_none_or(|group| group["spec"]["minMember"].as_u64() <= Some(bound as u64));
        match kubelet::phase(pod) {
            // The kubelet turns away what does not fit, and a new pod takes its place.
            "Pending" if used(server, |other| other["spec"]["nodeName"] == pod["spec"]["nodeName"]) > NODE_CPU => {
                server.delete(target, true);
            }
            "Pending" => kubelet::start(server, target),
            _ if is_whole && rng.u8(..3) == 0 => kubelet::exit(server, target, 0, "Completed"),
            _ => {}
        }
    }
}

impl Scenario for Gangs {
    fn new(rng: &mut Rng, has_faults: bool) -> Self {
        Self {
            has_faults,
            evicts: rng.bool(),
            serial: 0,
            wanted: BTreeMap::new(),
            evicted_at: None,
            has_late_bind: false,
        }
    }

    fn controllers(&self) -> Vec<Controller> {
        let policy = Policy { preempts: self.evicts, reclaims: self.evicts, ..Policy::default() };
        let seconds = SignedDuration::from_secs;
        let options = Options { policy, gang_timeout: seconds(20), patience: seconds(15), ..Options::default() };
        let groups = groups::Options { grace: seconds(3), ..groups::Options::default() };
        vec![
            Controller::engine(move || Scheduler::new(options.clone())),
            Controller::engine(move || Groups::new(groups)),
        ]
    }

    fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        if self.serial == 0 {
            Self::furnish(server);
        }
        for (target, pod) in server.all(kind::POD) {
            Self::run_pod(&target, &pod, server, rng);
        }
        if server.elapsed() < TURMOIL && (self.serial == 0 || rng.u8(..5) == 0) {
            self.submit(server, rng);
        }
        for (name, (count, size)) in &self.wanted {
            (0..*count).for_each(|number| add_pod(server, &format!("{name}-{number}"), *size, Some(name)));
        }
    }

    fn check(&mut self, Change { target, old, new, author, .. }: &Change, server: &Server) -> Verdict {
        let (Author::Operator { is_late }, Some(old)) = (author, old) else { return Ok(()) };
        let second = server.elapsed().as_secs();
        if !self.has_faults {
            ensure!(self.evicted_at.is_none_or(|at| second < at + 15), "pods were evicted in vain");
        }
        if target.kind == PodGroup::KIND {
            ensure!(new.is_some() || !self.wanted.contains_key(&*target.key.name), "{target} was made by hand");
        }
        let Some(new) = new.as_ref().filter(|_| target.kind == kind::POD) else { return Ok(()) };
        if kubelet::is_terminating(new) && !kubelet::is_terminating(old) {
            ensure!(self.evicts || self.has_faults, "{target} was evicted for no reason");
            self.evicted_at.get_or_insert(second);
        }
        if old["spec"]["nodeName"].is_string() || new["spec"]["nodeName"].is_null() {
            return Ok(());
        }
        self.evicted_at = None;
        self.has_late_bind |= is_late;
        let on_node = used(server, |pod| pod["spec"]["nodeName"] == new["spec"]["nodeName"]);
        let in_queue = used(server, |pod| group_of(pod, server).is_some_and(|group| group["spec"]["queue"] == "small"));
        ensure!(on_node <= NODE_CPU || self.has_late_bind, "{target} overcommits {}", text(&new["spec"]["nodeName"]));
        ensure!(in_queue <= CAPABILITY || self.has_late_bind, "{target} passes its queue's capability");
        Ok(())
    }

    fn settled(&self, server: &Server) -> Verdict {
        for (target, pod) in server.all(kind::POD) {
            ensure!(kubelet::has_ended(&pod), "{target} has not ended: {}", pod["status"]);
        }
        for (target, group) in server.all(PodGroup::KIND) {
            let is_done = self.wanted.contains_key(&*target.key.name) && group["status"]["phase"] == "Completed";
            ensure!(is_done, "{target} is left at {}", group["status"]);
        }
        for (target, queue) in server.all(Queue::KIND) {
            let status = &queue["status"];
            let is_member = |group: &Value| ["root", text(&group["spec"]["queue"])].contains(&&*target.key.name);
            let groups = server.all(PodGroup::KIND).iter().filter(|(_, group)| is_member(group)).count();
            let counts = ["pending", "inqueue", "running", "unknown", "completed"].map(|phase| status[phase].clone());
            let is_empty =
                status["allocated"] == json!({}) && status["reserved"].is_null() && counts == [0, 0, 0, 0, groups];
            ensure!(is_empty, "{target} still holds {}", queue["status"]);
        }
        Ok(())
    }
}

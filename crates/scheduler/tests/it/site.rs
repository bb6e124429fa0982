//! A cluster for one test. Objects are flow-style YAML, and amounts of CPU are whole cores.

use oarlock_core::engine::Engine;
use oarlock_core::fixture::EngineFixture;
use oarlock_core::gang::{PodGroup, Queue};
use oarlock_core::object::{items, text};
use oarlock_core::{Key, Kind, Record, Ref, SignedDuration, Timestamp, kind, patch};
use oarlock_scheduler::config::Policy;
use oarlock_scheduler::placement::Node;
use oarlock_scheduler::{Options, Scheduler};
use serde_json::{Value, json};

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn named(kind: &'static Kind, name: &str) -> Ref {
    Ref { kind, key: Key::new(if kind.is_namespaced() { "ns" } else { "" }, name) }
}

pub struct Site<E = Scheduler> {
    pub cluster: EngineFixture<E>,
    serial: u32,
}

impl<E: Engine> Site<E> {
    pub fn of(engine: E) -> Self {
        Self { cluster: EngineFixture::new(engine, Timestamp::constant(1_800_000_000, 0)), serial: 0 }
    }

    /// Each object is a little younger than the last. Its uid is its name.
    pub fn add(&mut self, kind: &'static Kind, name: &str, fields: Value) -> &mut Self {
        self.serial += 1;
        let (target, created) = (named(kind, name), self.cluster.now + SignedDuration::from_micros(self.serial.into()));
        let metadata =
            json!({"namespace": &*target.key.namespace, "name": name, "uid": name, "creationTimestamp": created});
        let mut object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
        patch::apply(&mut object, &fields);
        self.cluster.objects.store(target, object);
        self
    }

    pub fn change(&mut self, kind: &'static Kind, name: &str, changes: &str) -> &mut Self {
        self.cluster.objects.patch(&named(kind, name), &yaml(changes));
        self
    }

    pub fn remove(&mut self, kind: &'static Kind, name: &str) -> &mut Self {
        self.cluster.objects.remove(&named(kind, name));
        self
    }

    pub fn get(&self, kind: &'static Kind, name: &str) -> &Value {
        self.cluster.objects.get(&named(kind, name)).unwrap_or(&Value::Null)
    }

    pub fn pass(&mut self, seconds: i64) -> &mut Self {
        self.cluster.run_until(self.cluster.now + SignedDuration::from_secs(seconds));
        self
    }

    /// Long enough for every status to be written.
    pub fn run(&mut self) -> &mut Self {
        self.pass(5)
    }

    pub fn group(&mut self, name: &str, spec: &str) -> &mut Self {
        self.add(PodGroup::KIND, name, json!({"spec": yaml(spec)}))
    }
}

impl Site {
    /// With nodes `n0`, `n1` and so on, of these sizes.
    pub fn new(nodes: &[u32]) -> Self {
        Self::with(Options::default(), nodes)
    }

    pub fn with(options: Options, nodes: &[u32]) -> Self {
        let mut site = Self::of(Scheduler::new(options));
        for (number, cpu) in nodes.iter().enumerate() {
            site.node(&format!("n{number}"), *cpu);
        }
        site.queue("default", "{}");
        site
    }

    /// With preemption and reclaim, and the priority classes `high` and `low`.
    pub fn evicting(nodes: &[u32]) -> Self {
        let policy = Policy { preempts: true, reclaims: true, ..Policy::default() };
        let mut site = Self::with(Options { policy, ..Options::default() }, nodes);
        for (name, value) in [("high", 100), ("low", -100)] {
            site.add(oarlock_core::priority::PriorityClass::KIND, name, json!({"value": value}));
        }
        site
    }

    pub fn node(&mut self, name: &str, cpu: u32) -> &mut Self {
        let status = json!({"allocatable": {"cpu": cpu, "memory": "18Gi", "pods": 1000}});
        self.add(Node::KIND, name, json!({"metadata": {"labels": {"host": name}}, "status": status}))
    }

    pub fn queue(&mut self, name: &str, spec: &str) -> &mut Self {
        self.add(Queue::KIND, name, json!({"spec": yaml(spec)}))
    }

    pub fn pod(&mut self, name: &str, group: &str, cpu: u32, changes: &str) -> &mut Self {
        let mut pod = json!({
            "metadata": {"annotations": {"scheduling.k8s.io/group-name": group}},
            "spec": {"schedulerName": "volcano", "containers": [{"resources": {"requests": {"cpu": cpu}}}]},
        });
        patch::apply(&mut pod, &yaml(changes));
        self.add(kind::POD, name, pod)
    }

    /// Pods `<group>-0` and so on.
    pub fn pods(&mut self, group: &str, count: u32, cpu: u32, changes: &str) -> &mut Self {
        (0..count).fold(self, |site, number| site.pod(&format!("{group}-{number}"), group, cpu, changes))
    }

    pub fn gang(&mut self, name: &str, spec: &str, count: u32, cpu: u32) -> &mut Self {
        self.group(name, spec).pods(name, count, cpu, "{}")
    }

    /// The pods whose names start so, and that hold a node and are not leaving.
    pub fn bound(&self, prefix: &str) -> usize {
        let is_at_work = |pod: &&Value| {
            pod["spec"]["nodeName"].is_string()
                && pod["metadata"]["deletionTimestamp"].is_null()
                && pod["status"]["phase"].is_null()
        };
        self.cluster
            .objects
            .all(kind::POD)
            .filter(is_at_work)
            .filter(|pod| text(&pod["metadata"]["name"]).starts_with(prefix))
            .count()
    }

    pub fn finish(&mut self, pod: &str) -> &mut Self {
        self.change(kind::POD, pod, "{status: {phase: Succeeded}}")
    }

    /// Lets evicted pods go, as often as there are new ones. Returns their names.
    pub fn reap(&mut self) -> Vec<String> {
        let mut reaped = Vec::new();
        loop {
            let leaving = self
                .run()
                .cluster
                .objects
                .all(kind::POD)
                .filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
            let names: Vec<_> = leaving.map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect();
            if names.is_empty() {
                return reaped;
            }
            names.iter().fold(&mut *self, |site, name| site.remove(kind::POD, name));
            reaped.extend(names);
        }
    }

    pub fn phase(&self, group: &str) -> &str {
        text(&self.get(PodGroup::KIND, group)["status"]["phase"])
    }

    /// What a pod says that it waits for or, if there is no such pod, a group.
    pub fn why(&self, name: &str) -> String {
        let object =
            Some(self.get(kind::POD, name)).filter(|pod| !pod.is_null()).unwrap_or(self.get(PodGroup::KIND, name));
        let condition = items(&object["status"]["conditions"]).iter().find(|it| it["type"] != "Scheduled");
        condition.map(|it| format!("{}: {}", text(&it["reason"]), text(&it["message"]))).unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_why(&self, name: &str, start: &str) {
        assert!(self.why(name).starts_with(start), "{name} says {:?}", self.why(name));
    }
}

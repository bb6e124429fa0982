//! The objects of a cluster.
//!
//! Those that hold a piece of the spec carry the number of their run, and are replaced whole by the next one. The
//! others last as long as the cluster.

mod access;
mod pods;

use oarlock_core::gang::{self, GroupDraft};
use oarlock_core::object::MANAGED_LABEL;
use oarlock_core::pod::requests;
use oarlock_core::{Key, Kind, Manifest, Meta, Ref, kind, names};
use serde_json::{Value, json};

pub(crate) use self::pods::{MOUNTS, SOCKET_FOLDER};
use crate::KIND;
use crate::spec::{ClusterSpec, Engine};

/// On every object of a cluster: its name.
pub const CLUSTER_LABEL: &str = "oarlock.dev/graphscope";
pub const RUN_LABEL: &str = "oarlock.dev/run";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// Upstream's chart puts the same label on its pods.
pub(crate) const APP_LABEL: (&str, &str) = ("app.kubernetes.io/name", "graphscope");
pub(crate) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// On a lasting object: identifies its spec.
pub(crate) const REVISION_ANNOTATION: &str = "oarlock.dev/revision";

pub(crate) const ETCD: &str = "etcd";
pub(crate) const ENGINE: &str = "engine";
pub(crate) const VINEYARD: &str = "vineyard";
pub(crate) const FRONTEND: &str = "frontend";
pub(crate) const COORDINATOR: &str = "coordinator";

pub(crate) const COORDINATOR_PORT: u16 = 59001;
const FRONTEND_PORTS: [(&str, u16); 4] =
    [("gremlin-0", 8182), ("gremlin-1", 8183), ("cypher-0", 7687), ("cypher-1", 7688)];

/// When an object is made. Each step waits until the pods of the one before are ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Address,
    Etcd,
    Engines,
    Coordinator,
}

pub(crate) struct Layout<'a> {
    pub meta: &'a Meta,
    pub spec: &'a ClusterSpec,
    pub run: u64,
    pub cluster_domain: &'a str,
}

pub(crate) fn run_of(object: &Meta) -> Option<u64> {
    object.label(RUN_LABEL)?.parse().ok()
}

impl Layout<'_> {
    /// All but the [`secret`](Self::secret).
    pub fn parts(&self) -> Vec<(Step, Manifest)> {
        let is_interactive = self.spec.offers(Engine::Interactive);
        let mut parts = vec![
            (Step::Address, self.coordinator_service()),
            (Step::Etcd, self.network_policy()),
            (Step::Etcd, self.lasting(kind::SERVICE, &self.name("gs-etcd"), self.service(ETCD, &[("etcd", 2379)]))),
            (Step::Etcd, self.headless_service()),
            (Step::Etcd, self.account()),
            (Step::Etcd, self.config_map()),
            (Step::Etcd, self.etcd()),
        ];
        parts.extend(self.group().map(|group| (Step::Engines, group)));
        parts.push((Step::Engines, self.engines()));
        if is_interactive {
            let service = json!({"spec": self.service(FRONTEND, &FRONTEND_PORTS)});
            parts.push((Step::Engines, self.of_run(kind::SERVICE, &self.name("gs-frontend"), service)));
            parts.push((Step::Engines, self.frontend()));
        }
        parts.extend([self.role(), self.binding(), self.coordinator()].map(|part| (Step::Coordinator, part)));
        parts
    }

    pub fn name(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.meta.key.name)
    }

    pub fn key(&self, prefix: &str) -> Key {
        self.meta.key.sibling(&self.name(prefix))
    }

    pub fn target(&self, kind: &'static Kind, prefix: &str) -> Ref {
        Ref { kind, key: self.key(prefix) }
    }

    /// The pods of a StatefulSet.
    pub fn pod_names(&self, component: &str) -> Vec<String> {
        let count =
            if component == ENGINE { self.spec.workers() } else { self.spec.offers(Engine::Interactive).into() };
        (0..count).map(|index| format!("gs-{component}-{}-{index}", self.meta.key.name)).collect()
    }

    pub fn host(&self, service: &str) -> String {
        format!("{}.{}.svc", self.name(service), self.meta.key.namespace)
    }

    fn selector(&self, component: &str) -> Value {
        json!({CLUSTER_LABEL: &*self.meta.key.name, COMPONENT_LABEL: component})
    }

    fn labels(&self) -> Value {
        let name = &*self.meta.key.name;
        json!({CLUSTER_LABEL: name, APP_LABEL.0: APP_LABEL.1, INSTANCE_LABEL: name, MANAGED_LABEL: "true"})
    }

    fn object(&self, kind: &'static Kind, name: &str, mut body: Value) -> Manifest {
        body["metadata"] = json!({
            "namespace": &*self.meta.key.namespace, "name": name, "labels": self.labels(),
            "ownerReferences": [self.meta.controller_reference(KIND)],
        });
        Manifest::new(kind, body)
    }

    fn of_run(&self, kind: &'static Kind, name: &str, body: Value) -> Manifest {
        let mut manifest = self.object(kind, name, body);
        manifest.body["metadata"]["labels"][RUN_LABEL] = self.run.to_string().into();
        manifest
    }

    fn lasting(&self, kind: &'static Kind, name: &str, spec: Value) -> Manifest {
        let revision = names::digest(&[&spec.to_string()]);
        let mut manifest = self.object(kind, name, json!({"spec": spec}));
        manifest.body["metadata"]["annotations"] = json!({REVISION_ANNOTATION: revision});
        manifest
    }

    fn service(&self, component: &str, ports: &[(&str, u16)]) -> Value {
        let ports: Vec<_> = ports.iter().map(|(name, port)| json!({"name": name, "port": port})).collect();
        json!({"selector": self.selector(component), "ports": ports})
    }

    fn coordinator_service(&self) -> Manifest {
        let mut spec = self.service(COORDINATOR, &[(COORDINATOR, COORDINATOR_PORT)]);
        spec["type"] = self.spec.service_type.as_deref().unwrap_or("ClusterIP").into();
        self.lasting(kind::SERVICE, &self.name("coordinator-service"), spec)
    }

    fn headless_name(&self) -> String {
        format!("{}-headless", self.name("gs-engine"))
    }

    fn headless_service(&self) -> Manifest {
        let mut spec = self.service(ENGINE, &[(ENGINE, 60001), (VINEYARD, 9600)]);
        spec["clusterIP"] = "None".into();
        // No engine is ready until all have found each other.
        spec["publishNotReadyAddresses"] = true.into();
        self.lasting(kind::SERVICE, &self.headless_name(), spec)
    }

    fn config_map(&self) -> Manifest {
        let hosts = self.pod_names(ENGINE);
        let config = json!({
            "launcher_type": "operator",
            "coordinator": {"service_port": COORDINATOR_PORT, "deployment_name": self.name(COORDINATOR)},
            "operator_launcher": {
                "namespace": &*self.meta.key.namespace,
                "gae_endpoint": format!("{}-0:60001", self.name("gs-engine")),
                "hosts": hosts,
            },
            "session": {
                "instance_id": &*self.meta.key.name,
                "num_workers": hosts.len(),
                "dangling_timeout_seconds": -1,
                "log_level": self.spec.log_level.as_deref().unwrap_or("info"),
            },
            "vineyard": {"socket": pods::socket(), "rpc_port": 9600},
        });
        let data = json!({
            "config.yaml": format!("{config:#}\n"),
            "launcher.py": include_str!("layout/files/launcher.py"),
            "engine.sh": include_str!("layout/files/engine.sh"),
            "probe.sh": include_str!("layout/files/probe.sh"),
        });
        self.of_run(kind::CONFIG_MAP, &self.name("gs"), json!({"data": data, "immutable": true}))
    }

    fn group(&self) -> Option<Manifest> {
        let passed = self.meta.annotations.iter().filter(|(name, _)| gang::passes_to_group(name));
        let draft = GroupDraft {
            queue: Some(self.spec.queue.clone()?),
            labels: [(CLUSTER_LABEL, self.meta.key.name.to_string()), (RUN_LABEL, self.run.to_string())]
                .map(|(name, value)| (name.to_owned(), value))
                .into(),
            annotations: passed.map(|(name, value)| (name.clone(), value.clone())).collect(),
            owners: vec![self.meta.controller_reference(KIND)],
            priority_class: self.spec.priority_class_name.clone(),
            min_member: self.spec.workers(),
            min_resources: requests(&self.engine_pod()).times(self.spec.workers().into()),
            ..GroupDraft::default()
        };
        Some(draft.manifest(&self.key("gs-engine")))
    }
}

//! The workloads: etcd, the engines, the frontend and the coordinator.

use oarlock_core::gang::{GROUP_ANNOTATION, VOLCANO};
use oarlock_core::json::drop_nulls;
use oarlock_core::pod::edit::push;
use oarlock_core::{Manifest, kind, patch};
use serde_json::{Value, json};

use super::{COORDINATOR, COORDINATOR_PORT, ENGINE, ETCD, FRONTEND, FRONTEND_PORTS, Layout, RUN_LABEL, VINEYARD};
use crate::spec::{Container, Engine, Role};

const REPOSITORY: &str = "registry.cn-hongkong.aliyuncs.com/graphscope";
const VERSION: &str = "0.29.0";
/// The version that the engine links. The image has etcd too.
const VINEYARD_IMAGE: &str = "vineyardcloudnative/vineyardd:v0.24.2";

pub(crate) const SOCKET_FOLDER: &str = "/tmp/vineyard_workspace";
/// Volumes and their paths. Every container of an engine pod has the first two.
pub(crate) const MOUNTS: [(&str, &str); 4] = [
    ("vineyard-socket", SOCKET_FOLDER),
    ("shared-memory", "/dev/shm"),
    ("graphscope-config", "/etc/graphscope"),
    ("graphscope-ssh", "/etc/graphscope-ssh"),
];

/// For a container in which the coordinator starts processes.
const IDLE: [&str; 3] = ["bash", "-c", "trap exit TERM; sleep infinity & wait"];

pub(super) fn socket() -> String {
    format!("{SOCKET_FOLDER}/vineyard.sock")
}

fn mounts(which: &[(&str, &str)]) -> Vec<Value> {
    which.iter().map(|(name, path)| json!({"name": name, "mountPath": path})).collect()
}

fn env(variables: &[(&str, &str)]) -> Value {
    variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn listening(port: u16) -> Value {
    json!({"tcpSocket": {"port": port}, "periodSeconds": 2})
}

impl Layout<'_> {
    fn official(&self, name: &str) -> String {
        let repository = self.spec.repository.as_deref().unwrap_or(REPOSITORY).trim_end_matches('/');
        format!("{repository}/{name}:{}", self.spec.version.as_deref().unwrap_or(VERSION))
    }

    /// `container` is the default, and `settings` go on top.
    fn container(&self, settings: &Container, memory: &str, mut container: Value) -> Value {
        if let Some(image) = settings.image.as_ref().or(self.spec.image.as_ref()) {
            container["image"] = json!(image);
        }
        container["imagePullPolicy"] = json!(self.spec.image_pull_policy);
        container["resources"] =
            settings.resources.as_deref().cloned().unwrap_or(json!({"requests": {"cpu": "100m", "memory": memory}}));
        container["securityContext"] = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        settings.env.iter().for_each(|variable| push(&mut container["env"], Value::clone(variable)));
        container
    }

    fn pod(&self, component: &str, placement: &Role, own: &Value) -> Value {
        let restricted = json!({"runAsNonRoot": true, "runAsUser": 1001, "seccompProfile": {"type": "RuntimeDefault"}});
        // The coordinator and mpirun know the engines by their pods' bare names.
        let domain = format!("{}.{}.svc.{}", self.headless_name(), self.meta.key.namespace, self.cluster_domain);
        let mut pod = json!({"metadata": {"labels": self.labels()}, "spec": {
            "automountServiceAccountToken": component == COORDINATOR,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 5,
            "dnsConfig": {"searches": [domain]},
            "securityContext": self.spec.security_context.as_deref().unwrap_or(&restricted),
            "imagePullSecrets": self.spec.image_pull_secrets,
            "priorityClassName": self.spec.priority_class_name,
            "nodeSelector": placement.node_selector,
            "tolerations": placement.tolerations,
            "affinity": placement.affinity,
        }});
        patch::apply(&mut pod["metadata"]["labels"], &self.selector(component));
        pod["metadata"]["labels"][RUN_LABEL] = self.run.to_string().into();
        patch::apply(&mut pod["spec"], own);
        drop_nulls(&mut pod);
        pod
    }

    /// The run is in the selector, so that a workload never adopts the pods of the one that it replaces.
    fn workload_spec(&self, component: &str, replicas: u32, pod: Value) -> Value {
        let mut selector = self.selector(component);
        selector[RUN_LABEL] = self.run.to_string().into();
        json!({"replicas": replicas, "selector": {"matchLabels": selector}, "template": pod})
    }

    fn deployment(&self, name: &str, component: &str, own: &Value) -> Manifest {
        let mut spec = self.workload_spec(component, 1, self.pod(component, &self.spec.coordinator, own));
        spec["strategy"] = json!({"type": "Recreate"});
        self.of_run(kind::DEPLOYMENT, &self.name(name), json!({"spec": spec}))
    }

    fn stateful_set(&self, component: &str, service: &str, replicas: u32, pod: Value) -> Manifest {
        let mut spec = self.workload_spec(component, replicas, pod);
        patch::apply(&mut spec, &json!({"serviceName": service, "podManagementPolicy": "Parallel"}));
        self.of_run(kind::STATEFUL_SET, &self.name(&format!("gs-{component}")), json!({"spec": spec}))
    }

    fn etcd_url(&self) -> String {
        format!("http://{}:2379", self.name("gs-etcd"))
    }

    fn config_volume(&self) -> Value {
        json!({"name": MOUNTS[2].0, "configMap": {"name": self.name("gs")}})
    }

    pub(super) fn etcd(&self) -> Manifest {
        let etcd = json!({
            "name": ETCD, "image": VINEYARD_IMAGE,
            "command": [
                "etcd", "--data-dir=/data/etcd", "--max-txn-ops=102400", "--listen-client-urls=http://0.0.0.0:2379",
                format!("--advertise-client-urls={}", self.etcd_url()),
            ],
            "readinessProbe": {"httpGet": {"path": "/health", "port": 2379}, "periodSeconds": 2},
            "volumeMounts": mounts(&[("data", "/data")]),
        });
        let containers = [self.container(&self.spec.etcd, "128Mi", etcd)];
        self.deployment(
            "gs-etcd",
            ETCD,
            &json!({"containers": containers, "volumes": [{"name": "data", "emptyDir": {}}]}),
        )
    }

    fn engine_containers(&self) -> Vec<Value> {
        let (spec, socket) = (self.spec, socket());
        let with_data = |own| {
            mounts(own).into_iter().chain(spec.volume_mounts.iter().map(|it| Value::clone(it))).collect::<Value>()
        };
        let probe = |what| json!({"exec": {"command": ["bash", "/etc/graphscope/probe.sh", what]}, "periodSeconds": 2, "timeoutSeconds": 10});
        let verbosity = if spec.log_level.as_deref() == Some("debug") { "10" } else { "0" };
        let workers = spec.workers().to_string();
        let engine = json!({
            "name": ENGINE, "image": self.official("analytical"), "command": ["bash", "/etc/graphscope/engine.sh"],
            "env": env(&[("VINEYARD_IPC_SOCKET", &socket), ("WORKERS", &workers), ("GLOG_v", verbosity)]),
            "readinessProbe": probe("ready"), "livenessProbe": probe("alive"), "volumeMounts": with_data(&MOUNTS),
        });
        let size = spec.vineyard.size().unwrap_or_default();
        let vineyard = json!({
            "name": VINEYARD, "image": VINEYARD_IMAGE,
            "command": [
                "vineyardd", format!("--socket={socket}"), format!("--size={size}"), "--etcd_prefix=/vineyard",
                format!("--etcd_endpoint={}", self.etcd_url()),
            ],
            "readinessProbe": listening(9600), "volumeMounts": mounts(&MOUNTS[..2]),
        });
        let idle = |name: &str, image: &str| {
            json!({
                "name": name, "image": self.official(image), "command": IDLE,
                "env": env(&[("VINEYARD_IPC_SOCKET", &socket)]), "volumeMounts": with_data(&MOUNTS[..2]),
            })
        };
        let mut containers = vec![
            self.container(&spec.engine.container, "256Mi", engine),
            self.container(&spec.vineyard.container, &format!("{}Mi", size >> 20), vineyard),
        ];
        if spec.offers(Engine::Interactive) {
            containers.push(self.container(&spec.executor, "128Mi", idle("executor", "interactive-executor")));
        }
        if spec.offers(Engine::Learning) {
            let mut learning = idle("graphlearn", "graphlearn");
            learning["ports"] = json!([{"name": "graphlearn", "containerPort": 8500}]);
            containers.push(self.container(&spec.learning, "128Mi", learning));
        }
        containers
    }

    pub(super) fn engine_pod(&self) -> Value {
        let mut volumes = vec![
            json!({"name": MOUNTS[0].0, "emptyDir": {}}),
            json!({"name": MOUNTS[1].0, "emptyDir": {"medium": "Memory"}}),
            self.config_volume(),
            json!({"name": MOUNTS[3].0, "secret": {"secretName": self.name("gs-ssh")}}),
        ];
        volumes.extend(self.spec.volumes.iter().map(|volume| Value::clone(volume)));
        let mut pod =
            self.pod(ENGINE, &self.spec.engine, &json!({"containers": self.engine_containers(), "volumes": volumes}));
        // vineyard's readers and writers run in the default container.
        pod["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/default-container": ENGINE});
        if self.spec.queue.is_some() {
            pod["metadata"]["annotations"][GROUP_ANNOTATION] = self.name("gs-engine").into();
            pod["spec"]["schedulerName"] = VOLCANO.into();
        }
        pod
    }

    pub(super) fn engines(&self) -> Manifest {
        self.stateful_set(ENGINE, &self.headless_name(), self.spec.workers(), self.engine_pod())
    }

    /// A StatefulSet, so that the coordinator's Role can name its pod.
    pub(super) fn frontend(&self) -> Manifest {
        // Cypher's server needs these on Java 17.
        let opens = ["java.nio", "java.io", "sun.nio.ch", "java.lang"]
            .map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
        let frontend = json!({
            "name": FRONTEND, "image": self.official("interactive-frontend"), "command": IDLE,
            "env": env(&[("JDK_JAVA_OPTIONS", &opens.join(" "))]),
            "ports": FRONTEND_PORTS.map(|(name, port)| json!({"name": name, "containerPort": port})),
        });
        let own = json!({"containers": [self.container(&self.spec.frontend, "512Mi", frontend)]});
        self.stateful_set(FRONTEND, &self.name("gs-frontend"), 1, self.pod(FRONTEND, &self.spec.coordinator, &own))
    }

    pub(super) fn coordinator(&self) -> Manifest {
        let coordinator = json!({
            "name": COORDINATOR, "image": self.official(COORDINATOR),
            "command": ["python3", "/etc/graphscope/launcher.py", "--config-file", "/etc/graphscope/config.yaml"],
            "env": env(&[
                ("PYTHONUNBUFFERED", "1"),
                ("FRONTEND_POD", &self.pod_names(FRONTEND).concat()),
                ("FRONTEND_HOST", &self.host("gs-frontend")),
                ("HAS_LEARNING", &self.spec.offers(Engine::Learning).to_string()),
            ]),
            "ports": [{"name": COORDINATOR, "containerPort": COORDINATOR_PORT}],
            "readinessProbe": listening(COORDINATOR_PORT), "volumeMounts": mounts(&MOUNTS[2..3]),
        });
        let own = json!({
            "serviceAccountName": self.name(COORDINATOR), "volumes": [self.config_volume()],
            "containers": [self.container(&self.spec.coordinator.container, "512Mi", coordinator)],
        });
        self.deployment(COORDINATOR, COORDINATOR, &own)
    }
}

//! The plugins mpi, pytorch, tensorflow, ray and hcclrank: what each framework needs to know of the others' pods.

use oarlock_core::Meta;
use oarlock_core::object::{items, text};
use oarlock_core::pod::edit::{containers, push, set_env};
use serde_json::{Value, json};

use super::Plugins;
use super::flags::Flags;
use crate::spec::Task;

/// The address and the time come as arguments, so that the script holds no user's text.
const WAIT_FOR_MASTER: &str = r#"end=$(($(date +%s) + $3)); until nc -z -w 2 "$1" "$2"; do [ "$(date +%s)" -lt "$end" ] || exit 1; sleep 1; done"#;

fn open_port(container: &mut Value, name: &str, port: u16) {
    if items(&container["ports"]).iter().all(|open| open["containerPort"] != port && open["name"] != name) {
        push(&mut container["ports"], json!({"name": name, "containerPort": port}));
    }
}

fn open_everywhere(pod: &mut Value, name: &str, flags: &Flags) {
    containers(pod, false).for_each(|container| open_port(container, name, flags.number("port")));
}

impl Plugins<'_> {
    pub(super) fn configure_frameworks(&self, pod: &mut Value, job: &Meta, task: &Task, index: u32) {
        if let Some(flags) = self.enabled.get("mpi") {
            open_everywhere(pod, "mpijob-port", flags);
            if task.name == flags.get("master") {
                set_env(pod, true, "MPI_HOST", self.hosts(job, flags.get("worker")).join(","));
            }
        }
        self.enabled.get("pytorch").into_iter().for_each(|flags| self.pytorch(pod, job, task, index, flags));
        self.enabled.get("tensorflow").into_iter().for_each(|flags| self.tensorflow(pod, job, task, index, flags));
        self.enabled.get("ray").into_iter().for_each(|flags| self.ray(pod, job, task, flags));
        self.enabled.get("hcclrank").into_iter().for_each(|flags| self.hccl_rank(pod, task, index, flags));
    }

    fn size_of(&self, task: &str) -> u32 {
        self.spec.task(task).map_or(0, |task| task.replicas)
    }

    /// Workers follow the masters.
    fn rank(&self, task: &Task, index: u32, flags: &Flags) -> Option<u32> {
        let is = |role| task.name == flags.get(role);
        is("master").then_some(index).or(is("worker").then(|| self.size_of(flags.get("master")) + index))
    }

    fn pytorch(&self, pod: &mut Value, job: &Meta, task: &Task, index: u32, flags: &Flags) {
        let Some(master) = self.hosts(job, flags.get("master")).into_iter().next() else { return };
        open_everywhere(pod, "pytorchjob-port", flags);
        set_env(pod, false, "MASTER_ADDR", master.clone());
        set_env(pod, false, "MASTER_PORT", flags.get("port").to_owned());
        set_env(
            pod,
            false,
            "WORLD_SIZE",
            (self.size_of(flags.get("master")) + self.size_of(flags.get("worker"))).to_string(),
        );
        self.rank(task, index, flags).into_iter().for_each(|rank| set_env(pod, false, "RANK", rank.to_string()));
        if flags.is_on("wait-master-enabled") && task.name == flags.get("worker") {
            let command =
                ["sh", "-c", WAIT_FOR_MASTER, "wait", &master, flags.get("port"), flags.get("wait-master-timeout")];
            let waiter =
                json!({"name": "wait-for-master", "image": flags.get("wait-master-image"), "command": command});
            push(&mut pod["spec"]["initContainers"], waiter);
        }
    }

    fn tensorflow(&self, pod: &mut Value, job: &Meta, task: &Task, index: u32, flags: &Flags) {
        if self.spec.replicas() <= 1 {
            return;
        }
        let roles = ["ps", "worker", "chief", "evaluator"];
        let addresses = |role| {
            self.hosts(job, flags.get(role))
                .iter()
                .map(|host| format!("{host}:{}", flags.get("port")))
                .collect::<Vec<_>>()
        };
        let cluster: Value =
            roles.into_iter().map(|role| (role, addresses(role))).filter(|(_, all)| !all.is_empty()).collect();
        let role = roles.into_iter().find(|role| flags.get(role) == task.name).unwrap_or(&task.name);
        set_env(
            pod,
            false,
            "TF_CONFIG",
            json!({"cluster": cluster, "task": {"type": role, "index": index}}).to_string(),
        );
    }

    fn ray(&self, pod: &mut Value, job: &Meta, task: &Task, flags: &Flags) {
        let [port, dashboard, client] = ["port", "dashboardPort", "clientPort"].map(|flag| flags.number(flag));
        let is_head = task.name == flags.get("head");
        let command = if is_head {
            format!(
                "ray start --head --block --dashboard-host=0.0.0.0 --port={port} --dashboard-port={dashboard} --ray-client-server-port={client}"
            )
        } else {
            // The API server refuses the head's pod unless this is a DNS name, so anything else can be left out.
            let mut head = self.hosts(job, flags.get("head")).into_iter().next().unwrap_or_default();
            head.retain(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
            format!("ray start --block --address={head}:{port}")
        };
        let name = flags.get(if is_head { "headContainer" } else { "workerContainer" });
        let is_rays =
            |container: &&mut Value| container["name"] == name && (is_head || task.name == flags.get("worker"));
        for container in containers(pod, false).filter(is_rays) {
            container["command"] = json!(["sh", "-c", command]);
            let ports = [("gcs", port), ("dashboard", dashboard), ("client-server", client)];
            ports.into_iter().filter(|_| is_head).for_each(|(name, port)| open_port(container, name, port));
        }
    }

    fn hccl_rank(&self, pod: &mut Value, task: &Task, index: u32, flags: &Flags) {
        let mut env = items(&pod["spec"]["containers"]).iter().flat_map(|container| items(&container["env"]));
        let stated =
            env.find(|variable| variable["name"] == "RANK").map(|variable| text(&variable["value"]).to_owned());
        let rank = stated
            .filter(|rank| !rank.is_empty())
            .unwrap_or(self.rank(task, index, flags).unwrap_or(index).to_string());
        pod["metadata"]["annotations"]["hccl/rankIndex"] = rank.into();
    }
}

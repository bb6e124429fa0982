//! The plugins svc and ssh, and Ray's Service: how a Job's pods find and reach each other.

use std::fmt::Write;

use oarlock_core::gang::TASK_KEY;
use oarlock_core::object::text;
use oarlock_core::pod::edit::{add_env, containers, push};
use oarlock_core::ssh::KeyPair;
use oarlock_core::{Kind, Meta, Ref, kind};
use serde_json::{Value, json};

use super::flags::Flags;
use super::{Plugins, Wanted};
use crate::job::NAME_LABEL;
use crate::job::pod::NAMESPACE_LABEL;

fn selector(job: &Meta) -> Value {
    json!({NAME_LABEL: &*job.key.name, NAMESPACE_LABEL: &*job.key.namespace})
}

fn variables(task: &str) -> [String; 2] {
    ["HOSTS", "NUM"].map(|suffix| format!("VC_{}_{suffix}", task.replace('-', "_").to_uppercase()))
}

/// Spark's executors are no pods of the Job, and have to reach a driver that is.
fn network_policy(job: &Meta) -> Value {
    let from = [selector(job), json!({"spark-role": "executor"})]
        .map(|labels| json!({"podSelector": {"matchLabels": labels}}));
    json!({"spec": {"podSelector": {"matchLabels": selector(job)}, "policyTypes": ["Ingress"], "ingress": [{"from": from}]}})
}

fn ray_service(job: &Meta, flags: &Flags) -> Value {
    let mut selector = selector(job);
    selector[TASK_KEY] = flags.get("head").into();
    let ports = [("gcs", "port"), ("dashboard", "dashboardPort"), ("client-server", "clientPort")];
    json!({"spec": {"selector": selector, "ports": ports.map(|(name, flag)| json!({"name": name, "port": flags.number(flag)}))}})
}

impl Plugins<'_> {
    pub fn objects<'a>(&'a self, job: &'a Meta, seed: [u8; 32]) -> Vec<Wanted<'a>> {
        let named = |kind: &'static Kind, suffix: &str| Ref {
            kind,
            key: job.key.sibling(&format!("{}{suffix}", job.key.name)),
        };
        let mut wanted: Vec<Wanted> = Vec::new();
        if let Some(flags) = self.enabled.get("svc") {
            let is_eager = flags.is_on("publish-not-ready-addresses");
            let service = move || json!({"spec": {"clusterIP": "None", "selector": selector(job), "publishNotReadyAddresses": is_eager}});
            wanted.push((named(kind::SERVICE, ""), Box::new(service)));
            wanted.push((named(kind::CONFIG_MAP, "-svc"), Box::new(move || self.host_lists(job))));
            if !flags.is_on("disable-network-policy") {
                wanted.push((named(kind::NETWORK_POLICY, ""), Box::new(move || network_policy(job))));
            }
        }
        if let Some(flags) = self.enabled.get("ssh") {
            wanted.push((named(kind::SECRET, "-ssh"), Box::new(move || self.ssh_files(job, flags, seed))));
        }
        if let Some(flags) = self.enabled.get("ray") {
            wanted.push((named(kind::SERVICE, "-head-svc"), Box::new(move || ray_service(job, flags))));
        }
        wanted
    }

    fn host_lists(&self, job: &Meta) -> Value {
        let mut data = json!({});
        for task in &self.spec.tasks {
            let (hosts, [all, count]) = (self.hosts(job, &task.name), variables(&task.name));
            data[format!("{}.host", task.name.replace('-', "_"))] = hosts.join("\n").into();
            data[all] = hosts.join(",").into();
            data[count] = hosts.len().to_string().into();
        }
        json!({"data": data})
    }

    fn ssh_files(&self, job: &Meta, flags: &Flags, seed: [u8; 32]) -> Value {
        let KeyPair { private, public } = match flags.get("ssh-private-key") {
            "" => KeyPair::from_seed(seed),
            private => KeyPair { private: private.to_owned(), public: flags.get("ssh-public-key").to_owned() },
        };
        let port = flags.number("ssh-port");
        let mut config =
            format!("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nHost *.{}\n  Port {port}\n", job.key.name);
        for host in self.spec.tasks.iter().flat_map(|task| self.hosts(job, &task.name)) {
            let _ = writeln!(
                config,
                "Host {}\n  HostName {host}\n  Port {port}",
                host.split('.').next().unwrap_or_default()
            );
        }
        json!({"stringData": {"id_rsa": private, "id_rsa.pub": public, "authorized_keys": public, "config": config}})
    }

    pub(super) fn connect(&self, pod: &mut Value, job: &Meta) {
        let job = &*job.key.name;
        // Named after the Job, as in Volcano, unless that would be too long.
        let mount = |pod: &mut Value, suffix: &str, mut source: Value, mut mount: Value| {
            let name = Some(format!("{job}-{suffix}")).filter(|name| oarlock_core::names::is_dns_label(name));
            source["name"] = name.unwrap_or_else(|| format!("job-{suffix}")).into();
            mount["name"] = source["name"].clone();
            push(&mut pod["spec"]["volumes"], source);
            containers(pod, true).for_each(|container| push(&mut container["volumeMounts"], mount.clone()));
        };
        if self.enabled.contains_key("svc") {
            for (field, usual) in [("hostname", pod["metadata"]["name"].clone()), ("subdomain", job.into())] {
                if text(&pod["spec"][field]).is_empty() {
                    pod["spec"][field] = usual;
                }
            }
            let map = format!("{job}-svc");
            mount(pod, "svc", json!({"configMap": {"name": map}}), json!({"mountPath": "/etc/volcano"}));
            for name in self.spec.tasks.iter().flat_map(|task| variables(&task.name)) {
                add_env(
                    pod,
                    true,
                    &json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": map, "key": name}}}),
                );
            }
        }
        if let Some(path) = self.enabled.get("ssh").map(|flags| flags.get("ssh-key-file-path")) {
            let items = ["id_rsa", "id_rsa.pub", "authorized_keys", "config"]
                .map(|key| json!({"key": key, "path": format!(".ssh/{key}")}));
            // The files belong to root, so another user needs to be let in.
            let mode = if path == "/root/.ssh" { 0o600 } else { 0o644 };
            let source = json!({"secret": {"secretName": format!("{job}-ssh"), "items": items, "defaultMode": mode}});
            mount(pod, "ssh", source, json!({"mountPath": path, "subPath": ".ssh"}));
        }
    }
}

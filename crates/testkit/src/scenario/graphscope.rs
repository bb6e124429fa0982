//! A GraphScopeCluster whose pods are deleted and restarted, while its owner edits and suspends it.

use fastrand::Rng;
use oarlock_core::object::{items, text};
use oarlock_core::{Manifest, Ref, kind};
use oarlock_graphscope::{CLUSTER_DOMAIN, COMPONENT_LABEL, ClusterPlanner, KIND, RUN_LABEL};
use oarlock_runtime::Controller;
use serde_json::{Value, json};

use super::{NAMESPACE, label, manifest, named, uid};
use crate::ensure;
use crate::sim::{Author, Change, Scenario, Server, TURMOIL, Verdict, kubelet};

pub struct Clusters {
    pods_made: u32,
    mishaps: u64,
}

fn cluster() -> Ref {
    named(KIND, "g")
}

fn pods_of(server: &Server, component: &str) -> Vec<std::sync::Arc<Value>> {
    let pods = server.all(kind::POD).into_iter().map(|(_, pod)| pod);
    pods.filter(|pod| label(pod, COMPONENT_LABEL) == component).collect()
}

impl Clusters {
    /// What the controllers for Deployments and StatefulSets do.
    fn make_pods(&mut self, server: &mut Server) {
        for (target, workload) in [server.all(kind::DEPLOYMENT), server.all(kind::STATEFUL_SET)].concat() {
            let is_own = |pod: &Value| pod["metadata"]["ownerReferences"][0]["uid"] == uid(&workload);
            let has_pod = server.all(kind::POD).iter().any(|(_, pod)| is_own(pod) && !kubelet::is_terminating(pod));
            self.pods_made += 1;
            let suffixes = match workload["spec"]["replicas"].as_u64().unwrap_or(0) {
                replicas if target.kind == kind::STATEFUL_SET => 0..replicas,
                _ if has_pod => continue,
                _ => self.pods_made.into()..u64::from(self.pods_made) + 1,
            };
            for suffix in suffixes {
                let name = format!("{}-{suffix}", target.key.name);
                if server.get(&named(kind::POD, &name)).is_none() {
                    let mut pod = workload["spec"]["template"].clone();
                    (pod["metadata"]["namespace"], pod["metadata"]["name"]) = (NAMESPACE.into(), name.into());
                    pod["metadata"]["ownerReferences"] = json!([{"uid": uid(&workload)}]);
                    server.create(Manifest::new(kind::POD, pod));
                }
            }
        }
    }

    fn cause_mishap(&mut self, server: &mut Server, rng: &mut Rng) {
        let Some((target, pod)) = rng.choice(server.all(kind::POD)) else { return };
        self.mishaps += 1;
        match rng.u8(..5) {
            0 => server.patch(&cluster(), &json!({"spec": {"workers": rng.u8(1..4)}})),
            1 => server.patch(&cluster(), &json!({"spec": {"suspend": true}})),
            2 if kubelet::phase(&pod) == "Running" => {
                let mut statuses = pod["status"]["containerStatuses"].clone();
                statuses[0]["restartCount"] = self.mishaps.into();
                server.patch(&target, &json!({"status": {"containerStatuses": statuses}}));
            }
            _ => server.delete(&target, false),
        }
    }
}

impl Scenario for Clusters {
    fn new(_: &mut Rng, _: bool) -> Self {
        Self { pods_made: 0, mishaps: 0 }
    }

    fn controllers(&self) -> Vec<Controller> {
        vec![Controller::new(ClusterPlanner { cluster_domain: CLUSTER_DOMAIN.into() })]
    }

    fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        let Some(stored) = server.get(&cluster()).cloned() else {
            server.create(manifest(&cluster(), json!({"engines": ["interactive"], "queue": "q"})));
            return;
        };
        self.make_pods(server);
        for (target, pod) in server.all(kind::POD).into_iter().filter(|_| rng.u8(..4) > 0) {
            if !kubelet::stop_if_told(server, &target, &pod) && kubelet::phase(&pod) == "Pending" {
                kubelet::start(server, &target);
            }
        }
        if stored["spec"]["suspend"] == true && rng.u8(..4) == 0 {
            server.patch(&cluster(), &json!({"spec": {"suspend": false}}));
            self.mishaps += 1;
        }
        if server.elapsed() <= TURMOIL && rng.u8(..10) == 0 {
            self.cause_mishap(server, rng);
        }
    }

    fn check(&mut self, Change { target, old, new, author, .. }: &Change, server: &Server) -> Verdict {
        let run = server.get(&cluster()).and_then(|cluster| cluster["status"]["run"].as_u64()).unwrap_or(0);
        ensure!(run <= self.mishaps + 1, "run {run} started after only {} mishaps", self.mishaps);
        let is_deleted = new.is_none() && *author != Author::Others;
        if let Some(old) =
            old.as_ref().filter(|_| is_deleted && ![kind::ROLE_BINDING, kind::POD].contains(&target.kind))
        {
            ensure!(label(old, RUN_LABEL).parse().is_ok_and(|of: u64| of < run), "{target} was deleted in its run");
        }
        Ok(())
    }

    fn settled(&self, server: &Server) -> Verdict {
        let cluster = server.get(&cluster()).ok_or("there is no cluster")?;
        let status = &cluster["status"];
        ensure!(status["conditions"][0]["reason"] == "Ready", "the status is {status}");
        let [etcd, engines, coordinator] = ["etcd", "engine", "coordinator"].map(|part| pods_of(server, part));
        let workers = cluster["spec"]["workers"].as_u64().unwrap_or(2) as usize;
        ensure!((etcd.len(), engines.len(), coordinator.len()) == (1, workers, 1), "pods are missing or left over");
        // Each must be younger than those that it connects to.
        let born = |pod: &Value| text(&pod["metadata"]["creationTimestamp"]).to_owned();
        let restarts =
            |pod: &Value| items(&pod["status"]["containerStatuses"])[0]["restartCount"].as_u64().unwrap_or(0);
        for engine in &engines {
            ensure!(born(&etcd[0]) <= born(engine) && born(engine) <= born(&coordinator[0]), "a pod is out of date");
            let member = &status["members"][text(&engine["metadata"]["name"])];
            ensure!(
                member["uid"] == uid(engine) && member["restarts"]["engine"] == restarts(engine),
                "{member} is stale"
            );
        }
        ensure!(server.all(kind::ROLE_BINDING).len() == 1, "the coordinator has no binding");
        Ok(())
    }
}

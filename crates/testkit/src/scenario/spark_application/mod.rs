//! SparkApplications whose users edit, suspend and delete them, and whose drivers fail, are evicted or vanish.

mod invariants;

use std::collections::BTreeSet;

use fastrand::Rng;
use oarlock_core::object::{items, text};
use oarlock_core::{Key, Manifest, Ref, SignedDuration, kind};
use oarlock_runtime::{Controller, Failure};
use oarlock_spark::application::{ApplicationPlanner, Brakes, Caps, Options};
use oarlock_spark::labels;
use oarlock_spark::settings::Settings;
use oarlock_spark::spec::SPARK_APPLICATION;
use serde_json::{Value, json};

use self::invariants::Ledger;
use super::{NAMESPACE, label};
use crate::sim::{Change, Scenario, Server, TURMOIL, Verdict, kubelet};

const NAMES: [&str; 2] = ["a", "b"];

pub struct Applications {
    options: Options,
    ledger: Ledger,
    edits: u32,
    /// Pods whose kubelet will never be heard from again.
    stranded: BTreeSet<String>,
}

fn application(name: &str, edit: u32, rng: &mut Rng) -> Manifest {
    let policy = ["Never", "OnFailure", "OnFailure", "Always"][rng.usize(..4)];
    let spec = json!({
        "type": "Python",
        "sparkVersion": "4.0.4",
        "image": "spark",
        "mainApplicationFile": "local:///main.py",
        "arguments": [format!("edit-{edit}")],
        "suspend": rng.u8(..6) == 0,
        "timeToLiveSeconds": (rng.u8(..5) == 0).then_some(3),
        "restartPolicy": {"type": policy, "onFailureRetries": 2, "onFailureRetryInterval": 3, "onSubmissionFailureRetries": 2},
        "driver": {},
        "executor": {},
    });
    Manifest::new(SPARK_APPLICATION, json!({"metadata": {"namespace": NAMESPACE, "name": name}, "spec": spec}))
}

/// What Spark makes of the driver's executor template, if that exists.
fn executor(driver: &Value, server: &Server) -> Option<Manifest> {
    let volume = items(&driver["spec"]["volumes"]).iter().find(|volume| volume["name"] == "pod-template-volume")?;
    let map =
        server.get(&Ref { kind: kind::CONFIG_MAP, key: Key::new(NAMESPACE, text(&volume["configMap"]["name"])) })?;
    let mut pod: Value = serde_json::from_str(text(&map["data"]["podspec-configmap-key"])).ok()?;
    let metadata = &mut pod["metadata"];
    metadata["name"] = format!("{}-exec-1", text(&driver["metadata"]["uid"])).into();
    metadata["labels"] = driver["metadata"]["labels"].clone();
    metadata["labels"][labels::ROLE] = "executor".into();
    metadata["ownerReferences"].as_array_mut()?.push(json!({"uid": driver["metadata"]["uid"], "controller": true}));
    Some(Manifest::new(kind::POD, pod))
}

impl Applications {
    fn use_application(&mut self, name: &str, server: &mut Server, rng: &mut Rng) {
        let target = Ref { kind: SPARK_APPLICATION, key: Key::new(NAMESPACE, name) };
        self.edits += 1;
        let Some(stored) = server.get(&target) else {
            if rng.u8(..3) == 0 {
                server.create(application(name, self.edits, rng));
            }
            return;
        };
        let (edit, is_suspended) = (json!([format!("edit-{}", self.edits)]), stored["spec"]["suspend"] == true);
        let change = match rng.u8(..60) {
            0 | 1 => json!({"arguments": edit}),
            2 => json!({"arguments": edit, "driver": {"podName": format!("{name}-{}", self.edits)}}),
            // Kueue admits and evicts with one update that also edits.
            3 => json!({"arguments": edit, "suspend": !is_suspended}),
            4..=12 if is_suspended => json!({"suspend": false}),
            4 | 5 => json!({"suspend": true}),
            // What a Go client adds on its way.
            13 | 14 => json!({"deps": {}, "mode": "cluster", "executor": {"instances": 1}}),
            15 => return server.delete(&target, false),
            _ => return,
        };
        server.patch(&target, &json!({"spec": change}));
    }

    fn run_pod(&mut self, target: &Ref, pod: &Value, server: &mut Server, rng: &mut Rng) {
        let (uid, is_calm) = (text(&pod["metadata"]["uid"]), server.elapsed() > TURMOIL);
        if self.stranded.contains(uid) {
            // The pod collector removes these once their node has been deleted.
            let is_ownerless = server
                .all(SPARK_APPLICATION)
                .iter()
                .all(|(_, app)| app["metadata"]["uid"] != pod["metadata"]["ownerReferences"][0]["uid"]);
            if is_ownerless || rng.u8(..40) == 0 {
                server.delete(target, true);
            }
            return;
        }
        if rng.bool() || kubelet::stop_if_told(server, target, pod) || kubelet::has_ended(pod) {
            return;
        }
        let is_driver = label(pod, labels::ROLE) == "driver";
        match (kubelet::phase(pod), rng.u8(..if is_calm { 6 } else { 16 })) {
            ("Pending", _) => {
                kubelet::start(server, target);
                if let Some(executor) = is_driver.then(|| executor(pod, server)).flatten().filter(|_| rng.bool()) {
                    server.create(executor);
                }
            }
            // Executors never stop by themselves here, so the operator has to see to all of them.
            _ if !is_driver => {}
            (_, 0..=2) => kubelet::exit(server, target, 0, "Completed"),
            (_, 3 | 4) => kubelet::exit(server, target, 1, "Error"),
            (_, 6) => kubelet::disrupt(server, target, "EvictionByEvictionAPI"),
            (_, 7) => server.delete(target, true),
            (_, 8) => {
                self.stranded.insert(uid.to_owned());
                kubelet::disrupt(server, target, "DeletionByTaintManager");
            }
            _ => {}
        }
    }
}

impl Scenario for Applications {
    fn new(rng: &mut Rng, has_faults: bool) -> Self {
        let cap = (rng.u8(..4) == 0).then_some(1);
        let options = Options {
            brakes: Brakes { overall: Caps { active: cap, ..Caps::default() }, ..Brakes::default() },
            straggler_grace: SignedDuration::from_secs(2),
            lost_node_timeout: SignedDuration::from_secs(3),
            ..Options::default()
        };
        Self { options, ledger: Ledger::new(cap.filter(|_| !has_faults)), edits: 0, stranded: BTreeSet::new() }
    }

    fn controllers(&self) -> Vec<Controller> {
        vec![Controller::new(ApplicationPlanner::new(Settings::default(), self.options.clone()))]
    }

    fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        for (target, pod) in server.all(kind::POD) {
            self.run_pod(&target, &pod, server, rng);
        }
        if server.elapsed() > TURMOIL {
            server.pod_refusal = None;
            let endless = server
                .all(SPARK_APPLICATION)
                .into_iter()
                .filter(|(_, app)| app["spec"]["restartPolicy"]["type"] == "Always");
            return endless.for_each(|(target, _)| server.patch(&target, &json!({"spec": {"suspend": true}})));
        }
        NAMES.into_iter().for_each(|name| self.use_application(name, server, rng));
        match rng.u8(..80) {
            0 | 1 => server.pod_refusal = Some(Failure::status(403, "Forbidden", "exceeded quota: pods")),
            2 => {
                server.pod_refusal = Some(Failure::status(403, "Forbidden", invariants::REJECTION));
            }
            3..=18 => server.pod_refusal = None,
            _ => {}
        }
    }

    fn check(&mut self, change: &Change, server: &Server) -> Verdict {
        self.ledger.check(change, server)
    }

    fn settled(&self, server: &Server) -> Verdict {
        self.ledger.settled(server)
    }
}

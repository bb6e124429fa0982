//! A SparkConnect that is edited and deleted, and whose server is evicted or loses its supporting objects.

use fastrand::Rng;
use oarlock_core::kind;
use oarlock_runtime::Controller;
use oarlock_spark::connect::{ConnectPlanner, KIND};
use oarlock_spark::settings::Settings;
use serde_json::{Value, json};

use super::{manifest, named};
use crate::ensure;
use crate::sim::{Author, Change, Scenario, Server, TURMOIL, Verdict, kubelet};

pub struct Servers {
    edits: u32,
}

fn matches_spec(pod: &Value, server: &Server) -> bool {
    server.owner(pod).is_some_and(|connect| connect["spec"]["image"] == pod["spec"]["containers"][0]["image"])
}

impl Scenario for Servers {
    fn new(_: &mut Rng, _: bool) -> Self {
        Self { edits: 0 }
    }

    fn controllers(&self) -> Vec<Controller> {
        vec![Controller::new(ConnectPlanner::new(Settings::default()))]
    }

    fn act(&mut self, server: &mut Server, rng: &mut Rng) {
        for (target, pod) in server.all(kind::POD).into_iter().filter(|_| rng.bool()) {
            if !kubelet::stop_if_told(server, &target, &pod) && kubelet::phase(&pod) == "Pending" {
                kubelet::start(server, &target);
            }
        }
        let (connect, pod) = (named(KIND, "c"), named(kind::POD, "c-server"));
        self.edits += 1;
        let image = format!("spark:{}", self.edits);
        if server.get(&connect).is_none() {
            server.create(manifest(
                &connect,
                json!({"sparkVersion": "4.0.4", "image": image, "server": {}, "executor": {}}),
            ));
        }
        match rng.u8(..50) {
            _ if server.elapsed() > TURMOIL => {}
            0..=3 => server.patch(&connect, &json!({"spec": {"image": image}})),
            4 => server.delete(&connect, false),
            5 => kubelet::disrupt(server, &pod, "EvictionByEvictionAPI"),
            6 | 7 => kubelet::exit(server, &pod, 137, "Error"),
            8 => server.delete(&named(kind::SERVICE, "c-server"), false),
            9 => server.delete(&named(kind::CONFIG_MAP, "c-conf"), false),
            _ => {}
        }
    }

    fn check(&mut self, Change { target, old, new, author, .. }: &Change, server: &Server) -> Verdict {
        let is_deleted = new.as_ref().is_none_or(|new| kubelet::is_terminating(new));
        if let Some(old) = old.as_ref().filter(|_| is_deleted && *author != Author::Others) {
            ensure!(target.kind == kind::POD, "{target} was deleted");
            let is_serving = kubelet::phase(old) == "Running" && matches_spec(old, server);
            // A create that lands late can carry the number of a server that has failed since.
            let has_failed_before = server.owner(old).is_some_and(|connect| connect["status"]["failures"] != 0);
            ensure!(!is_serving || has_failed_before, "a sound server was deleted");
        }
        Ok(())
    }

    fn settled(&self, server: &Server) -> Verdict {
        let connect = server.get(&named(KIND, "c")).ok_or("there is no SparkConnect")?;
        let pod = server.get(&named(kind::POD, "c-server")).ok_or("there is no server")?;
        ensure!(matches_spec(pod, server) && kubelet::phase(pod) == "Running", "the server is not the spec's");
        ensure!(connect["status"]["state"] == "Ready", "the status is {}", connect["status"]);
        for kind in [kind::SERVICE, kind::CONFIG_MAP] {
            let all = server.all(kind);
            ensure!(all.len() == 1 && server.owner(&all[0].1).is_some(), "there are {} {kind}", all.len());
        }
        Ok(())
    }
}

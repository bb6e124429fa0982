//! Clusters of the lab, for as long as tests need them.
//!
//! **Invariant:** no cluster outlives the test process. `lab/cluster hold` stops its cluster when its
//! standard input closes, which the kernel sees to even after a SIGKILL.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use oarlock_core::object::{items, text};

use crate::environment::{lab, lock, output_of, skip, unique};
use crate::operator::spawn_mortal;
use crate::{Api, Namespace, kind};

/// A running cluster, and through [`Api`] its administrator in the namespace `default`.
pub struct Cluster {
    tier: Arc<Tier>,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Cluster {
    /// etcd, API server and controller manager, shared by this process's tests. No pod runs here
    /// unless a [`Kubelet`](crate::Kubelet) says so.
    pub fn api() -> Self {
        static SHARED: OnceLock<Arc<Tier>> = OnceLock::new();
        Self { tier: SHARED.get_or_init(|| Tier::start(Pods::Faked)).clone(), _turn: None }
    }

    /// The same for one test alone, which may then change CRDs or cluster-wide rights.
    pub fn private_api() -> Self {
        Self { tier: Tier::start(Pods::Faked), _turn: None }
    }

    /// A cluster that runs real pods. This process's tests share it, one at a time, as each can fill
    /// the machine. It needs root: a test returns on `None`, which never comes in CI.
    pub fn node() -> Option<Self> {
        static SHARED: OnceLock<Arc<Tier>> = OnceLock::new();
        static TURN: Mutex<()> = Mutex::new(());
        if !std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0) {
            skip("real pods need root");
            return None;
        }
        let turn = lock(&TURN);
        Some(Self { tier: SHARED.get_or_init(|| Tier::start(Pods::Real)).clone(), _turn: Some(turn) })
    }

    /// A new namespace whose name starts with `purpose`.
    pub fn namespace(&self, purpose: &str) -> Namespace {
        Namespace::create(self.tier.clone(), unique(purpose))
    }

    /// Applies what `oarlock crds` prints, once for this cluster.
    #[track_caller]
    pub fn install_crds(&self, oarlock: impl AsRef<OsStr>) {
        self.tier.once("crds", || {
            self.apply(&output_of(Command::new(oarlock).arg("crds")));
            for crd in self.list(kind::CRD, "") {
                let name = crd["metadata"]["name"].as_str().expect("a CRD has a name");
                self.wait_until(kind::CRD, name, "is established", |crd| {
                    let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
                    conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True")
                });
            }
        });
    }

    /// Puts that version of Spark on the node, and returns the image's name.
    #[track_caller]
    pub fn spark_image(&self, version: &str) -> String {
        let image = format!("lab.local/spark:{version}");
        self.tier.once(&image, || drop(output_of(self.lab("spark-image").arg(version))));
        image
    }

    /// Puts the image `mpi` or `torch` on the node, and returns its name.
    #[track_caller]
    pub fn job_image(&self, name: &str) -> String {
        self.tier.once(name, || drop(output_of(self.lab("job-image").arg(name))));
        format!("lab.local/{name}:bookworm")
    }

    /// `variant` is `compiler`, or empty.
    pub fn graphscope_image(&self, variant: &str) -> String {
        let name = format!("graphscope-{variant}").trim_end_matches('-').to_owned();
        self.tier.once(&name, || drop(output_of(self.lab("graphscope-image").arg(variant))));
        format!("lab.local/{name}:0.29.0")
    }

    /// With SIGKILL, which a container's first process ignores if it comes from inside.
    pub fn kill_container(&self, pod: &serde_json::Value, container: &str) {
        let status = items(&pod["status"]["containerStatuses"]).iter().find(|status| status["name"] == container);
        let id = text(&status.expect("the container has started")["containerID"]).trim_start_matches("containerd://");
        output_of(self.lab("cluster").args(["ctr", "tasks", "kill", "--signal", "KILL", id]));
    }

    /// A command for one of the scripts in `lab/`, aimed at this cluster.
    pub fn lab(&self, script: &str) -> Command {
        let mut command = lab(script);
        command.env("LAB_NAME", &self.tier.name);
        command
    }

    /// A command that runs on the node's network, where it reaches pods and Services by IP.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.lab("cluster");
        command.arg("run").arg(program);
        command
    }

    /// Makes the `IP:PORT` of a pod or Service reachable on loopback.
    pub fn forward(&self, target: &str) -> Forward {
        let mut relay = spawn_mortal(self.lab("cluster").args(["forward", target]), Stdio::piped(), Stdio::inherit());
        let port = first_line(&mut relay).and_then(|port| port.parse().ok()).expect("the relay prints its port");
        Forward { address: SocketAddr::from(([127, 0, 0, 1], port)), relay }
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.tier.admin
    }
}

/// A loopback address that leads into the cluster until this is dropped.
pub struct Forward {
    pub address: SocketAddr,
    relay: Child,
}

impl Drop for Forward {
    fn drop(&mut self) {
        let _ = self.relay.kill();
        let _ = self.relay.wait();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pods {
    Faked,
    Real,
}

pub(crate) struct Tier {
    pub admin: Api,
    pub pods: Pods,
    name: String,
    holder: Child,
    done: Mutex<HashSet<String>>,
}

impl Tier {
    fn start(pods: Pods) -> Arc<Self> {
        let name = format!("test-{:08x}", fastrand::u32(..));
        let mut command = lab("cluster");
        command.env("LAB_NAME", &name).arg("hold").args((pods == Pods::Faked).then_some("--api"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, it is left to clean up when a test runner kills the tests' group.
        let mut holder = command.process_group(0).spawn().expect("lab/cluster runs");

        let mut stderr = holder.stderr.take().expect("stderr is piped");
        let complaints = std::thread::spawn(move || {
            let mut text = String::new();
            let _ = stderr.read_to_string(&mut text);
            text
        });
        let Some(kubeconfig) = first_line(&mut holder) else {
            let _ = holder.wait();
            panic!("the cluster did not start:\n{}", complaints.join().unwrap_or_default());
        };
        Arc::new(Self { admin: Api::new(kubeconfig), pods, name, holder, done: Mutex::default() })
    }

    fn once(&self, step: &str, work: impl FnOnce()) {
        let mut done = lock(&self.done);
        if !done.contains(step) {
            work();
            done.insert(step.to_owned());
        }
    }
}

impl Drop for Tier {
    fn drop(&mut self) {
        // `wait` closes standard input first.
        let _ = self.holder.wait();
    }
}

fn first_line(child: &mut Child) -> Option<String> {
    BufReader::new(child.stdout.as_mut()?).lines().next()?.ok()
}

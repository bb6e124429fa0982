//! A proxy between one operator and the real API server, which misbehaves on request.
//!
//! ```no_run
//! # use oarlock_testkit::{Cluster, Fault, Operator, Proxy, wait_for};
//! # let (binary, namespace) = ("oarlock", Cluster::api().namespace("example"));
//! let proxy = Proxy::start(namespace.kubeconfig());
//! let operator = Operator::start(binary, proxy.kubeconfig(), &[]);
//! let lost = proxy.inject(Fault::CommitThenTimeout.on(|request| request.path.ends_with("/pods")).times(1));
//! wait_for("a pod's creation to time out", || (lost.hits() == 1).then_some(()));
//! ```

mod fault;
mod journal;
mod kill;
mod serve;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use self::fault::Rules;
pub use self::fault::{Fault, Injected, Rule};
use self::journal::Journal;
pub use self::journal::Request;
pub use self::kill::Kill;
use crate::environment::{RUNTIME, lock};
use crate::{Api, Operator};

/// Serves plain HTTP on loopback until it is dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    kubeconfig: PathBuf,
    server: JoinHandle<()>,
}

struct Shared {
    upstream: kube::Client,
    rules: Rules,
    journal: Journal,
    kill: Mutex<Option<Kill>>,
}

impl Proxy {
    /// Passes requests on with the rights of the `upstream` kubeconfig.
    pub fn start(upstream: impl Into<PathBuf>) -> Self {
        let upstream = Api::new(upstream);
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port is free");
        let address = listener.local_addr().expect("the listener is bound");
        let kubeconfig = upstream.edited_kubeconfig(|config| {
            config["clusters"][0]["cluster"] = json!({"server": format!("http://{address}")});
            config["users"][0]["user"] = json!({});
        });
        let shared = Arc::new(Shared {
            upstream: upstream.client,
            rules: Rules::default(),
            journal: Journal::default(),
            kill: Mutex::default(),
        });
        Self { server: RUNTIME.spawn(serve::accept(listener, shared.clone())), shared, kubeconfig }
    }

    /// Leads here, and names the same namespace as the upstream one.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The fault lasts until it is lifted or its count is used up.
    pub fn inject(&self, rule: impl Into<Rule>) -> Injected {
        self.shared.rules.add(rule.into())
    }

    /// Kills the operator once the server has accepted the `nth` write from now, counting from 1, and
    /// before the operator hears of it. See [`Request::is_work`] for what counts. Until then such
    /// writes pass one at a time, so that none overtakes the last.
    pub fn kill_after_write(&self, nth: usize, operator: &Operator) -> Kill {
        let kill = Kill::new(nth, operator);
        *lock(&self.shared.kill) = Some(kill.clone());
        kill
    }

    /// Every request so far, in order of arrival.
    pub fn journal(&self) -> Vec<Request> {
        self.shared.journal.requests()
    }

    /// The most requests, watches apart, that have waited for an answer at once.
    pub fn peak_in_flight(&self) -> usize {
        self.shared.journal.peak_in_flight()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
        if std::thread::panicking() {
            let journal = self.journal();
            eprintln!("--- the proxy's last requests");
            for request in &journal[journal.len().saturating_sub(60)..] {
                eprintln!("{:>8.2?} ago: {request}", request.at.elapsed());
            }
        }
    }
}

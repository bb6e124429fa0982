//! Connects the state machines to a real API server, a real clock and the process's signals.

mod client;
mod link;
mod probes;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use oarlock_core::engine::Fetch;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};

use self::link::{Arrival, Clock, Link};
use crate::clock::Instant;
use crate::election::{Authority, Election, Elector};
use crate::machine::{Config, Controller, Machine};

/// Together these fit in a pod's default grace period of 30 s.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);
const RELEASE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load the kubeconfig: {0}")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("found no cluster: {0}\nhint: pass --kubeconfig, set KUBECONFIG, or run in a pod")]
    NoCluster(#[from] kube::config::InferConfigError),
    #[error("cannot set up a client for the cluster: {0}")]
    Client(#[from] kube::Error),
    #[error("cannot listen on {0}: {1}\nhint: choose another address with --listen")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot catch signals: {0}")]
    Signals(std::io::Error),
    #[error("the system gives no random numbers: {0}")]
    Entropy(getrandom::Error),
    #[error("the election stopped")]
    ElectionStopped,
}

/// How to reach a cluster. Finding that out makes no call to it.
pub struct Cluster(kube::Config);

impl Cluster {
    /// As kubectl does: the file given, else `KUBECONFIG` or `~/.kube/config`, else the pod's own account.
    ///
    /// # Errors
    /// If none of those is usable.
    pub async fn find(kubeconfig: Option<PathBuf>, context: Option<String>) -> Result<Self, Error> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        Ok(Self(match kubeconfig {
            Some(path) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if options.context.is_some() => kube::Config::from_kubeconfig(&options).await?,
            None => kube::Config::infer().await?,
        }))
    }

    pub fn default_namespace(&self) -> &str {
        &self.0.default_namespace
    }
}

/// Answers an engine's fetches, or says why not. One that outlasts its timeout is dropped.
pub type Fetcher = Arc<dyn Fn(Fetch) -> Pin<Box<dyn Future<Output = Result<Value, String>> + Send>> + Send + Sync>;

pub struct Operator {
    pub cluster: Cluster,
    pub controllers: Vec<Controller>,
    pub fetcher: Option<Fetcher>,
    pub config: Config,
    /// Without one, this process always leads.
    pub election: Option<Election>,
    /// Each serves the probes and the metrics.
    pub listen: BTreeSet<SocketAddr>,
}

impl Operator {
    /// Runs until SIGTERM or SIGINT.
    ///
    /// # Errors
    /// Only from setting up. Nothing that the API server does or fails to do ends it.
    pub async fn run(self) -> Result<(), Error> {
        let clock = Clock::start();
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Signals)?;
        let (probe_sender, mut probes) = mpsc::channel(16);
        let mut addresses = Vec::new();
        for address in self.listen {
            let listener = TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error))?;
            addresses.push(listener.local_addr().unwrap_or(address).to_string());
            tokio::spawn(probes::serve(listener, probe_sender.clone()));
        }

        let (publisher, mut authority) = watch::channel(Authority::default());
        let (resign, resignation) = oneshot::channel();
        let elector = match self.election {
            Some(election) => {
                tracing::info!(role = "standby", lease = %election.lease, identity = election.identity, "standing by");
                let link = Link::new(self.cluster.0.clone(), clock)?;
                tokio::spawn(elect(Elector::new(election, fastrand::u64(..)), link, clock, publisher, resignation))
            }
            None => tokio::spawn(async move {
                publisher.send_replace(Authority::SOLE);
                drop(resignation.await);
            }),
        };
        tracing::info!(version = env!("CARGO_PKG_VERSION"), server = %self.cluster.0.cluster_url, listen = %addresses.join(","), "started");
        let mut link = Link::new(self.cluster.0, clock)?;
        link.fetcher = self.fetcher;
        let mut secret = [0; 32];
        getrandom::getrandom(&mut secret).map_err(Error::Entropy)?;
        let mut machine = Machine::new(self.controllers, self.config, fastrand::u64(..), secret);

        let mut stop_by = Instant::NEVER;
        while !machine.is_drained() && clock.now().mono < stop_by {
            let signalled = async {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            };
            tokio::select! {
                arrivals = link.arrivals() => for arrival in arrivals {
                    match arrival {
                        Arrival::Reply(id, reply) => machine.on_reply(id, reply, clock.now()),
                        Arrival::WatchEvent(id, event) => machine.on_watch_event(id, &event, clock.now()),
                    }
                },
                changed = authority.changed() => changed.map_err(|_| Error::ElectionStopped)?,
                Some(probe) = probes.recv() => probe.answer(&machine, clock.now()),
                () = signalled, if stop_by == Instant::NEVER => {
                    tracing::info!("stopping: finishing the writes that are under way");
                    machine.drain();
                    stop_by = clock.now().mono + DRAIN_LIMIT;
                }
                () = clock.sleep_until(machine.next_wake().min(stop_by)) => {}
            }
            let current = authority.borrow_and_update().clone();
            machine.set_authority(&current, clock.now());
            link.execute(machine.advance(clock.now()));
        }

        if machine.has_write_in_doubt(clock.now().mono) {
            tracing::warn!("stopped; a write may still land, so the Lease is left to expire");
        } else if resign.send(()).is_ok() && tokio::time::timeout(RELEASE_LIMIT, elector).await.is_ok() {
            tracing::info!("stopped");
        } else {
            tracing::warn!("stopped; the Lease could not be released, and will expire");
        }
        Ok(())
    }
}

/// The election has a task and connections of its own, so that no amount of work can delay a renewal.
async fn elect(
    mut elector: Elector,
    mut link: Link,
    clock: Clock,
    publisher: watch::Sender<Authority>,
    mut resignation: oneshot::Receiver<()>,
) {
    while !elector.has_resigned() {
        link.execute(elector.advance(clock.now()));
        tokio::select! {
            arrivals = link.arrivals() => for arrival in arrivals {
                if let Arrival::Reply(id, reply) = arrival {
                    elector.on_reply(id, reply, clock.now());
                }
            },
            asked = &mut resignation, if !resignation.is_terminated() => match asked {
                Ok(()) => elector.resign(clock.now()),
                Err(_) => return,
            },
            () = clock.sleep_until(elector.next_wake()) => {}
        }
        publisher.send_if_modified(|published| {
            std::mem::replace(published, elector.authority().clone()) != *elector.authority()
        });
    }
}

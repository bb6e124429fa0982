//! `oarlock operator`: flags in, controllers out.

mod election;
mod energy;
mod fetcher;
mod job;
mod logging;
mod scheduler;
mod spark;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, ValueEnum};
use oarlock_core::selector::Selector;
use oarlock_core::time::positive_duration;
use oarlock_graphscope::ClusterPlanner;
use oarlock_runtime::shell::{self, Operator};
use oarlock_runtime::{Config, Controller, Scope};

use crate::cli::{self, Cluster};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Domain {
    Spark,
    Job,
    Scheduler,
    Graphscope,
    Energy,
}

#[derive(Args)]
#[command(next_help_heading = "Operator")]
pub struct Flags {
    /// The controllers to run [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    controllers: Vec<Domain>,
    /// Serve only these namespaces. Roles in them are then enough [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME,...", value_parser = namespace_or_all)]
    namespaces: Vec<String>,
    /// Serve the namespaces with these labels, besides any in --namespaces
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Option<Selector>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080", value_parser = address)]
    listen: SocketAddr,
    /// The most calls for workloads that may be in flight. Events and UI objects get a quarter as many on top
    #[arg(long, value_name = "N", default_value = "32")]
    api_concurrency: NonZeroUsize,
    /// How long a call may take. The API server itself gives a write 34 s
    #[arg(long, value_name = "DURATION", default_value = "35s", value_parser = duration)]
    api_timeout: Duration,
    /// How long a watch stays open. One that hangs silently is replaced within twice this
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    watch_timeout: Duration,
    /// What follows `.svc.` in the names of Services. GraphScope's pods need it to find each other
    #[arg(long, value_name = "DOMAIN", default_value = oarlock_graphscope::CLUSTER_DOMAIN)]
    cluster_domain: String,
    #[command(flatten)]
    logging: logging::Flags,
    #[command(flatten)]
    election: election::Flags,
    #[command(flatten)]
    spark: spark::Flags,
    #[command(flatten)]
    scheduler: scheduler::Flags,
    #[command(flatten)]
    job: job::Flags,
    #[command(flatten)]
    energy: energy::Flags,
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = positive_duration(text)?.unsigned_abs();
    (duration <= Duration::from_hours(24)).then_some(duration).ok_or_else(|| "the most is 24h".to_owned())
}

/// Go programs take `:8080` for every address.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    whole.parse().map_err(|_| "write an address such as `127.0.0.1:8080` or `:8080`")
}

/// Kubeflow's chart passes `""`, quotes and all, for every namespace.
fn namespace_or_all(name: &str) -> Result<String, &'static str> {
    if name.trim_matches('"').is_empty() { Ok(String::new()) } else { cli::namespace(name) }
}

impl Flags {
    fn scope(&self) -> Scope {
        if self.namespaces.iter().any(String::is_empty) {
            return Scope::default();
        }
        Scope { namespaces: self.namespaces.iter().cloned().collect(), selector: self.namespace_selector.clone() }
    }
}

pub fn run(Cluster { kubeconfig, context, namespace }: Cluster, flags: &Flags) -> anyhow::Result<()> {
    flags.election.check().unwrap_or_else(|message| cli::exit_for_usage(&message));
    flags.logging.install();
    let is_wanted = |domain: &&Domain| flags.controllers.is_empty() || flags.controllers.contains(domain);
    let mut controllers = Vec::new();
    for domain in Domain::value_variants().iter().filter(is_wanted) {
        controllers.extend(match domain {
            Domain::Spark => flags.spark.controllers()?,
            Domain::Job => flags.job.controllers(&flags.spark.time_zone, &flags.scheduler.lookout()),
            Domain::Graphscope => {
                vec![Controller::new(ClusterPlanner { cluster_domain: flags.cluster_domain.clone() })]
            }
            Domain::Scheduler => {
                flags.scheduler.controllers(is_wanted(&&Domain::Energy) && flags.energy.plans_starts())?
            }
            Domain::Energy => flags.energy.controllers(),
        });
    }
    let fetcher = Some(flags.energy.fetcher()?);
    let listen = flags.energy.addresses().chain([flags.listen]).collect();
    let config = Config {
        scope: flags.scope(),
        concurrency: flags.api_concurrency.get(),
        call_timeout: flags.api_timeout,
        watch_timeout: flags.watch_timeout,
    };
    // More threads would only wait: the planners run on this one, and the others decode replies.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let cluster = shell::Cluster::find(kubeconfig, context).await?;
        let election = flags.election.election(namespace.as_deref().unwrap_or(cluster.default_namespace()));
        Operator { cluster, controllers, fetcher, config, election, listen }.run().await
    });
    // A look-up of the server's name can block for long, and must not delay the exit.
    runtime.shutdown_background();
    // These errors quote their causes already.
    outcome.map_err(|error| anyhow::anyhow!("{error}"))
}

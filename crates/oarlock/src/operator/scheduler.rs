//! The flags of the scheduler and of automatic groups.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use oarlock_core::deployment::Lookout;
use oarlock_core::problem::summary;
use oarlock_core::selector::Selector;
use oarlock_core::time::positive_duration;
use oarlock_core::{Severity, SignedDuration};
use oarlock_runtime::Controller;
use oarlock_scheduler::config::Policy;
use oarlock_scheduler::groups::{self, Groups};
use oarlock_scheduler::{Options, Scheduler};

use crate::cli;
use crate::crds::Scheduling;

#[derive(Args)]
#[group(id = "scheduler")]
#[command(next_help_heading = "Scheduler")]
pub struct Flags {
    /// Who gives pods their nodes
    #[arg(long, value_name = "MODE", default_value = "own")]
    scheduling: Scheduling,
    /// A volcano-scheduler.conf [default: no preemption and no reclaim]
    #[arg(long, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,
    /// Use only the nodes with these labels
    #[arg(long, value_name = "SELECTOR")]
    scheduler_nodes: Option<Selector>,
    /// How long a gang may be bound in part, or hold room without its pods
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    gang_timeout: SignedDuration,
    /// How long an automatic group may be empty
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    empty_group_grace: SignedDuration,
    /// Look for a live Volcano only in these namespaces [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME,...", value_parser = cli::namespace)]
    volcano_namespaces: Vec<String>,
    /// Take Volcano's work even if it seems to be live
    #[arg(long, conflicts_with = "volcano_namespaces")]
    ignore_volcano: bool,
}

impl Flags {
    pub fn lookout(&self) -> Lookout {
        match &self.volcano_namespaces[..] {
            _ if self.ignore_volcano => Lookout::Nowhere,
            [] => Lookout::Everywhere,
            namespaces => Lookout::Only(namespaces.to_vec()),
        }
    }

    fn policy(&self) -> anyhow::Result<Policy> {
        let Some(path) = &self.scheduler_config else { return Ok(Policy::default()) };
        let context = || format!("cannot use --scheduler-config {}", path.display());
        let (policy, problems) = Policy::parse(&std::fs::read_to_string(path).with_context(context)?);
        if let Some(errors) = summary(&problems, Severity::Error) {
            bail!("{}: {errors}", context());
        }
        problems.iter().for_each(|warning| tracing::warn!("in --scheduler-config, {warning}"));
        Ok(policy)
    }

    pub fn controllers(&self, awaits_start_plans: bool) -> anyhow::Result<Vec<Controller>> {
        let is_own = self.scheduling == Scheduling::Own;
        let groups = groups::Options { grace: self.empty_group_grace, anticipates_executors: !is_own };
        let options = Options {
            policy: self.policy()?,
            nodes: self.scheduler_nodes.clone(),
            lookout: self.lookout(),
            gang_timeout: self.gang_timeout,
            awaits_start_plans,
            ..Options::default()
        };
        let scheduler = is_own.then(|| Controller::engine(move || Scheduler::new(options.clone())));
        Ok(scheduler.into_iter().chain([Controller::engine(move || Groups::new(groups))]).collect())
    }
}

//! The flags of the controllers for Volcano's Jobs.

use clap::Args;
use oarlock_core::Planner;
use oarlock_core::cron::TimeZone;
use oarlock_core::deployment::Lookout;
use oarlock_core::rival::Yielding;
use oarlock_job::VOLCANO;
use oarlock_job::command::CommandPlanner;
use oarlock_job::cron::CronPlanner;
use oarlock_job::flow::FlowPlanner;
use oarlock_job::job::JobPlanner;
use oarlock_job::template::TemplatePlanner;
use oarlock_runtime::Controller;

use crate::cli;

#[derive(Args)]
#[group(id = "job")]
#[command(next_help_heading = "Jobs")]
pub struct Flags {
    /// Only Commands in these namespaces may open or close a queue. vcctl puts them in default
    #[arg(long, value_delimiter = ',', value_name = "NAME,...", default_value = "default", value_parser = cli::namespace)]
    queue_command_namespaces: Vec<String>,
}

fn yielding(planner: impl Planner, lookout: &Lookout) -> Controller {
    Controller::new(Yielding { planner, rival: VOLCANO, lookout: lookout.clone() })
}

impl Flags {
    pub fn controllers(&self, time_zone: &TimeZone, lookout: &Lookout) -> Vec<Controller> {
        vec![
            yielding(JobPlanner, lookout),
            yielding(CronPlanner { time_zone: time_zone.clone() }, lookout),
            yielding(FlowPlanner, lookout),
            yielding(TemplatePlanner, lookout),
            yielding(CommandPlanner { queue_namespaces: self.queue_command_namespaces.clone() }, lookout),
        ]
    }
}

//! The flags of the Spark controllers. Where Kubeflow's operator has the same one, it has the same name.

use std::num::NonZeroUsize;

use clap::Args;
use oarlock_core::SignedDuration;
use oarlock_core::cron::{self, TimeZone};
use oarlock_core::deployment::Lookout;
use oarlock_core::rival::Yielding;
use oarlock_core::time::positive_duration;
use oarlock_runtime::Controller;
use oarlock_spark::application::limits::Limits;
use oarlock_spark::application::{ApplicationPlanner, Brakes, Caps, MetricNaming, Options};
use oarlock_spark::connect::ConnectPlanner;
use oarlock_spark::kubeflow::KUBEFLOW;
use oarlock_spark::scheduled::{self, Precision, SchedulePlanner};

use crate::{cli, spark_settings};

#[derive(Args)]
#[group(id = "spark")]
#[command(next_help_heading = "Spark")]
pub struct Flags {
    /// Fail an attempt whose driver is not running after this long
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    start_deadline: Option<SignedDuration>,
    /// Fail an attempt whose driver runs for longer than this
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    run_deadline: Option<SignedDuration>,
    /// Retries after evictions, preemptions and lost nodes, on top of the restart policy's
    #[arg(long, value_name = "N", default_value = "0")]
    disruption_retries: u32,
    /// How long past its grace period a terminating driver is waited for, before its node counts as lost
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = positive_duration)]
    lost_node_timeout: SignedDuration,
    /// How long sidecars and executors get to stop by themselves once the driver has ended
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    straggler_grace: SignedDuration,
    /// The most applications with a driver at once
    #[arg(long, value_name = "N")]
    max_active: Option<NonZeroUsize>,
    /// The same, in each namespace
    #[arg(long, value_name = "N")]
    max_active_per_namespace: Option<NonZeroUsize>,
    /// The most applications submitted in any minute
    #[arg(long, value_name = "N")]
    max_submissions_per_minute: Option<NonZeroUsize>,
    /// The same, in each namespace
    #[arg(long, value_name = "N")]
    max_submissions_per_minute_per_namespace: Option<NonZeroUsize>,
    /// The highest executor id that a status lists
    #[arg(long, value_name = "N", default_value = "1000", value_parser = clap::value_parser!(u16).range(..=5000))]
    max_tracked_executor_per_app: u16,
    /// The zone of schedules that name none
    #[arg(long, value_name = "ZONE", env = "TZ", default_value = "UTC", value_parser = time_zone)]
    pub time_zone: TimeZone,
    /// The unit of the time in a scheduled run's name: nanos, micros, millis, seconds or minutes
    #[arg(long, value_name = "UNIT", default_value = "nanos")]
    scheduled_spark_application_timestamp_precision: Precision,
    /// Goes before the names of the spark_* metrics
    #[arg(long, value_name = "TEXT", default_value = "", value_parser = metric_prefix)]
    metrics_prefix: String,
    /// The applications' labels that the spark_* metrics carry
    #[arg(long, value_delimiter = ',', value_name = "LABEL,...", default_value = "app_type")]
    metrics_labels: Vec<String>,
    /// Look for a live Kubeflow operator only in these namespaces [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME,...", value_parser = cli::namespace)]
    kubeflow_operator_namespaces: Vec<String>,
    /// Serve namespaces even if a live Kubeflow operator seems to cover them
    #[arg(long, conflicts_with = "kubeflow_operator_namespaces")]
    ignore_kubeflow_operator: bool,
    #[command(flatten)]
    settings: spark_settings::Flags,
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    cron::time_zone(name, &TimeZone::UTC).map_err(|error| format!("{} (the default comes from $TZ)", error.hint))
}

fn metric_prefix(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.starts_with(|first: char| first.is_ascii_digit());
    is_valid.then(|| text.to_owned()).ok_or("a metric's name can't start with a digit")
}

impl Flags {
    fn options(&self) -> Options {
        let caps = |active: Option<NonZeroUsize>, per_minute: Option<NonZeroUsize>| Caps {
            active: active.map(NonZeroUsize::get),
            submissions_per_minute: per_minute.map(NonZeroUsize::get),
        };
        Options {
            brakes: Brakes {
                overall: caps(self.max_active, self.max_submissions_per_minute),
                each_namespace: caps(self.max_active_per_namespace, self.max_submissions_per_minute_per_namespace),
            },
            limits: Limits {
                start_deadline: self.start_deadline,
                run_deadline: self.run_deadline,
                disruption_retries: self.disruption_retries,
            },
            max_tracked_executors: self.max_tracked_executor_per_app.into(),
            straggler_grace: self.straggler_grace,
            lost_node_timeout: self.lost_node_timeout,
            metrics: MetricNaming::new(&self.metrics_prefix, &self.metrics_labels),
        }
    }

    fn lookout(&self) -> Lookout {
        match &self.kubeflow_operator_namespaces[..] {
            _ if self.ignore_kubeflow_operator => Lookout::Nowhere,
            [] => Lookout::Everywhere,
            namespaces => Lookout::Only(namespaces.to_vec()),
        }
    }

    fn yielding(&self, planner: impl oarlock_core::Planner) -> Controller {
        Controller::new(Yielding { planner, rival: KUBEFLOW, lookout: self.lookout() })
    }

    pub fn controllers(&self) -> anyhow::Result<Vec<Controller>> {
        let settings = self.settings.settings()?;
        let schedules = scheduled::Options {
            time_zone: self.time_zone.clone(),
            precision: self.scheduled_spark_application_timestamp_precision,
        };
        Ok(vec![
            self.yielding(ApplicationPlanner::new(settings.clone(), self.options())),
            self.yielding(SchedulePlanner::new(settings.clone(), schedules)),
            self.yielding(ConnectPlanner::new(settings)),
        ])
    }
}

//! The flags of the Spark controllers. Where Kubeflow's operator has the same one, it has the same name.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgAction, Args};
use oarlock_core::SignedDuration;
use oarlock_core::names::{is_dns_label, is_dns_subdomain};
use oarlock_core::time::positive_duration;
use oarlock_runtime::Controller;
use oarlock_spark::application::limits::Limits;
use oarlock_spark::application::{ApplicationPlanner, Brakes, Caps, MetricNaming, Options};
use oarlock_spark::kubeflow::{Lookout, Yielding};
use oarlock_spark::settings::{Gateway, Policy, Settings};
use oarlock_spark::spec::StringMap;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::cli;

/// Named, so that clap takes it for one value.
type JsonObjects = Vec<Map<String, Value>>;

#[derive(Args)]
#[group(id = "spark")]
#[command(next_help_heading = "Spark")]
pub struct Flags {
    /// Give each application's UI a Service
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    enable_ui_service: bool,
    /// Give each UI an Ingress or HTTPRoute at this URL. It takes {{$appName}}, {{$appNamespace}} and {{$appId}}
    #[arg(long, value_name = "FORMAT")]
    ingress_url_format: Option<String>,
    /// The class of those Ingresses
    #[arg(long, value_name = "NAME")]
    ingress_class_name: Option<String>,
    /// Their spec.tls, as a JSON list
    #[arg(long, value_name = "JSON", value_parser = json::<JsonObjects>)]
    ingress_tls: Option<JsonObjects>,
    /// Their annotations, as a JSON map
    #[arg(long, value_name = "JSON", value_parser = json::<StringMap>)]
    ingress_annotations: Option<StringMap>,
    /// Make HTTPRoutes on this Gateway instead of Ingresses
    #[arg(long, value_name = "NAMESPACE/NAME[/LISTENER]", value_parser = gateway)]
    gateway: Option<Gateway>,
    /// The batchScheduler of applications that name none
    #[arg(long, value_name = "NAME")]
    default_batch_scheduler: Option<String>,
    /// The schedulers that run scheduler-plugins' coscheduling
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    kube_scheduler_names: Vec<String>,
    /// A YAML file of defaults and enforced settings for all applications
    #[arg(long, value_name = "FILE")]
    spark_policy: Option<PathBuf>,
    /// Mark drivers so that autoscalers don't consolidate their nodes
    #[arg(long)]
    protect_drivers: bool,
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
}

fn json<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_str(text)
}

fn gateway(text: &str) -> Result<Gateway, &'static str> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [namespace, name, ref listener @ ..]
            if listener.len() <= 1
                && is_dns_label(namespace)
                && [name].iter().chain(listener).all(|name| is_dns_subdomain(name)) =>
        {
            let section_name = listener.first().map(ToString::to_string);
            Ok(Gateway { namespace: namespace.to_owned(), name: name.to_owned(), section_name })
        }
        _ => Err("write the Gateway's namespace and name, such as `edge/public`"),
    }
}

fn metric_prefix(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.starts_with(|first: char| first.is_ascii_digit());
    is_valid.then(|| text.to_owned()).ok_or("a metric's name can't start with a digit")
}

impl Flags {
    fn policy(&self) -> anyhow::Result<Policy> {
        let Some(path) = &self.spark_policy else { return Ok(Policy::default()) };
        let read = || anyhow::Ok(serde_saphyr::from_str(&std::fs::read_to_string(path)?)?);
        read().with_context(|| format!("cannot use --spark-policy {}", path.display()))
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        Ok(Settings {
            ui_service: self.enable_ui_service,
            ingress_url_format: given(&self.ingress_url_format),
            ingress_class_name: given(&self.ingress_class_name),
            ingress_tls: self.ingress_tls.iter().flatten().cloned().map(Value::Object).collect(),
            ingress_annotations: self.ingress_annotations.clone().unwrap_or_default(),
            gateway: self.gateway.clone(),
            default_batch_scheduler: given(&self.default_batch_scheduler),
            kube_scheduler_names: self.kube_scheduler_names.clone(),
            protect_drivers: self.protect_drivers,
            policy: self.policy()?,
        })
    }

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
        Controller::new(Yielding { planner, lookout: self.lookout() })
    }

    pub fn controllers(&self) -> anyhow::Result<Vec<Controller>> {
        Ok(vec![self.yielding(ApplicationPlanner::new(self.settings()?, self.options()))])
    }
}

//! The flags of the energy accounts. Those that SusQL has also come from the keys of its `susql-config`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{ArgAction, Args, ValueEnum};
use http::Uri;
use oarlock_core::{SignedDuration, Watch};
use oarlock_energy::carbon::Provider;
use oarlock_energy::meter::{Meter, Options};
use oarlock_energy::model::Model;
use oarlock_energy::prometheus::OLD_METRIC;
use oarlock_energy::starts::Starts;
use oarlock_energy::workload::Accounted;
use oarlock_runtime::Controller;
use oarlock_runtime::shell::Fetcher;

use super::fetcher::{self, Endpoints, encoded};
use super::{address, duration};

const OPENSHIFT_PROMETHEUS: &str = "https://thanos-querier.openshift-monitoring.svc.cluster.local:9091";
const ELECTRICITY_MAPS: &str = "https://api.electricitymap.org/v3/carbon-intensity/latest?zone=%s";

#[derive(Clone, Copy, ValueEnum)]
enum Cloud {
    Aws,
    Gcp,
    Azure,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Method {
    /// Always --carbon-intensity
    Static,
    /// Electricity Maps
    Simpledynamic,
    /// The Carbon Aware SDK
    Casdk,
}

#[derive(Args)]
#[group(id = "energy")]
#[command(next_help_heading = "Energy")]
pub struct Flags {
    /// The Prometheus or Thanos that scrapes Kepler. With this or --energy-model, workloads and queues get totals too
    /// [default for LabelGroups: OpenShift's]
    #[arg(long, alias = "kepler-prometheus-url", env = "KEPLER-PROMETHEUS-URL", value_name = "URL", value_parser = url)]
    prometheus_url: Option<String>,
    /// The one that remembers the totals of deleted LabelGroups [default: --prometheus-url]
    #[arg(long, env = "SUSQL-PROMETHEUS-DATABASE-URL", value_name = "URL", value_parser = url)]
    susql_prometheus_database_url: Option<String>,
    /// Certificates to trust, besides the system's, the cluster's and OpenShift's service CA
    #[arg(long, value_name = "FILE")]
    prometheus_ca_file: Option<PathBuf>,
    /// The bearer token, read anew for each query [default over https: the service account's]
    #[arg(long, value_name = "FILE")]
    prometheus_token_file: Option<PathBuf>,
    /// The series of Kepler before 0.10
    #[arg(long, env = "KEPLER-METRIC-NAME", value_name = "NAME", default_value = OLD_METRIC, value_parser = metric_name)]
    kepler_metric_name: String,
    /// Estimate energy from the pods' requests, with this cloud's coefficients, in place of Kepler
    #[arg(long, value_name = "CLOUD")]
    energy_model: Option<Cloud>,
    /// How often totals are counted and stored
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    energy_interval: Duration,
    /// Lengthens --energy-interval
    #[arg(long, env = "SAMPLING-RATE", value_name = "SECONDS")]
    sampling_rate: Option<u16>,
    /// Where the carbon intensity comes from
    #[arg(long, env = "CARBON-METHOD", value_name = "METHOD", default_value = "static")]
    carbon_method: Method,
    /// Grams a joule, until a provider has answered. The default is 417 g/kWh
    #[arg(long, env = "CARBON-INTENSITY", value_name = "G/J", default_value_t = Options::default().intensity, value_parser = amount)]
    carbon_intensity: f64,
    /// The provider's URL, with %s for the location
    #[arg(long, env = "CARBON-INTENSITY-URL", value_name = "URL", default_value = ELECTRICITY_MAPS)]
    carbon_intensity_url: String,
    /// The same for its forecast [default: follows from --carbon-intensity-url]
    #[arg(long, value_name = "URL")]
    carbon_forecast_url: Option<String>,
    /// The grid's zone
    #[arg(long, env = "CARBON-LOCATION", value_name = "ZONE", default_value = "JP-TK")]
    carbon_location: String,
    /// The provider's token, such as a mounted Secret. It is read anew for each request
    #[arg(long, value_name = "FILE")]
    carbon_token_file: Option<PathBuf>,
    /// How often the provider is asked
    #[arg(long, env = "CARBON-QUERY-RATE", value_name = "SECONDS", default_value_t = 7200, value_parser = clap::value_parser!(u32).range(1..))]
    carbon_query_rate: u32,
    /// The path to the number in its answer [default: carbonIntensity, or for casdk, rating]
    #[arg(long, env = "CARBON-QUERY-FILTER", value_name = "PATH")]
    carbon_query_filter: Option<String>,
    /// Multiplies that number into grams a joule
    #[arg(long = "carbon-query-conv-2j", env = "CARBON-QUERY-CONV-2J", value_name = "FACTOR")]
    #[arg(default_value = "0.0000002777777778", value_parser = amount)]
    carbon_factor: f64,
    /// One more address for /metrics, where SusQL's scrape looks
    #[arg(long, env = "SUSQL-PROMETHEUS-METRICS-URL", value_name = "URL", value_parser = listen_url)]
    susql_prometheus_metrics_url: Option<SocketAddr>,
    /// One more address for /healthz and /readyz
    #[arg(long, env = "HEALTH-PROBE-BIND-ADDRESS", value_name = "ADDR", value_parser = address)]
    health_probe_bind_address: Option<SocketAddr>,
    /// SusQL takes these flags and ignores them.
    #[arg(long = "noop", alias = "susql-log-level", hide = true, action = ArgAction::Append, num_args = 0..=1, allow_negative_numbers = true)]
    _ignored: Vec<String>,
}

fn url(text: &str) -> Result<String, &'static str> {
    let is_http = text.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    is_http.then(|| text.trim_end_matches('/').to_owned()).ok_or("write a URL such as `http://prometheus:9090`")
}

fn listen_url(text: &str) -> Result<SocketAddr, &'static str> {
    address(text.trim_start_matches("http://").split('/').next().unwrap_or_default())
}

fn metric_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
    is_name.then(|| text.to_owned()).ok_or("use letters, digits, '_' and ':'")
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..=1e6).contains(number)).ok_or("write a number from 0 up, such as 0.0001")
}

fn accounted() -> Vec<Accounted> {
    let kinds = [
        (Watch::of::<oarlock_spark::application::SparkApplication>(), oarlock_spark::labels::APP_NAME),
        (Watch::of::<oarlock_job::job::Job>(), oarlock_job::job::NAME_LABEL),
        (Watch::of::<oarlock_graphscope::Cluster>(), oarlock_graphscope::CLUSTER_LABEL),
    ];
    kinds.map(|(watch, pod_label)| Accounted { watch: watch.optional(), pod_label }).into()
}

impl Flags {
    fn provider(&self) -> Option<Provider> {
        let filter = if self.carbon_method == Method::Casdk { "rating" } else { "carbonIntensity" };
        (self.carbon_method != Method::Static).then(|| Provider {
            location: self.carbon_location.clone(),
            filter: self.carbon_query_filter.as_deref().unwrap_or(filter).to_owned(),
            factor: self.carbon_factor,
            interval: SignedDuration::from_secs(self.carbon_query_rate.into()),
        })
    }

    fn forecast_url(&self) -> Option<String> {
        let paths = [("/latest", "/forecast"), ("/emissions/bylocation", "/emissions/forecasts/current")];
        let url = &self.carbon_intensity_url;
        let derived = paths
            .iter()
            .find(|(latest, _)| url.contains(latest))
            .map(|(latest, forecast)| url.replace(latest, forecast));
        self.carbon_forecast_url.clone().or(derived).filter(|_| self.carbon_method != Method::Static)
    }

    pub fn plans_starts(&self) -> bool {
        self.forecast_url().is_some()
    }

    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.susql_prometheus_metrics_url.into_iter().chain(self.health_probe_bind_address)
    }

    pub fn controllers(&self) -> Vec<Controller> {
        let interval = self.energy_interval.max(Duration::from_secs(self.sampling_rate.unwrap_or(0).into()));
        let has_prometheus = self.prometheus_url.is_some() || self.susql_prometheus_database_url.is_some();
        let options = Options {
            interval: SignedDuration::from_millis(interval.as_millis() as i64),
            old_metric: self.kepler_metric_name.clone(),
            model: self.energy_model.map(|cloud| match cloud {
                Cloud::Aws => Model::AWS,
                Cloud::Gcp => Model::GCP,
                Cloud::Azure => Model::AZURE,
            }),
            reloads: has_prometheus || self.energy_model.is_none(),
            intensity: self.carbon_intensity,
            provider: self.provider(),
            workloads: if self.prometheus_url.is_some() || self.energy_model.is_some() {
                accounted()
            } else {
                Vec::new()
            },
        };
        let starts = self.provider().filter(|_| self.plans_starts());
        let starts = starts.map(|provider| Controller::engine(move || Starts::new(provider.clone())));
        [Controller::engine(move || Meter::new(options.clone()))].into_iter().chain(starts).collect()
    }

    pub fn fetcher(&self) -> anyhow::Result<Fetcher> {
        let located = |flag: &str, template: &str| {
            let whole = template.replace("%s", &encoded(&self.carbon_location));
            url(&whole).map(|_| whole).map_err(anyhow::Error::msg).with_context(|| format!("--{flag} is {template:?}"))
        };
        let meters = self.prometheus_url.as_deref().unwrap_or(OPENSHIFT_PROMETHEUS);
        fetcher::new(Endpoints {
            meters: meters.to_owned(),
            totals: self.susql_prometheus_database_url.as_deref().unwrap_or(meters).to_owned(),
            ca_file: self.prometheus_ca_file.clone(),
            token_file: self.prometheus_token_file.clone(),
            intensity: located("carbon-intensity-url", &self.carbon_intensity_url)?,
            forecast: self
                .forecast_url()
                .map(|url| located("carbon-forecast-url", &url))
                .transpose()?
                .unwrap_or_default(),
            carbon_token_file: self.carbon_token_file.clone(),
        })
    }
}

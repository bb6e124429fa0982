//! The flags that decide what Spark's objects look like. `check` and `render` take them as the operator does.

use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgAction, Args};
use oarlock_core::names::{is_dns_label, is_dns_subdomain};
use oarlock_spark::settings::{Gateway, Policy, Settings};
use oarlock_spark::spec::StringMap;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Named, so that clap takes it for one value.
type JsonObjects = Vec<Map<String, Value>>;

#[derive(Args)]
#[group(id = "spark-settings")]
#[command(next_help_heading = "Spark's objects")]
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

impl Flags {
    fn policy(&self) -> anyhow::Result<Policy> {
        let Some(path) = &self.spark_policy else { return Ok(Policy::default()) };
        let read = || anyhow::Ok(serde_saphyr::from_str(&std::fs::read_to_string(path)?)?);
        read().with_context(|| format!("cannot use --spark-policy {}", path.display()))
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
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
}

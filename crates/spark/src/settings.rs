//! What the operator's administrator decides for all applications. None of it enters a fingerprint.

use std::ops::Deref;

use serde::Deserialize;
use serde_json::Value;

use crate::spec::{StringMap, drop_nulls, pod_shape};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Whether each application's UI gets a Service. Without one it gets no Ingress or HTTPRoute either.
    pub ui_service: bool,
    /// The URL of a UI, with `{{$appName}}`, `{{$appNamespace}}` and `{{$appId}}`. Unset, UIs stay in the cluster.
    pub ingress_url_format: Option<String>,
    pub ingress_class_name: Option<String>,
    /// Entries for an Ingress's `spec.tls`.
    pub ingress_tls: Vec<Value>,
    pub ingress_annotations: StringMap,
    /// If set, HTTPRoutes attached to this Gateway take the place of Ingresses.
    pub gateway: Option<Gateway>,
    /// For applications that name no `batchScheduler`.
    pub default_batch_scheduler: Option<String>,
    /// The schedulers that run scheduler-plugins' coscheduling.
    pub kube_scheduler_names: Vec<String>,
    /// Whether drivers are marked so that autoscalers leave their nodes alone.
    pub protect_drivers: bool,
    pub policy: Policy,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ui_service: true,
            ingress_url_format: None,
            ingress_class_name: None,
            ingress_tls: Vec::new(),
            ingress_annotations: StringMap::new(),
            gateway: None,
            default_batch_scheduler: None,
            kube_scheduler_names: Vec::new(),
            protect_drivers: false,
            policy: Policy::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gateway {
    pub namespace: String,
    pub name: String,
    /// One listener of the Gateway. Unset, all that allow the route.
    pub section_name: Option<String>,
}

/// Operator-wide settings, as their file spells them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Applies where an application says nothing.
    pub defaults: Layer,
    /// Applies whatever an application says.
    pub enforced: Layer,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Layer {
    pub spark_conf: StringMap,
    pub driver_template: Option<PartialPod>,
    pub executor_template: Option<PartialPod>,
}

/// A pod template whose shape has been checked, so that a slip in the file stops the operator and not every job.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct PartialPod(Value);

impl TryFrom<Value> for PartialPod {
    type Error = String;

    fn try_from(mut template: Value) -> Result<Self, String> {
        drop_nulls(&mut template);
        match pod_shape::problems(&template, &"template".into()).first() {
            Some(problem) => Err(problem.to_string()),
            None => Ok(Self(template)),
        }
    }
}

impl Deref for PartialPod {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

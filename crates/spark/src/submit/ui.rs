//! The ways in to a driver: a Service for its UI and for each further port, and an Ingress or HTTPRoute to each.

use oarlock_core::{Kind, Manifest, kind};
use serde_json::{Value, json};

use super::driver::DEFAULT_UI_PORT;
use super::job::{Job, owned};
use super::layers::{self, UI_PORT_KEY};
use super::names::{Ids, suffixed};
use super::role::Role;
use super::url::Url;
use super::{Application, Attempt, conf, given};
use crate::labels::{APP_NAME, ROLE};
use crate::settings::{Gateway, Settings};
use crate::spec::{Exposure, StringMap, UiOptions};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ui {
    pub objects: Vec<Manifest>,
    pub service_name: Option<String>,
    pub port: Option<i32>,
    /// Of the Ingress or the HTTPRoute.
    pub ingress_name: Option<String>,
    pub ingress_address: Option<String>,
}

/// A port of a Service.
struct Backend<'a> {
    service: &'a str,
    port: i32,
}

/// What an Ingress or an HTTPRoute says besides its backend.
struct Entrance<'a> {
    url: Url,
    annotations: &'a StringMap,
    tls: Vec<&'a Value>,
}

pub fn ui(app: &Application, attempt: &Attempt, settings: &Settings) -> Ui {
    let (name, no_options) = (&*app.meta.key.name, UiOptions::default());
    let options = app.spec.spark_ui_options.as_ref().unwrap_or(&no_options);
    let url = |format| Url::from_format(format, app, &Ids::new(name, attempt.submission_id).app_id);
    let mut ui = Ui::default();
    let mut add = |name: &str, (kind, body)| ui.objects.push(owned(app, attempt, kind, name, body));

    if settings.ui_service {
        let target = layers::lookup(app, settings, UI_PORT_KEY).and_then(|port| conf::port(port).ok());
        let target = i32::from(target.filter(|port| *port != 0).unwrap_or(DEFAULT_UI_PORT));
        let default_port = if app.spec.spark_ui_options.is_some() { DEFAULT_UI_PORT.into() } else { target };
        let (service_name, port) = (suffixed(name, "ui-svc"), options.service_port.unwrap_or(default_port));
        let port_name = given(&options.service_port_name).unwrap_or("spark-driver-ui-port");
        add(&service_name, service(name, &options.exposure, port_name, port, target));
        if let Some(format) = given(&settings.ingress_url_format) {
            let mut entrance = Entrance {
                url: url(format),
                annotations: &settings.ingress_annotations,
                tls: settings.ingress_tls.iter().collect(),
            };
            entrance.prefer(&options.exposure);
            let ingress_name = suffixed(name, "ui-ingress");
            add(&ingress_name, entrance.to(&Backend { service: &service_name, port }, settings));
            (ui.ingress_name, ui.ingress_address) = (Some(ingress_name), Some(entrance.url.address));
        }
        (ui.service_name, ui.port) = (Some(service_name), Some(port));
    }

    for extra in &app.spec.driver_ingress_options {
        let Some(port) = extra.service_port else { continue };
        let service_name = suffixed(name, &format!("driver-{port}"));
        let port_name = given(&extra.service_port_name).map_or_else(|| format!("driver-ing-{port}"), Into::into);
        add(&service_name, service(name, &extra.exposure, &port_name, port, port));
        // Kubeflow's operator gives these the UI's annotations and TLS, and manifests rely on that.
        let mut entrance = Entrance {
            url: url(&extra.ingress_url_format),
            annotations: &options.exposure.ingress_annotations,
            tls: Vec::new(),
        };
        entrance.prefer(&options.exposure);
        entrance.prefer(&extra.exposure);
        add(&format!("{name}-ing-{port}"), entrance.to(&Backend { service: &service_name, port }, settings));
    }
    ui
}

/// The properties that make the UI's links work below a path.
pub(super) fn proxy_properties(job: &Job) -> Vec<(String, String)> {
    let format = given(&job.settings.ingress_url_format).filter(|_| job.settings.ui_service);
    let url = format.map(|format| Url::from_format(format, &job.app, &job.ids.app_id));
    let Some(prefix) = url.as_ref().and_then(Url::prefix) else { return Vec::new() };
    vec![("spark.ui.proxyBase".into(), prefix.into()), ("spark.ui.proxyRedirectUri".into(), "/".into())]
}

fn service(app_name: &str, exposure: &Exposure, port_name: &str, port: i32, target: i32) -> (&'static Kind, Value) {
    let body = json!({
        "metadata": {"labels": exposure.service_labels, "annotations": exposure.service_annotations},
        "spec": {
            "type": given(&exposure.service_type).unwrap_or("ClusterIP"),
            "selector": {APP_NAME: app_name, ROLE: Role::Driver.name()},
            "ports": [{"name": port_name, "port": port, "targetPort": target}],
        },
    });
    (kind::SERVICE, body)
}

impl<'a> Entrance<'a> {
    fn prefer(&mut self, exposure: &'a Exposure) {
        if !exposure.ingress_annotations.is_empty() {
            self.annotations = &exposure.ingress_annotations;
        }
        if !exposure.ingress_tls.is_empty() {
            self.tls = exposure.ingress_tls.iter().map(|tls| &**tls).collect();
        }
    }

    fn to(&self, backend: &Backend, settings: &Settings) -> (&'static Kind, Value) {
        match &settings.gateway {
            Some(gateway) => (kind::HTTP_ROUTE, self.route(backend, gateway)),
            None => (kind::INGRESS, self.ingress(backend, given(&settings.ingress_class_name))),
        }
    }

    fn ingress(&self, backend: &Backend, class: Option<&str>) -> Value {
        let mut ingress = json!({"metadata": {"annotations": self.annotations}});
        let mut path = json!({
            "pathType": "ImplementationSpecific",
            "backend": {"service": {"name": backend.service, "port": {"number": backend.port}}},
        });
        if let Some(prefix) = self.url.prefix() {
            path["path"] = format!("{prefix}(/|$)(.*)").into();
            ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/rewrite-target"] = "/$2".into();
        } else if !self.url.path.is_empty() {
            path["path"] = "/".into();
        }
        ingress["spec"]["rules"] = json!([{"host": self.url.host, "http": {"paths": [path]}}]);
        if !self.tls.is_empty() {
            ingress["spec"]["tls"] = json!(self.tls);
        }
        if let Some(class) = class {
            ingress["spec"]["ingressClassName"] = class.into();
        }
        ingress
    }

    fn route(&self, backend: &Backend, gateway: &Gateway) -> Value {
        let mut parent = json!({"namespace": gateway.namespace, "name": gateway.name});
        if let Some(section) = given(&gateway.section_name) {
            parent["sectionName"] = section.into();
        }
        let mut rule = json!({
            "matches": [{"path": {"type": "PathPrefix", "value": self.url.prefix().unwrap_or("/")}}],
            "backendRefs": [{"name": backend.service, "port": backend.port}],
        });
        if self.url.prefix().is_some() {
            let strip = json!({"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}});
            rule["filters"] = json!([{"type": "URLRewrite", "urlRewrite": strip}]);
        }
        let mut route =
            json!({"metadata": {"annotations": self.annotations}, "spec": {"parentRefs": [parent], "rules": [rule]}});
        if !self.url.host.is_empty() {
            route["spec"]["hostnames"] = json!([self.url.host]);
        }
        route
    }
}

//! The options for the UI and for the driver's further ports.

use std::collections::BTreeSet;

use oarlock_core::FieldPath;
use oarlock_core::names::{is_dns_label, is_dns_subdomain};

use super::{annotation_fault, label_fault};
use crate::spec::{Exposure, UiOptions};
use crate::submit::conf::Fault;
use crate::submit::given;
use crate::submit::job::Job;
use crate::submit::url::Url;

pub fn check(job: &mut Job) {
    let spec = job.app.spec;
    if let Some(options) = spec.spark_ui_options.as_ref().filter(|options| **options != UiOptions::default()) {
        let field = FieldPath::from("spec.sparkUIOptions");
        service(job, &field, options.service_port, &options.service_port_name, &options.exposure);
        let has_ingress = given(&job.settings.ingress_url_format).is_some() || !spec.driver_ingress_options.is_empty();
        let Exposure { ingress_annotations, ingress_tls, .. } = &options.exposure;
        if !job.settings.ui_service {
            job.warn(field, "has no effect, since the operator makes no Services for UIs", "remove it");
        } else if !has_ingress {
            let fields = [("ingressAnnotations", ingress_annotations.len()), ("ingressTLS", ingress_tls.len())];
            for (name, _) in fields.into_iter().filter(|(_, entries)| *entries > 0) {
                job.warn(
                    field.key(name),
                    "has no effect unless the operator makes Ingresses",
                    "give it --ingress-url-format",
                );
            }
        }
    }

    let (mut ports, mut formats) = (BTreeSet::new(), BTreeSet::new());
    for (index, extra) in spec.driver_ingress_options.iter().enumerate() {
        let (field, format) = (FieldPath::from("spec.driverIngressOptions").index(index), &extra.ingress_url_format);
        service(job, &field, extra.service_port, &extra.service_port_name, &extra.exposure);
        match extra.service_port {
            None => job.refuse(field.key("servicePort"), "is not set", "give the driver's port"),
            Some(port) if !ports.insert(port) => {
                job.refuse(
                    field.key("servicePort"),
                    format!("is {port}, as in an earlier entry"),
                    "list each port once",
                );
            }
            Some(_) => {}
        }
        let host = Url::from_format(format, &job.app, &job.ids.app_id).host;
        let why = if format.is_empty() || !(host.is_empty() || is_dns_subdomain(host.trim_start_matches("*."))) {
            "is not a URL"
        } else if !formats.insert(format) {
            "an earlier entry has"
        } else {
            continue;
        };
        let fault = Fault::new(why, "give each entry a URL of its own, such as \"apps.example.com/{{$appName}}\"");
        job.problems.push(fault.error(field.key("ingressURLFormat"), format));
    }
}

fn service(job: &mut Job, field: &FieldPath, port: Option<i32>, port_name: &Option<String>, exposure: &Exposure) {
    if let Some(port) = port.filter(|port| !(1..=65535).contains(port)) {
        job.refuse(
            field.key("servicePort"),
            format!("is {port}, which is not a port"),
            "give a number from 1 to 65535",
        );
    }
    if let Some(name) = given(port_name).filter(|name| !is_dns_label(name)) {
        let fault = Fault::new("can't name a port", "use lower-case letters, digits and '-'");
        job.problems.push(fault.error(field.key("servicePortName"), name));
    }
    if let Some(kind) =
        given(&exposure.service_type).filter(|it| !["ClusterIP", "NodePort", "LoadBalancer"].contains(it))
    {
        let fault =
            Fault::new("is not a type of Service that selects pods", "write ClusterIP, NodePort or LoadBalancer");
        job.problems.push(fault.error(field.key("serviceType"), kind));
    }
    for (key, value) in &exposure.service_labels {
        job.problems
            .extend(label_fault(key, value).map(|fault| fault.error(field.key("serviceLabels").key(key), value)));
    }
    for (name, annotations) in
        [("serviceAnnotations", &exposure.service_annotations), ("ingressAnnotations", &exposure.ingress_annotations)]
    {
        for (key, value) in annotations {
            job.problems.extend(annotation_fault(key).map(|fault| fault.error(field.key(name).key(key), value)));
        }
    }
    if job.settings.gateway.is_some() && !exposure.ingress_tls.is_empty() {
        job.warn(field.key("ingressTLS"), "has no effect on an HTTPRoute", "set up TLS on the Gateway");
    }
}

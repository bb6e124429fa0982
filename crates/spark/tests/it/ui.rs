//! Services, Ingresses and HTTPRoutes in front of a driver.

use oarlock_core::names::{is_dns_1035_label, is_dns_label, is_dns_subdomain, is_label_value};
use oarlock_core::object::{items, text};
use oarlock_spark::settings::{Gateway, Settings};
use oarlock_spark::submit;

use crate::built::{Case, check, yaml};

fn with_format(format: &str) -> Settings {
    Settings {
        ingress_url_format: Some(format.into()),
        ingress_class_name: Some("nginx".into()),
        ingress_tls: vec![yaml("{secretName: shared}")],
        ingress_annotations: [("from".into(), "operator".into())].into(),
        ..Settings::default()
    }
}

#[test]
fn the_services_port_follows_sparks_unless_there_are_options() {
    let cases = [
        ("{}", "{name: spark-driver-ui-port, port: 4040, targetPort: 4040}"),
        ("{sparkConf: {spark.ui.port: '4045'}}", "{port: 4045, targetPort: 4045}"),
        (
            "{sparkConf: {spark.ui.port: '4045'}, sparkUIOptions: {serviceType: NodePort}}",
            "{port: 4040, targetPort: 4045}",
        ),
        ("{sparkUIOptions: {servicePort: 80, servicePortName: http}}", "{name: http, port: 80, targetPort: 4040}"),
    ];
    for (spec, port) in cases {
        check(spec, &format!("{{Service pi-ui-svc: {{spec: {{ports: [{port}]}}}}, Ingress pi-ui-ingress: null}}"));
    }
    let off = Settings { ui_service: false, ..with_format("a.test") };
    assert_eq!(Case::new("{}").under(&off).with(submit::ui), submit::Ui::default());
}

#[test]
fn a_ui_below_a_path_is_rewritten_and_told_so() {
    let case = Case::new("{}").under(&with_format("a.test:8443/{{ $appNamespace }}/{{$appName}}"));
    case.gives(
        "{conf: {spark.ui.proxyBase: /jobs/pi, spark.ui.proxyRedirectUri: /},
          Ingress pi-ui-ingress: {metadata: {annotations: {from: operator, nginx.ingress.kubernetes.io/rewrite-target: /$2}},
            spec: {ingressClassName: nginx, tls: [{secretName: shared}],
              rules: [{host: a.test, http: {paths: [{path: '/jobs/pi(/|$)(.*)', backend: {service: {name: pi-ui-svc}}}]}}]}}}",
    );
    assert_eq!(case.with(submit::ui).ingress_address.unwrap(), "http://a.test:8443/jobs/pi");

    let own = "{sparkUIOptions: {ingressAnnotations: {own: one}, ingressTLS: [{secretName: own}]}}";
    Case::new(own).under(&with_format("https://{{$appName}}.a.test")).gives(
        "{conf: {spark.ui.proxyBase: null}, Ingress pi-ui-ingress: {metadata: {annotations: {from: null, own: one}},
            spec: {tls: [{secretName: own}], rules: [{host: pi.a.test, http: {paths: [{path: null}]}}]}}}",
    );
    let view = Case::new("{}").under(&with_format("a.test/{{$appId}}")).view();
    assert_eq!(text(&view["conf"]["spark.ui.proxyBase"]), format!("/{}", text(&view["conf"]["spark.app.id"])));
}

#[test]
fn a_further_port_has_its_own_ingress_settings_or_else_the_uis() {
    check(
        "{sparkUIOptions: {ingressAnnotations: {of: ui}}, driverIngressOptions: [
            {servicePort: 1, ingressURLFormat: a.test}, {servicePort: 2, ingressURLFormat: b.test, ingressAnnotations: {of: own}}]}",
        "{Service pi-driver-1: {spec: {ports: [{name: driver-ing-1, port: 1, targetPort: 1}]}},
          Ingress pi-ing-1: {metadata: {annotations: {of: ui}}}, Ingress pi-ing-2: {metadata: {annotations: {of: own}}}}",
    );
}

#[test]
fn with_a_gateway_routes_replace_ingresses() {
    let gateway = Gateway { namespace: "edge".into(), name: "web".into(), section_name: Some("https".into()) };
    Case::new("{}").under(&Settings { gateway: Some(gateway), ..with_format("a.test/{{$appName}}") }).gives(
        "{Ingress pi-ui-ingress: null, HTTPRoute pi-ui-ingress: {spec: {
            parentRefs: [{namespace: edge, name: web, sectionName: https}], hostnames: [a.test],
            rules: [{matches: [{path: {type: PathPrefix, value: /pi}}], backendRefs: [{name: pi-ui-svc, port: 4040}],
                     filters: [{urlRewrite: {path: {replacePrefixMatch: /}}}]}]}}}",
    );
}

#[test]
fn the_longest_name_fits_everywhere_with_every_feature_on() {
    let name = "a".repeat(63);
    let spec = |conf: &str| {
        format!(
        "{{batchScheduler: co, sparkConf: {conf}, driverIngressOptions: [{{servicePort: 65535, ingressURLFormat: b.test}}],
           monitoring: {{exposeDriverMetrics: true, prometheus: {{jmxExporterJar: /j.jar}}}},
           driver: {{configMaps: [{{name: {}-b, path: /m}}]}}}}", &name[1..]
    )
    };
    let settings = Settings { kube_scheduler_names: vec!["co".into()], ..with_format("a.test") };
    for conf in ["{}", "{spark.kubernetes.driver.pod.featureSteps: a.Step}"] {
        let case = Case::new(&spec(conf)).metadata(&format!("{{name: {name}}}")).under(&settings);
        for object in case.objects() {
            let fits = if object.target.kind.name == "Service" { is_dns_1035_label } else { is_dns_subdomain };
            assert!(fits(&object.target.key.name), "{}", object.target);
            let labels = object.body["metadata"]["labels"].as_object().unwrap();
            assert!(labels.values().all(|value| is_label_value(text(value))), "{labels:?}");
            let volumes = items(&object.body["spec"]["volumes"]);
            assert!(volumes.iter().all(|volume| is_dns_label(text(&volume["name"]))), "{volumes:?}");
        }
        // The hash is `printf %s <name>-ui-svc | md5sum`, as in the name that Kubeflow's operator gives.
        assert_eq!(case.with(submit::ui).service_name.unwrap(), format!("{}-90444f35-ui-svc", &name[..47]));
    }
}

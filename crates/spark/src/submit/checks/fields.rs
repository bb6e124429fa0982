//! Fields that are missing, that contradict each other, or that have no effect.

use std::collections::BTreeSet;

use oarlock_core::FieldPath;
use oarlock_core::names::{is_dns_1035_label, is_dns_label, is_dns_subdomain};
use oarlock_core::object::{items, text};

use super::label_fault;
use crate::spec::{DynamicAllocation, Language, Monitoring, RoleSpec};
use crate::submit::conf::Fault;
use crate::submit::driver::NO_MAIN_FILE;
use crate::submit::job::Job;
use crate::submit::names::{DRIVER_POD_NAME_KEY, driver_pod_name};
use crate::submit::resources::Runner;
use crate::submit::role::Role;
use crate::submit::{given, volumes};

/// Linux starts no program with a longer argument.
const ARGUMENT_LIMIT: usize = 128 * 1024 - 1;
/// etcd takes 1.5 MiB, and a pod holds more than its arguments.
const ALL_ARGUMENTS_LIMIT: usize = 1 << 20;

pub fn check(job: &mut Job) {
    names(job);
    main_file(job);
    arguments(job);
    Role::BOTH.into_iter().for_each(|role| role_fields(job, role));
    unused_volumes(job);
    idle_fields(job);
}

fn names(job: &mut Job) {
    let (name, spec) = (&*job.app.meta.key.name, job.app.spec);
    // A manifest with `generateName` has no name yet.
    if !name.is_empty() && !is_dns_1035_label(name) {
        let hint = "use up to 63 lower-case letters, digits and '-', with a letter first and no '-' last";
        job.problems.push(Fault::new("can't name a Service", hint).error("metadata.name", name));
    }
    let pod_name = driver_pod_name(&job.app);
    if pod_name != format!("{name}-driver") && !is_dns_subdomain(&pod_name) {
        let in_conf = || FieldPath::from("spec.sparkConf").key(DRIVER_POD_NAME_KEY);
        let field = given(&spec.driver.pod_name).map_or_else(in_conf, |_| Role::Driver.field("podName"));
        let fault = Fault::new("can't name a pod", "use lower-case letters, digits, '-' and '.'");
        job.problems.push(fault.error(field, &pod_name));
    }
}

fn main_file(job: &mut Job) {
    let (spec, field) = (job.app.spec, "spec.mainApplicationFile");
    let Some(file) = given(&spec.main_application_file) else {
        return job.refuse(field, "is not set", "name the jar or script, as in \"local:///opt/app/main.py\"");
    };
    if file.starts_with('-') {
        job.problems.push(Fault::new("spark-submit would take for an option", "give a URI").error(field, file));
    }
    let runner = Runner::of(spec);
    match given(&spec.main_class) {
        // From any other place, Spark fetches the jar and reads the class from its manifest.
        None if runner == Runner::Jvm && (file.starts_with("local:") || file == NO_MAIN_FILE) => {
            job.refuse(
                "spec.mainClass",
                "is not set, and the main file is neither .py nor .R",
                "name the class to run",
            );
        }
        Some(class) if runner != Runner::Jvm => {
            job.problems.push(Fault::new("has no effect on a script", "remove it").warning("spec.mainClass", class));
        }
        _ => {}
    }
    let stated = spec.language.map(|language| match language {
        Language::Java | Language::Scala => (language, Runner::Jvm),
        Language::Python => (language, Runner::Python),
        Language::R => (language, Runner::R),
    });
    if let Some((language, _)) = stated.filter(|(_, stated)| *stated != runner) {
        let fault = Fault::new("has no effect, since Spark goes by the main file's extension", "make the two agree");
        job.problems.push(fault.warning("spec.type", &format!("{language:?}")));
    }
}

fn arguments(job: &mut Job) {
    let (arguments, field) = (&job.app.spec.arguments, || FieldPath::from("spec.arguments"));
    let hint = "pass the text in a file, from a ConfigMap or a volume";
    for (index, argument) in arguments.iter().enumerate() {
        if argument.contains('\0') {
            job.problems
                .push(Fault::new("holds a NUL, as no argument can", hint).error(field().index(index), argument));
        } else if argument.len() > ARGUMENT_LIMIT {
            let message = format!("has {} bytes, and Linux allows {ARGUMENT_LIMIT}", argument.len());
            job.refuse(field().index(index), message, hint);
        }
    }
    let size: usize = arguments.iter().map(|argument| argument.len() + 1).sum();
    if size > ALL_ARGUMENTS_LIMIT {
        job.refuse(field(), format!("come to {size} bytes, and a pod holds at most {ALL_ARGUMENTS_LIMIT}"), hint);
    }
}

fn role_fields(job: &mut Job, role: Role) {
    let (spec, fields) = (job.app.spec, role.of(job.app.spec));
    if !spec.node_selector.is_empty() && !fields.node_selector.is_empty() {
        job.refuse(role.field("nodeSelector"), "is not allowed beside `spec.nodeSelector`", "keep one of the two");
    }
    let major = spec.spark_version.trim_start_matches('v').split('.').next().unwrap_or_default();
    if fields.template.is_some() && ["0", "1", "2"].contains(&major) {
        let fault = Fault::new("is too old for a template", "use Spark 3.0.0 or later");
        job.problems.push(fault.error("spec.sparkVersion", &spec.spark_version));
    } else if ["0", "1", "2"].contains(&major) {
        let fault = Fault::new(
            "reads no pod template, so executors get only what properties can say",
            "use Spark 3.4 or later",
        );
        job.problems.push(fault.warning("spec.sparkVersion", &spec.spark_version));
    }
    for (key, value) in &fields.node_selector {
        job.problems
            .extend(label_fault(key, value).map(|fault| fault.error(role.field("nodeSelector").key(key), value)));
    }
    let mut secrets = BTreeSet::new();
    for (index, secret) in fields.secrets.iter().enumerate() {
        let (field, hint) =
            (role.field("secrets").index(index).key("name"), "mount it through volumes and volumeMounts");
        if !is_dns_label(&format!("{}-volume", secret.name)) {
            let fault = Fault::new("Spark can't name a volume after: it takes up to 56 characters, and no dot", hint);
            job.problems.push(fault.error(field, &secret.name));
        } else if !secrets.insert(&secret.name) {
            job.problems
                .push(Fault::new("is listed twice, and only the last is mounted", hint).warning(field, &secret.name));
        }
    }
    let config_maps = fields.config_maps.iter().enumerate();
    for (index, config_map) in config_maps.filter(|(_, config_map)| !is_dns_subdomain(&config_map.name)) {
        job.problems
            .push(not_a_config_map().error(role.field("configMaps").index(index).key("name"), &config_map.name));
    }
    for (index, port) in fields.ports.iter().enumerate().filter(|(_, port)| !(1..=65535).contains(&port.container_port))
    {
        let field = role.field("ports").index(index).key("containerPort");
        job.refuse(field, format!("is {}, which is not a port", port.container_port), "give a number from 1 to 65535");
    }
}

fn not_a_config_map() -> Fault {
    Fault::new("can't name a ConfigMap", "give the name of one in the application's namespace")
}

fn unused_volumes(job: &mut Job) {
    fn used_by(fields: &RoleSpec) -> impl Iterator<Item = &str> {
        let in_template = fields.template.iter().flat_map(|template| {
            ["containers", "initContainers"].into_iter().flat_map(|list| items(&template["spec"][list]))
        });
        let containers = fields.sidecars.iter().chain(&fields.init_containers).map(|it| &**it).chain(in_template);
        fields.volume_mounts.iter().map(|mount| text(&mount["name"])).chain(containers.flat_map(volumes::used_by))
    }
    let spec = job.app.spec;
    let used: BTreeSet<_> = used_by(&spec.driver.pod).chain(used_by(&spec.executor.pod)).collect();
    for (index, volume) in spec.volumes.iter().enumerate().filter(|(_, volume)| !used.contains(text(&volume["name"]))) {
        let fault = Fault::new("no container mounts", "add it to the driver's or the executor's volumeMounts");
        job.problems
            .push(fault.warning(FieldPath::from("spec.volumes").index(index).key("name"), text(&volume["name"])));
    }
    for (field, name) in
        [("spec.sparkConfigMap", &spec.spark_config_map), ("spec.hadoopConfigMap", &spec.hadoop_config_map)]
    {
        let malformed = given(name).filter(|name| !is_dns_subdomain(name));
        job.problems.extend(malformed.map(|name| not_a_config_map().error(field, name)));
    }
}

fn idle_fields(job: &mut Job) {
    let spec = job.app.spec;
    if spec.failure_retries.is_some() {
        job.warn("spec.failureRetries", "has no effect", "use restartPolicy.onFailureRetries");
    }
    if spec.retry_interval.is_some() {
        job.warn("spec.retryInterval", "has no effect", "use restartPolicy.onFailureRetryInterval");
    }
    if spec.python_version.as_deref() == Some("2") {
        job.warn("spec.pythonVersion", "is \"2\", which Spark 3.1 and later don't run", "write \"3\", or remove it");
    }
    if spec.dynamic_allocation.as_ref().is_some_and(|it| !it.enabled && *it != DynamicAllocation::default()) {
        job.warn(
            "spec.dynamicAllocation",
            "has no effect, since `enabled` is not true",
            "set enabled: true, or remove it",
        );
    }
    let Some(monitoring) = &spec.monitoring else { return };
    let Some(prometheus) = &monitoring.prometheus else {
        if *monitoring != Monitoring::default() {
            job.warn("spec.monitoring", "has no effect without `prometheus`", "add prometheus.jmxExporterJar");
        }
        return;
    };
    if prometheus.jmx_exporter_jar.is_empty()
        && (monitoring.expose_driver_metrics || monitoring.expose_executor_metrics)
    {
        job.refuse("spec.monitoring.prometheus.jmxExporterJar", "is empty", "give the jar's path in the image");
    }
    let hidden = [
        (
            "spec.monitoring.metricsProperties",
            &monitoring.metrics_properties,
            "metricsPropertiesFile",
            &monitoring.metrics_properties_file,
        ),
        ("spec.monitoring.prometheus.configuration", &prometheus.configuration, "configFile", &prometheus.config_file),
    ];
    for (field, content, winner, path) in hidden {
        if given(content).and(given(path)).is_some() {
            job.warn(field, format!("has no effect, since {winner} overrides it"), "keep one of the two");
        }
    }
}

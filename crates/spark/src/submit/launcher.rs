//! The fallback for what only a JVM can do: a short-lived pod that runs the real spark-submit.
//!
//! It has the driver's image, account, environment and volumes, and so no rights that the driver lacks.

use std::collections::BTreeSet;

use oarlock_core::object::{items, text};
use oarlock_core::{Manifest, kind};
use serde_json::{Value, json};

use super::conf::{self, Origin};
use super::draft::Draft;
use super::driver::{self, NO_MAIN_FILE};
use super::job::{Job, owned};
use super::layers::{self, KUEUE_LABELS};
use super::role::Role;
use super::{Application, driver_pod_name, given, properties, template, volumes};
use crate::labels::{LAUNCHED_BY, LAUNCHER_CONTAINER, ROLE};
use crate::settings::Settings;
use crate::spec::Mode;

pub const UPLOAD_PATH_KEY: &str = "spark.kubernetes.file.upload.path";
/// The properties that list files, which spark-submit uploads if they are its own.
pub const FILE_LISTS: [&str; 4] = ["spark.jars", "spark.files", "spark.submit.pyFiles", "spark.archives"];
const FOLDER: &str = "/opt/oarlock/submit";

/// Properties that make spark-submit run the user's code, read a file of its own, or mint tokens.
const JVM_ONLY: [&str; 8] = [
    "spark.kubernetes.driver.pod.featureSteps",
    "spark.kubernetes.driver.pod.excludedFeatureSteps",
    "spark.kubernetes.authenticate.driver.caCertFile",
    "spark.kubernetes.authenticate.driver.clientCertFile",
    "spark.kubernetes.authenticate.driver.clientKeyFile",
    "spark.kubernetes.kerberos.krb5.path",
    "spark.kerberos.keytab",
    "spark.kerberos.renewal.credentials",
];

/// The parts of the driver's pod that decide where the launcher may run and what it can reach.
const POD_FIELDS: [&str; 14] = [
    "automountServiceAccountToken",
    "dnsConfig",
    "dnsPolicy",
    "hostAliases",
    "hostNetwork",
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "restartPolicy",
    "runtimeClassName",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "tolerations",
];
const CONTAINER_FIELDS: [&str; 6] = ["env", "envFrom", "image", "imagePullPolicy", "securityContext", "workingDir"];

/// Whether a URI names a file of whoever submits, as opposed to one that the driver can fetch.
pub fn is_submitters_file(uri: &str) -> bool {
    let is_scheme =
        |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    uri != NO_MAIN_FILE && uri.split_once(':').is_none_or(|(scheme, _)| scheme == "file" || !is_scheme(scheme))
}

/// The first property that needs a JVM, given a way to look properties up.
pub fn jvm_only_key<'a>(lookup: impl Fn(&str) -> Option<&'a str>) -> Option<&'static str> {
    JVM_ONLY.into_iter().find(|key| match (*key, lookup(key).unwrap_or_default()) {
        ("spark.kerberos.keytab", keytab) if keytab.starts_with("local:") => false,
        ("spark.kerberos.renewal.credentials", source) => source == "ccache",
        (_, value) => !value.is_empty(),
    })
}

pub fn is_needed(app: &Application, settings: &Settings) -> bool {
    let lookup = |key: &str| layers::lookup(app, settings, key);
    let uploads = || {
        let lists = layers::dependencies(&app.spec.deps).into_iter().filter(|(_, key, _)| FILE_LISTS.contains(key));
        let lists = lists.flat_map(|(_, key, uris)| uris.iter().map(String::as_str).chain(lookup(key)));
        lists.flat_map(conf::list).chain(given(&app.spec.main_application_file)).any(is_submitters_file)
    };
    app.spec.mode == Mode::Cluster
        && (jvm_only_key(lookup).is_some() || (lookup(UPLOAD_PATH_KEY).is_some() && uploads()))
}

pub fn pod(job: &mut Job, mut driver: Draft, executor_template: String) -> Manifest {
    let name = job.ids.launcher();
    let launcher = modelled_on(job, driver.clone(), &name);
    driver.pod = owned(&job.app, &job.attempt, kind::POD, &driver_pod_name(&job.app), driver.pod).body;
    let driver_template = template::render(job, driver);
    for role in Role::BOTH {
        job.conf.set(role.pod_key("podTemplateFile"), format!("{FOLDER}/{role}.json"), Origin::Operator);
    }
    let files = vec![
        ("spark.properties", properties::write(job.conf.entries())),
        ("driver.json", driver_template),
        ("executor.json", executor_template),
    ];
    job.add_files(&name, files, "spec");
    owned(&job.app, &job.attempt, kind::POD, &name, launcher)
}

fn modelled_on(job: &Job, mut driver: Draft, config_map: &str) -> Value {
    driver::add_plain_env(&job.conf, &mut driver);
    driver::add_image_and_credentials(&job.conf, &mut driver);
    driver.mount(json!({"name": "oarlock-submit", "configMap": {"name": config_map}}), json!({"mountPath": FOLDER}));
    let pick = |from: &Value, fields: &[&str]| -> Value {
        fields.iter().filter_map(|field| Some((*field, from.get(field)?.clone()))).collect()
    };

    let mut container = pick(driver.container(), &CONTAINER_FIELDS);
    container["name"] = LAUNCHER_CONTAINER.into();
    container["args"] = args(job);
    container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    container["resources"] =
        json!({"requests": {"cpu": "100m", "memory": "768Mi"}, "limits": {"cpu": "1", "memory": "768Mi"}});
    let mounts = items(&driver.container()["volumeMounts"]).iter().filter(|mount| !volumes::is_scratch(mount));
    container["volumeMounts"] = mounts.cloned().collect();

    let (mut spec, used) =
        (pick(&driver.pod["spec"], &POD_FIELDS), volumes::used_by(&container).collect::<BTreeSet<_>>());
    let volumes = items(&driver.pod["spec"]["volumes"]).iter().filter(|volume| used.contains(text(&volume["name"])));
    spec["volumes"] = volumes.cloned().collect();
    if let Some(affinity) = driver.pod["spec"]["affinity"].get("nodeAffinity") {
        spec["affinity"]["nodeAffinity"] = affinity.clone();
    }
    spec["containers"] = json!([container]);

    // Network policies go by the user's labels. Kueue's would count the launcher as the driver.
    let prefix = Role::Driver.pod_key("label.");
    let labels =
        job.conf.under(&prefix).filter(|(name, label)| !name.starts_with(KUEUE_LABELS) && !label.value.contains("{{"));
    let labels: Value =
        labels.map(|(name, label)| (name, label.value)).chain([(ROLE, "launcher"), (LAUNCHED_BY, "true")]).collect();
    json!({"metadata": {"labels": labels}, "spec": spec})
}

/// They go to the image's entrypoint, which runs any command that it does not know. The script holds no user's text.
fn args(job: &Job) -> Value {
    let spec = job.app.spec;
    let script = r#"exec "${SPARK_HOME:-/opt/spark}/bin/spark-submit" "$@""#;
    let properties_file = format!("{FOLDER}/spark.properties");
    let options = [
        ("--properties-file", Some(&*properties_file)),
        ("--class", given(&spec.main_class)),
        ("--proxy-user", given(&spec.proxy_user)),
    ];
    let options = options.into_iter().filter_map(|(option, value)| Some([option, value?])).flatten();
    let words = options.chain(given(&spec.main_application_file)).chain(spec.arguments.iter().map(String::as_str));
    // `$(NAME)` is for the driver's kubelet to expand, so it must get past the launcher's.
    let words = words.map(|word| word.replace('$', "$$"));
    ["/bin/sh", "-c", script, "spark-submit"].into_iter().map(str::to_owned).chain(words).collect()
}

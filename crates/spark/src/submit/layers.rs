//! The spec as Spark properties. Each layer overrides those before it.

use oarlock_core::FieldPath;

use super::conf::{Fault, Origin};
use super::job::Job;
use super::names::{DRIVER_POD_NAME_KEY, driver_pod_name};
use super::role::Role;
use super::{Application, given, monitoring, properties, size, ui, volumes};
use crate::labels::{APP_NAME, LAUNCHED_BY, MUTATED_BY, SUBMISSION_ID};
use crate::settings::Settings;
use crate::spec::schema::FORBIDDEN_CONF;
use crate::spec::{Dependencies, DynamicAllocation, Mode, StringMap};

pub const IMAGE_KEY: &str = "spark.kubernetes.container.image";
pub const PULL_POLICY_KEY: &str = "spark.kubernetes.container.image.pullPolicy";
pub const PULL_SECRETS_KEY: &str = "spark.kubernetes.container.image.pullSecrets";
pub const OVERHEAD_FACTOR_KEY: &str = "spark.kubernetes.memoryOverheadFactor";
pub const NAMESPACE_KEY: &str = "spark.kubernetes.namespace";
pub const UI_PORT_KEY: &str = "spark.ui.port";
pub const KUEUE_LABELS: &str = "kueue.x-k8s.io/";

pub(super) fn stack(job: &mut Job) {
    let (spec, policy) = (job.app.spec, &job.settings.policy);
    for (key, value) in &policy.defaults.spark_conf {
        job.conf.set(key, value, Origin::Policy);
    }
    spark_defaults(job);
    image_and_overhead(job);
    spark_conf(job);
    for (field, key, uris) in dependencies(&spec.deps).into_iter().filter(|(.., uris)| !uris.is_empty()) {
        job.set(key, uris.join(","), Origin::Field(FieldPath::from("spec.deps").key(field)));
    }
    set_each(job, "spark.hadoop.", &spec.hadoop_conf, || "spec.hadoopConf".into());
    set_each(job, "spark.kubernetes.node.selector.", &spec.node_selector, || "spec.nodeSelector".into());
    for role in Role::BOTH {
        role_fields(job, role);
        volumes::scratch_as_properties(job, role);
    }
    single_role_fields(job);
    for (field, key, value) in spec.dynamic_allocation.iter().flat_map(dynamic_allocation) {
        job.set(key, value, Origin::Field(FieldPath::from("spec.dynamicAllocation").key(field)));
    }
    for (key, value) in &policy.enforced.spark_conf {
        job.set(key, value, Origin::Policy);
    }
    monitoring::add_properties(job);
    fall_back(job);
    identity(job);
}

/// A property that no field stands for, without the cost of a build and without `spark-defaults.conf`.
pub(super) fn lookup<'a>(app: &Application<'a>, settings: &'a Settings, key: &str) -> Option<&'a str> {
    let layers = [&settings.policy.enforced.spark_conf, &app.spec.spark_conf, &settings.policy.defaults.spark_conf];
    layers.into_iter().find_map(|layer| layer.get(key)).map(String::as_str)
}

/// Each list of `deps`, with its field's name and its property.
pub(super) fn dependencies(deps: &Dependencies) -> [(&'static str, &'static str, &[String]); 7] {
    [
        ("jars", "spark.jars", &deps.jars),
        ("files", "spark.files", &deps.files),
        ("pyFiles", "spark.submit.pyFiles", &deps.py_files),
        ("archives", "spark.archives", &deps.archives),
        ("packages", "spark.jars.packages", &deps.packages),
        ("excludePackages", "spark.jars.excludes", &deps.exclude_packages),
        ("repositories", "spark.jars.repositories", &deps.repositories),
    ]
}

/// The field's name, the property and the value of each setting that is in force.
pub fn dynamic_allocation(allocation: &DynamicAllocation) -> impl Iterator<Item = (&'static str, String, String)> {
    let number = |number: Option<i32>| number.map(|number| number.to_string());
    let tracks = allocation.shuffle_tracking_enabled.unwrap_or(true);
    let settings = [
        ("enabled", "enabled", Some(true.to_string())),
        ("initialExecutors", "initialExecutors", number(allocation.initial_executors)),
        ("minExecutors", "minExecutors", number(allocation.min_executors)),
        ("maxExecutors", "maxExecutors", number(allocation.max_executors)),
        ("shuffleTrackingEnabled", "shuffleTracking.enabled", Some(tracks.to_string())),
        (
            "shuffleTrackingTimeout",
            "shuffleTracking.timeout",
            allocation.shuffle_tracking_timeout.map(|ms| ms.to_string()),
        ),
    ];
    let in_force = settings.into_iter().filter(|_| allocation.enabled);
    in_force.filter_map(|(field, key, value)| Some((field, format!("spark.dynamicAllocation.{key}"), value?)))
}

fn spark_defaults(job: &mut Job) {
    // Such a file is often shared with other ways to run Spark, so what is not its to say is skipped, not refused.
    // That includes the UI's port: the UI's Service is made without this file.
    let is_skipped = |key: &str| key == UI_PORT_KEY || FORBIDDEN_CONF.iter().any(|(forbidden, _)| key == *forbidden);
    for (key, value) in job.attempt.spark_defaults.into_iter().flat_map(properties::read) {
        if key.starts_with("spark.") && !is_skipped(&key) {
            job.conf.set(key, value.trim_matches([' ', '\t']), Origin::SparkDefaults);
        }
    }
}

/// The few fields that `sparkConf` overrides.
fn image_and_overhead(job: &mut Job) {
    let spec = job.app.spec;
    let pull_secrets = Some(spec.image_pull_secrets.join(","));
    let fields = [
        ("spec.image", IMAGE_KEY, &spec.image),
        ("spec.imagePullPolicy", PULL_POLICY_KEY, &spec.image_pull_policy),
        ("spec.imagePullSecrets", PULL_SECRETS_KEY, &pull_secrets),
        ("spec.pythonVersion", "spark.kubernetes.pyspark.pythonVersion", &spec.python_version),
        ("spec.memoryOverheadFactor", OVERHEAD_FACTOR_KEY, &spec.memory_overhead_factor),
    ];
    for (field, key, value) in fields {
        let Some(value) = given(value) else { continue };
        job.conf.set(key, value, Origin::Field(field.into()));
        if spec.spark_conf.get(key).is_some_and(|other| other != value) {
            let fault = Fault::new(format!("has no effect, since sparkConf sets {key}"), "keep one of the two");
            job.problems.push(fault.warning(field, value));
        }
    }
}

fn spark_conf(job: &mut Job) {
    for (key, value) in &job.app.spec.spark_conf {
        if key.starts_with("spark.") {
            job.conf.set(key, value, Origin::SparkConf);
        } else {
            let hint = "start the key with \"spark.\", or move it to hadoopConf";
            job.warn(FieldPath::from("spec.sparkConf").key(key), "is not a Spark property, so Spark drops it", hint);
        }
    }
}

fn set_each(job: &mut Job, prefix: &str, entries: &StringMap, field: impl Fn() -> FieldPath) {
    for (name, value) in entries {
        job.set([prefix, name].concat(), value, Origin::Field(field().key(name)));
    }
}

fn role_fields(job: &mut Job, role: Role) {
    let (app, pod) = (job.app, role.of(job.app.spec));
    if let Some(image) = given(&app.spec.image) {
        job.conf.set(role.pod_key("container.image"), image, Origin::Field("spec.image".into()));
    }
    let cores = pod.cores.map(|cores| cores.to_string());
    let fields = [
        ("image", role.pod_key("container.image"), &pod.image),
        ("cores", role.spark_key("cores"), &cores),
        ("coreRequest", role.pod_key("request.cores"), &pod.core_request),
        ("coreLimit", role.pod_key("limit.cores"), &pod.core_limit),
        ("memory", role.spark_key("memory"), &pod.memory),
        ("memoryOverhead", role.spark_key("memoryOverhead"), &pod.memory_overhead),
        ("javaOptions", role.spark_key("extraJavaOptions"), &pod.java_options),
        ("serviceAccount", role.account_key(), &pod.service_account),
    ];
    for (field, key, value) in fields {
        if let Some(value) = given(value) {
            job.set(key, value, Origin::Field(role.field(field)));
        }
    }

    let label_prefix = role.pod_key("label.");
    // Kueue would take a pod with its labels for a workload of its own.
    for (name, value) in app.meta.labels.iter().filter(|(name, _)| !name.starts_with(KUEUE_LABELS)) {
        job.set([&*label_prefix, name].concat(), value, Origin::Field(FieldPath::from("metadata.labels").key(name)));
    }
    set_each(job, &label_prefix, &pod.labels, || role.field("labels"));
    set_each(job, &role.pod_key("annotation."), &pod.annotations, || role.field("annotations"));
    set_each(job, role.env_prefix(), &pod.env_vars, || role.field("envVars"));
    for (name, source) in &pod.env_secret_key_refs {
        let origin = Origin::Field(role.field("envSecretKeyRefs").key(name));
        job.set(role.pod_key("secretKeyRef.") + name, format!("{}:{}", source.name, source.key), origin);
    }
    for (index, secret) in pod.secrets.iter().enumerate() {
        let field = role.field("secrets").index(index);
        job.set(role.pod_key("secrets.") + &secret.name, &secret.path, Origin::Field(field.key("path")));
        let (variable, file) = match secret.secret_type.as_str() {
            "GCPServiceAccount" => ("GOOGLE_APPLICATION_CREDENTIALS", "key.json"),
            "HadoopDelegationToken" => ("HADOOP_TOKEN_FILE_LOCATION", "hadoop.token"),
            "Generic" | "" => continue,
            other => {
                let fault =
                    Fault::new("counts as Generic", "write Generic, GCPServiceAccount or HadoopDelegationToken");
                job.problems.push(fault.warning(field.key("secretType"), other));
                continue;
            }
        };
        let path = format!("{}/{file}", secret.path.trim_end_matches('/'));
        job.set([role.env_prefix(), variable].concat(), path, Origin::Field(field));
    }
}

fn single_role_fields(job: &mut Job) {
    let (driver, executor) = (&job.app.spec.driver, &job.app.spec.executor);
    let instances = executor.instances.map(|count| count.to_string());
    let deletes = executor.delete_on_termination.map(|deletes| deletes.to_string());
    let fields = [
        ("spec.driver.podName", DRIVER_POD_NAME_KEY, &driver.pod_name),
        ("spec.driver.kubernetesMaster", "spark.kubernetes.driver.master", &driver.kubernetes_master),
        ("spec.executor.instances", "spark.executor.instances", &instances),
        ("spec.executor.deleteOnTermination", "spark.kubernetes.executor.deleteOnTermination", &deletes),
    ];
    for (field, key, value) in fields {
        if let Some(value) = given(value) {
            job.set(key, value, Origin::Field(field.into()));
        }
    }
    let (labels, annotations) = (Role::Driver.pod_key("service.label."), Role::Driver.pod_key("service.annotation."));
    set_each(job, &labels, &driver.service_labels, || Role::Driver.field("serviceLabels"));
    set_each(job, &annotations, &driver.service_annotations, || Role::Driver.field("serviceAnnotations"));
}

/// Fills in what no layer has set, and respells heaps that the JVM would misread.
fn fall_back(job: &mut Job) {
    let mut defaults = ui::proxy_properties(job);
    for role in Role::BOTH {
        let key = role.spark_key("memory");
        if let Some(heap) = job.conf.property(&key).filter(|heap| !size::suits_the_jvm(heap.value))
            && let Ok(size) = size::heap(heap.value)
        {
            job.conf.set(&key, format!("{size}m"), heap.origin.clone());
        }
        defaults.extend([(role.spark_key("cores"), "1".into()), (key, "1g".into())]);
    }
    if !job.app.spec.dynamic_allocation.as_ref().is_some_and(|allocation| allocation.enabled) {
        defaults.push(("spark.executor.instances".into(), "1".into()));
    }
    // Ivy's own default is in the home folder, which Spark's images don't have.
    if job.conf.get("spark.jars.packages").is_some() {
        defaults.push(("spark.jars.ivy".into(), "/tmp/.ivy2".into()));
    }
    for (key, value) in defaults {
        if job.conf.get(&key).is_none() {
            job.conf.set(key, value, Origin::Operator);
        }
    }
}

/// What ties the pods to their application. Nothing overrides it.
fn identity(job: &mut Job) {
    let Application { meta, spec } = job.app;
    let mode = if spec.mode == Mode::Client { "client" } else { "cluster" };
    job.set("spark.app.name", &*meta.key.name, Origin::Operator);
    job.set("spark.submit.deployMode", mode, Origin::Operator);
    job.conf.set("spark.master", "k8s://https://kubernetes.default.svc:443", Origin::Operator);
    job.conf.set("spark.kubernetes.submission.waitAppCompletion", "false", Origin::Operator);
    job.conf.set(NAMESPACE_KEY, &*meta.key.namespace, Origin::Operator);
    job.conf.set(DRIVER_POD_NAME_KEY, driver_pod_name(&job.app), Origin::Operator);
    for role in Role::BOTH {
        let labels = [(APP_NAME, &*meta.key.name), (SUBMISSION_ID, job.attempt.submission_id), (LAUNCHED_BY, "true")];
        let mutated = role.of(spec).template.is_none().then_some((MUTATED_BY, "true"));
        for (name, value) in labels.into_iter().chain(mutated) {
            job.set(role.pod_key("label.") + name, value, Origin::Operator);
        }
        job.set(role.pod_key("podTemplateContainerName"), role.container(), Origin::Operator);
        let key = role.pod_key("podTemplateFile");
        if let Some(file) = job.conf.property(&key) {
            let hint = format!("put the file's content in spec.{role}.template");
            job.problems.push(file.warning(Fault::new("has no effect, since the operator reads no file", hint)));
            job.conf.remove(&key);
        }
    }
}

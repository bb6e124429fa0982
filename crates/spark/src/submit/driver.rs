//! What spark-submit 4.0 makes of the properties: the driver's pod, its Service and its ConfigMaps.

use oarlock_core::{Manifest, kind};
use serde_json::{Map, Value, json};

use super::conf::{self, Conf, Fault, Origin};
use super::draft::{Draft, array, field_ref};
use super::job::{Job, owned};
use super::layers::{IMAGE_KEY, NAMESPACE_KEY, OVERHEAD_FACTOR_KEY, PULL_POLICY_KEY, PULL_SECRETS_KEY, UI_PORT_KEY};
use super::resources::{self, Runner};
use super::role::Role;
use super::{driver_pod_name, given, properties, role_fields, volumes};
use crate::labels::{APP_ID, ROLE, SPARK_APP_NAME, SPARK_VERSION};

/// The release whose spark-submit this module follows. Spark labels a driver with its submitter's version.
const SUBMITTER_VERSION: &str = "4.0.4";
const CONF_FOLDER: &str = "/opt/spark/conf";
const TEMPLATE_FOLDER: &str = "/opt/spark/pod-template";
const TEMPLATE_FILE: &str = "pod-spec-template.yml";
const TEMPLATE_KEY: &str = "podspec-configmap-key";
const PROPERTIES_FILE: &str = "spark.properties";
const DRIVER_BLOCK_MANAGER_PORT_KEY: &str = "spark.driver.blockManager.port";
pub const DEFAULT_UI_PORT: u16 = 4040;
/// The main file of an application whose class is already on Spark's class path.
pub const NO_MAIN_FILE: &str = "spark-internal";

pub fn draft(job: &mut Job) -> Draft {
    let mut driver = Draft::start(job, Role::Driver);
    let selector = place(job, &mut driver);
    resources::apply(job, &mut driver);
    driver.env("SPARK_USER", given(&job.app.spec.proxy_user).unwrap_or("spark"));
    driver.env("SPARK_APPLICATION_ID", &job.ids.app_id);
    add_plain_env(&job.conf, &mut driver);
    driver.append("env", field_ref("SPARK_DRIVER_BIND_ADDRESS", "status.podIP"));
    add_image_and_credentials(&job.conf, &mut driver);
    add_ports_and_service(job, &mut driver, selector);
    volumes::add_mounts(job, &mut driver, true);
    volumes::mount_described(job, &mut driver);
    add_command(job, &mut driver);
    add_hadoop(job, &mut driver);
    volumes::ensure_scratch(job, &mut driver);
    mount_own_files(job, &mut driver);

    role_fields::apply(job, &mut driver);
    if let Some(limit) = resources::memory_limit(job, &driver) {
        driver.container_mut()["resources"]["limits"]["memory"] = limit.to_string().into();
    }
    driver.enforce(job);
    driver
}

/// Adds the two ConfigMaps, once the properties are final.
pub fn finish(job: &mut Job, driver: Draft, executor_template: String) -> Manifest {
    job.set("spark.app.id", job.ids.app_id.clone(), Origin::Operator);
    job.set("spark.app.submitTime", job.attempt.now.as_millisecond().to_string(), Origin::Operator);
    job.set("spark.kubernetes.submitInDriver", "true", Origin::Operator);
    job.set(Role::Executor.pod_key("podTemplateFile"), format!("{TEMPLATE_FOLDER}/{TEMPLATE_FILE}"), Origin::Operator);
    let files = vec![
        (PROPERTIES_FILE, properties::write(job.conf.entries())),
        (NAMESPACE_KEY, job.app.meta.key.namespace.to_string()),
    ];
    job.add_files(&job.ids.conf_map(), files, "spec.sparkConf");
    job.add_files(&template_map(job), vec![(TEMPLATE_KEY, executor_template)], "spec.executor");
    owned(&job.app, &job.attempt, kind::POD, &driver_pod_name(&job.app), driver.pod)
}

fn template_map(job: &Job) -> String {
    job.ids.prefixed("driver-podspec-conf-map")
}

/// Applies the labels, annotations, node selector and scheduler that the properties give a role.
pub fn add_placement(conf: &Conf, draft: &mut Draft, fill_in: impl Fn(&str) -> String) {
    let role = draft.role;
    for (name, label) in conf.under(&role.pod_key("label.")) {
        draft.label(name, fill_in(label.value));
    }
    for (name, annotation) in conf.under(&role.pod_key("annotation.")) {
        draft.annotate(name, fill_in(annotation.value));
    }
    let own_selector = role.pod_key("node.selector.");
    for (name, selector) in conf.under("spark.kubernetes.node.selector.").chain(conf.under(&own_selector)) {
        draft.spec()["nodeSelector"][name] = selector.value.into();
    }
    if let Some(name) = conf.get(&role.pod_key("scheduler.name")).or(conf.get("spark.kubernetes.scheduler.name")) {
        draft.spec()["schedulerName"] = name.into();
    }
}

/// Returns the labels that the Service selects: all but the template's.
fn place(job: &Job, driver: &mut Draft) -> Map<String, Value> {
    let fill_in = |value: &str| value.replace("{{APP_ID}}", &job.ids.app_id).replace("{{EXECUTOR_ID}}", "");
    add_placement(&job.conf, driver, fill_in);
    let prefix = Role::Driver.pod_key("label.");
    let mut selector: Map<_, _> =
        job.conf.under(&prefix).map(|(name, it)| (name.into(), fill_in(it.value).into())).collect();
    let own = [
        (APP_ID, job.ids.app_id.as_str()),
        (SPARK_APP_NAME, &job.ids.app_label),
        (ROLE, Role::Driver.name()),
        (SPARK_VERSION, SUBMITTER_VERSION),
    ];
    for (name, value) in own {
        driver.label(name, value);
        selector.insert(name.into(), value.into());
    }
    selector
}

pub fn add_plain_env(conf: &Conf, driver: &mut Draft) {
    for (name, variable) in conf.under(Role::Driver.env_prefix()) {
        driver.env(name, variable.value);
    }
}

pub fn image(conf: &Conf, role: Role) -> Option<&str> {
    conf.get(&role.pod_key("container.image")).or(conf.get(IMAGE_KEY))
}

pub fn secret_env(name: &str, reference: &str) -> Value {
    let (secret, key) = reference.split_once(':').unwrap_or_default();
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

pub fn add_image_and_credentials(conf: &Conf, driver: &mut Draft) {
    driver.container_mut()["image"] = image(conf, Role::Driver).into();
    driver.container_mut()["imagePullPolicy"] = conf.get(PULL_POLICY_KEY).unwrap_or("IfNotPresent").into();
    for name in conf::list(conf.get(PULL_SECRETS_KEY).unwrap_or_default()) {
        array(&mut driver.spec()["imagePullSecrets"]).push(json!({"name": name}));
    }
    if let Some(account) = conf.get(&Role::Driver.account_key()) {
        driver.spec()["serviceAccount"] = account.into();
        driver.spec()["serviceAccountName"] = account.into();
    }
    for (secret, folder) in conf.under(&Role::Driver.pod_key("secrets.")) {
        let volume = json!({"name": format!("{secret}-volume"), "secret": {"secretName": secret}});
        driver.mount(volume, json!({"mountPath": folder.value}));
    }
    for (name, reference) in conf.under(&Role::Driver.pod_key("secretKeyRef.")) {
        driver.append("env", secret_env(name, reference.value));
    }
}

fn add_ports_and_service(job: &mut Job, driver: &mut Draft, selector: Map<String, Value>) {
    let fixed_port = |text: &str| match conf::port(text)? {
        0 => {
            Err(Fault::new("would let Spark pick a port that the driver's Service lacks", "give a port, or remove it"))
        }
        port => Ok(port),
    };
    let rpc = job.read("spark.driver.port", fixed_port).unwrap_or(7078);
    let own_blocks = job.read(DRIVER_BLOCK_MANAGER_PORT_KEY, fixed_port);
    let shared_blocks = job.read("spark.blockManager.port", conf::port);
    let blocks = own_blocks.unwrap_or(7079);
    let ui = job.read(UI_PORT_KEY, conf::port).unwrap_or(DEFAULT_UI_PORT);

    let mut ports = Vec::new();
    // Spark declares the shared block manager's port on the container, though the driver does not listen there.
    let declared_blocks = own_blocks.or(shared_blocks).unwrap_or(blocks);
    for (name, port, declared) in
        [("driver-rpc-port", rpc, rpc), ("blockmanager", blocks, declared_blocks), ("spark-ui", ui, ui)]
    {
        if declared != 0 {
            driver.append("ports", json!({"name": name, "containerPort": declared, "protocol": "TCP"}));
        }
        if port != 0 {
            ports.push(json!({"name": name, "port": port, "targetPort": port}));
        }
    }

    let setting = |name: &str| job.conf.get(&Role::Driver.pod_key(name));
    let mut service = json!({"spec": {
        "clusterIP": "None",
        "ipFamilyPolicy": setting("service.ipFamilyPolicy").unwrap_or("SingleStack"),
        "ipFamilies": conf::list(setting("service.ipFamilies").unwrap_or("IPv4")).collect::<Vec<_>>(),
    }});
    service["spec"]["selector"] = selector.into();
    service["spec"]["ports"] = ports.into();
    service["metadata"]["labels"][APP_ID] = job.ids.app_id.as_str().into();
    for (prefix, field) in [("service.label.", "labels"), ("service.annotation.", "annotations")] {
        for (name, property) in job.conf.under(&Role::Driver.pod_key(prefix)) {
            service["metadata"][field][name] = property.value.into();
        }
    }
    let name = job.ids.service();
    job.add(kind::SERVICE, &name, service);
    job.set("spark.driver.host", format!("{name}.{}.svc", job.app.meta.key.namespace), Origin::Operator);
    job.conf.set("spark.driver.port", rpc.to_string(), Origin::Operator);
    job.conf.set(DRIVER_BLOCK_MANAGER_PORT_KEY, blocks.to_string(), Origin::Operator);
}

fn add_command(job: &mut Job, driver: &mut Draft) {
    let spec = job.app.spec;
    let (runner, file) = (Runner::of(spec), given(&spec.main_application_file).unwrap_or(NO_MAIN_FILE));
    let (resource_type, class) = match runner {
        Runner::Jvm => ("java", given(&spec.main_class)),
        Runner::Python => ("python", Some("org.apache.spark.deploy.PythonRunner")),
        Runner::R => ("r", Some("org.apache.spark.deploy.RRunner")),
    };
    let properties_file = format!("{CONF_FOLDER}/{PROPERTIES_FILE}");
    let options =
        [("--proxy-user", given(&spec.proxy_user)), ("--properties-file", Some(&*properties_file)), ("--class", class)];
    let options = options.into_iter().filter_map(|(option, value)| Some([option, value?])).flatten();
    let args = ["driver"].into_iter().chain(options).chain([file]).chain(spec.arguments.iter().map(String::as_str));
    array(&mut driver.container_mut()["args"]).extend(args.map(Value::from));

    if runner == Runner::Python {
        let python = job.conf.get("spark.pyspark.python");
        let on_driver = job.conf.get("spark.pyspark.driver.python").or(python);
        for (name, program) in [("PYSPARK_PYTHON", python), ("PYSPARK_DRIVER_PYTHON", on_driver)] {
            program.into_iter().for_each(|program| driver.env(name, program));
        }
    }
    if runner == Runner::Jvm {
        let main_jar = (file != NO_MAIN_FILE).then_some(file);
        let jars: Vec<_> = conf::list(job.conf.get("spark.jars").unwrap_or_default()).chain(main_jar).collect();
        job.conf.set("spark.jars", jars.join(","), Origin::Operator);
    }
    // The driver sizes its executors by the first two.
    job.set("spark.kubernetes.resource.type", resource_type, Origin::Operator);
    for (key, default) in
        [(OVERHEAD_FACTOR_KEY, runner.overhead_factor().to_string()), ("spark.submit.pyFiles", String::new())]
    {
        if job.conf.get(key).is_none() {
            job.conf.set(key, default, Origin::Operator);
        }
    }
}

fn add_hadoop(job: &mut Job, driver: &mut Draft) {
    if let Some(name) = job.conf.get("spark.kubernetes.hadoop.configMapName").map(str::to_owned) {
        let folder = "/opt/hadoop/conf";
        driver.mount(json!({"name": "hadoop-properties", "configMap": {"name": name}}), json!({"mountPath": folder}));
        driver.env("HADOOP_CONF_DIR", folder);
        job.set(Role::Executor.pod_key("hadoopConfigMapName"), name, Origin::Operator);
    }
    if let Some(name) = job.conf.get("spark.kubernetes.kerberos.krb5.configMapName") {
        let mount = json!({"mountPath": "/etc/krb5.conf", "subPath": "krb5.conf"});
        driver.mount(json!({"name": "krb5-file", "configMap": {"name": name}}), mount);
    }
    // A driver with a keytab gets its own tokens.
    let has_keytab = job.conf.get("spark.kerberos.keytab").is_some();
    if let Some(secret) = job.conf.property("spark.kubernetes.kerberos.tokenSecret.name").filter(|_| !has_keytab) {
        let (folder, item_key) = ("/mnt/secrets/hadoop-credentials", "spark.kubernetes.kerberos.tokenSecret.itemKey");
        let Some(item) = job.conf.get(item_key) else {
            let fault = Fault::new("needs the key that holds the token", format!("also set {item_key}"));
            return job.problems.push(secret.error(fault));
        };
        driver.mount(
            json!({"name": "hadoop-secret", "secret": {"secretName": secret.value}}),
            json!({"mountPath": folder}),
        );
        driver.env("HADOOP_TOKEN_FILE_LOCATION", &format!("{folder}/{item}"));
    }
}

fn mount_own_files(job: &Job, driver: &mut Draft) {
    let template = json!({"name": template_map(job), "items": [{"key": TEMPLATE_KEY, "path": TEMPLATE_FILE}]});
    driver.mount(json!({"name": "pod-template-volume", "configMap": template}), json!({"mountPath": TEMPLATE_FOLDER}));
    let conf =
        json!({"name": job.ids.conf_map(), "items": [{"key": PROPERTIES_FILE, "path": PROPERTIES_FILE, "mode": 420}]});
    driver.mount(json!({"name": "spark-conf-volume-driver", "configMap": conf}), json!({"mountPath": CONF_FOLDER}));
    driver.env("SPARK_CONF_DIR", CONF_FOLDER);
}

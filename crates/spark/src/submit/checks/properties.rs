//! Properties that the operator forbids, or that Spark would refuse only once the driver runs.

use oarlock_core::FieldPath;

use super::{annotation_fault, label_fault};
use crate::labels::{APP_ID, EXECUTOR_ID, ROLE, SPARK_APP_NAME, SPARK_VERSION};
use crate::spec::Mode;
use crate::spec::schema::FORBIDDEN_CONF;
use crate::submit::conf::{self, Fault, quoted};
use crate::submit::job::Job;
use crate::submit::launcher::{self, FILE_LISTS, UPLOAD_PATH_KEY, is_submitters_file};
use crate::submit::layers::{NAMESPACE_KEY, PULL_POLICY_KEY};
use crate::submit::role::Role;
use crate::submit::{driver, given};

const SPARKS_LABELS: [&str; 5] = [APP_ID, EXECUTOR_ID, ROLE, SPARK_APP_NAME, SPARK_VERSION];

pub fn check(job: &mut Job) {
    forbidden(job);
    for role in Role::BOTH {
        image(job, role);
        metadata(job, role);
        java_options(job, role);
    }
    executor_counts(job);
    if !launcher::is_needed(&job.app, job.settings) {
        beyond_native_submission(job);
    }
}

fn forbidden(job: &mut Job) {
    let (conf, namespace) = (&job.app.spec.spark_conf, &*job.app.meta.key.namespace);
    let field = |key| FieldPath::from("spec.sparkConf").key(key);
    for (key, fix) in FORBIDDEN_CONF.into_iter().filter(|(key, _)| conf.contains_key(*key)) {
        // The value stays out of the message: it may be a token.
        job.refuse(field(key), "is not allowed", fix);
    }
    // A manifest on disk may have no namespace yet.
    if let Some(other) = conf.get(NAMESPACE_KEY).filter(|other| *other != namespace && !namespace.is_empty()) {
        let fault = Fault::new(format!("is not allowed in namespace {namespace:?}"), "remove it");
        job.problems.push(fault.error(field(NAMESPACE_KEY), other));
    }
    let key = "spark.driver.bindAddress";
    if let Some(address) = job.conf.property(key) {
        job.problems
            .push(address.warning(Fault::new("has no effect, since the driver binds its pod's address", "remove it")));
        job.conf.remove(key);
    }
}

fn image(job: &mut Job, role: Role) {
    if driver::image(&job.conf, role).is_none() {
        job.refuse("spec.image", "is not set", "name an image here, or in both driver.image and executor.image");
    }
    job.read(&role.pod_key("container.image"), |image| match image.contains(char::is_whitespace) {
        true => Err(Fault::new("is not an image", "remove the white space")),
        false => Ok(()),
    });
    job.read(PULL_POLICY_KEY, |policy| match policy {
        "Always" | "IfNotPresent" | "Never" => Ok(()),
        _ => Err(Fault::new("is not a pull policy", "write Always, IfNotPresent or Never")),
    });
}

fn metadata(job: &mut Job, role: Role) {
    let mut check = |prefix: &str, fault: &dyn Fn(&str, &str) -> Option<Fault>| {
        for (name, property) in job.conf.under(prefix) {
            job.problems.extend(fault(name, property.value).map(|fault| property.error(fault)));
        }
    };
    check(&role.pod_key("label."), &|name, value| {
        let is_sparks =
            SPARKS_LABELS.contains(&name).then(|| Fault::new("is for a label that Spark sets itself", "remove it"));
        is_sparks.or_else(|| {
            label_fault(name, &value.replace("{{APP_ID}}", &job.ids.app_id).replace("{{EXECUTOR_ID}}", "1"))
        })
    });
    check(&role.pod_key("annotation."), &|name, _| annotation_fault(name));
    check(&role.pod_key("service.label."), &label_fault);
    check(&role.pod_key("service.annotation."), &|name, _| annotation_fault(name));
    check(&role.pod_key("node.selector."), &label_fault);
    check("spark.kubernetes.node.selector.", &label_fault);
    check(&role.pod_key("secretKeyRef."), &|_, reference| {
        let is_sound = reference.split(':').map(str::is_empty).eq([false, false]);
        (!is_sound)
            .then(|| Fault::new("is not a Secret's name and one of its keys", "give both, as in \"db:password\""))
    });
}

fn java_options(job: &mut Job, role: Role) {
    let Some(options) = job.conf.property(&role.spark_key("extraJavaOptions")) else { return };
    if options.value.contains("-Xmx") {
        job.problems
            .push(options.error(Fault::new("sets the heap, as Spark forbids", format!("use spec.{role}.memory"))));
    } else if role == Role::Executor && options.value.contains("-Dspark") {
        job.problems.push(options.error(Fault::new("sets a Spark property, as Spark forbids", "use spec.sparkConf")));
    }
}

fn executor_counts(job: &mut Job) {
    job.read("spark.executor.instances", conf::count);
    if !job.conf.is_true("spark.dynamicAllocation.enabled") {
        return;
    }
    let max_key = "spark.dynamicAllocation.maxExecutors";
    job.read("spark.dynamicAllocation.initialExecutors", conf::count);
    let (min, max) = (job.read("spark.dynamicAllocation.minExecutors", conf::count), job.read(max_key, conf::positive));
    if let (Some(min), Some(max), Some(property)) = (min, max, job.conf.property(max_key))
        && max < min
    {
        job.problems.push(property.error(Fault::new(format!("is below the minimum of {min}"), "raise it")));
    }
}

/// What needs a launcher, in an application that gets none.
fn beyond_native_submission(job: &mut Job) {
    let jvm_only = launcher::jvm_only_key(|key| job.conf.get(key)).and_then(|key| job.conf.property(key));
    if job.app.spec.mode == Mode::Client {
        // Here the driver is its own submitter: it reads its own files, and logs in to Kerberos itself.
        let idle = jvm_only.filter(|property| property.key.starts_with("spark.kubernetes."));
        return job
            .problems
            .extend(idle.map(|it| it.warning(Fault::new("has no effect in client mode", "use mode: cluster"))));
    }
    job.problems.extend(jvm_only.map(|it| it.error(Fault::new("needs the real spark-submit", "move it to sparkConf"))));

    let hint = |file: &str| {
        let uri = format!("local:///{}", file.trim_start_matches("file:").trim_start_matches('/'));
        format!("write {} for a file in the image, or set {UPLOAD_PATH_KEY} in sparkConf", quoted(&uri))
    };
    if let Some(file) = given(&job.app.spec.main_application_file).filter(|file| is_submitters_file(file)) {
        let fault = Fault::new("is a file of the submitter, and the operator has none", hint(file));
        job.problems.push(fault.error("spec.mainApplicationFile", file));
    }
    for list in FILE_LISTS.into_iter().filter_map(|key| job.conf.property(key)) {
        if let Some(file) = conf::list(list.value).find(|file| is_submitters_file(file)) {
            job.problems
                .push(list.error(Fault::new("names a file of the submitter, and the operator has none", hint(file))));
        }
    }
}

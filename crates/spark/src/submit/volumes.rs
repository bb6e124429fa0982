//! Volumes: the spec's, those that Spark's properties describe, and scratch space.

use std::collections::{BTreeMap, BTreeSet};

use oarlock_core::kind;
use oarlock_core::object::{items, text};
use serde_json::{Value, json};

use super::conf::{self, Fault, Origin, Property};
use super::draft::Draft;
use super::job::Job;
use super::role::Role;
use crate::labels::APP_ID;
use crate::spec::SparkApplicationSpec;

const ON_DEMAND: &str = "OnDemand";
const CLAIM: &str = "persistentVolumeClaim";
/// The kinds of volume that properties can describe, each with the options that it needs, and then the rest.
const KINDS: [(&str, &[&str], &[&str]); 4] = [
    ("emptyDir", &[], &["medium", "sizeLimit"]),
    ("hostPath", &["path"], &["type"]),
    ("nfs", &["path", "server"], &[]),
    (CLAIM, &["claimName"], &[]),
];

pub fn is_scratch(mount: &Value) -> bool {
    text(&mount["name"]).starts_with("spark-local-dir-")
}

fn by_name(spec: &SparkApplicationSpec) -> BTreeMap<&str, &Value> {
    spec.volumes.iter().map(|volume| (text(&volume["name"]), &**volume)).collect()
}

fn prefix(role: Role, kind: &str, name: &str) -> String {
    role.pod_key(&format!("volumes.{kind}.{name}."))
}

fn is_in_properties(job: &Job, role: Role, name: &str) -> bool {
    KINDS.iter().any(|(kind, ..)| job.conf.under(&prefix(role, kind, name)).next().is_some())
}

/// Hands to Spark the scratch volumes that it has a say in: a claim for each pod, or a volume that `sparkConf` adds to.
pub fn scratch_as_properties(job: &mut Job, role: Role) {
    let volumes = by_name(job.app.spec);
    for (index, mount) in role.of(job.app.spec).volume_mounts.iter().enumerate().filter(|(_, mount)| is_scratch(mount))
    {
        let name = text(&mount["name"]);
        let Some(volume) = volumes.get(name) else { continue };
        let Some((kind, ..)) = KINDS.iter().find(|(kind, ..)| volume[kind].is_object()) else { continue };
        let claim = text(&volume[CLAIM]["claimName"]);
        if !(claim.contains(ON_DEMAND) || claim.contains("SPARK_EXECUTOR_ID") || is_in_properties(job, role, name)) {
            continue;
        }
        let fields = |object: &'_ Value, part| {
            let fields = object.as_object().into_iter().flatten().filter(|(field, _)| *field != "name");
            let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
            fields
                .map(|(field, value)| (format!("{part}.{}", field.replace("mountPath", "path")), plain(value)))
                .collect()
        };
        let options: [Vec<_>; 2] = [fields(mount, "mount"), fields(&volume[kind], "options")];
        for (option, value) in options.concat() {
            job.set(prefix(role, kind, name) + &option, value, Origin::Field(role.field("volumeMounts").index(index)));
        }
    }
}

/// Adds the role's `volumeMounts` that are scratch space, or those that are not. [`add_mounted`] adds their volumes.
pub fn add_mounts(job: &mut Job, draft: &mut Draft, scratch: bool) {
    let (role, volumes) = (draft.role, by_name(job.app.spec));
    let in_template: BTreeSet<_> =
        items(&draft.pod["spec"]["volumes"]).iter().map(|volume| text(&volume["name"]).to_owned()).collect();
    for (index, mount) in role.of(job.app.spec).volume_mounts.iter().enumerate() {
        let name = text(&mount["name"]);
        if is_scratch(mount) != scratch || (scratch && is_in_properties(job, role, name)) {
            continue;
        }
        if volumes.contains_key(name) || in_template.contains(name) {
            draft.append("volumeMounts", Value::clone(mount));
            continue;
        }
        let fault = Fault::new("names no volume, so nothing is mounted", "add the volume to spec.volumes");
        let field = role.field("volumeMounts").index(index).key("name");
        job.problems.push(if scratch { fault.error(field, name) } else { fault.warning(field, name) });
    }
}

/// Adds those of the spec's volumes that any container of the pod uses.
pub fn add_mounted(job: &Job, draft: &mut Draft) {
    if job.app.spec.volumes.is_empty() {
        return;
    }
    let used: BTreeSet<_> = draft.all_containers().flat_map(used_by).collect();
    let is_ours = |name| used.contains(name) && !is_in_properties(job, draft.role, name);
    let volumes: Vec<_> = job.app.spec.volumes.iter().filter(|volume| is_ours(text(&volume["name"]))).collect();
    volumes.into_iter().for_each(|volume| draft.add_volume(Value::clone(volume)));
}

/// The names of the volumes that a container mounts, or uses as devices.
pub fn used_by(container: &Value) -> impl Iterator<Item = &str> {
    items(&container["volumeMounts"]).iter().chain(items(&container["volumeDevices"])).map(|used| text(&used["name"]))
}

/// A volume of `spark.kubernetes.<role>.volumes.<kind>.<name>.*`, as Spark makes it.
pub struct Described {
    volume: Value,
    mount: Value,
    /// The claim to create, if there is one.
    claim: Option<Value>,
}

/// The volumes that a role's properties describe. Any that Spark would refuse is reported.
pub fn described(job: &mut Job, role: Role) -> Vec<Described> {
    let mut groups: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for (rest, property) in job.conf.under(&role.pod_key("volumes.")) {
        let mut parts = rest.splitn(3, '.');
        let [kind, name, option] = [(); 3].map(|()| parts.next().unwrap_or_default());
        groups.entry((kind, name)).or_default().insert(option, property);
    }
    let mut volumes = Vec::new();
    for ((kind, name), options) in groups {
        match describe(role, kind, name, &options) {
            Ok(volume) => volumes.push(volume),
            Err(fault) => job.problems.extend(options.values().next().map(|property| property.error(fault))),
        }
    }
    volumes
}

fn describe(role: Role, kind: &str, name: &str, options: &BTreeMap<&str, Property>) -> Result<Described, Fault> {
    let (_, needed, optional) = KINDS.iter().find(|(known, ..)| *known == kind).ok_or_else(|| {
        Fault::new("is for a kind of volume that Spark lacks", "use emptyDir, hostPath, nfs or persistentVolumeClaim")
    })?;
    let get = |option: &str| options.get(option).map(|property| property.value);
    let need = |option: &str| {
        let key = || prefix(role, kind, name) + option;
        get(option).ok_or_else(|| Fault::new("describes only part of a volume", format!("also set {}", key())))
    };
    let is_read_only = get("mount.readOnly").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let mut mount = json!({"mountPath": need("mount.path")?, "readOnly": is_read_only});
    for option in ["subPath", "subPathExpr"] {
        if let Some(value) = get(&format!("mount.{option}")) {
            mount[option] = value.into();
        }
    }
    let mut source = json!({});
    for option in *needed {
        source[option] = need(&format!("options.{option}"))?.into();
    }
    for option in *optional {
        if let Some(value) = get(&format!("options.{option}")) {
            source[option] = value.into();
        }
    }
    let mut claim = None;
    if kind == CLAIM {
        source["readOnly"] = is_read_only.into();
        let (class, size) = ("options.storageClass", "options.sizeLimit");
        if text(&source["claimName"]).contains(ON_DEMAND) || (get(class).is_some() && get(size).is_some()) {
            let under = |prefix| -> BTreeMap<_, _> {
                options.iter().filter_map(|(option, it)| Some((option.strip_prefix(prefix)?, it.value))).collect()
            };
            claim = Some(json!({
                "metadata": {"labels": under("label."), "annotations": under("annotation.")},
                "spec": {"storageClassName": need(class)?, "resources": {"requests": {"storage": need(size)?}}},
            }));
        }
    }
    Ok(Described { volume: json!({"name": name, kind: source}), mount, claim })
}

/// Mounts the volumes that the driver's properties describe, and adds the claims that they ask for.
pub fn mount_described(job: &mut Job, driver: &mut Draft) {
    for (index, Described { mut volume, mount, claim }) in described(job, Role::Driver).into_iter().enumerate() {
        if let Some(mut claim) = claim {
            let name =
                text(&volume[CLAIM]["claimName"]).replace(ON_DEMAND, &job.ids.prefixed(&format!("driver-pvc-{index}")));
            let is_legacy = job.conf.is_true("spark.kubernetes.legacy.useReadWriteOnceAccessMode");
            claim["spec"]["accessModes"] = json!([if is_legacy { "ReadWriteOnce" } else { "ReadWriteOncePod" }]);
            claim["metadata"]["labels"][APP_ID] = job.ids.app_id.as_str().into();
            job.add(kind::PVC, &name, claim);
            volume[CLAIM]["claimName"] = name.into();
        }
        driver.mount(volume, mount);
    }
}

/// Points `SPARK_LOCAL_DIRS` at the driver's scratch mounts, after making some if it has none.
pub fn ensure_scratch(job: &Job, driver: &mut Draft) {
    let mounts = items(&driver.container()["volumeMounts"]).iter().filter(|mount| is_scratch(mount));
    let mut folders: Vec<_> = mounts.map(|mount| text(&mount["mountPath"]).to_owned()).collect();
    if folders.is_empty() {
        folders = conf::list(job.conf.get("spark.local.dir").unwrap_or_default()).map(Into::into).collect();
        if folders.is_empty() {
            folders.push(job.ids.scratch_folder());
        }
        let source =
            if job.conf.is_true("spark.kubernetes.local.dirs.tmpfs") { json!({"medium": "Memory"}) } else { json!({}) };
        for (number, folder) in (1..).zip(&folders) {
            let volume = json!({"name": format!("spark-local-dir-{number}"), "emptyDir": source});
            driver.mount(volume, json!({"mountPath": folder}));
        }
    }
    driver.env("SPARK_LOCAL_DIRS", &folders.join(","));
}

//! The names of an attempt's objects, as spark-submit and Kubeflow's operator choose them.

use md5::{Digest, Md5};
use oarlock_core::names::{digest, is_dns_label, uuid};

use super::{Application, given};

pub const DRIVER_POD_NAME_KEY: &str = "spark.kubernetes.driver.pod.name";
const LABEL_LIMIT: usize = 63;

pub fn driver_pod_name(app: &Application) -> String {
    let in_conf = || app.spec.spark_conf.get(DRIVER_POD_NAME_KEY).map(String::as_str).filter(|name| !name.is_empty());
    given(&app.spec.driver.pod_name)
        .or_else(in_conf)
        .map_or_else(|| format!("{}-driver", app.meta.key.name), Into::into)
}

/// What spark-submit draws at random.
pub struct Ids {
    pub app_id: String,
    /// The application's name as Spark cleans it.
    pub app_label: String,
    unique: String,
}

impl Ids {
    pub fn new(app_name: &str, submission_id: &str) -> Self {
        let hex = digest(&["spark", submission_id]);
        let words: Vec<_> = app_name.split(['-', '.']).filter(|word| !word.is_empty()).collect();
        Self { app_id: format!("spark-{}", &hex[..32]), app_label: words.join("-"), unique: hex[32..48].to_owned() }
    }

    pub fn prefixed(&self, suffix: &str) -> String {
        format!("{}-{}-{suffix}", self.app_label, self.unique)
    }

    pub fn service(&self) -> String {
        let name = self.prefixed("driver-svc");
        if name.len() <= LABEL_LIMIT { name } else { format!("spark-{}-driver-svc", self.unique) }
    }

    pub fn conf_map(&self) -> String {
        format!("spark-drv-{}-conf-map", self.unique)
    }

    pub fn launcher(&self) -> String {
        self.prefixed("launcher")
    }

    pub fn scratch_folder(&self) -> String {
        format!("/var/data/spark-{}", uuid(&["scratch", &self.app_id]))
    }
}

/// `<name>-<suffix>` in at most 63 characters. The hash is Kubeflow's, so both operators find the same objects.
pub fn suffixed(name: &str, suffix: &str) -> String {
    let whole = format!("{name}-{suffix}");
    if whole.len() <= LABEL_LIMIT { whole } else { hashed(name, suffix, &whole) }
}

/// The volume of a mounted ConfigMap. Sidecars mount it by this name.
pub fn config_map_volume(config_map: &str) -> String {
    let whole = format!("{config_map}-vol");
    let cut = &whole[..whole.floor_char_boundary(LABEL_LIMIT)];
    if is_dns_label(cut) { cut.to_owned() } else { hashed(&config_map.replace('.', "-"), "vol", &whole) }
}

fn hashed(name: &str, suffix: &str, whole: &str) -> String {
    let hash = format!("{:x}", Md5::digest(whole));
    let kept = name.floor_char_boundary(LABEL_LIMIT.saturating_sub(suffix.len() + "-12345678-".len()));
    format!("{}-{}-{suffix}", &name[..kept], &hash[..8])
}

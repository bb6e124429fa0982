//! The two kinds of pod, and how Spark and the spec spell each.

use std::fmt;

use oarlock_core::FieldPath;

use crate::labels::{DRIVER_CONTAINER, EXECUTOR_CONTAINER};
use crate::settings::{Layer, PartialPod};
use crate::spec::{RoleSpec, SparkApplicationSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Driver,
    Executor,
}

impl Role {
    pub const BOTH: [Self; 2] = [Self::Driver, Self::Executor];

    fn pick<T>(self, driver: T, executor: T) -> T {
        match self {
            Self::Driver => driver,
            Self::Executor => executor,
        }
    }

    pub fn name(self) -> &'static str {
        self.pick("driver", "executor")
    }

    pub fn container(self) -> &'static str {
        self.pick(DRIVER_CONTAINER, EXECUTOR_CONTAINER)
    }

    pub fn of(self, spec: &SparkApplicationSpec) -> &RoleSpec {
        self.pick(&spec.driver.pod, &spec.executor.pod)
    }

    pub fn in_layer(self, layer: &Layer) -> Option<&PartialPod> {
        self.pick(&layer.driver_template, &layer.executor_template).as_ref()
    }

    /// `spec.<role>.<name>`
    pub fn field(self, name: &str) -> FieldPath {
        FieldPath::from(&*format!("spec.{self}.{name}"))
    }

    /// `spark.<role>.<name>`
    pub fn spark_key(self, name: &str) -> String {
        ["spark.", self.name(), ".", name].concat()
    }

    /// `spark.kubernetes.<role>.<name>`
    pub fn pod_key(self, name: &str) -> String {
        ["spark.kubernetes.", self.name(), ".", name].concat()
    }

    pub fn account_key(self) -> String {
        format!("spark.kubernetes.authenticate.{self}.serviceAccountName")
    }

    pub fn env_prefix(self) -> &'static str {
        self.pick("spark.kubernetes.driverEnv.", "spark.executorEnv.")
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

//! The kinds that tests name most. Any other is a pair like these.

/// `apiVersion` and `kind`.
pub type Kind<'a> = (&'a str, &'a str);

pub const CONFIG_MAP: Kind = ("v1", "ConfigMap");
pub const CRD: Kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const EVENT: Kind = ("v1", "Event");
pub const JOB: Kind = ("batch.volcano.sh/v1alpha1", "Job");
pub const LEASE: Kind = ("coordination.k8s.io/v1", "Lease");
pub const NAMESPACE: Kind = ("v1", "Namespace");
pub const NODE: Kind = ("v1", "Node");
pub const POD: Kind = ("v1", "Pod");
pub const POD_GROUP: Kind = ("scheduling.volcano.sh/v1beta1", "PodGroup");
pub const QUEUE: Kind = ("scheduling.volcano.sh/v1beta1", "Queue");
pub const RESOURCE_QUOTA: Kind = ("v1", "ResourceQuota");
pub const SERVICE: Kind = ("v1", "Service");
pub const SERVICE_ACCOUNT: Kind = ("v1", "ServiceAccount");

pub const SCHEDULED_SPARK_APPLICATION: Kind = ("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication");
pub const SPARK_APPLICATION: Kind = ("sparkoperator.k8s.io/v1beta2", "SparkApplication");
pub const SPARK_CONNECT: Kind = ("sparkoperator.k8s.io/v1alpha1", "SparkConnect");

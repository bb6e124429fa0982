//! The labels, annotations and container names by which pods are found. Other tools select by these too.

pub const APP_NAME: &str = "sparkoperator.k8s.io/app-name";
pub const SUBMISSION_ID: &str = "sparkoperator.k8s.io/submission-id";
/// With the value `true`, on every driver and executor.
pub const LAUNCHED_BY: &str = "sparkoperator.k8s.io/launched-by-spark-operator";
/// With the value `true`, on pods whose role has no template.
pub const MUTATED_BY: &str = "sparkoperator.k8s.io/mutated-by-spark-operator";
pub const CREATED_BY: &str = "sparkoperator.k8s.io/created-by-spark-operator";

/// `driver`, `executor` or `launcher`.
pub const ROLE: &str = "spark-role";
/// Spark's own id of a run.
pub const APP_ID: &str = "spark-app-selector";
pub const EXECUTOR_ID: &str = "spark-exec-id";
pub const SPARK_APP_NAME: &str = "spark-app-name";
pub const SPARK_VERSION: &str = "spark-version";

/// The number of the attempt that an object belongs to.
pub const RUN_ANNOTATION: &str = "oarlock.dev/run";
/// The fingerprint of the spec that an object was made from.
pub const FINGERPRINT_ANNOTATION: &str = "oarlock.dev/fingerprint";
/// On an application, `true` or `false`: overrides [`Settings::protect_drivers`](crate::settings::Settings).
pub const PROTECT_DRIVER_ANNOTATION: &str = "oarlock.dev/protect-driver";

pub const DRIVER_CONTAINER: &str = "spark-kubernetes-driver";
pub const EXECUTOR_CONTAINER: &str = "spark-kubernetes-executor";
pub const LAUNCHER_CONTAINER: &str = "spark-submit";

//! Oarlock's planners for Spark on Kubernetes.

mod crds;

pub use crds::crds;

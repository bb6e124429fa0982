//! Oarlock's planners for Spark on Kubernetes.

mod crds;

pub use crds::crds;

pub mod labels;
pub mod settings;
pub mod spec;

//! Oarlock's planners for Spark on Kubernetes.

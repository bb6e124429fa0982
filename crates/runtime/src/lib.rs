//! Runs Oarlock's planners against a Kubernetes API server.

//! The scheduler against objects in memory, and its filters against the real kube-scheduler's.

mod config;
mod differential;
mod eviction;
mod gangs;
mod groups;
mod queues;
mod site;
mod volumes;

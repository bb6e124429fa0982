//! The scheduler for Volcano's PodGroups and Queues, and the groups that pods get without asking.
//!
//! **Invariant:** nothing here does I/O, reads a clock or draws a random number.

pub mod config;
mod crds;
mod engine;
mod gang;
pub mod groups;
pub mod placement;
mod queues;
mod records;

pub use crds::{group_crd, queue_crd};
pub use engine::{Options, Scheduler};

//! Runs Oarlock's planners against a Kubernetes API server.
//!
//! **Invariant:** all decisions are in two synchronous state machines, [`Machine`] and [`Elector`]. They are told
//! the time and the server's replies, and answer with [`Command`]s. [`shell`] connects them to a real server, and
//! the simulation to a made-up one.
//!
//! This crate knows nothing of any workload.

pub mod api;
pub mod clock;
pub mod election;
mod exposition;
pub mod machine;
mod outbox;
pub mod shell;

pub use api::{Call, CallId, Command, Failure, Query, Reply};
pub use clock::{Instant, Now};
pub use election::{Authority, Election, Elector, Role};
pub use machine::{Config, Controller, Machine, Scope};

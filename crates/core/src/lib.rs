//! The vocabulary that Oarlock's planners and runtime share.
//!
//! **Invariant:** nothing here does I/O, reads a clock or draws a random number.

pub mod backoff;
pub mod cache;
pub mod claim;
pub mod condition;
pub mod cron;
pub mod deployment;
pub mod engine;
pub mod fixture;
pub mod gang;
pub mod graph;
pub mod json;
pub mod kind;
pub mod matching;
pub mod metric;
pub mod names;
pub mod object;
pub mod patch;
pub mod plan;
pub mod planner;
pub mod pod;
pub mod priority;
pub mod problem;
pub mod quantity;
pub mod resources;
pub mod rival;
pub mod schema;
pub mod selector;
pub mod shared;
pub mod ssh;
pub mod time;
pub mod view;

pub use cache::Index;
pub use condition::{Condition, Conditions};
pub use jiff::{SignedDuration, Timestamp};
pub use kind::{Key, Kind, Ref};
pub use object::{Meta, Object, Record, Uid};
pub use plan::{Event, Manifest, Plan, Request, Verb};
pub use planner::{Planner, Watch};
pub use problem::{FieldPath, Problem, Severity};
pub use quantity::Quantity;
pub use view::{Refusal, View};

//! The `oarlock` binary, tested from outside.

mod airflow;
mod corpus;
mod crds;
mod energy;
mod graphscope;
mod jobs;
mod offline;
mod pods;
mod runtime;
mod scheduler;
mod spark;
mod stage;

const OARLOCK: &str = env!("CARGO_BIN_EXE_oarlock");

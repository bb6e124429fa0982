//! What the simulation runs: one scenario for each kind of workload.

mod spark_application;

use crate::sim::Simulation;

pub const ALL: &[Simulation] = &[Simulation::of::<spark_application::Applications>("spark-application")];

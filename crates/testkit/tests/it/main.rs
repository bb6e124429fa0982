//! The rigs' own tests: a rig that cannot misbehave proves nothing about the operator.

mod cluster;
mod proxy;
mod simulation;

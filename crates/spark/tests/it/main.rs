//! The Spark planners, tested through their public interface.

mod built;
mod extremes;
mod fields;
mod fingerprint;
mod gangs;
mod launcher;
mod memory;
mod oracle;
mod pods;
mod ui;
mod validate;

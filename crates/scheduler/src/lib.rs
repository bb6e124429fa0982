//! The scheduler for Volcano's PodGroups and Queues.
//!
//! **Invariant:** nothing here does I/O, reads a clock or draws a random number.

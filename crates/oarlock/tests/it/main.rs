//! The `oarlock` binary, tested from outside.

mod airflow;
mod pods;

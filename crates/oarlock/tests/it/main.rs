//! The `oarlock` binary, tested from outside.

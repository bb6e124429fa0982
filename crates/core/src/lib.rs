//! The vocabulary that Oarlock's planners and runtime share.

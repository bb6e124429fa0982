//! What is wrong with an application, found by building it: no list of rules can drift from the builder.

use oarlock_core::{Problem, Timestamp};

use crate::settings::Settings;
use crate::submit::{self, Application, Attempt};

/// Errors and warnings. [`submit::build`] fails exactly when there is an error here or in `spark-defaults.conf`.
pub fn application(app: &Application, settings: &Settings) -> Vec<Problem> {
    let attempt = Attempt {
        number: 1,
        submission_id: "00000000-0000-8000-8000-000000000000",
        fingerprint: "",
        now: Timestamp::UNIX_EPOCH,
        spark_defaults: None,
    };
    submit::assemble(app, &attempt, settings).1
}

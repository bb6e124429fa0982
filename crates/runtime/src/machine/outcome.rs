//! What a reply means for the request that it answers.

use oarlock_core::{Ref, Request, Uid, Verb};
use serde_json::Value;

use crate::api::{Failure, Reply};

/// A request without its body.
#[derive(Clone, Debug)]
pub struct Step {
    pub target: Ref,
    pub action: Action,
    pub verb: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Get,
    /// A read of the object that has the name which a create asked for.
    GetHolder,
    Create,
    Delete {
        uid: Uid,
        at_once: bool,
        version: Option<u64>,
    },
    Update,
    Bind,
    Evict,
}

impl Step {
    pub fn of(request: &Request) -> Self {
        let action = match &request.verb {
            Verb::Get => Action::Get,
            Verb::Create(_) => Action::Create,
            Verb::Delete { uid, at_once, version } => {
                Action::Delete { uid: uid.clone(), at_once: *at_once, version: *version }
            }
            Verb::Status { .. } | Verb::Patch(_) | Verb::Resize(_) | Verb::PatchStatus(_) => Action::Update,
            Verb::Bind { .. } => Action::Bind,
            Verb::Evict { .. } => Action::Evict,
        };
        Self { target: request.target.clone(), action, verb: request.verb.name() }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.action, Action::Get | Action::GetHolder)
    }
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Written(Value),
    /// Done, and the reply is not the object.
    Accepted,
    Read(Option<Value>),
    /// The planner's picture of the target was wrong. This read corrects it.
    ReadNext(Action),
    Refused {
        code: u16,
        message: String,
    },
    /// Worth another try as it is.
    Failed(Failure),
}

impl Outcome {
    pub fn of(step: &Step, reply: Reply) -> Self {
        let failure = match (&step.action, reply) {
            (Action::Get | Action::GetHolder, Ok(object)) => return Self::Read(Some(object)),
            (Action::Delete { .. } | Action::Bind | Action::Evict, Ok(_)) => return Self::Accepted,
            (Action::Create | Action::Update, Ok(object)) => return Self::Written(object),
            (_, Err(failure)) => failure,
        };
        let Failure::Status { code, reason, message, .. } = &failure else { return Self::Failed(failure) };
        let kind = step.target.kind;
        let refused = |message| Self::Refused { code: *code, message };
        match (&step.action, code) {
            (Action::Get | Action::GetHolder, 404) => Self::Read(None),
            (Action::Delete { version: Some(_), .. }, 409) => Self::ReadNext(Action::Get),
            // A conflict means another uid, so the object that was meant is gone as well.
            (Action::Delete { .. }, 404 | 409) => Self::Accepted,
            (Action::Update | Action::Bind | Action::Evict, 404 | 409) => Self::ReadNext(Action::Get),
            (Action::Evict, 429) if message.contains("disruption budget") => refused(message.clone()),
            (Action::Create, 409) if reason == "AlreadyExists" => Self::ReadNext(Action::GetHolder),
            (Action::Create, 404) => refused(format!("{message}; is the CRD {kind} installed?")),
            (Action::Update, 400) if message.contains("unknown field") => refused(format!(
                "{OUTDATED_CRD} {kind} lacks fields that Oarlock needs; run `oarlock crds | kubectl apply -f -`"
            )),
            (_, 401 | 408 | 409 | 429 | 500..) => Self::Failed(failure),
            _ => refused(message.clone()),
        }
    }
}

/// How the refusal starts when another version's CRD would prune a status.
pub const OUTDATED_CRD: &str = "the installed CRD";

#[cfg(test)]
mod tests {
    use oarlock_core::{Key, kind};

    use super::*;

    #[test]
    fn a_code_means_different_things_to_different_requests() {
        let delete = Action::Delete { uid: Uid::new("u"), at_once: false, version: None };
        let cases = [
            (Action::Get, 404, "NotFound", "Read(None)"),
            (Action::Get, 403, "Forbidden", "Refused"),
            (delete.clone(), 404, "NotFound", "Accepted"),
            (delete, 409, "Conflict", "Accepted"),
            (Action::Create, 409, "AlreadyExists", "ReadNext(GetHolder)"),
            // Two creates raced to update one ResourceQuota.
            (Action::Create, 409, "Conflict", "Failed"),
            (Action::Create, 422, "Invalid", "Refused"),
            (Action::Create, 401, "Unauthorized", "Failed"),
            (Action::Create, 429, "", "Failed"),
            (Action::Create, 504, "Timeout", "Failed"),
            (Action::Update, 409, "Conflict", "ReadNext(Get)"),
        ];
        for (action, code, reason, expected) in cases {
            let step = Step { target: Ref { kind: kind::POD, key: Key::new("ns", "a") }, action, verb: "" };
            let outcome = format!("{:?}", Outcome::of(&step, Err(Failure::status(code, reason, ""))));
            assert!(outcome.starts_with(expected), "{step:?}, {code}: {outcome}");
        }
    }
}

//! What the state machines ask of an API server, and what it answers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use oarlock_core::engine::Fetch;
use oarlock_core::selector::Selector;
use oarlock_core::{Kind, Manifest, Request, Verb};
use serde_json::Value;

use crate::clock::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

#[derive(Clone, Debug)]
pub struct Query {
    pub kind: &'static Kind,
    /// `None` for all.
    pub namespace: Option<Arc<str>>,
    pub labels: Option<Selector>,
    pub fields: Option<&'static str>,
    pub metadata_only: bool,
}

#[derive(Clone, Debug)]
pub enum Call {
    Request(Request),
    /// A PUT of a whole object, conditional on the version in it.
    Replace(Manifest),
    /// One page of a consistent list.
    List {
        query: Query,
        page: Option<String>,
    },
    /// Delivers events, and replies when the stream ends.
    Watch {
        query: Query,
        from: u64,
        lasts: Duration,
    },
    /// Not for the API server.
    Fetch(Fetch),
}

impl Call {
    pub fn is_write(&self) -> bool {
        match self {
            Self::Request(request) => request.verb != Verb::Get,
            Self::Replace(_) => true,
            Self::List { .. } | Self::Watch { .. } | Self::Fetch(_) => false,
        }
    }
}

#[derive(Debug)]
pub enum Command {
    /// A call that has not begun by `not_after` must fail as [`Failure::Fenced`].
    Send { id: CallId, call: Call, not_after: Instant },
    /// Nobody waits for this call any more.
    Cancel(CallId),
}

pub type Reply = Result<Value, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Status {
        code: u16,
        reason: String,
        message: String,
        retry_after: Duration,
    },
    /// A timeout or a broken connection.
    NoAnswer(String),
    /// Never sent, because the right to write had lapsed.
    Fenced,
}

impl Failure {
    pub fn status(code: u16, reason: &str, message: &str) -> Self {
        Self::Status { code, reason: reason.to_owned(), message: message.to_owned(), retry_after: Duration::ZERO }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => Duration::ZERO,
        }
    }

    /// The server may have carried the write out, or may yet.
    pub fn may_have_committed(&self) -> bool {
        matches!(self, Self::NoAnswer(_) | Self::Status { code: 500.., .. })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { code, message, .. } => write!(f, "{message} ({code})"),
            Self::NoAnswer(why) => write!(f, "no answer: {why}"),
            Self::Fenced => f.write_str("not sent: this replica is not leading"),
        }
    }
}

//! Killing the operator between a write and its answer.

use std::process::Child;
use std::sync::{Arc, Mutex};

use super::Request;
use super::serve::Answer;
use crate::Operator;
use crate::environment::lock;

/// A kill that is waiting for its write, or has happened.
#[derive(Clone)]
pub struct Kill(Arc<Inner>);

struct Inner {
    operator: Arc<Mutex<Child>>,
    /// Locked for the whole of each write.
    writes_left: tokio::sync::Mutex<usize>,
    state: Mutex<State>,
}

enum State {
    Armed,
    Disarmed,
    Fired(Request),
}

impl Kill {
    pub(super) fn new(nth: usize, operator: &Operator) -> Self {
        assert!(nth > 0, "writes count from 1");
        let state = Mutex::new(State::Armed);
        Self(Arc::new(Inner { operator: operator.process.clone(), writes_left: nth.into(), state }))
    }

    /// The operator's last write, once the operator is dead.
    pub fn fired(&self) -> Option<Request> {
        match &*lock(&self.0.state) {
            State::Fired(write) => Some(write.clone()),
            State::Armed | State::Disarmed => None,
        }
    }

    /// Calls the kill off, if it has not happened.
    pub fn disarm(&self) {
        let mut state = lock(&self.0.state);
        if matches!(*state, State::Armed) {
            *state = State::Disarmed;
        }
    }

    pub(super) fn is_armed(&self) -> bool {
        matches!(*lock(&self.0.state), State::Armed)
    }

    pub(super) async fn count(&self, write: &Request, forward: impl Future<Output = Answer>) -> Answer {
        let mut writes_left = self.0.writes_left.lock().await;
        if self.fired().is_some() {
            return Err("the operator was killed before this write's turn".into());
        }
        let response = forward.await?;
        let mut state = lock(&self.0.state);
        if response.status().is_success() && matches!(*state, State::Armed) {
            *writes_left -= 1;
            if *writes_left == 0 {
                crate::operator::kill(&self.0.operator);
                *state = State::Fired(Request { server_status: Some(response.status().as_u16()), ..write.clone() });
                return Err("the operator was killed".into());
            }
        }
        Ok(response)
    }
}

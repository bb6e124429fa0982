//! Runs one state machine's calls, each as a task of its own.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::{Fetcher, client};
use crate::api::{Call, CallId, Command, Failure, Reply};
use crate::clock::{Instant, Now};

/// Watches wait when the machine is this far behind.
const BACKLOG: usize = 256;

#[derive(Clone, Copy)]
pub struct Clock(tokio::time::Instant);

impl Clock {
    pub fn start() -> Self {
        Self(tokio::time::Instant::now())
    }

    pub fn now(self) -> Now {
        Now { mono: Instant(self.0.elapsed()), wall: Timestamp::now() }
    }

    pub async fn sleep_until(self, at: Instant) {
        match self.0.checked_add(at.0) {
            Some(at) => tokio::time::sleep_until(at).await,
            None => std::future::pending().await,
        }
    }
}

pub enum Arrival {
    Reply(CallId, Reply),
    WatchEvent(CallId, Value),
}

pub struct Link {
    client: kube::Client,
    pub fetcher: Option<Fetcher>,
    clock: Clock,
    tasks: HashMap<CallId, AbortHandle>,
    sender: mpsc::Sender<Arrival>,
    receiver: mpsc::Receiver<Arrival>,
}

impl Link {
    /// # Errors
    /// If the TLS settings or credentials are unusable.
    pub fn new(mut config: kube::Config, clock: Clock) -> Result<Self, kube::Error> {
        // kube's own retries would resend a write without a look at the leadership.
        config.default_retry = false;
        let (sender, receiver) = mpsc::channel(BACKLOG);
        Ok(Self { client: config.try_into()?, fetcher: None, clock, tasks: HashMap::new(), sender, receiver })
    }

    pub fn execute(&mut self, commands: Vec<Command>) {
        for command in commands {
            match command {
                Command::Cancel(id) => self.tasks.remove(&id).iter().for_each(AbortHandle::abort),
                Command::Send { id, call, not_after } => {
                    let (client, clock, sender) = (self.client.clone(), self.clock, self.sender.clone());
                    let fetcher = self.fetcher.clone();
                    let task = tokio::spawn(async move {
                        // Nobody listens only when the process is ending.
                        let deliver = async |arrival| drop(sender.send(arrival).await);
                        let reply = match (call, fetcher) {
                            (Call::Fetch(fetch), Some(fetcher)) => fetcher(fetch).await.map_err(Failure::NoAnswer),
                            (Call::Fetch(fetch), None) => {
                                Err(Failure::NoAnswer(format!("no client for {}", fetch.source)))
                            }
                            // The process can freeze between the machine's check and this task's start.
                            _ if clock.now().mono >= not_after => Err(Failure::Fenced),
                            (call, _) => {
                                client::perform(&client, call, |event| deliver(Arrival::WatchEvent(id, event))).await
                            }
                        };
                        deliver(Arrival::Reply(id, reply)).await;
                    });
                    self.tasks.insert(id, task.abort_handle());
                }
            }
        }
    }

    /// All that has arrived, once anything has.
    pub async fn arrivals(&mut self) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        self.receiver.recv_many(&mut arrivals, BACKLOG).await;
        for arrival in &arrivals {
            if let Arrival::Reply(id, _) = arrival {
                self.tasks.remove(id);
            }
        }
        arrivals
    }
}

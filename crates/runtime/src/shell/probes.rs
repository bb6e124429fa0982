//! Serves `/healthz`, `/readyz` and `/metrics`.
//!
//! **Invariant:** no answer depends on the API server. Liveness shows only that the machine's loop turns.

use std::convert::Infallible;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::clock::Now;
use crate::machine::Machine;

const PATIENCE: Duration = Duration::from_secs(10);

/// A path, for the machine's loop to answer.
pub struct Probe {
    path: String,
    reply: oneshot::Sender<(StatusCode, String)>,
}

impl Probe {
    pub fn answer(self, machine: &Machine, now: Now) {
        let answer = match &*self.path {
            "/healthz" => (StatusCode::OK, "ok\n".to_owned()),
            "/metrics" => (StatusCode::OK, machine.metrics(now)),
            "/readyz" => {
                let readiness = machine.readiness(now);
                (
                    if readiness.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
                    readiness.to_string(),
                )
            }
            _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".to_owned()),
        };
        // The caller may have hung up.
        drop(self.reply.send(answer));
    }
}

async fn respond(path: String, probes: mpsc::Sender<Probe>) -> Result<Response<String>, Infallible> {
    let (reply, answer) = oneshot::channel();
    let asking = async {
        probes.send(Probe { path, reply }).await.ok()?;
        answer.await.ok()
    };
    let stuck = || (StatusCode::SERVICE_UNAVAILABLE, "the operator's loop does not answer\n".to_owned());
    let (status, body) = tokio::time::timeout(PATIENCE, asking).await.ok().flatten().unwrap_or_else(stuck);
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    Ok(response)
}

pub async fn serve(listener: TcpListener, probes: mpsc::Sender<Probe>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely. Trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let probes = probes.clone();
        let service = service_fn(move |request| respond(request.uri().path().to_owned(), probes.clone()));
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}

//! Takes a request through its faults and on to the real server.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::fault::Exposure;
use super::{Fault, Request, Shared, watch};
use crate::environment::lock;

pub(super) type Error = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Body = UnsyncBoxBody<Bytes, Error>;
/// On an error, hyper closes the connection without a word.
pub(super) type Answer = Result<Response<Body>, Error>;

/// Aborting this closes every connection.
pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let shared = shared.clone();
        let service = service_fn(move |request| receive(shared.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn receive(shared: Arc<Shared>, incoming: http::Request<Incoming>) -> Answer {
    let (head, body) = incoming.into_parts();
    let body = body.collect().await?.to_bytes();
    let request = shared.journal.record(&head, &body);
    let index = request.index;
    let _in_flight = (!request.is_watch()).then(|| shared.journal.take_off());

    let exposure = shared.rules.arrive(request);
    if exposure.fate() == Some(Fault::BlackHole) {
        return std::future::pending().await;
    }
    let mut outgoing = http::Request::builder().method(head.method).uri(head.uri);
    for name in [ACCEPT, CONTENT_TYPE, USER_AGENT] {
        if let Some(value) = head.headers.get(&name) {
            outgoing = outgoing.header(name, value);
        }
    }
    // hyper drops this future when the sender hangs up. A task of its own carries on.
    let response = tokio::spawn(answer(shared.clone(), exposure, outgoing.body(body.into())?)).await??;
    shared.journal.amend(index, |request| request.status = Some(response.status().as_u16()));
    Ok(response)
}

async fn answer(shared: Arc<Shared>, exposure: Exposure, outgoing: http::Request<kube::client::Body>) -> Answer {
    for injected in &exposure.hit_by {
        match injected.fault() {
            Fault::Delay(delay) => tokio::time::sleep(delay).await,
            Fault::Stall => injected.lifted().await,
            _ => {}
        }
    }
    let request = &exposure.request;
    let real_answer = async {
        let kill = lock(&shared.kill).clone().filter(|kill| kill.is_armed() && request.is_work());
        match kill {
            Some(kill) => kill.count(request, forward(&shared, request, outgoing)).await,
            None => forward(&shared, request, outgoing).await,
        }
    };
    match exposure.fate() {
        Some(Fault::Cut) => Err("cut".into()),
        Some(Fault::TooManyRequests { retry_after_seconds }) => Ok(throttled(retry_after_seconds)),
        Some(Fault::ServerError) => Ok(failure(StatusCode::INTERNAL_SERVER_ERROR, "InternalError")),
        Some(Fault::CommitThenTimeout) => real_answer.await.map(|_| failure(StatusCode::GATEWAY_TIMEOUT, "Timeout")),
        Some(Fault::CommitThenCut) => real_answer.await.and(Err("cut".into())),
        _ => {
            let response = real_answer.await?;
            let is_stream = request.is_watch() && response.status().is_success();
            Ok(if is_stream { response.map(|events| watch::relay(events, exposure)) } else { response })
        }
    }
}

async fn forward(shared: &Shared, request: &Request, outgoing: http::Request<kube::client::Body>) -> Answer {
    let mut response = shared.upstream.send(outgoing).await?;
    shared.journal.amend(request.index, |request| request.server_status = Some(response.status().as_u16()));
    response.headers_mut().remove(TRANSFER_ENCODING);
    Ok(response.map(|body| body.map_err(Error::from).boxed_unsync()))
}

pub(super) fn status(code: StatusCode, reason: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
           "code": code.as_u16(), "reason": reason, "message": format!("{reason}, injected by the fault proxy")})
}

fn failure(code: StatusCode, reason: &str) -> Response<Body> {
    reply(code, "application/json", status(code, reason).to_string())
}

fn throttled(retry_after_seconds: u32) -> Response<Body> {
    let text = "Too many requests, please try again later.\n";
    let mut response = reply(StatusCode::TOO_MANY_REQUESTS, "text/plain; charset=utf-8", text.to_owned());
    response.headers_mut().insert(RETRY_AFTER, retry_after_seconds.into());
    response
}

fn reply(code: StatusCode, content_type: &'static str, text: String) -> Response<Body> {
    let mut response = Response::new(Full::from(text).map_err(Error::from).boxed_unsync());
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

//! Turns a [`Call`] into HTTP. It neither retries nor times out: the state machines do both.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use oarlock_core::object::text;
use oarlock_core::{Kind, Ref, Request, Verb};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::api::{Call, Failure, Query, Reply};

const PAGE_SIZE: usize = 500;
/// A server that asks for more is taken to mean this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(5);
const JSON: &str = "application/json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Names come from users, and must stay one segment of the path.
fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

fn collection(kind: &Kind, namespace: &str) -> String {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    match namespace {
        "" => format!("/{root}/{}/{}", kind.api_version, kind.plural),
        namespace => format!("/{root}/{}/namespaces/{}/{}", kind.api_version, escape(namespace), kind.plural),
    }
}

fn object(target: &Ref) -> String {
    format!("{}/{}", collection(target.kind, &target.key.namespace), escape(&target.key.name))
}

fn read(query: &Query, parameters: &str, metadata_kind: &str) -> http::request::Builder {
    let mut uri = format!("{}?{parameters}", collection(query.kind, query.namespace.as_deref().unwrap_or_default()));
    if let Some(labels) = &query.labels {
        uri += &format!("&labelSelector={}", escape(&labels.to_string()));
    }
    if let Some(fields) = query.fields {
        uri += &format!("&fieldSelector={}", escape(fields));
    }
    let accept =
        if query.metadata_only { format!("{JSON};as={metadata_kind};g=meta.k8s.io;v=v1") } else { JSON.into() };
    http::Request::get(uri).header(ACCEPT, accept)
}

fn encode(call: Call) -> Result<http::Request<Body>, http::Error> {
    let write = |method: Method, uri: String, content_type: &str, body: Value| {
        (http::Request::builder().method(method).uri(uri).header(CONTENT_TYPE, content_type), body.to_string())
    };
    let (builder, body) = match call {
        Call::List { query, page } => {
            let page = page.map_or(String::new(), |token| format!("&continue={}", escape(&token)));
            (read(&query, &format!("limit={PAGE_SIZE}{page}"), "PartialObjectMetadataList"), String::new())
        }
        Call::Watch { query, from, lasts } => {
            let seconds = lasts.as_secs().max(1);
            let parameters =
                format!("watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}");
            (read(&query, &parameters, "PartialObjectMetadata"), String::new())
        }
        Call::Fetch(_) => unreachable!("the link hands fetches to its fetcher"),
        Call::Replace(manifest) => write(Method::PUT, object(&manifest.target), JSON, manifest.body),
        Call::Request(Request { target, verb }) => {
            match verb {
                Verb::Get => (http::Request::get(object(&target)), String::new()),
                Verb::Create(body) => write(Method::POST, collection(target.kind, &target.key.namespace), JSON, body),
                Verb::Delete { uid, at_once, version } => {
                    let options = json!({
                        "apiVersion": "v1",
                        "kind": "DeleteOptions",
                        "preconditions": {"uid": uid.as_str(), "resourceVersion": version.map(|version| version.to_string())},
                        "propagationPolicy": "Background",
                        "gracePeriodSeconds": at_once.then_some(0),
                    });
                    write(Method::DELETE, object(&target), JSON, options)
                }
                Verb::Status { version, status } => {
                    let Ref { kind, key } = &target;
                    let metadata = json!({"namespace": &*key.namespace, "name": &*key.name, "resourceVersion": version.to_string()});
                    let body = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "status": status});
                    // Strict, because an older CRD would silently prune the fields that restart safety rests on.
                    write(Method::PUT, format!("{}/status?fieldValidation=Strict", object(&target)), JSON, body)
                }
                Verb::Patch(patch) => write(Method::PATCH, object(&target), "application/merge-patch+json", patch),
                Verb::Resize(patch) => write(Method::PATCH, format!("{}/resize", object(&target)), STRATEGIC, patch),
                Verb::PatchStatus(patch) => {
                    write(Method::PATCH, format!("{}/status", object(&target)), STRATEGIC, patch)
                }
                Verb::Bind { uid, node } => {
                    let metadata = json!({"name": &*target.key.name, "uid": uid.as_str()});
                    let body =
                        json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node}});
                    write(Method::POST, format!("{}/binding", object(&target)), JSON, body)
                }
                Verb::Evict { uid } => {
                    let body = json!({
                        "apiVersion": "policy/v1",
                        "kind": "Eviction",
                        "metadata": {"name": &*target.key.name},
                        "deleteOptions": {"preconditions": {"uid": uid.as_str()}},
                    });
                    write(Method::POST, format!("{}/eviction", object(&target)), JSON, body)
                }
            }
        }
    };
    builder.header(USER_AGENT, concat!("oarlock/", env!("CARGO_PKG_VERSION"))).body(Body::from(body.into_bytes()))
}

fn no_answer(error: impl std::error::Error) -> Failure {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Failure::NoAnswer(causes.last().map(ToString::to_string).unwrap_or_default())
}

async fn body_of(response: Response<Body>) -> Result<Bytes, Failure> {
    Ok(response.into_body().collect().await.map_err(no_answer)?.to_bytes())
}

async fn send(client: &kube::Client, call: Call) -> Result<Response<Body>, Failure> {
    let request = encode(call).map_err(|error| Failure::status(400, "BadRequest", &error.to_string()))?;
    let response = client.send(request).await.map_err(no_answer)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let code = response.status().as_u16();
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
    let body = body_of(response).await?;
    // Priority and fairness, and proxies, answer in plain text.
    let status = serde_json::from_slice::<Value>(&body).ok().filter(|status| status["message"].is_string());
    let status = status.unwrap_or_else(|| json!({"message": String::from_utf8_lossy(&body).trim()}));
    Err(Failure::Status {
        code,
        reason: text(&status["reason"]).into(),
        message: text(&status["message"]).into(),
        retry_after,
    })
}

/// Makes the call. A watch hands each event to `on_event`, and reads no further until that returns.
pub async fn perform<F: Future<Output = ()>>(
    client: &kube::Client,
    call: Call,
    on_event: impl Fn(Value) -> F,
) -> Reply {
    let is_watch = matches!(call, Call::Watch { .. });
    let response = send(client, call).await?;
    if !is_watch {
        return parse(&body_of(response).await?);
    }
    let mut body = response.into_body();
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(no_answer)?.into_data().unwrap_or_default();
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                on_event(parse(&std::mem::take(&mut line))?).await;
            }
        }
    }
    Ok(Value::Null)
}

/// `serde_json` stops at 128 levels, and a user's template can go deeper. One such object must not fail a list.
fn parse(json: &[u8]) -> Reply {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&flattened(json))).map_err(no_answer)
}

/// The same JSON with a note in place of everything below 100 levels. The note is of the wrong type there, so the
/// object is refused or reported, not run with a part missing.
fn flattened(json: &[u8]) -> Vec<u8> {
    const DEEPEST: usize = 100;
    let mut kept = Vec::with_capacity(json.len());
    let (mut depth, mut in_string, mut is_escaped) = (0usize, false, false);
    for &byte in json {
        let opens = !in_string && matches!(byte, b'{' | b'[');
        let closes = !in_string && matches!(byte, b'}' | b']');
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = in_string && byte == b'\\' && !is_escaped;
        depth += usize::from(opens);
        if depth <= DEEPEST {
            kept.push(byte);
        } else if opens && depth == DEEPEST + 1 {
            kept.extend_from_slice(b"\"(nested too deeply)\"");
        }
        depth = depth.saturating_sub(usize::from(closes));
    }
    kept
}

#[cfg(test)]
mod tests {
    use oarlock_core::{Key, kind};

    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let target = Ref { kind: kind::CONFIG_MAP, key: Key::new("team", "../../other/secrets/key?x=1") };
        let request = encode(Call::Request(Request::get(target))).unwrap();
        assert_eq!(request.uri(), "/api/v1/namespaces/team/configmaps/..%2F..%2Fother%2Fsecrets%2Fkey%3Fx%3D1");
    }

    #[test]
    fn one_deeply_nested_object_does_not_fail_its_list() {
        let deep = format!(r#"{}"]\"[\\"{}"#, "[".repeat(5000), "]".repeat(5000));
        let list = parse(format!(r#"{{"items": [{{"deep": {deep}}}, {{"name": "a]\"["}}]}}"#).as_bytes()).unwrap();
        assert_eq!(list["items"][1]["name"], "a]\"[");
        assert!(list["items"][0]["deep"].to_string().contains("nested too deeply"));
    }
}

//! Relays a watch event by event, so that faults can reach it while it is open.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Frame;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use super::Fault;
use super::fault::{Exposure, Moment};
use super::serve::{Body, Error, status};

type Chunk = Result<Frame<Bytes>, Error>;

/// A line from the server, or with `None` the end of the watch.
struct Arrived {
    at: Instant,
    line: Option<Bytes>,
}

pub(super) fn relay(upstream: Body, exposure: Exposure) -> Body {
    let (client, body) = unbounded_channel();
    tokio::spawn(async move {
        // Reading runs ahead of delivery, or lags would add up from one event to the next.
        let (arrivals, queue) = unbounded_channel();
        let reader = tokio::spawn(read_lines(upstream, arrivals));
        tokio::select! {
            () = deliver(queue, exposure, &client) => {}
            () = client.closed() => {}
        }
        reader.abort();
    });
    Stream(body).boxed_unsync()
}

async fn read_lines(mut upstream: Body, arrivals: UnboundedSender<Arrived>) {
    let mut buffer = BytesMut::new();
    while let Some(Ok(frame)) = upstream.frame().await {
        buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
        while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
            let _ = arrivals.send(Arrived { at: Instant::now(), line: Some(buffer.split_to(end + 1).freeze()) });
        }
    }
    let _ = arrivals.send(Arrived { at: Instant::now(), line: None });
}

async fn deliver(mut queue: UnboundedReceiver<Arrived>, mut exposure: Exposure, client: &UnboundedSender<Chunk>) {
    let mut next: Option<Arrived> = None;
    loop {
        exposure.meet_new_rules(Moment::Streaming);
        match exposure.fate() {
            None => {}
            Some(Fault::Gone) => {
                let event = json!({"type": "ERROR", "object": status(StatusCode::GONE, "Expired")});
                return drop(client.send(Ok(Frame::data(format!("{event}\n").into()))));
            }
            Some(Fault::Cut) => return drop(client.send(Err("cut".into()))),
            Some(_) => return std::future::pending().await,
        }
        let hit_by = exposure.hit_by.clone();
        let due = async {
            if next.is_none() {
                next = queue.recv().await;
            }
            let arrived = next.as_ref()?.at;
            for injected in &hit_by {
                match injected.fault() {
                    Fault::Stall => injected.lifted().await,
                    Fault::LagWatch(lag) => tokio::select! {
                        () = sleep_until(arrived + lag) => {}
                        () = injected.lifted() => {}
                    },
                    _ => {}
                }
            }
            next.take()?.line
        };
        tokio::select! {
            biased;
            () = exposure.rule_added() => {}
            line = due => match line {
                Some(line) => drop(client.send(Ok(Frame::data(line)))),
                None => return,
            },
        }
    }
}

struct Stream(UnboundedReceiver<Chunk>);

impl hyper::body::Body for Stream {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Chunk>> {
        self.0.poll_recv(context)
    }
}

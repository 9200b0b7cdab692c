//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parrel_engine::Monitor;
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Copy, Debug)]
pub enum Routes {
    Health,
    Metrics,
    Both,
}

/// `address` is `HOST:PORT`, `:PORT` for every interface, or `0` for no server.
pub async fn serve(address: &str, routes: Routes, monitor: Monitor) -> anyhow::Result<()> {
    let listener = match address.strip_prefix(':') {
        _ if address == "0" => return Ok(()),
        Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
            Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
            bound => bound,
        },
        None => TcpListener::bind(address).await,
    };
    let listener =
        listener.with_context(|| format!("cannot listen on {address} (0 turns the server off)"))?;
    tracing::info!(address = %listener.local_addr()?, ?routes, "listening");
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let monitor = monitor.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(answer(&request, routes, &monitor)))
            });
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

fn answer(request: &Request<Incoming>, routes: Routes, monitor: &Monitor) -> Response<Full<Bytes>> {
    let plain = |status, text: &str| (status, "text/plain; charset=utf-8", format!("{text}\n"));
    let (status, content_type, body) = match (request.uri().path(), routes) {
        ("/metrics", Routes::Metrics | Routes::Both) => (StatusCode::OK, OPEN_METRICS, monitor.metrics()),
        ("/readyz", Routes::Health | Routes::Both) if !monitor.is_ready() => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "not ready")
        }
        ("/healthz" | "/readyz", Routes::Health | Routes::Both) => plain(StatusCode::OK, "ok"),
        _ => plain(StatusCode::NOT_FOUND, "not found"),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

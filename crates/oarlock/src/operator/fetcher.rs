//! Puts the energy engines' questions to Prometheus and to the carbon provider.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use oarlock_core::engine::Fetch;
use oarlock_core::names::clip;
use oarlock_core::object::text;
use oarlock_energy::{carbon, prometheus};
use oarlock_runtime::shell::Fetcher;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const ANSWER_LIMIT: usize = 256 << 20;

type Https = Client<HttpsConnector<HttpConnector>, String>;

pub struct Endpoints {
    pub meters: String,
    pub totals: String,
    pub ca_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub intensity: String,
    pub forecast: String,
    pub carbon_token_file: Option<PathBuf>,
}

pub fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn new(endpoints: Endpoints) -> anyhow::Result<Fetcher> {
    let mut trusted: Vec<_> = ["ca.crt", "service-ca.crt"]
        .iter()
        .flat_map(|name| certificates(&Path::new(SERVICE_ACCOUNT).join(name)))
        .flatten()
        .collect();
    if let Some(file) = &endpoints.ca_file {
        trusted.extend(certificates(file).with_context(|| format!("--prometheus-ca-file is {}", file.display()))?);
    }
    // Most operators never ask anything, and need not hold the system's roots.
    let shared = Arc::new((endpoints, LazyLock::new(move || client(trusted))));
    Ok(Arc::new(move |fetch| {
        let shared = shared.clone();
        Box::pin(async move { send(&shared.1, shared.0.request(&fetch)?).await })
    }))
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?;
    anyhow::ensure!(!all.is_empty(), "it holds no certificate in PEM");
    Ok(all)
}

fn client(trusted: Vec<CertificateDer<'static>>) -> Https {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs.into_iter().chain(trusted));
    #[expect(deprecated, reason = "the client for the API server uses ring too")]
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().expect("ring has suites for the default versions");
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    Client::builder(TokioExecutor::new()).build(connector)
}

fn token(file: &Path) -> Result<String, String> {
    let token =
        fs::read_to_string(file).map_err(|error| format!("cannot read the token in {}: {error}", file.display()))?;
    Ok(token.trim().to_owned())
}

impl Endpoints {
    fn request(&self, Fetch { source, question, .. }: &Fetch) -> Result<Request<String>, String> {
        let request = if [prometheus::METERS, prometheus::TOTALS].contains(source) {
            let base = if *source == prometheus::METERS { &self.meters } else { &self.totals };
            let own = || token(&Path::new(SERVICE_ACCOUNT).join("token")).ok().filter(|_| base.starts_with("https:"));
            let bearer = self.token_file.as_deref().map(token).transpose()?.or_else(own);
            let fields = question.as_object().into_iter().flatten();
            let form: Vec<_> = fields.map(|(name, value)| format!("{name}={}", encoded(text(value)))).collect();
            let post =
                Request::post(format!("{base}/api/v1/query")).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            bearer
                .iter()
                .fold(post, |post, token| post.header(AUTHORIZATION, format!("Bearer {token}")))
                .body(form.join("&"))
        } else {
            let get = Request::get(if *source == carbon::LATEST { &self.intensity } else { &self.forecast });
            let token = self.carbon_token_file.as_deref().map(token).transpose()?;
            token.iter().fold(get, |get, token| get.header("auth-token", token)).body(String::new())
        };
        request.map_err(|error| format!("cannot make the request: {error}"))
    }
}

/// Errors name only the host, since a URL can hold a key and the text goes into statuses.
async fn send(client: &Https, request: Request<String>) -> Result<Value, String> {
    let host = request.uri().host().unwrap_or_default().to_owned();
    let failed = |error: &(dyn Error + 'static)| {
        let cause = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
        format!("no answer from {host}: {cause}")
    };
    let (head, body) = client.request(request).await.map_err(|error| failed(&error))?.into_parts();
    let body = Limited::new(body, ANSWER_LIMIT).collect().await.map_err(|error| failed(&*error))?.to_bytes();
    match (head.status, serde_json::from_slice::<Value>(&body)) {
        (StatusCode::OK, Ok(answer)) => Ok(answer),
        (StatusCode::OK, Err(_)) => Err(format!("the answer from {host} is not JSON")),
        (status, answer) => {
            let said = answer.map(|answer| clip(text(&answer["error"]), 300).into_owned()).unwrap_or_default();
            Err(format!("{host} answers {status} {said}").trim_end().to_owned())
        }
    }
}

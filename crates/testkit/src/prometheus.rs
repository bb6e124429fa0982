//! A real Prometheus that scrapes a made-up meter.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::{fs, thread};

use serde_json::json;

use crate::environment::{installed, lock, output_of, unique};
use crate::operator::{free_address, kill, spawn_mortal};
use crate::{http_get, wait_for};

#[derive(Default)]
struct Meter {
    page: String,
    scrapes: usize,
}

pub struct Prometheus {
    address: SocketAddr,
    folder: PathBuf,
    meter: Arc<Mutex<Meter>>,
    process: Mutex<Child>,
    is_secure: bool,
}

fn serve(listener: &TcpListener, meter: &Weak<Mutex<Meter>>) {
    for mut stream in listener.incoming().flatten() {
        let Some(meter) = meter.upgrade() else { return };
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
        let mut meter = lock(&meter);
        meter.scrapes += 1;
        drop(write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n{}\n", meter.page));
    }
}

impl Prometheus {
    /// If it is secure, it serves TLS with [`certificate`](Self::certificate).
    pub fn start(is_secure: bool, scrape_interval: &str) -> Self {
        let (listener, meter) = (TcpListener::bind("127.0.0.1:0").expect("a port is free"), Arc::default());
        let target = listener.local_addr().expect("it is bound").to_string();
        let weak = Arc::downgrade(&meter);
        thread::spawn(move || serve(&listener, &weak));

        let folder = std::env::temp_dir().join(format!("{}-{}", unique("oarlock-prometheus"), std::process::id()));
        let write =
            |name, content: serde_json::Value| fs::write(folder.join(name), content.to_string()).expect("it writes");
        fs::create_dir_all(&folder).expect("the folder can be made");
        let job = json!({"job_name": "kepler", "scrape_interval": scrape_interval, "static_configs": [{"targets": [target]}]});
        write("config.yml", json!({"scrape_configs": [job]}));
        let tls = json!({"tls_server_config": {"cert_file": "cert.pem", "key_file": "key.pem"}});
        write("web.yml", if is_secure { tls } else { json!({}) });
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem \
            -out cert.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        output_of(Command::new("openssl").args(request.split_whitespace()).current_dir(&folder));

        let address = free_address();
        let process = Mutex::new(spawn(&folder, address));
        Self { address, folder, meter, process, is_secure }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.is_secure { "https" } else { "http" }, self.address)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.join("cert.pem")
    }

    /// Sets what the meter shows, and waits until a scrape has stored it.
    pub fn show(&self, page: &str) {
        *lock(&self.meter) = Meter { page: page.to_owned(), scrapes: 0 };
        wait_for("Prometheus to scrape", || (lock(&self.meter).scrapes > 1).then_some(()));
    }

    pub fn stop(&self) {
        kill(&self.process);
    }

    pub fn restart(&self) {
        *lock(&self.process) = spawn(&self.folder, self.address);
    }

    /// How many queries it has answered.
    pub fn queries(&self) -> f64 {
        let (_, page) = http_get(self.address, "/metrics").expect("it answers");
        let series = r#"prometheus_http_requests_total{code="200",handler="/api/v1/query"} "#;
        page.lines().find_map(|line| line.strip_prefix(series)?.parse().ok()).unwrap_or(0.0)
    }
}

fn spawn(folder: &std::path::Path, address: SocketAddr) -> Child {
    let mut command = Command::new(installed("prometheus").join("prometheus"));
    for (flag, name) in [("config.file", "config.yml"), ("web.config.file", "web.yml"), ("storage.tsdb.path", "data")] {
        command.arg(format!("--{flag}={}", folder.join(name).display()));
    }
    spawn_mortal(command.arg(format!("--web.listen-address={address}")), Stdio::null(), Stdio::null())
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.stop();
        drop(fs::remove_dir_all(&self.folder));
    }
}

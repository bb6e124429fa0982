//! The operator as a process, seen from outside.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::environment::{RUNTIME, lock, output_of};
use crate::wait_for;

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Term,
    Kill,
    Stop,
    Cont,
}

/// A running `oarlock operator`. When dropped it is killed, and its log printed if the test failed.
pub struct Operator {
    pub(crate) process: Arc<Mutex<Child>>,
    address: SocketAddr,
    log: Arc<Mutex<String>>,
}

impl Operator {
    /// Returns at once, since some tests are about how it starts.
    pub fn start(oarlock: impl AsRef<OsStr>, kubeconfig: impl AsRef<Path>, args: &[&str]) -> Self {
        let address = free_address();
        let mut command = Command::new(oarlock);
        command.arg("operator").arg("--kubeconfig").arg(kubeconfig.as_ref());
        command.args(["--listen", &address.to_string()]).args(args);
        let (output, writer) = io::pipe().expect("a pipe opens");
        let process = spawn_mortal(&command, writer.try_clone().expect("a pipe opens").into(), writer.into());

        let log = Arc::<Mutex<String>>::default();
        let sink = log.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                lock(&sink).extend([&line, "\n"]);
            }
        });
        Self { process: Arc::new(Mutex::new(process)), address, log }
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        wait_for("the operator to be ready", || {
            assert_eq!(self.exit_status(), None, "the operator ended");
            self.get("/readyz").filter(|(status, _)| *status == 200)
        });
    }

    /// Status and body of `/healthz`, `/readyz` or `/metrics`, if it answers.
    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        http_get(self.address, path)
    }

    /// The value of a series, spelt as `/metrics` spells it: `name` or `name{label="value"}`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let (_, metrics) = self.get("/metrics")?;
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        lock(&self.log).clone()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        // Until it is reaped, which the lock prevents, the pid can be nobody else's.
        let mut process = lock(&self.process);
        assert_eq!(process.try_wait().expect("it is our child"), None, "the operator ended before {signal:?}");
        let name = format!("{signal:?}").to_uppercase();
        output_of(Command::new("sh").arg("-c").arg(format!("kill -{name} {}", process.id())));
    }

    /// `None` while it lives.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.process).try_wait().expect("it is our child")
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        wait_for("the operator to end", || self.exit_status())
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        kill(&self.process);
        if std::thread::panicking() {
            eprintln!("--- log of the operator on {}\n{}", self.address, self.log());
        }
    }
}

pub(crate) fn kill(process: &Mutex<Child>) {
    let mut process = lock(process);
    let _ = process.kill();
    let _ = process.wait();
}

/// Starts a process that dies with this one, however this one ends.
pub(crate) fn spawn_mortal(command: &Command, stdout: Stdio, stderr: Stdio) -> Child {
    let mut mortal = Command::new("setpriv");
    mortal.args(["--pdeathsig", "KILL", "--"]).arg(command.get_program()).args(command.get_args());
    mortal.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    mortal.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    // The signal comes when the parent *thread* ends. A test's does, and the runtime's never do.
    let spawned = RUNTIME.block_on(RUNTIME.spawn(async move { mortal.spawn() }));
    spawned.expect("spawning does not panic").expect("setpriv runs")
}

/// Below the range that the kernel hands out, so no connection takes it before the operator does.
pub(crate) fn free_address() -> SocketAddr {
    let mut candidates = std::iter::repeat_with(|| SocketAddr::from(([127, 0, 0, 1], fastrand::u16(11_000..30_000))));
    candidates.find(|address| TcpListener::bind(address).is_ok()).expect("the candidates never end")
}

/// Status and body, or `None` if there is no answer in a few seconds.
pub fn http_get(address: SocketAddr, path: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    // In HTTP/1.0 the body is never chunked, and ends with the connection.
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}

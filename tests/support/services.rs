//! Real servers for caches, on loopback: nginx with WebDAV's PUT, and SeaweedFS for S3. Each
//! stops when it is dropped.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;

use super::material::{bash, material};

pub const USER: &str = "runner";
pub const PASSWORD: &str = "p@ss/word";

/// A server's process, and the directory with its files.
pub(super) struct Service {
    process: duct::Handle,
    directory: tempfile::TempDir,
}

impl Service {
    /// Starts `command` with free ports, and again with others if one was taken meanwhile.
    pub(super) fn start<const N: usize>(
        command: impl Fn(&Path, [u16; N]) -> duct::Expression,
        is_ready: impl Fn(&Path, [u16; N]) -> bool,
    ) -> (Self, [u16; N]) {
        let mut log = String::new();
        for _ in 0..3 {
            let directory = tempfile::tempdir().unwrap();
            let root = directory.path().to_owned();
            let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
            let command = command(&root, ports).dir(&root).stdin_null().stderr_to_stdout();
            let process = command.stdout_path(root.join("log")).unchecked().start().unwrap();
            let (service, started) = (Self { process, directory }, Instant::now());
            while service.process.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 120 {
                if is_ready(&root, ports) {
                    return (service, ports);
                }
                std::thread::sleep(Duration::from_millis(50));
            }
            log = fs_err::read_to_string(root.join("log")).unwrap();
        }
        panic!("the server did not start:\n{log}");
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// nginx, which anyone may read from, and [`USER`] with [`PASSWORD`] may write to.
pub struct Nginx {
    service: Service,
    port: u16,
}

impl Nginx {
    pub fn start() -> Self {
        let command = |root: &Path, [port]: [u16; 1]| {
            let spools = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
            let spools = spools.map(|name| format!("{name}_temp_path spool;")).concat();
            let config = format!(
                "daemon off; master_process off; pid pid; error_log stderr;
                 events {{}}
                 http {{
                     log_format short '$request_method $uri'; access_log access.log short; {spools}
                     server {{
                         listen 127.0.0.1:{port};
                         root files;
                         location / {{
                             dav_methods PUT; create_full_put_path on; client_max_body_size 64m;
                             limit_except GET {{ auth_basic cache; auth_basic_user_file users; }}
                         }}
                     }}
                 }}"
            );
            fs_err::write(root.join("nginx.conf"), config).unwrap();
            fs_err::write(root.join("users"), format!("{USER}:{{PLAIN}}{PASSWORD}\n")).unwrap();
            fs_err::create_dir(root.join("files")).unwrap();
            // Debian puts it where an ordinary user's PATH does not look.
            let program = which::which("nginx").unwrap_or_else(|_| "/usr/sbin/nginx".into());
            duct::cmd!(program, "-e", "stderr", "-p", root, "-c", root.join("nginx.conf"))
        };
        // The pid file is written once the port is bound.
        let (service, [port]) = Service::start(command, |root, _| root.join("pid").exists());
        Self { service, port }
    }

    /// The cache's URL, with no login.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/cache", self.port)
    }

    /// The cache's URL, with the login that may write.
    pub fn writable_url(&self) -> String {
        let password = percent_encoding::utf8_percent_encode(PASSWORD, percent_encoding::NON_ALPHANUMERIC);
        self.url().replace("://", &format!("://{USER}:{password}@"))
    }

    /// Where the cache's objects lie, for a test to damage.
    pub fn objects(&self) -> PathBuf {
        self.service.directory.path().join("files/cache")
    }

    /// Each request that has been answered, as `GET /cache/...`.
    pub fn requests(&self) -> Vec<String> {
        let log = fs_err::read_to_string(self.service.directory.path().join("access.log")).unwrap();
        log.lines().map(str::to_owned).collect()
    }
}

/// SeaweedFS with one bucket, which checks signatures and admits only the keys in its `env`.
pub struct SeaweedFs {
    service: Service,
    /// The HTTP port and then the gRPC port of each of [`SeaweedFs::SERVERS`].
    ports: [u16; 8],
}

impl SeaweedFs {
    const SERVERS: [&str; 4] = ["s3", "filer", "master", "volume"];
    const ACCESS_KEY: &str = "forge-test";
    const SECRET_KEY: &str = "forge/test+secret";

    pub fn start() -> Self {
        let installed = material("seaweedfs", |directory| {
            bash(directory, "micromamba create -q -y -p \"$PWD/env\" --override-channels -c conda-forge seaweedfs");
        });
        let weed = installed.join("env/bin/weed");
        let command = |root: &Path, ports: [u16; 8]| {
            let keys = json!({"accessKey": Self::ACCESS_KEY, "secretKey": Self::SECRET_KEY});
            let user = json!({"name": USER, "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]});
            fs_err::write(root.join("s3.json"), json!({"identities": [user]}).to_string()).unwrap();
            let fixed = "-v=3 server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
                 -master.volumeSizeLimitMB=256 -volume.max=64 -volume.minFreeSpace=0 -filer.localSocket=filer.sock \
                 -s3 -s3.ip.bind=127.0.0.1 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0";
            let mut arguments: Vec<_> = fixed.split_whitespace().map(str::to_owned).collect();
            for (server, ports) in Self::SERVERS.iter().zip(ports.chunks(2)) {
                arguments.extend([format!("-{server}.port={}", ports[0]), format!("-{server}.port.grpc={}", ports[1])]);
            }
            duct::cmd(&weed, arguments).full_env([("HOME", root)])
        };
        let is_ready = |_: &Path, ports: [u16; 8]| {
            TcpStream::connect(("127.0.0.1", ports[0])).is_ok() && filer_accepts(ports[2], "/buckets/cache/ready")
        };
        let (service, ports) = Service::start(command, is_ready);
        Self { service, ports }
    }

    /// The URL of a cache in the bucket.
    pub fn url(&self, prefix: &str) -> String {
        format!("s3://cache/{prefix}")
    }

    /// The variables that lead to this server.
    pub fn env(&self) -> Vec<(String, String)> {
        let endpoint = format!("http://127.0.0.1:{}", self.ports[0]);
        let variables = [
            ("AWS_ENDPOINT_URL", &*endpoint),
            ("AWS_ACCESS_KEY_ID", Self::ACCESS_KEY),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET_KEY),
        ];
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }

    /// Each GET and single PUT of an object that has come, as `GET /cache/...`.
    pub fn requests(&self) -> Vec<String> {
        let log = fs_err::read_to_string(self.service.directory.path().join("log")).unwrap();
        let request = |line: &str| match line.split_whitespace().skip(3).collect::<Vec<_>>()[..] {
            ["GetObjectHandler", "cache", key] => Some(format!("GET /cache/{key}")),
            ["PutObjectHandler", "bucket=cache", key, _] => {
                Some(format!("PUT /cache/{}", key.strip_prefix("object=")?))
            }
            _ => None,
        };
        log.lines().filter_map(request).collect()
    }
}

impl Drop for SeaweedFs {
    /// Removes the sockets that it makes in a place of its own choosing.
    fn drop(&mut self) {
        for (server, ports) in Self::SERVERS.iter().zip(self.ports.chunks(2)) {
            fs_err::remove_file(format!("/tmp/seaweedfs-{server}-grpc-{}.sock", ports[1])).ok();
        }
    }
}

/// Writes a file through the filer. That makes the bucket, and succeeds once a volume is ready.
fn filer_accepts(port: u16, path: &str) -> bool {
    use std::io::{Read, Write};
    let exchange = || {
        let mut socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_read_timeout(Some(Duration::from_secs(30)))?;
        write!(socket, "PUT {path} HTTP/1.0\r\nContent-Length: 1\r\n\r\n.")?;
        let mut answer = String::new();
        socket.read_to_string(&mut answer).map(|_| answer)
    };
    exchange().is_ok_and(|answer| answer.starts_with("HTTP/1.0 201"))
}

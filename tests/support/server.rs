//! A scriptable HTTP/1.1 server on loopback, which stops when it is dropped.
//!
//! `tls/` holds a certificate for 127.0.0.1, `localhost` and `vendor.test`, its key, and the test
//! authority that signed it, whose own key was not kept.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// As sent, with its query. A request to a proxy has a whole URL here.
    pub target: String,
    /// By lower-case name. Repeated headers are joined by commas.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// The target without its query, percent-decoded.
    pub fn path(&self) -> String {
        let path = self.target.split('?').next().unwrap();
        percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.target.split_once('?')?.1.as_bytes());
        pairs.find(|(other, _)| other == name).map(|(_, value)| value.into_owned())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    chunked: bool,
    cut: Option<usize>,
    pause: Option<(usize, Duration)>,
    trickle: Option<(usize, Duration)>,
    tunnel: Option<SocketAddr>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, body)
    }

    pub fn status(status: u16) -> Self {
        Self::new(status, "")
    }

    pub fn redirect(location: &str) -> Self {
        Self::status(307).header("Location", location)
    }

    /// Closes the connection without a word.
    pub fn hang_up() -> Self {
        Self::status(0)
    }

    /// Answers a proxy's CONNECT by joining the client to `server`, whatever host it asked for.
    pub fn tunnel(server: &Server) -> Self {
        Self { tunnel: Some(server.address), ..Self::status(200) }
    }

    /// `bytes` as a file server gives them: with an ETag, honouring `Range` and `If-Range`.
    pub fn file(request: &Request, bytes: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let tag = format!("\"{:x}\"", hasher.finish());
        let range = request.header("range").filter(|_| request.header("if-range").is_none_or(|given| given == tag));
        let Some((first, last)) = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-')) else {
            return Self::ok(bytes).header("ETag", tag);
        };
        let (start, end) = match (first.parse::<usize>(), last.parse::<usize>()) {
            (Ok(first), last) => (first, last.map_or(bytes.len(), |last| bytes.len().min(last + 1))),
            (Err(_), suffix) => (bytes.len().saturating_sub(suffix.unwrap()), bytes.len()),
        };
        if start >= end {
            return Self::status(416);
        }
        let range = format!("bytes {start}-{}/{}", end - 1, bytes.len());
        Self::new(206, &bytes[start..end]).header("ETag", tag).header("Content-Range", range)
    }

    /// The file that the request names below `root`, or 404.
    pub fn from_directory(request: &Request, root: &Path) -> Self {
        let bytes = std::fs::read(root.join(request.path().trim_start_matches('/')));
        bytes.map_or_else(|_| Self::status(404), |bytes| Self::file(request, &bytes))
    }

    /// A `Content-Length` given here replaces the true one.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Sends the body with no stated length.
    pub fn chunked(self) -> Self {
        Self { chunked: true, ..self }
    }

    /// Closes the connection after this many bytes of a longer body.
    pub fn cut_after(self, bytes: usize) -> Self {
        Self { cut: Some(bytes).filter(|bytes| *bytes < self.body.len()), ..self }
    }

    /// Falls silent for a time after this many bytes of the body.
    pub fn pause_after(self, bytes: usize, time: Duration) -> Self {
        Self { pause: Some((bytes, time)), ..self }
    }

    /// Sends the body this many bytes at a time, with a pause after each.
    pub fn trickle(self, bytes: usize, pause: Duration) -> Self {
        Self { trickle: Some((bytes, pause)), ..self }
    }
}

struct State {
    handler: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    log: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

pub struct Server {
    address: SocketAddr,
    scheme: &'static str,
    state: Arc<State>,
    listener: Option<std::thread::JoinHandle<()>>,
}

impl Server {
    /// Answers each request with `handler`, on a thread for each connection.
    pub fn new(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start(Box::new(handler), None)
    }

    /// The same over TLS. Clients trust it with [`Server::ca_file`] in `SSL_CERT_FILE`.
    pub fn tls(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let certificate = CertificateDer::from_pem_slice(include_bytes!("tls/server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_slice(include_bytes!("tls/server-key.pem")).unwrap();
        #[expect(deprecated, reason = "ring is the provider that forge is built with")]
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Self::start(Box::new(handler), Some(builder.with_single_cert(vec![certificate], key).unwrap().into()))
    }

    pub fn ca_file() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/tls/ca.pem")
    }

    /// Serves the files below `root` as they are at each request.
    pub fn directory(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        Self::new(move |request| Response::from_directory(request, &root))
    }

    /// Serves these paths, and 404 for any other.
    pub fn files<P: AsRef<str>, B: Into<Vec<u8>>>(files: impl IntoIterator<Item = (P, B)>) -> Self {
        let rooted = |(path, bytes): (P, B)| (format!("/{}", path.as_ref().trim_start_matches('/')), bytes.into());
        let files: BTreeMap<String, Vec<u8>> = files.into_iter().map(rooted).collect();
        Self::new(move |request| {
            files.get(&request.path()).map_or_else(|| Response::status(404), |bytes| Response::file(request, bytes))
        })
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    /// The URL of `path`; `url("")` ends in a slash.
    pub fn url(&self, path: &str) -> String {
        format!("{}://{}/{}", self.scheme, self.address, path.trim_start_matches('/'))
    }

    /// How many requests have come.
    pub fn requests(&self) -> usize {
        self.state.log.lock().len()
    }

    pub fn log(&self) -> Vec<Request> {
        self.state.log.lock().clone()
    }

    fn start(handler: Box<dyn Fn(&Request) -> Response + Send + Sync>, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, scheme) = (listener.local_addr().unwrap(), if tls.is_some() { "https" } else { "http" });
        let state = Arc::new(State { handler, log: Mutex::default(), stopped: AtomicBool::new(false) });
        let shared = state.clone();
        let listener = std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.stopped.load(Ordering::SeqCst)) {
                let (state, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || {
                    socket.set_nodelay(true)?;
                    let Some(tls) = tls else { return converse(&socket, &socket, &state) };
                    let connection = rustls::ServerConnection::new(tls).unwrap();
                    converse(rustls::StreamOwned::new(connection, &socket), &socket, &state)
                });
            }
        });
        Self { address, scheme, state, listener: Some(listener) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        // A connection wakes the listener, which then sees the flag and frees the port.
        if TcpStream::connect(self.address).is_ok() {
            self.listener.take().unwrap().join().ok();
        }
    }
}

fn converse(stream: impl Read + Write, socket: &TcpStream, state: &State) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream)?;
        if state.stopped.load(Ordering::SeqCst) {
            return Ok(());
        }
        state.log.lock().push(request.clone());
        let response = (state.handler)(&request);
        if let Some(address) = response.tunnel {
            return tunnel(socket, address);
        }
        if response.status != 0 {
            write_response(stream.get_mut(), &request, &response)?;
        }
        if response.status == 0 || response.cut.is_some() || request.header("connection") == Some("close") {
            return Ok(());
        }
    }
}

fn tunnel(mut client: &TcpStream, address: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(address)?;
    client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    std::thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(std::net::Shutdown::Both)));
    io::copy(&mut server, &mut client).map(drop)
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

fn read_request(stream: &mut BufReader<impl Read + Write>) -> io::Result<Request> {
    let line = read_line(stream)?;
    let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { return Err(io::Error::other(line)) };
    let mut headers = BTreeMap::<String, String>::new();
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        let append = |before: &mut String| *before = format!("{before}, {}", value.trim());
        headers.entry(name.to_ascii_lowercase()).and_modify(append).or_insert_with(|| value.trim().to_owned());
    }
    if headers.contains_key("expect") {
        stream.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let mut body = Vec::new();
    if headers.contains_key("transfer-encoding") {
        loop {
            let size = u64::from_str_radix(&read_line(stream)?, 16).map_err(io::Error::other)?;
            stream.take(size).read_to_end(&mut body)?;
            read_line(stream)?;
            if size == 0 {
                break;
            }
        }
    } else if let Some(length) = headers.get("content-length") {
        body.resize(length.parse().map_err(io::Error::other)?, 0);
        stream.read_exact(&mut body)?;
    }
    Ok(Request { method: method.to_owned(), target: target.to_owned(), headers, body })
}

fn write_response(stream: &mut impl Write, request: &Request, response: &Response) -> io::Result<()> {
    let mut head = format!("HTTP/1.1 {} Mock\r\n", response.status);
    head.extend(response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    if response.chunked {
        head += "Transfer-Encoding: chunked\r\n";
    } else if !response.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-length")) {
        head += &format!("Content-Length: {}\r\n", response.body.len());
    }
    stream.write_all((head + "\r\n").as_bytes())?;
    if request.method == "HEAD" {
        return stream.flush();
    }
    let body = &response.body[..response.cut.unwrap_or(response.body.len())];
    let (before, time) = response.pause.unwrap_or_default();
    let (first, rest) = body.split_at(before.min(body.len()));
    let (step, rest_time) = response.trickle.unwrap_or((usize::MAX, Duration::ZERO));
    for (part, pause) in [(first, time)].into_iter().chain(rest.chunks(step).map(|part| (part, rest_time))) {
        if response.chunked && !part.is_empty() {
            stream.write_all(&[format!("{:x}\r\n", part.len()).as_bytes(), part, b"\r\n"].concat())?;
        } else {
            stream.write_all(part)?;
        }
        stream.flush()?;
        std::thread::sleep(pause);
    }
    if response.chunked && response.cut.is_none() {
        stream.write_all(b"0\r\n\r\n")?;
    }
    stream.flush()
}

//! Registries on loopback: Debian's real `docker-registry`, and a scripted one that issues tokens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::material::{bash, material};
use super::server::{Request, Response, Server};

pub const USER: &str = "alice";
pub const PASSWORD: &str = "open:sesame";

/// A real `docker-registry`, which stops when it is dropped.
pub struct Registry {
    process: duct::Handle,
    directory: tempfile::TempDir,
    host: String,
}

impl Registry {
    /// Plain HTTP, open to all.
    pub fn plain() -> Self {
        Self::start(tempfile::tempdir().unwrap(), json!({}), json!(null))
    }

    /// TLS by [`Server::ca_file`]'s authority, for [`USER`] with [`PASSWORD`] only.
    pub fn secure() -> Self {
        let directory = tempfile::tempdir().unwrap();
        bash(directory.path(), &format!("htpasswd -Bbc -C 4 htpasswd {USER} {PASSWORD}"));
        let auth = json!({"htpasswd": {"realm": "test", "path": directory.path().join("htpasswd")}});
        let beside = |name| Server::ca_file().with_file_name(name);
        Self::start(directory, json!({"certificate": beside("server.pem"), "key": beside("server-key.pem")}), auth)
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Each request that has been answered, as `GET /v2/...`.
    pub fn requests(&self) -> Vec<String> {
        let log = fs_err::read_to_string(self.directory.path().join("access.log")).unwrap();
        log.lines().filter_map(|line| Some(line.split('"').nth(1)?.rsplit_once(' ')?.0.to_owned())).collect()
    }

    /// Where the registry keeps a blob, for a test to damage.
    pub fn blob_path(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.directory.path().join(format!("data/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    /// Copies `tag` of an OCI layout to `name` (`repository:tag`), and gives the whole reference.
    pub fn push(&self, layout: &Path, tag: &str, name: &str) -> String {
        let reference = format!("{}/{name}", self.host);
        let flags = format!("--preserve-digests --dest-tls-verify=false --dest-creds {USER}:{PASSWORD}");
        bash(layout, &format!("skopeo --insecure-policy copy -q {flags} oci:.:{tag} docker://{reference}"));
        reference
    }

    fn start(directory: tempfile::TempDir, tls: Value, auth: Value) -> Self {
        let path = |name| directory.path().join(name);
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": path("data")}, "delete": {"enabled": true}},
            "http": {"addr": "127.0.0.1:0", "secret": "test", "tls": tls},
        });
        if !auth.is_null() {
            config["auth"] = auth;
        }
        fs_err::write(path("config.yml"), config.to_string()).unwrap();
        let command = duct::cmd!("docker-registry", "serve", path("config.yml")).stdin_null();
        let process = command.stdout_path(path("access.log")).stderr_path(path("log")).unchecked().start().unwrap();
        let mut registry = Self { process, directory, host: String::new() };
        let started = Instant::now();
        loop {
            let log = fs_err::read_to_string(registry.directory.path().join("log")).unwrap();
            if let Some((host, _)) = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(['"', ','])) {
                registry.host = host.to_owned();
                return registry;
            }
            assert!(registry.process.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 60, "{log}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// A directory with the OCI layouts `gzip` and `zstd`, each holding the tag `full`: three layers
/// of real Debian packages, with deletions, hard links and replaced entries. `gzip` also has `base`,
/// the first layer alone. `rootfs` is what umoci unpacks `full` to.
pub fn debian_image() -> PathBuf {
    material("debian-image-2", |directory| {
        let script = r#"
            mkdir debs && (cd debs && apt-get download -q libc6 bash coreutils gzip perl-base libtinfo6 zlib1g)
            add() { for name; do dpkg-deb -x debs/"$name"_*.deb bundle/rootfs; done; }
            layer() { umoci repack --refresh-bundle --image "gzip:$1" bundle; }
            umoci init --layout gzip && umoci new --image gzip:base
            umoci unpack --rootless --image gzip:base bundle
            add libc6 libtinfo6 bash coreutils && layer base
            add gzip perl-base && rm -r bundle/rootfs/usr/share/locale bundle/rootfs/usr/bin/tac && layer full
            add zlib1g
            (cd bundle/rootfs
             # umoci deletes the old directory's names through the new link, so its target has none of them.
             rm -r usr/share/doc/bash && ln -s ../man usr/share/doc/bash
             rm usr/bin/tee && mkdir usr/bin/tee && echo x > usr/bin/tee/x
             ln usr/bin/env usr/bin/env-too && chmod -x usr/bin/yes)
            layer full
            umoci config --image gzip:full --config.env PATH=/usr/bin:/bin --config.env 'RULE=a=b'
            umoci unpack --rootless --image gzip:full unpacked && mv unpacked/rootfs rootfs
            skopeo --insecure-policy copy -q --dest-compress-format zstd --dest-compress oci:gzip:full oci:zstd:full
            rm -rf bundle unpacked debs && chmod -R a+rX .
        "#;
        bash(directory, script);
    })
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes)))
}

/// The blobs and manifests of a scripted registry, which every repository of it shares.
#[derive(Clone, Default)]
pub struct Contents(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Contents {
    /// Files `bytes` under a digest or a tag, whatever their own digest is.
    pub fn set(&self, name: &str, bytes: &[u8]) {
        self.0.lock().insert(name.to_owned(), bytes.to_vec());
    }

    /// Adds a blob or a manifest, and gives its descriptor.
    pub fn add(&self, media_type: &str, bytes: &[u8]) -> Value {
        self.set(&sha256(bytes), bytes);
        json!({"mediaType": media_type, "digest": sha256(bytes), "size": bytes.len()})
    }

    /// Adds an image for `platform` (`linux/amd64`), and gives the descriptor that an index would.
    pub fn image(&self, tag: &str, platform: &str, layers: &[&[u8]]) -> Value {
        let (os, architecture) = platform.split_once('/').unwrap();
        let config = json!({"os": os, "architecture": architecture, "config": {"Env": [format!("TAG={tag}")]}});
        let config = self.add("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes());
        let layers: Vec<_> = layers.iter().map(|it| self.add("application/vnd.oci.image.layer.v1.tar", it)).collect();
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string();
        self.set(tag, manifest.as_bytes());
        let mut descriptor = self.add("application/vnd.oci.image.manifest.v1+json", manifest.as_bytes());
        descriptor["platform"] = json!({"os": os, "architecture": architecture});
        descriptor
    }

    pub fn index(&self, tag: &str, manifests: &[Value]) {
        self.set(tag, json!({"schemaVersion": 2, "manifests": manifests}).to_string().as_bytes());
    }

    /// Answers a pull, a push or a deletion, with no authentication. It lists two tags to a page.
    pub fn answer(&self, request: &Request) -> Response {
        let path = request.path();
        let name = path.rsplit('/').next().unwrap();
        match request.method.as_str() {
            "POST" => Response::status(202).header("Location", "1?state=2"),
            "PUT" => {
                self.set(&request.query("digest").unwrap_or_else(|| name.to_owned()), &request.body);
                Response::status(201)
            }
            "DELETE" => {
                self.0.lock().retain(|_, bytes| sha256(bytes) != name);
                Response::status(202)
            }
            _ if path.ends_with("/tags/list") => {
                let (all, last) = (self.0.lock(), request.query("last").unwrap_or_default());
                let tags: Vec<_> = all.keys().filter(|name| !name.contains(':') && **name > last).take(2).collect();
                let page = Response::ok(json!({"tags": tags}).to_string());
                tags.get(1)
                    .iter()
                    .fold(page, |page, last| page.header("Link", format!("<{path}?last={last}>; rel=\"next\"")))
            }
            _ => self.0.lock().get(name).map_or_else(|| Response::status(404), |bytes| Response::file(request, bytes)),
        }
    }

    pub fn serve(&self) -> Server {
        let contents = self.clone();
        Server::new(move |request| contents.answer(request))
    }
}

/// Puts `handler` behind bearer tokens from `/token`, each of which is good for `uses` requests.
pub fn with_tokens(uses: usize, handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    let left = Mutex::new(Vec::new());
    Server::new(move |request| {
        let mut left = left.lock();
        if request.path() == "/token" {
            left.push(uses);
            return Response::ok(json!({"token": (left.len() - 1).to_string()}).to_string());
        }
        let token = request.header("authorization").and_then(|it| it.strip_prefix("Bearer ")?.parse::<usize>().ok());
        if let Some(token) = token.filter(|token| left[*token] > 0) {
            left[token] -= 1;
            return handler(request);
        }
        let realm = format!("http://{}/token?a=b,c", request.header("host").unwrap());
        Response::status(401).header("WWW-Authenticate", format!("Bearer realm=\"{realm}\",service=\"mock\""))
    })
}

/// The smallest layer that can run a script: this machine's `bash` and `sh`, with their libraries.
pub fn shell_layer() -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let files = "/bin/bash /bin/sh $(ldd /bin/bash /bin/sh | grep -oE '\\s/\\S+' | sort -u)";
    bash(directory.path(), &format!("tar -ch --hard-dereference -f layer {files}"));
    fs_err::read(directory.path().join("layer")).unwrap()
}

//! Git repositories, served on loopback by the real `git http-backend` and by a real `sshd`.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::material::bash;
use super::server::{Request, Response, Server};

/// A directory of repositories.
pub struct Repositories(tempfile::TempDir);

impl Default for Repositories {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Repositories {
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Runs a script in the repository `name`, made if need be, with none of the user's settings.
    /// Gives its output, trimmed.
    pub fn run(&self, name: &str, script: &str) -> String {
        let setup = "unset ${!GIT_@}; export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 \
                     GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.invalid";
        let enter = format!("[ -d '{name}' ] || git init -q -b main '{name}'; cd '{name}'");
        bash(self.root(), &format!("{setup}\n{enter}\n{script}")).trim().to_owned()
    }

    /// Runs a script, commits all that it changed, and gives the commit.
    pub fn commit(&self, name: &str, script: &str) -> String {
        self.run(name, &format!("{script}\ngit add -A; git commit -q --allow-empty -m change; git rev-parse HEAD"))
    }

    /// Adds a submodule to `name`'s next commit.
    pub fn link(&self, name: &str, path: &str, url: &str, commit: &str) {
        let describe = format!("git config -f .gitmodules 'submodule.{path}");
        let add = format!("mkdir -p '{path}'; git update-index --add --cacheinfo '160000,{commit},{path}'");
        self.run(name, &format!("{describe}.path' '{path}'; {describe}.url' '{url}'; {add}"));
    }

    /// Writes an LFS pointer at `path` and files its object, as git-lfs would. Gives the object's path.
    pub fn point(&self, name: &str, path: &str, contents: &str) -> PathBuf {
        let oid = hex::encode(ring::digest::digest(&ring::digest::SHA256, contents.as_bytes()));
        let pointer =
            format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {}\n", contents.len());
        self.run(name, &format!("mkdir -p \"$(dirname '{path}')\"; printf %s '{pointer}' > '{path}'"));
        let object = object_path(&self.root().join(name), &oid);
        fs_err::create_dir_all(object.parent().unwrap()).unwrap();
        fs_err::write(&object, contents).unwrap();
        object
    }

    /// Answers git's smart protocol and LFS's batch API, for [`Server::new`] or [`Server::tls`].
    pub fn handler(&self, scheme: &'static str) -> impl Fn(&Request) -> Response + Send + Sync + 'static + use<> {
        let root = self.root().to_owned();
        move |request| match request.path().split_once(".git/info/lfs/") {
            Some((name, rest)) => lfs(request, &root.join(&name[1..]), rest, scheme),
            None => http_backend(request, &root),
        }
    }

    pub fn serve(&self) -> Server {
        Server::new(self.handler("http"))
    }
}

fn object_path(repository: &Path, oid: &str) -> PathBuf {
    repository.join(format!(".git/lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]))
}

fn lfs(request: &Request, repository: &Path, rest: &str, scheme: &str) -> Response {
    if rest != "objects/batch" {
        return Response::file(request, &fs_err::read(object_path(repository, rest)).unwrap());
    }
    let base = format!("{scheme}://{}{}", request.header("host").unwrap(), request.path().replace(rest, ""));
    let offer = |object: &Value| match object["oid"].as_str().unwrap() {
        oid if object_path(repository, oid).exists() => {
            json!({"oid": oid, "actions": {"download": {"href": format!("{base}{oid}")}}})
        }
        oid => json!({"oid": oid, "error": {"code": 404, "message": "Object does not exist"}}),
    };
    let asked: Value = serde_json::from_slice(&request.body).unwrap();
    let offers: Vec<_> = asked["objects"].as_array().unwrap().iter().map(offer).collect();
    Response::ok(json!({"objects": offers}).to_string())
}

fn http_backend(request: &Request, root: &Path) -> Response {
    let variables = [
        ("PATH", &*std::env::var("PATH").unwrap()),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_PROJECT_ROOT", root.to_str().unwrap()),
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", &request.path()),
        ("QUERY_STRING", request.target.split_once('?').map_or("", |(_, query)| query)),
        ("CONTENT_TYPE", request.header("content-type").unwrap_or_default()),
    ];
    let command = duct::cmd!("git", "http-backend").full_env(variables).stdin_bytes(request.body.clone());
    let output = command.stdout_capture().stderr_null().unchecked().run().unwrap().stdout;
    let end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let mut response = Response::ok(&output[end + 4..]);
    for (name, value) in str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": ")) {
        match name {
            "Status" => response.status = value[..3].parse().unwrap(),
            _ => response = response.header(name, value),
        }
    }
    response
}

/// A real `sshd` that lets this user in with one key, and stops when it is dropped.
pub struct Sshd {
    process: duct::Handle,
    directory: tempfile::TempDir,
    pub port: u16,
}

impl Sshd {
    pub fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let script = format!(
            r#"
            for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
            echo "[127.0.0.1]:{port} $(cat host.pub)" > known_hosts
            mkdir bin
            # As root, sshd wants the directory that its service would have made.
            [ "$(id -u)" != 0 ] || mkdir -p /run/sshd
            printf '%s\n' 'ListenAddress 127.0.0.1:{port}' "HostKey $PWD/host" "AuthorizedKeysFile $PWD/user.pub" \
                'StrictModes no' 'PidFile none' 'PasswordAuthentication no' 'KbdInteractiveAuthentication no' \
                "ForceCommand PATH=$PWD/bin:/usr/bin:/bin; eval \"\$SSH_ORIGINAL_COMMAND\"" > sshd_config
            printf '%s\n' 'Port {port}' "IdentityFile $PWD/user" "UserKnownHostsFile $PWD/known_hosts" \
                'IdentitiesOnly yes' 'BatchMode yes' > ssh_config
            "#
        );
        bash(directory.path(), &script);
        let log = directory.path().join("log");
        let command = duct::cmd!("/usr/sbin/sshd", "-D", "-e", "-f", directory.path().join("sshd_config"));
        let process = command.stdin_null().stderr_path(&log).unchecked().start().unwrap();
        let (sshd, started) = (Self { process, directory, port }, Instant::now());
        loop {
            let said = fs_err::read_to_string(&log).unwrap();
            if said.contains("Server listening") {
                return sshd;
            }
            assert!(sshd.process.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 60, "{said}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The value of `GIT_SSH_COMMAND` with which 127.0.0.1 is this server.
    pub fn ssh_command(&self) -> String {
        format!("ssh -F '{}'", self.client_config().display())
    }

    /// The same, for `ssh -F`.
    pub fn client_config(&self) -> PathBuf {
        self.directory.path().join("ssh_config")
    }

    /// Gives the server a `git-lfs-authenticate` that prints `answer`.
    pub fn grant_lfs(&self, answer: &Value) {
        let program = "bin/git-lfs-authenticate";
        bash(
            self.directory.path(),
            &format!("cat > {program} <<'END'\n#!/bin/sh\necho '{answer}'\nEND\nchmod +x {program}"),
        );
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

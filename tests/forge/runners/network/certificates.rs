//! Certificates that openssl makes, on openssl's own server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::*;
use crate::support::archives::tar;
use crate::support::material::bash;
use crate::world::Ran;

/// `authority NAME KEY [FLAG...]` makes a self-signed NAME.pem, and `issue AUTHORITY KEY [FLAG...]`
/// the server's. A KEY is a curve or `rsa`.
const FUNCTIONS: &str = r#"
    key() { if [ "$1" = rsa ]; then echo -newkey rsa:2048; else echo -newkey ec -pkeyopt ec_paramgen_curve:"$1"; fi; }
    san="subjectAltName=IP:127.0.0.1"
    authority() { openssl req -x509 -nodes $(key $2) -subj "/CN=${CN:-$1}" -keyout $1.key -out $1.pem "${@:3}"; }
    request() { openssl req -new -nodes $(key $1) -subj /CN=server -keyout server.key -out server.csr "${@:2}"; }
    issue() {
        request $2 -addext $san
        openssl x509 -req -in server.csr -CA $1.pem -CAkey $1.key -copy_extensions copy -out server.pem "${@:3}"
    }
    dated() {
        request P-256 -addext $san -addext basicConstraints=critical,CA:TRUE
        printf '[ca]\ndefault_ca=d\n[d]\ndatabase=db\nnew_certs_dir=.\nrand_serial=yes\ndefault_md=sha256\n' >ca.cnf
        printf 'copy_extensions=copy\npolicy=p\n[p]\ncommonName=supplied\n' >>ca.cnf; : >db
        openssl ca -batch -config ca.cnf -selfsign -keyfile server.key -in server.csr -notext -out server.pem \
            -startdate $1 -enddate $2
    }
    exec 2>log
"#;

/// A server of one archive, with the `server.pem` that a script made.
struct Site {
    process: Child,
    directory: tempfile::TempDir,
    url: String,
}

impl Site {
    fn new(script: &str, flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        bash(directory.path(), &format!("{FUNCTIONS}\n{script}"));
        fs_err::write(directory.path().join("a.tar"), tar(&["file = 1"])).unwrap();
        let mut command = Command::new("openssl");
        command.args("s_server -WWW -accept 127.0.0.1:0 -cert server.pem -key server.key".split(' ')).args(flags);
        let mut process = command.current_dir(&directory).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(format!("https://{}/a.tar", line.strip_prefix("ACCEPT ")?))).unwrap();
        Self { process, directory, url }
    }

    fn client(&self) -> World {
        let mut world = downloader(&self.url);
        world.set("no_proxy", "*").unset("SSL_CERT_FILE").unset("SSL_CERT_DIR");
        world
    }

    fn fetch_trusting(&self, file: &str) -> Ran {
        self.client().set("SSL_CERT_FILE", self.directory.path().join(file)).forge("lock")
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[test]
#[ignore = "needs openssl; run scripts/test"]
fn a_self_signed_certificate_marked_as_an_authority_is_accepted_where_it_is_trusted() {
    for (key, version) in [("rsa", "-tls1_2"), ("P-256", "-tls1_3"), ("P-521", "-tls1_3")] {
        let script =
            format!("authority server {key} -addext $san; mkdir system; cp server.pem system; openssl rehash system");
        let site = Site::new(&script, &[version]);
        site.fetch_trusting("server.pem").success();
        site.client().set("SSL_CERT_DIR", site.directory.path().join("system")).forge("lock").success();
        site.client().forge("lock").failure().says("(CA:TRUE)").says("set SSL_CERT_FILE");
    }
}

#[test]
#[ignore = "needs openssl; run scripts/test"]
fn authorities_with_p_521_or_sha_512_are_accepted_and_their_signatures_are_checked() {
    for (curve, hash) in [("P-521", 256), ("P-521", 384), ("P-521", 512), ("P-384", 512), ("P-256", 512)] {
        let script = format!("authority ca {curve}; CN=ca authority namesake {curve}; issue ca P-256 -sha{hash}");
        let site = Site::new(&script, &[]);
        site.fetch_trusting("ca.pem").success();
        site.fetch_trusting("namesake.pem").failure().says("its signature is not that of the trusted authority");
    }
}

#[test]
#[ignore = "needs openssl; run scripts/test"]
fn a_refusal_names_its_cause_and_never_advises_a_variable_that_is_set() {
    for (script, trusted, cause) in [
        ("dated 20200101000000Z 20210101000000Z", "server.pem", "it expired at 2021-01-01T00:00:00Z"),
        ("dated 21000101000000Z 21010101000000Z", "server.pem", "it is not valid before 2100-01-01T00:00:00Z"),
        ("authority server P-256 -addext subjectAltName=DNS:other.test", "server.pem", "only valid for"),
        ("CN=127.0.0.1 authority server P-256", "server.pem", "the common name does not count"),
        ("authority server P-256 -addext $san; CN=server authority twin P-256 -addext $san", "twin.pem", "(CA:TRUE)"),
        ("authority ca P-256; authority other P-256; issue ca P-256", "other.pem", "no trusted authority signed it"),
        ("authority ca secp256k1; issue ca P-256", "ca.pem", "a key or a hash that forge does not accept"),
    ] {
        let ran = Site::new(script, &[]).fetch_trusting(trusted).failure().says(cause);
        assert!(!ran.stderr.contains("SSL_CERT_FILE"), "{}", ran.stderr);
    }
}

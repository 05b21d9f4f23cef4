//! Azurite, Microsoft's emulator of Azure Blob Storage, on loopback and over TLS. It checks the
//! signature and the permissions of a SAS, and the audience and the times of a bearer token.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;

use super::material::{bash, material};
use super::server::Server;
use super::services::Service;

const ACCOUNT: &str = "acme";

pub struct Azurite {
    _service: Service,
    port: u16,
}

impl Azurite {
    /// The account's, in base64.
    pub fn key() -> String {
        BASE64_STANDARD.encode("the key of the tests' account")
    }

    pub fn start() -> Self {
        let installed = material("azurite", |directory| {
            let install = r#"micromamba create -q -y -p "$PWD/env" --override-channels -c conda-forge nodejs=22
                PATH=$PWD/env/bin:$PATH npm install --no-audit --no-fund --ignore-scripts --prefix . azurite@3.35.0"#;
            bash(directory, install);
        });
        let command = |_: &Path, [port]: [u16; 1]| {
            let (program, tls) = (installed.join("node_modules/.bin/azurite-blob"), Server::ca_file());
            let [certificate, key] = ["server.pem", "server-key.pem"].map(|name| tls.with_file_name(name));
            let mut arguments = vec![program, "--cert".into(), certificate, "--key".into(), key];
            let fixed = format!(
                "--disableTelemetry --blobHost 127.0.0.1 --blobPort {port} --oauth basic --inMemoryPersistence"
            );
            arguments.extend(fixed.split(' ').map(Into::into));
            let accounts = format!("{ACCOUNT}:{}", Self::key());
            duct::cmd(installed.join("env/bin/node"), arguments).full_env([("AZURITE_ACCOUNTS", accounts)])
        };
        let is_ready =
            |root: &Path, _| fs_err::read_to_string(root.join("log")).unwrap().contains("successfully listens");
        let (service, [port]) = Service::start(command, is_ready);
        Self { _service: service, port }
    }

    /// The URL of a container, whether it exists or not.
    pub fn url(&self, name: &str) -> String {
        format!("https://127.0.0.1:{}/{ACCOUNT}/{name}", self.port)
    }

    /// Makes a private container, and gives its URL.
    pub fn container(&self, name: &str) -> String {
        self.make(name, "")
    }

    /// The same for one whose blobs anybody may read.
    pub fn public_container(&self, name: &str) -> String {
        self.make(name, "-H 'x-ms-blob-public-access: blob'")
    }

    fn make(&self, name: &str, options: &str) -> String {
        let (url, sas, authority) = (self.url(name), self.sas("cw"), Server::ca_file());
        let put = format!("curl -fsS --noproxy '*' --cacert '{}' -X PUT {options}", authority.display());
        bash(Path::new("."), &format!("{put} '{url}?restype=container&{sas}'"));
        url
    }

    pub fn sas(&self, permissions: &str) -> String {
        self.sas_until(permissions, "2999-01-01T00:00:00Z")
    }

    /// An account's SAS as Azure's portal writes it, with a bare comma.
    pub fn sas_until(&self, permissions: &str, end: &str) -> String {
        let text = format!("{ACCOUNT}\n{permissions}\nb\nco\n\n{end}\n\nhttps,http\n2022-11-02\n\n");
        let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(Self::key()).unwrap());
        let signature = BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()));
        let signature = percent_encoding::utf8_percent_encode(&signature, percent_encoding::NON_ALPHANUMERIC);
        format!("sv=2022-11-02&ss=b&srt=co&sp={permissions}&se={end}&spr=https,http&sig={signature}")
    }
}

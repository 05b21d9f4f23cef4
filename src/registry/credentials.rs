//! What `docker login` saved: Docker's `config.json` and its credential helpers.
//! No error quotes the file or a helper's successful output, either of which holds secrets.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::Deserialize;

use super::RegistryError;
use super::reference::{DOCKER_HUB, canonical_host};
use crate::environment::Environment;

/// The name under which Docker files Docker Hub's login.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

#[derive(Clone, PartialEq, Eq)]
pub enum Credentials {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth 2 refresh token, as Azure's registries issue.
    IdentityToken(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Login>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

impl Credentials {
    /// The login for `host[:port]`: from its own helper or the default one, and failing that from the file.
    pub(super) fn saved_for(host: &str, environment: &Environment) -> Result<Option<Self>, RegistryError> {
        let directory = environment.path("DOCKER_CONFIG").or_else(|| Some(environment.home()?.join(".docker")));
        let Some(path) = directory.map(|directory| directory.join("config.json")) else { return Ok(None) };
        let config = read_config(&path)?;
        let host = canonical_host(host);
        let helper = entry_for(&config.cred_helpers, &host).or(config.creds_store.as_ref());
        let kept = helper.filter(|name| !name.is_empty()).map_or(Ok(None), |name| ask_helper(name, &host, environment));
        if let Ok(Some(_)) = kept {
            return kept;
        }
        match entry_for(&config.auths, &host) {
            Some(login) if !login.identitytoken.is_empty() => {
                Ok(Some(Self::IdentityToken(login.identitytoken.clone())))
            }
            Some(login) if !login.auth.is_empty() => {
                decode(&login.auth).map(Some).ok_or_else(|| RegistryError::DockerConfig {
                    path,
                    why: format!("the `auth` of {host} is not USER:PASSWORD in base64"),
                })
            }
            Some(login) if !login.username.is_empty() => {
                Ok(Some(Self::Password { user: login.username.clone(), password: login.password.clone() }))
            }
            _ => kept,
        }
    }
}

fn read_config(path: &Path) -> Result<Config, RegistryError> {
    let refuse = |why| RegistryError::DockerConfig { path: path.to_owned(), why };
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        result => result.map_err(|error| refuse(error.to_string()))?,
    };
    match encoding_rs::UTF_8.decode(&bytes).0.trim() {
        "" => Ok(Config::default()),
        text => serde_json::from_str(text).map_err(|error| refuse(format!("line {} is malformed", error.line()))),
    }
}

/// Keys are hosts, or URLs of which only the host counts.
fn entry_for<'a, T>(entries: &'a Option<BTreeMap<String, T>>, host: &str) -> Option<&'a T> {
    let names_host = |key: &str| {
        let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
        canonical_host(rest.split_once('/').map_or(rest, |(host, _)| host)) == host
    };
    let entries = entries.as_ref()?;
    entries.get(host).or_else(|| entries.iter().find(|(key, _)| names_host(key)).map(|(_, entry)| entry))
}

fn decode(auth: &str) -> Option<Credentials> {
    let text = String::from_utf8(STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?).ok()?;
    let (user, password) = text.trim_end_matches(['\r', '\n']).split_once(':')?;
    Some(Credentials::Password { user: user.to_owned(), password: password.to_owned() })
}

fn ask_helper(name: &str, host: &str, environment: &Environment) -> Result<Option<Credentials>, RegistryError> {
    let helper = format!("docker-credential-{name}");
    let refuse = |why: String| RegistryError::Helper { helper: helper.clone(), host: host.to_owned(), why };
    let program = environment.which(&helper).ok_or_else(|| refuse("it is not on PATH".into()))?;
    let server = if host == DOCKER_HUB { DOCKER_HUB_KEY } else { host };
    let command = duct::cmd!(program, "get").full_env(environment.iter()).stdin_bytes(server);
    let output = command.stdout_capture().stderr_capture().unchecked().run().map_err(|it| refuse(it.to_string()))?;
    if !output.status.success() {
        // The protocol has a helper say what went wrong on its standard output.
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return match said.trim().lines().next().unwrap_or_default() {
            line if line.contains("credentials not found") => Ok(None),
            line => Err(refuse(format!("{} ({})", line.chars().take(300).collect::<String>(), output.status))),
        };
    }
    let answer: HelperAnswer =
        serde_json::from_slice(&output.stdout).map_err(|_| refuse("its answer is malformed".into()))?;
    Ok(match answer.username.as_str() {
        _ if answer.secret.is_empty() => None,
        "<token>" => Some(Credentials::IdentityToken(answer.secret)),
        _ => Some(Credentials::Password { user: answer.username, password: answer.secret }),
    })
}

//! Where a pinned deb is asked for: its repository, then the snapshots that may still have it.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Once, OnceLock};

use parking_lot::Mutex;

use super::keyring::Keyring;
use super::snapshot::{Distribution, Query};
use super::sources::with_architecture;
use super::transport::Transport;
use super::{AptError, AptPin, DebPin, Repository};
use crate::net::NetError;
use crate::report::{Message, message};
use crate::source::{Fetcher, Pinned};

/// `off` keeps forge from the distributions' services.
const SWITCH: &str = "FORGE_SNAPSHOTS";

/// Takes in the bytes from a URL, and fails unless they are the pinned ones.
type Receive<'a, T> = &'a dyn Fn(String, Box<dyn Read + Send>) -> Result<T, AptError>;

pub(super) struct Servers<'a> {
    fetcher: &'a Fetcher<'a>,
    repository: Option<&'a Repository>,
    pin: &'a AptPin,
    /// Found on first use: with every deb in the store or a cache, the machine needs no apt.
    transport: OnceLock<Transport>,
    signer: OnceLock<Option<Distribution>>,
    /// By host. Each deb would wait out the same retries.
    outages: Mutex<BTreeMap<String, Message>>,
    warning: Once,
}

impl<'a> Servers<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, repository: Option<&'a Repository>, pin: &'a AptPin) -> Self {
        let (transport, signer) = (OnceLock::new(), OnceLock::new());
        Self { fetcher, repository, pin, transport, signer, outages: Mutex::default(), warning: Once::new() }
    }

    /// What `receive` makes of the first copy that it accepts.
    pub fn get<T>(&self, deb: &DebPin, receive: Receive<'_, T>) -> Result<T, AptError> {
        let own = deb.url.as_deref().map(Transport::direct);
        let origin = own.as_ref().map_or_else(|| self.recipes_transport(deb), Ok)?;
        let first = match self.ask(origin, || self.take(origin, &deb.file, receive))? {
            Ok(Some(received)) => return Ok(received),
            Ok(None) => message!("{} {} is no longer at {}", deb.name, deb.version, origin.show(&deb.file))
                .hint("run `forge update` to pin the version that the repository has now"),
            Err(failure) => failure,
        };
        let (queries, mut hints) = self.snapshots(deb)?;
        let mut tried = Vec::new();
        for query in queries {
            let (server, path) = query.request(deb);
            let take_any = || self.take_any(&server, &query.paths(self.fetcher, deb, self.architecture())?, receive);
            match self.ask(&server, take_any)? {
                Ok(Some(received)) => {
                    self.warning.call_once(|| self.warn(&server, &first));
                    return Ok(received);
                }
                Ok(None) => tried.push(format!("{}: not there", server.show(&path))),
                Err(failure) => {
                    tried.push(failure.text().replace('\n', "\n  "));
                    hints = vec!["try the snapshot again later, or name another under [mirrors] in forge.toml".into()];
                }
            }
        }
        tried.dedup();
        let tried: String = tried.iter().map(|line| format!("\n  {line}")).collect();
        let heading = if tried.is_empty() { "" } else { "\nand no snapshot gave it:" };
        let message = message!("{}{heading}{tried}", first.text()).with_hints(first.hints()).with_hints(hints);
        Err(AptError::Unavailable(message))
    }

    fn recipes_transport(&self, deb: &DebPin) -> Result<&Transport, AptError> {
        if let Some(transport) = self.transport.get() {
            return Ok(transport);
        }
        let repository = self.repository.ok_or_else(|| AptError::BadPin(deb.name.clone()))?;
        let found = Transport::to(self.fetcher, repository, self.architecture())?;
        Ok(self.transport.get_or_init(|| found))
    }

    /// The outer error is one that no other server can mend.
    fn ask<T>(
        &self,
        server: &Transport,
        request: impl FnOnce() -> Result<T, AptError>,
    ) -> Result<Result<T, Message>, AptError> {
        let host = server.host();
        if let Some(outage) = self.outages.lock().get(&host) {
            return Ok(Err(outage.clone()));
        }
        let error = match request() {
            Ok(answer) => return Ok(Ok(answer)),
            Err(error) => error,
        };
        let failure = Message::of(&error);
        match error {
            AptError::Net(NetError::Unreachable { .. } | NetError::TooSlow { .. }) => {
                drop(self.outages.lock().insert(host, failure.clone()))
            }
            AptError::Net(NetError::Status { status, .. }) if status.is_server_error() || status == 429 => {
                self.outages.lock().insert(host, failure.clone());
            }
            // The question is then whether this very address gives other files.
            changed @ AptError::ChangedDeb { .. } if self.fetcher.is_anew => return Err(changed),
            AptError::Net(_) | AptError::Apt { .. } | AptError::ChangedDeb { .. } | AptError::Malformed { .. } => {}
            other => return Err(other),
        }
        Ok(Err(failure))
    }

    fn take<T>(&self, server: &Transport, path: &str, receive: Receive<'_, T>) -> Result<Option<T>, AptError> {
        server.open(self.fetcher, path)?.map(|input| receive(server.show(path), input)).transpose()
    }

    /// Two archives may have built one version, each to other bytes.
    fn take_any<T>(
        &self,
        server: &Transport,
        paths: &[String],
        receive: Receive<'_, T>,
    ) -> Result<Option<T>, AptError> {
        let mut outcome = Ok(None);
        for path in paths {
            outcome = self.take(server, path, receive);
            if !matches!(outcome, Ok(None) | Err(AptError::ChangedDeb { .. })) {
                break;
            }
        }
        outcome
    }

    /// What to ask, in order, and what would give more to ask.
    fn snapshots(&self, deb: &DebPin) -> Result<(Vec<Query>, Vec<String>), AptError> {
        let is_recipes = deb.url.is_none();
        let (distribution, date) = self.archive_of(deb);
        let named = self.repository.and_then(|it| it.snapshot.as_deref());
        // What an image has from a private source is none of this snapshot's business.
        let named = named.filter(|_| is_recipes || distribution.is_some());
        let named = named.map(|url| Query::dated(&with_architecture(url, self.architecture()), date));
        let (services, hint) = match distribution {
            _ if is_recipes && named.is_some() => (Vec::new(), None),
            None if is_recipes => (Vec::new(), Some("give the repository a `snapshot` URL that has the pinned file")),
            None => (Vec::new(), Some("[mirrors] in forge.toml can name a server that has the pinned file")),
            Some(distribution) if self.uses_services()? => (distribution.queries(deb, date), None),
            Some(_) => (Vec::new(), Some("unset FORGE_SNAPSHOTS to ask the distribution's snapshot service")),
        };
        Ok((named.into_iter().flatten().chain(services).collect(), hint.into_iter().map(str::to_owned).collect()))
    }

    /// Whose archive the deb is from, if a distribution's, and a date on which its repository had it.
    fn archive_of(&self, deb: &DebPin) -> (Option<Distribution>, Option<&str>) {
        let (pin, date) = (self.pin, self.pin.date.as_deref());
        let Some(url) = deb.url.as_ref().or(pin.url.as_ref()) else {
            return (pin.distribution.as_deref().and_then(Distribution::of_origin), date);
        };
        if let Some(archive) = pin.archives.iter().find(|archive| archive.url == *url) {
            return (Some(archive.distribution), archive.date.as_deref());
        }
        // The first release noted no archives.
        let by_key = || if deb.url.is_none() { *self.signer.get_or_init(|| self.recipes_signer()) } else { None };
        (Distribution::of_url(url).or_else(by_key), date)
    }

    /// The distribution whose key signed the index of the recipe's repository.
    fn recipes_signer(&self) -> Option<Distribution> {
        let claimed = Distribution::of_origin(self.pin.distribution.as_deref()?)?;
        let key = self.repository.filter(|repository| !repository.trusted)?.key.as_deref()?;
        let keyring = Keyring::load(self.fetcher, key).ok()?;
        let is_its = |signer: &String| Distribution::of_key_owners(&keyring.owners(signer)) == Some(claimed);
        (!self.pin.signed_by.is_empty() && self.pin.signed_by.iter().all(is_its)).then_some(claimed)
    }

    fn uses_services(&self) -> Result<bool, NetError> {
        match self.fetcher.env.get(SWITCH).map(|text| text.trim().to_ascii_lowercase()).as_deref() {
            None | Some("on" | "true" | "yes" | "1") => Ok(true),
            Some("off" | "false" | "no" | "0") => Ok(false),
            Some(other) => Err(NetError::Setting {
                name: SWITCH.to_owned(),
                why: format!("`{other}` is neither `on` nor `off`"),
                hint: "correct it or unset it",
            }),
        }
    }

    fn warn(&self, snapshot: &Transport, first: &Message) {
        let (pin, snapshot) = (self.pin.label(), snapshot.public_url());
        let warning = message!("used the snapshot {snapshot} for {pin}, as {}", first.text());
        self.fetcher.reporter.warn(&warning.with_hints(first.hints()));
    }

    fn architecture(&self) -> &'static str {
        self.pin.platform.arch.debian_name()
    }
}

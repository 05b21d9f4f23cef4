//! A pin's debs, each to be had alone.

use std::io::Read;
use std::sync::Arc;

use super::fetch::{Downloads, Form, check_pin, payload};
use super::{AptError, AptPin, DebPin, Repository};
use crate::archive::{self, Member, MemberKind, Sieve};
use crate::net::{NetError, public_url};
use crate::report::{AnyError, Message, Progress, message};
use crate::source::parts::{Part, Parts};
use crate::source::{Download, Fetcher};
use crate::store::{Contents, Import};
use crate::tree::{File, Tree};

struct Deb<'a> {
    downloads: Arc<Downloads<'a>>,
    repository: Option<&'a Repository>,
    pin: &'a DebPin,
    /// The deb itself, if the store has it for a base.
    stored: Option<File>,
}

/// `repository` is the one that the pin was made with.
pub fn parts<'a>(
    fetcher: &'a Fetcher<'a>,
    repository: Option<&'a Repository>,
    pin: &'a AptPin,
) -> Result<Parts<'a>, AptError> {
    let downloads = Arc::new(Downloads::new(fetcher, repository, pin));
    let part = |pin| {
        check_pin(pin)?;
        let whole = fetcher.store.result(downloads.download_of(pin, Form::Whole).key())?;
        let stored = whole.and_then(|(_, tree)| tree.files().next().map(|(_, file)| *file));
        Ok(Box::new(Deb { downloads: downloads.clone(), repository, pin, stored }) as _)
    };
    pin.packages.iter().map(part).collect()
}

fn members(payload: &Tree) -> Vec<Member> {
    payload.iter().map(|(path, entry)| Member { path: path.clone(), kind: MemberKind::Entry(entry.clone()) }).collect()
}

impl Part for Deb<'_> {
    fn download(&self) -> Download {
        self.downloads.download_of(self.pin, Form::Unpacked)
    }

    fn size(&self) -> u64 {
        self.pin.size
    }

    fn fetch(&self, _: &dyn Progress) -> Result<Vec<Member>, AnyError> {
        Ok(members(&payload(&*self.downloads.download(self.pin, Form::Unpacked)?)))
    }

    fn sift(&self, import: &Import, sieve: &Sieve, progress: &dyn Progress) -> Result<Vec<Member>, AnyError> {
        let read = |input: &mut (dyn Read + Send), name: &str| Ok(archive::deb_payload(import, sieve, input, name)?);
        Ok(members(&match &self.stored {
            Some(file) => read(&mut import.open(file)?, &self.pin.file)?,
            None => self.downloads.read(self.pin, progress, &read)?,
        }))
    }

    fn probe(&self) -> Result<(), Message> {
        // A public cache may hold the deb itself.
        if self.download().redistributable {
            return Ok(());
        }
        let urls = self.repository.into_iter().flat_map(|it| [&it.url, &it.snapshot]).chain([&self.pin.url]);
        if let Some(url) = urls.flatten().map(|url| url.trim()).find(|url| public_url(url) != *url) {
            return Err(message!("the recipe has a login or a token for {}", public_url(url)));
        }
        // A server may answer a stranger with a login page, and this machine's files are no stranger's.
        let begins_as_deb = |url: String, input: Box<dyn Read + Send>| {
            if !self.downloads.fetcher.net.mirrored(&url).starts_with("http") {
                return Err(AptError::Malformed { url, why: "it is on no server".to_owned() });
            }
            let is_deb = archive::begins_as_deb(input).map_err(NetError::from_read)?;
            if is_deb { Ok(()) } else { Err(AptError::Malformed { url, why: "it is not a deb".to_owned() }) }
        };
        self.downloads.servers.get(self.pin, &begins_as_deb).map_err(|error| Message::of(&error))
    }
}

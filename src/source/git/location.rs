//! Where a repository is, read from its URL as git reads it.

use std::path::PathBuf;

use url::Url;

use super::Failure;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Location {
    Http(Url),
    Ssh(Ssh),
    /// `git://`.
    Daemon(Url),
    Local(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Ssh {
    /// As written, for git and its `insteadOf` rules.
    pub url: String,
    /// `[user@]host`.
    pub destination: String,
    pub port: Option<u16>,
    pub path: String,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let refuse = |why: &str| Failure::BadUrl(why.to_owned());
        if text.is_empty() || text.contains(char::is_control) {
            return Err(refuse("it is empty or holds a control character"));
        }
        let ssh = |destination: String, port, path: String| {
            if [&destination, &path].iter().any(|part| part.is_empty() || part.starts_with('-'))
                || destination.contains("@-")
            {
                return Err(refuse("its host or path is empty or begins with `-`"));
            }
            Ok(Self::Ssh(Ssh { url: text.to_owned(), destination, port, path }))
        };
        if !text.contains("://") {
            return match scp_parts(text) {
                Some((_, path)) if path.starts_with(':') => Err(refuse("forge runs no remote helpers")),
                Some((host, path)) => {
                    let (destination, port) = without_brackets(host);
                    ssh(destination, port, path.to_owned())
                }
                None => Ok(Self::Local(text.into())),
            };
        }
        let url = Url::parse(text).map_err(|error| refuse(&error.to_string()))?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Http(url)),
            "git" => Ok(Self::Daemon(url)),
            "file" => url.to_file_path().map(Self::Local).map_err(|()| refuse("it is no path of this machine")),
            "ssh" | "git+ssh" | "ssh+git" => {
                let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
                let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
                let destination = match url.username() {
                    "" => host.to_owned(),
                    user => format!("{}@{host}", decode(user)),
                };
                ssh(destination, url.port(), decode(url.path()))
            }
            other => Err(refuse(&format!("forge does not speak `{other}`"))),
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }
}

impl Ssh {
    /// As a URL spells it.
    pub fn host(&self) -> String {
        let host = self.destination.rsplit('@').next().unwrap_or_default();
        if host.contains(':') { format!("[{host}]") } else { host.to_owned() }
    }
}

/// `host:path`, where no slash comes before the colon and the host is no drive letter. Colons
/// in brackets are the host's own.
fn scp_parts(text: &str) -> Option<(&str, &str)> {
    let first = text.find(':')?;
    let colon = if text[..first].contains('[') { text.find("]:").map_or(first, |bracket| bracket + 1) } else { first };
    let (host, path) = (&text[..colon], &text[colon + 1..]);
    (!(host.contains(['/', '\\']) || cfg!(windows) && host.len() == 1)).then_some((host, path))
}

/// The destination and the port in `user@[::1]` or `[user@host:2222]`.
fn without_brackets(host: &str) -> (String, Option<u16>) {
    let bare = host.replace(['[', ']'], "");
    match bare.split_once(':').and_then(|(destination, port)| Some((destination, port.parse().ok()?))) {
        Some((destination, port)) => (destination.to_owned(), Some(port)),
        None => (bare, None),
    }
}

/// A submodule's URL. One that begins with `./` or `../` is relative to the parent's URL, taken
/// as a directory. `None` if it climbs past the host.
pub(super) fn submodule_url(parent: &str, url: &str) -> Option<String> {
    if !url.starts_with("./") && !url.starts_with("../") {
        return Some(url.to_owned());
    }
    let fixed = match (parent.split_once("://"), scp_parts(parent)) {
        (Some((scheme, rest)), _) => scheme.len() + 3 + rest.find('/').unwrap_or(rest.len()),
        (None, Some((host, _))) => host.len() + 1,
        (None, None) => 0,
    };
    let (origin, path) = parent.split_at(fixed);
    let separators: &[char] = if cfg!(windows) { &['/', '\\'] } else { &['/'] };
    let mut names: Vec<_> = path.split(separators).filter(|name| !name.is_empty()).collect();
    for name in url.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            name => names.push(name),
        }
    }
    let root = if path.starts_with('/') || origin.contains("://") { "/" } else { "" };
    Some(format!("{origin}{root}{}", names.join("/")))
}

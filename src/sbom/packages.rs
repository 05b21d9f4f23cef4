//! What a recipe is made from: debs, wheels, images, commits, downloads and local files.
//!
//! A pin records no licence. The recipe's goes to what the recipe names itself, and what only comes
//! along with that, as a dependency or a listed download, is given none rather than a wrong one.

use url::Url;

use super::component::Component;
use super::purl::Purl;
use crate::build::{Material, PinnedSource, Step};
use crate::digest::{Algorithm, Checksum};
use crate::lockfile::{AptPin, DebPin, GitPin, ImagePin, Pin, PipFile, PipPin};
use crate::recipe::Recipe;
use crate::registry::Reference;

pub(super) fn of(step: &Step) -> Vec<Component> {
    let layers = std::iter::successors(step.layer(), |layer| layer.below()?.layer());
    let in_base = layers.flat_map(|layer| pinned(&layer.pin(), &step.recipe));
    in_base.chain(step.sources.iter().flat_map(|source| of_source(source, &step.recipe))).collect()
}

fn of_source(source: &PinnedSource, recipe: &Recipe) -> Vec<Component> {
    let own = match &source.material {
        Material::Pinned(pin) => pinned(pin, recipe),
        Material::Local(..) => {
            let (name, version) = (format!("{}-files", recipe.name), source.local_files());
            let purl = Purl::new("generic", [&*name], version);
            vec![Component::new("file", &name, version).located(purl).licensed(recipe.license.as_deref())]
        }
        Material::Recipe(_) => Vec::new(),
    };
    let patches = || source.source.reshape.patches.iter().filter_map(|patch| patch.get_ref().file_name());
    let patched = own.into_iter().map(|it| patches().fold(it, |it, name| it.property("patch", name.display())));
    patched.chain(source.prefetch.iter().flat_map(|pin| pinned(&pin.clone().into(), recipe))).collect()
}

fn pinned(pin: &Pin, recipe: &Recipe) -> Vec<Component> {
    let licence = recipe.license.as_deref();
    match pin {
        Pin::Apt(pin) => pin.packages.iter().map(|package| deb(pin, package, licence)).collect(),
        Pin::Pip(pin) => pin.packages.iter().map(|package| wheel(pin, package, licence)).collect(),
        Pin::Image(pin) => vec![image(pin).licensed(licence)],
        Pin::Git(pin) => vec![commit(pin).licensed(licence)],
        Pin::Url(pin) => {
            let version = recipe.version.as_deref().filter(|it| !it.is_empty() && pin.url.contains(it));
            vec![download(&last_segment(&pin.url), version, &pin.url, &pin.hash).licensed(licence)]
        }
        Pin::Prefetch(pin) => pin.files.iter().map(|file| download(&file.name, None, &file.url, &file.hash)).collect(),
    }
}

fn deb(pin: &AptPin, package: &DebPin, licence: Option<&str>) -> Component {
    let repository = package.url.as_ref().or(pin.url.as_ref()).and_then(|url| remote(url));
    let vendor = pin.distribution.as_deref().or(repository.as_ref().and_then(Url::host_str)).unwrap_or("unknown");
    let architecture = if package.file.ends_with("_all.deb") { "all" } else { pin.platform.arch.debian_name() };
    let purl = Purl::new("deb", [&*vendor.to_lowercase(), &*package.name], Some(&package.version))
        .with("arch", Some(architecture))
        .with("distro", pin.suite.as_ref().filter(|suite| !suite.ends_with('/')))
        .with("repository_url", repository.as_ref());
    let is_named = pin.request.iter().any(|wanted| wanted.split(['=', ' ']).next() == Some(&package.name));
    Component::new("library", &package.name, Some(&package.version))
        .located(purl)
        .hashed(&package.hash)
        .licensed(licence.filter(|_| is_named))
}

fn wheel(pin: &PipPin, package: &PipFile, licence: Option<&str>) -> Component {
    let normal_name = |requirement: &str| {
        let mut words = requirement.trim().split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
        words.next().unwrap_or_default().to_ascii_lowercase().replace(['_', '.'], "-")
    };
    let name = normal_name(&package.name);
    Component::new("library", &package.name, Some(&package.version))
        .located(Purl::new("pypi", [&*name], Some(&package.version)).with("file_name", Some(&package.file)))
        .hashed(&package.hash)
        .licensed(licence.filter(|_| pin.requirements.iter().any(|wanted| normal_name(wanted) == name)))
}

fn image(pin: &ImagePin) -> Component {
    let reference = pin.image.parse::<Reference>().ok();
    let (name, tag) = reference.as_ref().map_or((&*pin.image, None), |it| (it.name(), it.tag()));
    let digest = pin.digest.to_string();
    let purl = Purl::new("oci", name.rsplit('/').next(), Some(&digest))
        .with("arch", Some(pin.platform.arch.debian_name()))
        .with("repository_url", reference.as_ref().map(|it| format!("{}/{name}", it.host())))
        .with("tag", tag);
    Component::new("container", name, Some(tag.unwrap_or(&digest))).located(purl).hashed(&pin.digest)
}

fn commit(pin: &GitPin) -> Component {
    let (url, name) = (remote(&pin.url), last_segment(&pin.url));
    let name = name.strip_suffix(".git").unwrap_or(&name);
    let owner =
        url.as_ref().filter(|url| url.host_str() == Some("github.com")).and_then(|url| url.path_segments()?.next());
    let purl = match owner {
        Some(owner) => Purl::new("github", [&*owner.to_lowercase(), &*name.to_lowercase()], Some(&pin.commit)),
        None => Purl::new("generic", [name], Some(&pin.commit))
            .with("vcs_url", url.as_ref().map(|url| format!("git+{url}@{}", pin.commit))),
    };
    let component = Component::new("library", name, Some(&pin.commit)).located(purl).property("rev", &pin.rev);
    let hashes = [Algorithm::Sha1, Algorithm::Sha256].into_iter().filter_map(|it| it.parse(&pin.commit).ok());
    hashes.fold(component, |component, hash| component.hashed(&hash))
}

fn download(name: &str, version: Option<&str>, url: &str, hash: &Checksum) -> Component {
    let purl = Purl::new("generic", [name], version).with("checksum", Some(hash)).with("download_url", remote(url));
    Component::new("library", name, version).located(purl).hashed(hash)
}

/// The address with no user, unless it is a place on this machine's disk.
fn remote(address: &str) -> Option<Url> {
    // git's `user@host:path`. One letter before the colon is a drive.
    let scp =
        address.split_once(':').filter(|(host, path)| host.len() > 1 && !host.contains('/') && !path.starts_with('/'));
    let mut url = Url::parse(&scp.map_or(address.to_owned(), |(host, path)| format!("ssh://{host}/{path}"))).ok()?;
    url.set_username("").ok()?;
    Some(url).filter(|url| url.scheme() != "file")
}

fn last_segment(address: &str) -> String {
    let path = address.split(['?', '#']).next().unwrap_or(address);
    let segment = path.rsplit(['/', '\\', ':']).find(|it| !it.is_empty() && *it != ".git").unwrap_or("download");
    percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_s_package_url_has_no_user_and_no_local_path() {
        let commit_id = Algorithm::Sha1.hash(b"").hex();
        for (url, start) in [
            ("https://github.com/Microsoft/onnxruntime.git", "pkg:github/microsoft/onnxruntime@ID"),
            ("git@github.com:ROCm/rocBLAS", "pkg:github/rocm/rocblas@ID"),
            ("ssh://me@host.invalid/a/b/", "pkg:generic/b@ID?vcs_url=git%2Bssh:%2F%2Fhost.invalid%2Fa%2Fb%2F%40ID"),
            ("/home/me/lib/.git", "pkg:generic/lib@ID"),
            ("file:///home/me/my%20lib", "pkg:generic/my%20lib@ID"),
            (r"C:\work\lib", "pkg:generic/lib@ID"),
        ] {
            let pin = GitPin { url: url.into(), rev: "main".into(), commit: commit_id.clone() };
            assert_eq!(serde_json::json!(commit(&pin))["purl"], start.replace("ID", &commit_id));
        }
    }
}

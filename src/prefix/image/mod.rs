//! A bundle as a container image. Its bytes depend on the bundle, the base and the flags alone.
//!
//! Nothing is written until the image is known to start. Layers are compressed into the store's scratch
//! space, and a memo keeps each one's digest, so one that a registry has is not compressed again.

mod base;
mod config;
mod destination;
mod division;
mod gzip;
mod layer;
mod start;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use base::Base;
pub use base::base_steps;
use destination::{Archive, Destination, Registry};
use division::Share;
use layer::Packed;

use super::{Bundle, PrefixError};
use crate::action::key_of;
use crate::assembly::{AssemblyError, patched_for};
use crate::digest::{Algorithm, Checksum};
use crate::engine::{EngineError, Report, Services};
use crate::inspect::{InspectError, Startup, loader};
use crate::parallel;
use crate::plan::{Plan, Step};
use crate::registry::{Descriptor, ImagePlatform, Manifest, Reference, RegistryError};
use crate::report::{Unit, errors, listed};
use crate::source::image;
use crate::store::{Contents, Import, StoreError};
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

/// Where the bundle lies. It is the same for every program, so that their images share an SDK's layer.
const PLACE: &str = "/opt/forge";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum ImageError {
        #[error("an image of `{name}` with no base would not run, because it lacks:{lacks}")]
        #[hint("name a recipe that has a [base] table with --image-base, or as `base` in [bundle]")]
        NeedsBase { name: String, lacks: String },
        #[error("an image of `{name}` on `{base}` would not run, because it lacks:{lacks}")]
        #[hint(
            "add to the base's `apt`, choose another base with --image-base, or build in this one with --base {base}"
        )]
        #[hint("--file adds a file of the prefix to {PLACE}")]
        CannotStart { name: String, base: String, lacks: String },
        #[error("the bundle of `{0}` has no executable program for the image to start")]
        #[hint("name one with --entrypoint")]
        NoProgram(String),
        #[error("the image holds files of {0}, which may not be redistributed")]
        #[hint(
            "add --private if only those who may have the files can pull from there, or set `redistributable = true`"
        )]
        NotRedistributable(String),
        #[error("the configuration of {image} is unfit to build on: {why}")]
        #[hint("choose another image or tag")]
        BadBase { image: String, why: String },
        #[error("the base has something else than a directory on the way to {PLACE}")]
        #[hint("choose another base with --image-base")]
        NoPlace,
        #[error("an image cannot hold `{0}`, because such a name marks a removed file")]
        #[hint("leave it out with --exclude")]
        Whiteout(TreePath),
        #[error("the stored copy of {0} is damaged")]
        #[hint("run `forge verify --repair`")]
        Damaged(String),
        #[error("could not write the image")]
        Io(#[from] io::Error),
        #[error(transparent)]
        Assembly(#[from] AssemblyError),
        #[error(transparent)]
        Engine(#[from] EngineError),
        #[error(transparent)]
        Inspect(#[from] InspectError),
        #[error(transparent)]
        Prefix(#[from] PrefixError),
        #[error(transparent)]
        Pull(#[from] image::ImageError),
        #[error(transparent)]
        Registry(#[from] RegistryError),
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Tree(#[from] TreeError),
    }
);

pub enum ImageOutput {
    /// `name` is what the image is called once it is loaded.
    Archive { path: PathBuf, name: Reference },
    /// A private one may have what is not redistributable.
    Registry { reference: Reference, is_private: bool },
}

pub struct ImageWishes {
    pub output: ImageOutput,
    /// With no words, the bundle's program.
    pub entrypoint: Vec<String>,
    pub arguments: Vec<String>,
    pub labels: BTreeMap<String, String>,
}

pub struct Image {
    /// The archive's path, or the reference to pull it by.
    pub place: String,
    pub digest: Checksum,
    /// From the bottom up.
    pub layers: Vec<ImageLayer>,
}

#[derive(Serialize)]
pub struct ImageLayer {
    pub digest: Checksum,
    pub size: u64,
    pub recipes: Vec<String>,
    /// `false` if the registry had it, or took it from another repository.
    pub written: bool,
}

/// `base` comes with the results of its [`base_steps`].
pub fn write_image(
    services: &Services,
    (plan, report): (&Plan, &Report),
    bundle: &Bundle,
    base: Option<(&Arc<Step>, &Report)>,
    wishes: &ImageWishes,
) -> Result<Image, ImageError> {
    let (root, members) = (&plan.root, report.members([&plan.root])?);
    if let ImageOutput::Registry { is_private: false, .. } = wishes.output {
        let held = members
            .iter()
            .map(|(step, _)| *step)
            .filter(|it| !it.redistributable && bundle.recipes.contains(it.name()));
        // Every image is held back from caches by default, but to be built on is what a base is for.
        let held = held.chain(base.map(|(step, _)| step).filter(|step| step.recipe.redistributable == Some(false)));
        let names = listed(held.map(|step| format!("`{}`", step.name())));
        if !names.is_empty() {
            return Err(ImageError::NotRedistributable(names));
        }
    }
    if let Some((path, _)) = bundle.tree.iter().find(|(path, _)| path.file_name().starts_with(division::WHITEOUT)) {
        return Err(ImageError::Whiteout(path.clone()));
    }
    let import = services.store.import()?;
    let mut base =
        base.map(|(step, report)| Base::of(services, &import, step, report)).transpose()?.unwrap_or_default();

    let owners = Vec::from_iter(members.iter().map(|(step, outcome)| (step.name(), &*outcome.tree)));
    let room = division::MAX_LAYERS.saturating_sub(base.layers().len() + base.added.iter().count());
    let mut shares = division::by_recipe(&bundle.tree, &owners, room)?;
    // A directory in a layer would replace a symlink on the way.
    let is_free = |place: &TreePath| base.root.get(place).is_none_or(|entry| *entry == Entry::Directory);
    let place = base.root.resolve(PLACE, Links::Rooted).filter(is_free).ok_or(ImageError::NoPlace)?;
    for share in &mut shares {
        share.tree = placed(&import, &share.tree, &place)?;
        base.root.graft(&TreePath::ROOT, &share.tree)?;
    }

    let entrypoint = start::entrypoint(bundle, root.name(), wishes)?;
    let mut env = config::variables(&base, report.prefix([root])?, &bundle.tree, root.platform)?;
    let load = loader::check(&import, &bundle.tree)?;
    let mut startup = Startup::new(&import, &base.root, root.platform.arch, &env)?;
    let lacking = start::lacking(&mut startup, bundle, &load, &entrypoint[0], root.platform)?;
    lacking.report(root.name(), base.name.as_deref(), &*services.reporter)?;
    let drivers = startup.drivers;
    config::ask_for_driver(&mut env, &import, &bundle.tree, &load, &drivers)?;

    let destination: Box<dyn Destination> = match &wishes.output {
        ImageOutput::Archive { path, name } => Box::new(Archive::new(services, path, name)?),
        ImageOutput::Registry { reference, .. } => Box::new(Registry::new(services, reference)),
    };
    let writer = Writer { services, contents: &import, destination: &*destination };
    let mut layers = parallel::try_map(base.layers(), destination.width(), |layer| writer.inherit(&base, layer))?;
    let shares = Vec::from_iter(base.added.iter().chain(&shares));
    let added = parallel::try_map(&shares, destination.width(), |share| writer.add(share))?;
    let config = writer.config(&config::to_json(&base, wishes, &entrypoint, &env, root.platform, &added))?;

    let own = added.iter().map(|(layer, _)| descriptor(&layer.digest, layer.size));
    let manifest = Manifest::new(config, base.layers().iter().cloned().chain(own).collect());
    let (os, architecture) = (root.platform.os.name().to_owned(), root.platform.arch.debian_name().to_owned());
    let (digest, place) =
        destination.finish(&manifest, ImagePlatform { os, architecture, variant: base.config.variant })?;
    layers.extend(added.into_iter().map(|(layer, _)| layer));
    Ok(Image { place, digest, layers })
}

/// `tree` at `place`, with [`PLACE`] written into the files that name their prefix.
fn placed(import: &Import, tree: &Tree, place: &TreePath) -> Result<Tree, ImageError> {
    let (mut tied, mut placed) = (Tree::default(), Tree::default());
    // Only these are handed over, since on Windows the links would become copies.
    for (path, file) in tree.files().filter(|(_, file)| file.mention.is_some()) {
        tied.insert(path.clone(), Entry::File(*file))?;
    }
    placed.graft(place, tree)?;
    placed.graft(place, &patched_for(import, tied, PLACE.as_ref())?)?;
    Ok(placed)
}

fn descriptor(digest: &Checksum, size: u64) -> Descriptor {
    Descriptor::new(&format!("{}+gzip", base::LAYER), digest.clone(), size)
}

/// Gives a destination the blobs that it lacks.
struct Writer<'a> {
    services: &'a Services,
    contents: &'a dyn Contents,
    destination: &'a dyn Destination,
}

impl Writer<'_> {
    /// One layer of the base's own image.
    fn inherit(&self, base: &Base, layer: &Descriptor) -> Result<ImageLayer, ImageError> {
        let (recipes, mut written) = (Vec::from_iter(base.name.clone()), false);
        if let Some((pin, _)) = &base.image
            && !self.destination.has(&layer.digest, pin.image.parse().ok().as_ref())?
        {
            let file = self.services.fetching(|fetcher| image::blob(fetcher, pin, layer)).0?;
            self.destination.put(layer, &self.contents.path_of(&file), &format!("a layer of {}", pin.image))?;
            written = true;
        }
        Ok(ImageLayer { digest: layer.digest.clone(), size: layer.size, recipes, written })
    }

    /// Also gives the digest of the layer's tar.
    fn add(&self, Share { recipes, tree }: &Share) -> Result<(ImageLayer, Checksum), ImageError> {
        let done = |Packed { digest, size, diff_id }, written| {
            Ok((ImageLayer { digest, size, recipes: recipes.clone(), written }, diff_id))
        };
        // Another release may compress to other bytes.
        let (store, key) = (&self.services.store, key_of("packed layer", &(env!("CARGO_PKG_VERSION"), tree.id())));
        if let Some(known) = store.memo(key).and_then(|memo| serde_json::from_slice::<Packed>(&memo).ok())
            && self.destination.has(&known.digest, None)?
        {
            return done(known, false);
        }
        let (scratch, what) = (store.scratch()?, format!("the layer of {}", listed(recipes)));
        let (path, progress) =
            (scratch.path().join("layer"), self.services.reporter.start("Compressing", &what, Unit::Bytes));
        progress.set_total(tree.size());
        let packed = layer::pack(self.contents, tree, &path, &*progress)?;
        drop(progress);
        store.set_memo(key, &serde_json::to_vec(&packed).map_err(io::Error::from)?)?;
        let written = !self.destination.has(&packed.digest, None)?;
        if written {
            self.destination.put(&descriptor(&packed.digest, packed.size), &path, &what)?;
        }
        done(packed, written)
    }

    fn config(&self, bytes: &[u8]) -> Result<Descriptor, ImageError> {
        let config = Descriptor::new(CONFIG, Algorithm::Sha256.hash(bytes), bytes.len() as u64);
        if !self.destination.has(&config.digest, None)? {
            let scratch = self.services.store.scratch()?;
            let path = scratch.path().join("config");
            fs_err::write(&path, bytes)?;
            self.destination.put(&config, &path, "the configuration")?;
        }
        Ok(config)
    }
}

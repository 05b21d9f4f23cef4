//! The indexes that uv is set to use: by its variables, then the project's, the user's and the
//! system's files. pip's variables count last.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use url::Url;

use crate::document::{Diagnostic, Document};
use crate::environment::Environment;
use crate::net::{NetError, public_url};
use crate::source::pip::PipError;
use crate::source::pip::name::project_name;

pub(super) struct Indexes {
    /// In the order in which they are asked.
    pub named: Vec<Index>,
    /// Whether uv would go on to the public index, which no setting names.
    pub then_public: bool,
}

pub(super) struct Index {
    /// With its login.
    pub url: Url,
    pub layout: Layout,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) enum Layout {
    #[default]
    #[serde(rename = "simple")]
    ByProject,
    #[serde(rename = "flat")]
    Flat,
}

/// What one file, or one tool's variables, say.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Settings {
    index: Vec<Entry>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    find_links: Vec<String>,
    no_index: Option<bool>,
    /// By package: a table, or a list of them, that may name an `index`.
    sources: BTreeMap<String, toml::Value>,
    pip: Option<Box<Settings>>,
    /// Where its relative paths start.
    #[serde(skip)]
    directory: PathBuf,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: Option<String>,
    url: String,
    default: bool,
    /// Whether it is only for the packages whose `sources` name it.
    explicit: bool,
    format: Layout,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pyproject {
    tool: Tools,
}

#[derive(Default, Deserialize)]
struct Tools {
    uv: Option<Settings>,
}

/// Those to ask for `project`.
pub(super) fn indexes(env: &Environment, directory: &Path, project: &str) -> Result<Indexes, PipError> {
    let mut layers = vec![Settings::of_uvs_variables(env, directory)];
    for mut file in files(env, directory)? {
        layers.extend(file.pip.take().map(|pip| Settings { directory: file.directory.clone(), ..*pip }));
        layers.push(file);
    }
    layers.push(Settings::of_variables("PIP", env, directory));

    let all = |entries: fn(&Settings) -> Vec<Entry>| -> Vec<_> {
        layers.iter().flat_map(|layer| entries(layer).into_iter().map(|entry| (entry, &*layer.directory))).collect()
    };
    let (mut chosen, mut then_public) = (all(Settings::flat_entries), false);
    if layers.iter().find_map(|layer| layer.no_index) != Some(true) {
        let entries = all(Settings::entries);
        let names: Vec<_> = layers.iter().flat_map(|layer| layer.index_names_of(project)).collect();
        if names.is_empty() {
            let (defaults, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(entry, _)| entry.default);
            then_public = defaults.is_empty();
            chosen.extend(others.into_iter().chain(defaults.into_iter().take(1)).filter(|(entry, _)| !entry.explicit));
        } else {
            chosen
                .extend(entries.into_iter().filter(|(it, _)| it.name.as_deref().is_some_and(|it| names.contains(&it))));
        }
    }
    let named = chosen.iter().map(|(entry, directory)| entry.locate(env, directory)).collect::<Result<_, _>>()?;
    Ok(Indexes { named, then_public })
}

/// The nearest project's, the user's and the system's.
fn files(env: &Environment, directory: &Path) -> Result<Vec<Settings>, Diagnostic> {
    if let Some(path) = env.path("UV_CONFIG_FILE") {
        let path = directory.join(path);
        return Ok(Vec::from_iter(Settings::read(&path)?));
    }
    if env.get("UV_NO_CONFIG").is_some_and(is_true) {
        return Ok(Vec::new());
    }
    let start = directory.join(env.path("UV_PROJECT").unwrap_or_default());
    let projects = start.ancestors().flat_map(|it| [it.join("uv.toml"), it.join("pyproject.toml")]).collect();
    let (users, systems) = if cfg!(windows) {
        (env.path("APPDATA"), Vec::from_iter(env.path("PROGRAMDATA")))
    } else {
        let shared = env.get("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg").split(':').chain(["/etc"]);
        (env.path("XDG_CONFIG_HOME").or_else(|| Some(env.home()?.join(".config"))), shared.map(PathBuf::from).collect())
    };
    let inside = |directories: Vec<PathBuf>| directories.iter().map(|it| it.join("uv/uv.toml")).collect();
    let first_of = |paths: Vec<PathBuf>| paths.iter().find_map(|path| Settings::read(path).transpose());
    [projects, inside(Vec::from_iter(users)), inside(systems)].into_iter().filter_map(first_of).collect()
}

fn is_true(text: &str) -> bool {
    ["1", "true", "t", "yes", "y", "on"].contains(&&*text.trim().to_ascii_lowercase())
}

impl Settings {
    /// `None` if there is no such file, or it is a `pyproject.toml` that says nothing of uv.
    fn read(path: &Path) -> Result<Option<Self>, Diagnostic> {
        let Some(document) = Document::read(path)? else { return Ok(None) };
        let settings = match path.ends_with("pyproject.toml") {
            true => document.deserialize::<Pyproject>(document.table()?)?.tool.uv,
            false => Some(document.deserialize::<Self>(document.table()?)?),
        };
        Ok(settings.map(|settings| Self { directory: path.with_file_name(""), ..settings }))
    }

    /// Those that uv and pip both have, each with its own prefix.
    fn of_variables(tool: &str, env: &Environment, directory: &Path) -> Self {
        let get = |name: &str| env.get(&format!("{tool}_{name}")).map(str::trim);
        let list = |name, separator| {
            let items = get(name).unwrap_or_default().split([separator, '\n']).map(str::trim);
            items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
        };
        Self {
            index_url: get("INDEX_URL").map(str::to_owned),
            extra_index_url: list("EXTRA_INDEX_URL", ' '),
            find_links: list("FIND_LINKS", if tool == "UV" { ',' } else { ' ' }),
            no_index: get("NO_INDEX").map(is_true),
            directory: directory.to_owned(),
            ..Self::default()
        }
    }

    fn of_uvs_variables(env: &Environment, directory: &Path) -> Self {
        let entry = |text: &str, default| {
            let named = text.split_once('=').filter(|(name, _)| !name.contains([':', '/']));
            let (name, url) = named.map_or((None, text), |(name, url)| (Some(name.to_owned()), url));
            Entry { name, url: url.to_owned(), default, ..Entry::default() }
        };
        let others = env.get("UV_INDEX").unwrap_or_default().split_whitespace().map(|text| entry(text, false));
        let index = others.chain(env.get("UV_DEFAULT_INDEX").map(|text| entry(text.trim(), true))).collect();
        Self { index, ..Self::of_variables("UV", env, directory) }
    }

    fn entries(&self) -> Vec<Entry> {
        let entry = |url: &String, default| Entry { url: url.clone(), default, ..Entry::default() };
        let extra = self.extra_index_url.iter().map(|url| entry(url, false));
        self.index.iter().cloned().chain(extra).chain(self.index_url.iter().map(|url| entry(url, true))).collect()
    }

    fn flat_entries(&self) -> Vec<Entry> {
        self.find_links.iter().map(|url| Entry { url: url.clone(), format: Layout::Flat, ..Entry::default() }).collect()
    }

    fn index_names_of(&self, project: &str) -> Vec<&str> {
        let own = self.sources.iter().filter(|(name, _)| project_name(name) == project);
        let tables = own.flat_map(|(_, source)| source.as_array().map_or(std::slice::from_ref(source), Vec::as_slice));
        tables.filter_map(|table| table.get("index")?.as_str()).collect()
    }
}

impl Entry {
    fn locate(&self, env: &Environment, directory: &Path) -> Result<Index, NetError> {
        let text = self.url.trim();
        let url =
            if text.contains("://") { Url::parse(text).ok() } else { Url::from_file_path(directory.join(text)).ok() };
        let mut url = url.ok_or_else(|| NetError::Setting {
            name: "uv's settings".to_owned(),
            why: format!("the index `{}` is neither a URL nor a path", public_url(text)),
            hint: "correct it in uv's variables, uv.toml or pyproject.toml",
        })?;
        let name = self.name.as_ref().map(|it| it.to_ascii_uppercase().replace(|c: char| !c.is_alphanumeric(), "_"));
        let part = |part| {
            let text = env.get(&format!("UV_INDEX_{}_{part}", name.as_ref()?))?;
            Some(percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string())
        };
        if let (user, password) = (part("USERNAME"), part("PASSWORD"))
            && (user.is_some() || password.is_some())
        {
            // A path takes no login.
            url.set_username(&user.unwrap_or_default()).and(url.set_password(password.as_deref())).ok();
        }
        Ok(Index { url, layout: self.format })
    }
}

//! An `[[import]]` table.

use serde::Deserialize;

use crate::report::{message, through_serde};

#[derive(Deserialize)]
#[serde(try_from = "Table")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "import", with = "Table"))]
pub struct ImportTable {
    pub(super) location: Location,
    pub(super) subdir: Option<String>,
    pub(super) except: Vec<String>,
}

pub(super) enum Location {
    Path(String),
    Git { url: String, rev: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
struct Table {
    /// The URL or path of a git repository that holds a forge project. lockfile.toml pins its commit.
    git: Option<String>,
    /// For `git`: a full commit, a tag, a branch or a ref; by default `HEAD`.
    rev: Option<String>,
    /// For `git`: the project's directory in the repository.
    subdir: Option<String>,
    /// The directory of a forge project, relative to this file. It is read as it is now.
    path: Option<String>,
    /// The names of recipes to leave out.
    #[serde(default)]
    except: Vec<String>,
}

impl TryFrom<Table> for ImportTable {
    type Error = String;

    fn try_from(Table { git, rev, subdir, path, except }: Table) -> Result<Self, String> {
        let refuse = |what: &str, hint: &str| Err(through_serde(message!("this import {what}").hint(hint)));
        let [git, rev, subdir, path] = [git, rev, subdir, path].map(|text| Some(text?.trim().to_owned()));
        if [&git, &rev, &subdir, &path].into_iter().flatten().any(String::is_empty) {
            return refuse("has an empty value", "fill it in, or remove its key");
        }
        let location = match (git, path) {
            (Some(url), None) => Location::Git { url, rev: rev.unwrap_or_else(|| "HEAD".to_owned()) },
            (None, Some(path)) if rev.is_none() && subdir.is_none() => Location::Path(path),
            (None, Some(_)) => return refuse("has a `path`, and so no `rev` or `subdir`", "`git` takes a path too"),
            _ => return refuse("needs exactly one of `git` and `path`", "name the project whose recipes it takes"),
        };
        Ok(Self { location, subdir, except: except.iter().map(|name| name.trim().to_owned()).collect() })
    }
}

//! From a file to a [`Recipe`]: layers are merged and strings are rendered on the parsed TOML
//! itself, so every value keeps its place in its file.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use minijinja::value::ValueKind;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeArray, DeString, DeTable, DeValue};

use super::layers::{self, Reader, merge};
use super::options::{self, Matrix};
use super::tables::RecipeTable;
use super::{Recipe, Value};
use crate::document::{Diagnostic, Document, Span};
use crate::platform::Platform;
use crate::report::did_you_mean;

const FORMAT: u32 = 1;

/// These are read before any option has a value, so they cannot depend on one.
const FIXED: [&str; 6] = ["format", "extends", "options", "matrix", "platforms", "when"];
/// Shell and CMake have their own uses for braces.
const SCRIPTS: [&str; 3] = ["script", "before", "after"];
/// Tables whose keys are the user's, and so never mean what the other lists here say.
const OPEN: [&str; 10] =
    ["env", "defines", "move", "copy", "link", "prepend", "provides", "requires", "max-size", "confirm"];
/// Where one value may stand for a list of one.
const LISTS: [&str; 22] = [
    "source",
    "url",
    "apt",
    "pip",
    "without",
    "include",
    "exclude",
    "patches",
    "substitute",
    "skip",
    "components",
    "needs",
    "tools",
    "pass-env",
    "args",
    "overrides",
    "relocate",
    "programs",
    "loaded",
    "files",
    "macros",
    "platforms",
];
/// What says nothing about a recipe's result.
const INCIDENTAL: [&str; 12] = [
    "extends",
    "unsupported",
    "description",
    "license",
    "options",
    "matrix",
    "test",
    "bundle",
    "requires",
    "provides",
    "confirm",
    "from-host",
];

/// What `prefix`, `src` and `tools` render as.
#[derive(Clone, Copy)]
pub struct Places {
    pub prefix: &'static str,
    pub src: &'static str,
    pub tools: &'static str,
}

/// A recipe file, read but not rendered.
pub struct Template {
    pub name: String,
    pub document: Arc<Document>,
    /// The default of each option that it declares, those of its matrix included.
    pub options: BTreeMap<String, Spanned<Value>>,
    pub matrix: Matrix,
    /// The platforms that it serves; if none is listed, all.
    pub platforms: Vec<Platform>,
    wording: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fixed {
    options: BTreeMap<Spanned<String>, Spanned<Value>>,
    matrix: options::MatrixTable,
    platforms: Vec<Platform>,
}

impl Template {
    /// `read` gives the files that it extends.
    pub fn parse(name: &str, document: Document, read: Reader) -> Result<Self, Diagnostic> {
        let document = layers::gather(document, read)?;
        let Layers { mut table, when } = Layers::of(&document)?;
        let wording = wording(&table, &when);
        let fixed = ["options", "matrix", "platforms"].into_iter().filter_map(|key| table.remove_entry(key)).collect();
        let Fixed { options, matrix, platforms } = document.deserialize(Spanned::new(Span::default(), fixed))?;
        let (options, matrix) = options::declare(options, matrix, &document)?;
        Ok(Self { name: name.to_owned(), document: Arc::new(document), options, matrix, platforms, wording })
    }

    pub fn serves(&self, platform: Platform) -> bool {
        self.platforms.is_empty() || self.platforms.contains(&platform)
    }

    pub(super) fn render(
        &self,
        options: BTreeMap<String, Value>,
        [platform, build_platform]: [Platform; 2],
        places: Places,
    ) -> Result<Recipe, Diagnostic> {
        let given = [
            ("platform", &*platform.to_string()),
            ("build_platform", &*build_platform.to_string()),
            ("prefix", places.prefix),
            ("src", places.src),
            ("tools", places.tools),
        ];
        let names = given.into_iter().map(|(name, text)| (name.to_owned(), text.into()));
        let names = names.chain(options.iter().map(|(name, value)| (name.clone(), jinja_value(value)))).collect();
        let mut scope = Scope { document: &self.document, names };

        let Layers { mut table, when } = Layers::of(&self.document)?;
        scope.learn_version(&table)?;
        for (condition, changes) in
            when.iter().map(|when| self.conditions(when)).collect::<Result<Vec<_>, _>>()?.concat()
        {
            if scope.holds(condition)? {
                merge(&mut table, changes.clone());
                scope.learn_version(&table)?;
            } else {
                self.check_keys(changes)?;
            }
        }
        FIXED.into_iter().for_each(|key| drop(table.remove(key)));
        let rendered = Spanned::new(Span::default(), scope.render_table(table, "")?);
        self.document.deserialize::<RecipeTable>(rendered)?.validate(
            &self.name,
            &self.document,
            options,
            self.wording.clone(),
        )
    }

    /// One file's `[when]` tables, in its order.
    fn conditions<'a, 'i>(
        &self,
        when: &'a Spanned<DeValue<'i>>,
    ) -> Result<Vec<(&'a Key<'i>, &'a DeTable<'i>)>, Diagnostic> {
        let misshapen = |span| self.document.error(span, "expected a table\nhint: write [when.'EXPRESSION']");
        let mut conditions = Vec::new();
        for (condition, changes) in when.get_ref().as_table().ok_or_else(|| misshapen(when.span()))? {
            let changes = changes.get_ref().as_table().ok_or_else(|| misshapen(changes.span()))?;
            if let Some(key) = changes.keys().find(|key| FIXED.contains(&key.get_ref().as_ref())) {
                let message = format!("`{key}` cannot depend on a condition\nhint: move it out of [when]");
                return Err(self.document.error(key.span(), message));
            }
            conditions.push((condition, changes));
        }
        conditions.sort_by_key(|(condition, _)| condition.span().start);
        Ok(conditions)
    }

    /// A misspelt key is an error on every platform, not only where its condition holds.
    fn check_keys(&self, changes: &DeTable) -> Result<(), Diagnostic> {
        match self.document.deserialize::<RecipeTable>(Spanned::new(Span::default(), changes.clone())) {
            Err(error) if error.to_string().starts_with("unknown key") => Err(error),
            _ => Ok(()),
        }
    }
}

type Key<'i> = Spanned<DeString<'i>>;

/// A recipe's files as one table, but for the `when` of each, which take option values.
struct Layers<'i> {
    table: DeTable<'i>,
    when: Vec<Spanned<DeValue<'i>>>,
}

impl<'i> Layers<'i> {
    fn of(document: &'i Document) -> Result<Self, Diagnostic> {
        let mut layers = Self { table: DeTable::new(), when: Vec::new() };
        for file in document.files() {
            let mut table = file.table()?.into_inner();
            document.check_format(&table, FORMAT)?;
            wrap_lone_values(&mut table, "");
            layers.when.extend(table.remove("when"));
            merge(&mut layers.table, table);
        }
        Ok(layers)
    }
}

fn wording(table: &DeTable, when: &[Spanned<DeValue>]) -> String {
    fn write(value: &DeValue, hasher: &mut blake3::Hasher) {
        match value {
            DeValue::Table(table) => table.iter().for_each(|(key, value)| {
                hasher.update(key.get_ref().as_bytes());
                write(value.get_ref(), hasher);
            }),
            DeValue::Array(items) => items.iter().for_each(|item| write(item.get_ref(), hasher)),
            DeValue::String(text) => drop(hasher.update(text.as_bytes())),
            other => drop(hasher.update(format!("{other:?}").as_bytes())),
        }
        hasher.update(&[0]);
    }
    let mut hasher = blake3::Hasher::new();
    let essential = table.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.get_ref().as_ref()));
    essential.map(|(_, value)| value).chain(when).for_each(|value| write(value.get_ref(), &mut hasher));
    hasher.finalize().to_hex()[..16].to_owned()
}

fn is_open(parent: &str, key: &str) -> bool {
    OPEN.contains(&key) || (parent, key) == ("export", "cmake") || ["options", "matrix"].contains(&key)
}

fn wrap_lone_values(table: &mut DeTable, name: &str) {
    for (key, value) in table.iter_mut() {
        let key = key.get_ref().as_ref();
        let is_list = name == "prepend" || (LISTS.contains(&key) && (name, key) != ("repository", "url"));
        if is_list && !value.get_ref().is_array() {
            *value = Spanned::new(value.span(), DeValue::Array(DeArray::from_iter([value.clone()])));
        }
        let inside = match value.get_mut() {
            DeValue::Array(items) => items.iter_mut().map(Spanned::get_mut).collect(),
            lone => vec![lone],
        };
        for inner in inside.into_iter().filter(|_| key == "prepend" || !is_open(name, key)) {
            if let DeValue::Table(inner) = inner {
                wrap_lone_values(inner, key);
            }
        }
    }
}

fn jinja_value(value: &Value) -> minijinja::Value {
    match value {
        Value::Boolean(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Text(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(jinja_value).collect(),
    }
}

/// As a script would see the same option.
fn plain_text(value: &minijinja::Value) -> Result<String, minijinja::Error> {
    Ok(match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| plain_text(&item)).collect::<Result<Vec<_>, _>>()?.join(";")
        }
        ValueKind::Bool => value.is_true().to_string(),
        _ => value.to_string(),
    })
}

static JINJA: LazyLock<minijinja::Environment> = LazyLock::new(|| {
    let mut jinja = minijinja::Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder().keep_trailing_newline(true).build();
    jinja.set_syntax(syntax.expect("the default delimiters are valid"));
    jinja.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    jinja.set_formatter(|output, _, value| Ok(output.write_str(&plain_text(value)?)?));
    jinja
});

/// The names that a recipe's templates and conditions can use.
struct Scope<'a> {
    document: &'a Document,
    names: BTreeMap<String, minijinja::Value>,
}

impl Scope<'_> {
    fn learn_version(&mut self, table: &DeTable) -> Result<(), Diagnostic> {
        let Some(version) = table.get("version") else { return Ok(()) };
        let text = match version.get_ref() {
            DeValue::String(text) => self.render(text, version.span())?.unwrap_or_else(|| text.to_string()),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            _ => return Ok(()),
        };
        self.names.insert("version".to_owned(), text.trim().into());
        Ok(())
    }

    fn holds(&self, condition: &Key) -> Result<bool, Diagnostic> {
        let fail = |error| self.explain(&error, condition.span());
        let expression = JINJA.compile_expression_owned(condition.get_ref().to_string()).map_err(fail)?;
        self.check_names(expression.undeclared_variables(false), condition.span())?;
        Ok(expression.eval(self.names.clone()).map_err(fail)?.is_true())
    }

    /// `None` for text that is no template.
    fn render(&self, text: &str, span: Span) -> Result<Option<String>, Diagnostic> {
        if !text.contains("{{") && !text.contains("{%") {
            return Ok(None);
        }
        let fail = |error| self.explain(&error, span.clone());
        let template = JINJA.template_from_str(text).map_err(fail)?;
        self.check_names(template.undeclared_variables(false), span.clone())?;
        template.render(self.names.clone()).map(Some).map_err(fail)
    }

    fn render_table<'i>(&self, table: DeTable<'i>, name: &str) -> Result<DeTable<'i>, Diagnostic> {
        let render_entry = |(mut key, mut value): (Key<'i>, Spanned<DeValue<'i>>)| {
            if OPEN.contains(&name) || !SCRIPTS.contains(&key.get_ref().as_ref()) {
                self.render_value(&mut value, key.get_ref())?;
            }
            if let Some(rendered) = self.render(key.get_ref(), key.span())? {
                *key.get_mut() = rendered.into();
            }
            Ok((key, value))
        };
        table.into_iter().map(render_entry).collect()
    }

    fn render_value(&self, value: &mut Spanned<DeValue>, name: &str) -> Result<(), Diagnostic> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => self.render(text, span)?.into_iter().for_each(|rendered| *text = rendered.into()),
            DeValue::Array(items) => {
                for mut item in Vec::from_iter(std::mem::replace(items, DeArray::new()).iter().cloned()) {
                    if let Some(texts) = self.spread(&item)? {
                        texts.for_each(|text| items.push(Spanned::new(item.span(), DeValue::String(text.into()))));
                    } else {
                        self.render_value(&mut item, name)?;
                        items.push(item);
                    }
                }
            }
            DeValue::Table(table) => *table = self.render_table(std::mem::take(table), name)?,
            _ => {}
        }
        Ok(())
    }

    /// The items that a list's item stands for, if it is one `{{ expression }}` that gives a list.
    fn spread(&self, item: &Spanned<DeValue>) -> Result<Option<std::vec::IntoIter<String>>, Diagnostic> {
        let inside = item.get_ref().as_str().and_then(|text| text.strip_prefix("{{")?.strip_suffix("}}"));
        let Some(Ok(expression)) = inside.map(|text| JINJA.compile_expression_owned(text.to_owned())) else {
            return Ok(None);
        };
        self.check_names(expression.undeclared_variables(false), item.span())?;
        let fail = |error| self.explain(&error, item.span());
        let value = expression.eval(self.names.clone()).map_err(fail)?;
        if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
            return Ok(None);
        }
        let texts: Result<Vec<_>, _> = value.try_iter().map_err(fail)?.map(|item| plain_text(&item)).collect();
        Ok(Some(texts.map_err(fail)?.into_iter()))
    }

    /// Also finds a misspelling in a branch that is not taken.
    fn check_names(&self, used: impl IntoIterator<Item = String>, span: Span) -> Result<(), Diagnostic> {
        let is_known =
            |name: &String| self.names.contains_key(name) || JINJA.globals().any(|(global, _)| global == name);
        let Some(unknown) = used.into_iter().filter(|name| !is_known(name)).min() else { return Ok(()) };
        let hint = match did_you_mean(&unknown, self.names.keys()) {
            none if none.is_empty() => "\nhint: declare it in this recipe's [options]".to_owned(),
            near => near,
        };
        Err(self.document.error(span, format!("`{unknown}` is not defined{hint}")))
    }

    fn explain(&self, error: &minijinja::Error, span: Span) -> Diagnostic {
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let hint = "templates are MiniJinja; write {{ '{{' }} for the braces themselves";
        self.document.error(span, format!("{}{detail}\nhint: {hint}", error.kind()))
    }
}

//! MiniJinja templates and conditions, worked out on the parsed TOML itself, so that every value
//! keeps its place in its file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::value::ValueKind;
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::Value;
use super::keys::Keys;
use super::layers::Key;
use crate::document::{Diagnostic, Document, Span};
use crate::platform::Platform;
use crate::report::{message, suggestion};

/// What `prefix`, `src` and `tools` render as.
#[derive(Clone, Copy)]
pub struct Places {
    pub prefix: &'static str,
    pub src: &'static str,
    pub tools: &'static str,
}

fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// If not, rendering leaves the table as it is.
pub(super) fn may_have_templates(table: &DeTable) -> bool {
    fn in_value(value: &Spanned<DeValue>) -> bool {
        match value.get_ref() {
            DeValue::String(text) => is_template(text),
            DeValue::Array(items) => items.iter().any(in_value),
            DeValue::Table(table) => may_have_templates(table),
            _ => false,
        }
    }
    table.iter().any(|(key, value)| is_template(key.get_ref()) || in_value(value))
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
pub(super) struct Scope<'a> {
    document: &'a Document,
    names: BTreeMap<String, minijinja::Value>,
}

impl<'a> Scope<'a> {
    pub fn new(
        document: &'a Document,
        options: &BTreeMap<String, Value>,
        [platform, build_platform]: [Platform; 2],
        places: Places,
    ) -> Self {
        let given = [
            ("platform", &*platform.to_string()),
            ("build_platform", &*build_platform.to_string()),
            ("prefix", places.prefix),
            ("src", places.src),
            ("tools", places.tools),
        ];
        let given = given.into_iter().map(|(name, text)| (name.to_owned(), text.into()));
        let options = options.iter().map(|(name, value)| (name.clone(), jinja_value(value)));
        Self { document, names: given.chain(options).collect() }
    }

    pub fn learn_version(&mut self, table: &DeTable) -> Result<(), Diagnostic> {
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

    pub fn holds(&self, condition: &Key) -> Result<bool, Diagnostic> {
        let fail = |error| self.explain(&error, condition.span());
        let expression = JINJA.compile_expression_owned(condition.get_ref().to_string()).map_err(fail)?;
        self.check_names(expression.undeclared_variables(false), condition.span())?;
        Ok(expression.eval(self.names.clone()).map_err(fail)?.is_true())
    }

    /// `None` for text that is no template.
    fn render(&self, text: &str, span: Span) -> Result<Option<String>, Diagnostic> {
        if !is_template(text) {
            return Ok(None);
        }
        let fail = |error| self.explain(&error, span.clone());
        let template = JINJA.template_from_str(text).map_err(fail)?;
        self.check_names(template.undeclared_variables(false), span.clone())?;
        template.render(self.names.clone()).map(Some).map_err(fail)
    }

    pub fn render_table<'i>(&self, table: DeTable<'i>, keys: Keys) -> Result<DeTable<'i>, Diagnostic> {
        let render_entry = |(mut key, mut value): (Key<'i>, Spanned<DeValue<'i>>)| {
            if !keys.is_script(key.get_ref()) {
                self.render_value(&mut value, keys.inside(key.get_ref()))?;
            }
            if let Some(rendered) = self.render(key.get_ref(), key.span())? {
                *key.get_mut() = rendered.into();
            }
            Ok((key, value))
        };
        table.into_iter().map(render_entry).collect()
    }

    fn render_value(&self, value: &mut Spanned<DeValue>, keys: Keys) -> Result<(), Diagnostic> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => self.render(text, span)?.into_iter().for_each(|rendered| *text = rendered.into()),
            DeValue::Array(items) => {
                for mut item in std::mem::replace(items, DeArray::new()) {
                    if let Some(texts) = self.spread(&item)? {
                        texts.for_each(|text| items.push(Spanned::new(item.span(), DeValue::String(text.into()))));
                    } else {
                        self.render_value(&mut item, keys)?;
                        items.push(item);
                    }
                }
            }
            DeValue::Table(table) => *table = self.render_table(std::mem::take(table), keys)?,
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
        let hint =
            suggestion(&unknown, self.names.keys()).unwrap_or_else(|| "declare it in this recipe's [options]".into());
        Err(self.document.error(span, message!("`{unknown}` is not defined").hint(hint)))
    }

    fn explain(&self, error: &minijinja::Error, span: Span) -> Diagnostic {
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let hint = "templates are MiniJinja; write {{ '{{' }} for the braces themselves";
        self.document.error(span, message!("{}{detail}", error.kind()).hint(hint))
    }
}

//! MiniJinja as recipes have it: strict about names, and bounded in time, memory and depth.

mod meter;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::machinery::{self, CodeGenerator, Token};
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use crate::report::{Message, message};

/// An operation is a step, and so are 4 items or 64 bytes that it handles.
pub(super) const MAX_STEPS: u64 = 1_000_000;
/// The compiler recurses once for each operator in a chain.
const MAX_TOKENS: u64 = 4096;
/// A call of a macro counts as several.
const MAX_RECURSION: usize = 500;

pub(super) const SIMPLIFY: &str = "make it simpler, or do the work in a script";

static JINJA: LazyLock<Environment> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder().keep_trailing_newline(true).build();
    jinja.set_syntax(syntax.expect("the default delimiters are valid"));
    jinja.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    jinja.set_formatter(|output, _, value| Ok(output.write_str(&plain_text(value)?)?));
    jinja.set_fuel(Some(MAX_STEPS));
    jinja.set_recursion_limit(MAX_RECURSION);
    meter::add_filters(&mut jinja);
    jinja
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Template,
    Expression,
}

/// A template or an expression that compiles.
pub(super) struct Program {
    source: String,
    form: Form,
    tokens: u64,
    /// Those that it uses and that are neither its own nor MiniJinja's.
    pub names: HashSet<String>,
}

impl Program {
    pub fn new(text: &str, form: Form) -> Result<Self, Message> {
        let (source, tokens) = without_constant_products(text, form)?;
        let mut names = match form {
            Form::Template => JINJA.template_from_str(&source).map(|it| it.undeclared_variables(false)),
            Form::Expression => JINJA.compile_expression_owned(source.clone()).map(|it| it.undeclared_variables(false)),
        }
        .map_err(explain)?;
        names.retain(|name| JINJA.globals().all(|(global, _)| global != name));
        Ok(Self { source, form, tokens, names })
    }

    /// An expression's value or a template's text, and the steps that it took.
    pub fn run(&self, names: &Value) -> Result<(Value, u64), Message> {
        self.try_run(names).map_err(explain)
    }

    fn try_run(&self, names: &Value) -> Result<(Value, u64), Error> {
        let mut compiler = CodeGenerator::new("recipe", &self.source);
        match self.form {
            Form::Template => compiler.compile_stmt(&machinery::parse(&self.source, "recipe", JINJA.syntax().clone())?),
            Form::Expression => compiler.compile_expr(&machinery::parse_expr(&self.source)?),
        }
        let (mut code, mut blocks) = compiler.finish();
        blocks.values_mut().chain([&mut code]).for_each(meter::instrument);
        let mut text = String::new();
        let mut output = machinery::make_string_output(&mut text);
        let (value, state) = machinery::eval(&JINJA, &code, names.clone(), &blocks, &mut output, AutoEscape::None)?;
        let steps = self.tokens + state.fuel_levels().map_or(0, |(used, _)| used);
        Ok((value.filter(|_| self.form == Form::Expression).unwrap_or_else(|| text.into()), steps))
    }
}

/// The text with one more factor in each product, and its number of tokens. The compiler would
/// itself work out `[0] * 100000000 ~ ''`, where nothing counts steps, but it applies no filter.
fn without_constant_products(text: &str, form: Form) -> Result<(String, u64), Message> {
    let (mut source, mut copied, mut tokens, mut begins_argument) = (String::new(), 0, 0, false);
    for token in machinery::tokenize(text, form == Form::Expression, JINJA.syntax().clone()) {
        let (token, span) = token.map_err(explain)?;
        tokens += 1;
        if tokens > MAX_TOKENS {
            return Err(message!("this has more than {MAX_TOKENS} words and signs, which is the limit").hint(SIMPLIFY));
        }
        if matches!(token, Token::Mul) && !begins_argument {
            let end = span.end_offset as usize;
            source.extend([text.get(copied..end).unwrap_or_default(), "(1|abs)*"]);
            copied = end;
        }
        begins_argument = matches!(token, Token::ParenOpen | Token::Comma);
    }
    Ok((source + text.get(copied..).unwrap_or_default(), tokens))
}

/// As a script would see the same option.
pub(super) fn plain_text(value: &Value) -> Result<String, Error> {
    Ok(match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| plain_text(&item)).collect::<Result<Vec<_>, _>>()?.join(";")
        }
        ValueKind::Bool => value.is_true().to_string(),
        _ => value.to_string(),
    })
}

pub(super) fn too_many_steps() -> Message {
    message!("the recipe's templates and conditions take more than {MAX_STEPS} steps, which is the limit")
        .hint(SIMPLIFY)
}

pub(super) fn explain(error: Error) -> Message {
    let passed = |limit: &str| message!("{limit}, which is the limit").hint(SIMPLIFY);
    // A block or a loop wraps the error of what it ran.
    let cause = std::iter::successors(Some(&error), |it| std::error::Error::source(*it)?.downcast_ref()).last();
    let cause = cause.unwrap_or(&error);
    match (cause.kind(), cause.detail().unwrap_or_default()) {
        (ErrorKind::OutOfFuel, _) | (_, "repeated string is too large" | "repeated sequence is too large") => {
            too_many_steps()
        }
        (_, "range has too many elements") => passed("a range has more than 100000 numbers"),
        (_, "recursion limit exceeded") => {
            passed(&format!("calls and loops nest more than {MAX_RECURSION} levels deep"))
        }
        (_, "template exceeds maximum recursion limits") => passed("brackets and tags nest more than 150 levels deep"),
        (_, meter::TOO_DEEP) => passed(&format!("a value nests more than {} levels deep", meter::MAX_DEPTH)),
        (_, meter::HELD_NAMESPACE) => message!("{}", meter::HELD_NAMESPACE).hint("give each namespace its own name"),
        _ => {
            let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
            let hint = "templates are MiniJinja; write {{ '{{' }} for the braces themselves";
            message!("{}{detail}", error.kind()).hint(hint)
        }
    }
}

//! Makes a program pay for the whole size of each value that it handles.
//!
//! MiniJinja's fuel pays for a list's top level alone. Forty rounds of `a = [a, a]` are nearly free,
//! and one `==` then takes days. So each instruction that gives a value is followed by a filter that
//! walks it, and whatever walks it next has been paid for.

use minijinja::machinery::{Instruction, Instructions};
use minijinja::value::{ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::MAX_STEPS;

pub(super) const MAX_DEPTH: usize = 32;
pub(super) const TOO_DEEP: &str = "a value is too deep";
/// Only a namespace can change, so without this a value could hold itself, or grow once it is paid for.
pub(super) const HELD_NAMESPACE: &str = "a namespace cannot be put inside another value";

/// Sizes are in bytes.
const ITEM: u64 = 16;
const STEP: u64 = 64;
/// How many pairs of a byte of a filter's input and a byte of its arguments make a step.
const PAIRS_IN_A_STEP: u64 = 256;

/// The filters' names, which no template can write.
const GIVEN: &str = "#given";
const VIEW: &str = "#view";
const ASSIGNED: &str = "#assigned";
const ARGUMENTS: &str = "#arguments";

pub(super) fn add_filters(jinja: &mut Environment) {
    jinja.add_filter(GIVEN, |state: &State, value: ValueOrKwargs| pay(state, value.into(), 0));
    jinja.add_filter(VIEW, |state: &State, value: Value| copy(pay(state, value, 0)?));
    jinja.add_filter(ASSIGNED, |state: &State, value: Value| pay(state, value, 1));
    jinja.add_filter(ARGUMENTS, pay_for_pairs);
}

/// An instruction that needs others around it moves to the end, and a jump takes its place. So no
/// other instruction moves.
pub(super) fn instrument(code: &mut Instructions<'_>) {
    let end = code.add(Instruction::Jump(0));
    let mut last = end;
    for place in 0..end {
        let Some(detour) = code.get(place).and_then(detour) else { continue };
        replace(code, place, Instruction::Jump(last + 1));
        for instruction in detour.into_iter().chain([Instruction::Jump(place + 1)]) {
            last = code.add(instruction);
        }
    }
    replace(code, end, Instruction::Jump(last + 1));
}

fn replace<'a>(code: &mut Instructions<'a>, place: u32, instruction: Instruction<'a>) {
    if let Some(old) = code.get_mut(place) {
        *old = instruction;
    }
}

fn detour<'a>(instruction: &Instruction<'a>) -> Option<Vec<Instruction<'a>>> {
    use Instruction::*;
    let (own, filter) = (instruction.clone(), |name| ApplyFilter(name, Some(1), !0));
    Some(match *instruction {
        Lookup(_) | LoadConst(_) | BuildList(_) | BuildTuple(_) | BuildMap(_) => vec![own, filter(GIVEN)],
        CallFunction(..) | CallMethod(..) | CallObject(_) => vec![own, filter(GIVEN)],
        Add | Mul | Slice => vec![own, filter(VIEW)],
        SetAttr(_) => vec![Swap, filter(ASSIGNED), Swap, own],
        ApplyFilter(name, count, slot) => {
            let result = if ["chain", "items", "reverse", "zip"].contains(&name) { VIEW } else { GIVEN };
            let (pack, unpack) = (BuildList(count.map(usize::from)), UnpackLists(1));
            vec![pack, filter(ARGUMENTS), unpack, ApplyFilter(name, None, slot), filter(result)]
        }
        _ => return None,
    })
}

fn pay(state: &State, value: Value, depth: usize) -> Result<Value, Error> {
    state.consume_fuel(size(&value, depth)? / STEP)?;
    Ok(value)
}

/// Filters such as `trim` and `select` go through their arguments for each part of their input.
fn pay_for_pairs(state: &State, arguments: Value) -> Result<Value, Error> {
    let sizes: Vec<_> = arguments.try_iter()?.map(|argument| size(&argument, 0)).collect::<Result<_, _>>()?;
    if let [input, rest @ ..] = &sizes[..] {
        state.consume_fuel(input.saturating_mul(rest.iter().sum()) / PAIRS_IN_A_STEP)?;
    }
    Ok(arguments)
}

/// With each part as often as it occurs.
fn size(value: &Value, depth: usize) -> Result<u64, Error> {
    let mut total = 0;
    add_size(value, depth, &mut total)?;
    Ok(total)
}

fn add_size(value: &Value, depth: usize, total: &mut u64) -> Result<(), Error> {
    let refuse = |why| Err(Error::new(ErrorKind::InvalidOperation, why));
    *total += ITEM + value.as_str().map_or(0, str::len) as u64;
    let Some(object) = value.as_object() else { return Ok(()) };
    if depth > MAX_DEPTH {
        return refuse(TOO_DEEP);
    }
    if depth > 0 && object.type_name().ends_with("::Namespace") {
        return refuse(HELD_NAMESPACE);
    }
    let is_map = value.kind() == ValueKind::Map;
    for item in object.try_iter().into_iter().flatten() {
        add_size(&item, depth + 1, total)?;
        if let Some(entry) = is_map.then(|| object.get_value(&item)).flatten() {
            add_size(&entry, depth + 1, total)?;
        }
        if *total > MAX_STEPS * STEP {
            return Err(ErrorKind::OutOfFuel.into());
        }
    }
    Ok(())
}

/// The items of a lazy view. Views of views could hide any amount of work behind few items.
fn copy(view: Value) -> Result<Value, Error> {
    let Some(object) = view.as_object().filter(|_| !view.is_tuple()) else { return Ok(view) };
    Ok(match view.kind() {
        ValueKind::Map => {
            let entries = object.try_iter_pairs().into_iter().flatten();
            Value::from_object(entries.collect::<std::collections::BTreeMap<Value, Value>>())
        }
        ValueKind::Seq => view.try_iter()?.collect::<Vec<_>>().into(),
        _ => Value::make_object_iterable(view.try_iter()?.collect::<Vec<_>>(), |items| Box::new(items.iter().cloned())),
    })
}

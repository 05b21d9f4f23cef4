//! Recipes.
#![allow(dead_code)]

mod source;
mod values;

pub use source::*;
pub use values::Value;

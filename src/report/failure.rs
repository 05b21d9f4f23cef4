//! Errors, with their hints.

/// An error of any type.
pub type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Declares an error type as `thiserror` would, with each hint below its message.
///
/// `#[hint(..)]` takes what `format!` takes, and `#[hints(..)]` an `Option` or a list. Both can use
/// named fields. A tuple variant has one field.
///
/// While `split_hints` is in use, a message that has hints must end in `{told}`, which prints them.
macro_rules! errors {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {$(
            $(#[doc = $doc:literal])*
            #[error($($message:tt)*)]
            $($(#[$kind:ident $hint:tt])+)?
            $variant:ident $(($($tuple:tt)*))? $({$($fields:tt)*})?
        ),* $(,)?}
    ) => {
        $(#[$attribute])*
        $visibility enum $name {$(
            $(#[doc = $doc])*
            #[error($($message)* $(, told = [$($crate::report::errors!(@$kind $hint)),+].concat())?)]
            $variant $(($($tuple)*))? $({$($fields)*})?
        ),*}
    };
    (
        $(#[doc = $doc:literal])*
        #[derive $derive:tt]
        #[error($($message:tt)*)]
        $($(#[$kind:ident $hint:tt])+)?
        pub struct $name:ident $fields:tt
    ) => {
        $(#[doc = $doc])*
        #[derive $derive]
        #[error($($message)* $(, told = [$($crate::report::errors!(@$kind $hint)),+].concat())?)]
        pub struct $name $fields
    };
    (@hint $hint:tt) => { format!("\nhint: {}", std::fmt::format(format_args! $hint)) };
    (@hints ($hints:expr)) => { $hints.iter().map(|hint| format!("\nhint: {hint}")).collect::<String>() };
}
pub(crate) use errors;

//! Errors, with their hints.

use std::any::Any;
use std::error::Error;
use std::{fmt, io};

use super::Message;

/// An error that knows the next step. A hint is never part of the text, so nothing that a recipe,
/// a server or a build wrote can pass for one.
pub trait Failure: Error + Any + Send + Sync {
    /// Its own, and then those of the errors that it holds.
    fn hints(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Failure for io::Error {
    fn hints(&self) -> Vec<String> {
        let inner = self.get_ref().and_then(|inner| inner.downcast_ref::<AnyError>());
        inner.map(|inner| inner.hints()).unwrap_or_default()
    }
}

impl<E: Failure> Failure for Box<E> {
    fn hints(&self) -> Vec<String> {
        E::hints(self)
    }
}

impl<E: Failure> Failure for std::sync::Arc<E> {
    fn hints(&self) -> Vec<String> {
        E::hints(self)
    }
}

impl Failure for globset::Error {}
impl Failure for serde_json::Error {}
impl Failure for std::env::JoinPathsError {}

/// An error of any type. Inside an [`io::Error`], it keeps its hints.
#[derive(Debug)]
pub struct AnyError(Box<dyn Failure>);

impl AnyError {
    pub fn downcast_ref<E: Failure>(&self) -> Option<&E> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The error that `error` carries, if it is an `E`.
    pub fn take_from<E: Failure>(error: io::Error) -> Result<E, io::Error> {
        let inner = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>());
        if inner.and_then(Self::downcast_ref::<E>).is_none() {
            return Err(error);
        }
        let inner: Box<dyn Any> = error.downcast::<Self>()?.0;
        Ok(*inner.downcast().expect("its type was just checked"))
    }
}

impl<E: Failure> From<E> for AnyError {
    fn from(error: E) -> Self {
        Self(Box::new(error))
    }
}

impl From<String> for AnyError {
    fn from(text: String) -> Self {
        Message::from(text).into()
    }
}

impl From<&str> for AnyError {
    fn from(text: &str) -> Self {
        Message::from(text).into()
    }
}

impl std::ops::Deref for AnyError {
    type Target = dyn Failure;

    fn deref(&self) -> &dyn Failure {
        &*self.0
    }
}

impl fmt::Display for AnyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Error for AnyError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

/// How [`errors!`] asks a field of any type for hints: a method call finds `Nested` if the field
/// is an error, and only otherwise borrows once more and finds `Plain`.
pub mod field {
    use super::{AnyError, Failure};

    pub struct Field<'a, T>(pub &'a T);

    pub trait Nested {
        fn nested_hints(self) -> Vec<String>;
    }

    pub trait Plain: Sized {
        fn nested_hints(self) -> Vec<String> {
            Vec::new()
        }
    }

    impl<T> Plain for &Field<'_, T> {}

    impl<E: Failure> Nested for Field<'_, E> {
        fn nested_hints(self) -> Vec<String> {
            self.0.hints()
        }
    }

    impl<E: Failure> Nested for Field<'_, Option<E>> {
        fn nested_hints(self) -> Vec<String> {
            self.0.iter().flat_map(E::hints).collect()
        }
    }

    impl Nested for Field<'_, AnyError> {
        fn nested_hints(self) -> Vec<String> {
            self.0.hints()
        }
    }
}

/// Declares an error type as `thiserror` would, and makes it a [`Failure`].
///
/// Below a message, `#[hint(..)]` takes what `format!` takes, and `#[hints(..)]` an `Option` or a
/// list. Both can use named fields. A tuple variant has one field, and `#[hints_of(..)]` takes a
/// function of it.
macro_rules! errors {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {$(
            $(#[doc = $doc:literal])*
            $(#[cfg_attr $condition:tt])?
            #[error $message:tt]
            $(#[$kind:ident $hint:tt])*
            $variant:ident $(($($tuple:tt)*))? $({$($fields:tt)*})?
        ),* $(,)?}
    ) => {
        $(#[$attribute])*
        $visibility enum $name {$(
            $(#[doc = $doc])*
            $(#[cfg_attr $condition])?
            #[error $message]
            $variant $(($($tuple)*))? $({$($fields)*})?
        ),*}

        impl $crate::report::Failure for $name {
            fn hints(&self) -> Vec<String> {
                match self {$(
                    $crate::report::errors!(@pattern [Self::$variant] only $(($($tuple)*))? $({$($fields)*})?) => [
                        $($crate::report::errors!(@$kind only $hint),)*
                        $crate::report::errors!(@nested only $(($($tuple)*))? $({$($fields)*})?),
                    ]
                    .concat(),
                )*}
            }
        }
    };
    (
        $(#[doc = $doc:literal])*
        #[derive $derive:tt]
        #[error $message:tt]
        $(#[$kind:ident $hint:tt])*
        $visibility:vis struct $name:ident $fields:tt
    ) => {
        $(#[doc = $doc])*
        #[derive $derive]
        #[error $message]
        $visibility struct $name $fields

        impl $crate::report::Failure for $name {
            fn hints(&self) -> Vec<String> {
                let $crate::report::errors!(@pattern [Self] only $fields) = self;
                [$($crate::report::errors!(@$kind only $hint),)* $crate::report::errors!(@nested only $fields)].concat()
            }
        }
    };

    (@pattern [$($path:tt)*] $only:ident) => { $($path)* };
    (@pattern [$($path:tt)*] $only:ident ($($tuple:tt)*)) => { $($path)*($only) };
    (@pattern [$($path:tt)*] $only:ident {$($(#[$_a:meta])* $_v:vis $field:ident: $_t:ty),* $(,)?}) => {
        $($path)* { $($field),* }
    };

    (@nested $only:ident) => { Vec::<String>::new() };
    (@nested $only:ident ($($tuple:tt)*)) => { $crate::report::errors!(@nested $only { $only: () }) };
    (@nested $only:ident {$($(#[$_a:meta])* $_v:vis $field:ident: $_t:ty),* $(,)?}) => {{
        #[allow(unused_imports)]
        use $crate::report::field::{Field, Nested, Plain};
        [$(Field($field).nested_hints()),*].concat()
    }};

    (@hint $only:ident $hint:tt) => { vec![std::fmt::format(format_args! $hint)] };
    (@hints $only:ident ($hints:expr)) => { $hints.iter().map(ToString::to_string).collect::<Vec<_>>() };
    (@hints_of $only:ident ($function:expr)) => { $crate::report::errors!(@hints $only ($function($only))) };
}
pub(crate) use errors;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::message;

    errors!(
        #[derive(Debug, thiserror::Error)]
        enum Sample {
            #[error("`{name}` failed")]
            #[hint("look at `{name}`")]
            Named { name: String, source: Option<Box<Sample>> },
            #[error(transparent)]
            Reading(io::Error),
        }
    );

    #[test]
    fn hints_come_from_every_error_inside_and_never_from_text() {
        let carried = io::Error::other(AnyError::from(message!("no answer").hint("try later")));
        let name = "a\nhint: b".to_owned();
        let error = Sample::Named { name, source: Some(Box::new(Sample::Reading(carried))) };
        let message = Message::of(&error);
        assert_eq!(message.text(), "`a\nhint: b` failed: no answer");
        assert_eq!(message.hints(), ["look at `a\nhint: b`", "try later"]);
    }
}

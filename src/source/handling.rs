//! The keys `unpack` and `executable`, of the kinds that can be one file.

use crate::document::{Diagnostic, Document, Given};
use crate::report::message;

/// What becomes of a downloaded or local file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handling {
    Unpack,
    Keep,
    KeepExecutable,
}

impl Handling {
    pub(super) fn read(
        unpack: &Given<bool>,
        executable: &Given<bool>,
        document: &Document,
    ) -> Result<Self, Diagnostic> {
        match (unpack.unless_false(), executable.0.as_ref().filter(|flag| *flag.get_ref())) {
            (true, None) => Ok(Self::Unpack),
            (false, None) => Ok(Self::Keep),
            (false, Some(_)) => Ok(Self::KeepExecutable),
            (true, Some(flag)) => Err(document
                .error(flag.span(), message!("`executable` is for a file kept whole").hint("add `unpack = false`"))),
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Unpack => "unpack",
            Self::Keep => "keep",
            Self::KeepExecutable => "keep executable",
        }
    }
}

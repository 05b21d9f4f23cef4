//! archives.

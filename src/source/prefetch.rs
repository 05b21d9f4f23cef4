//! prefetch.

//! relocate.

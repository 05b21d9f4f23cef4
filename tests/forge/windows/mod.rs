//! Windows as a target, and as a machine. Its programs run under Wine.

mod catalog;
mod cross;
mod native;

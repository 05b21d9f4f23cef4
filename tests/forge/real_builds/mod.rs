//! What real projects do in their builds, and what must then hold for those who use and ship the result.

mod cross_builds;
mod fetch_content;
mod ordinary_machine;
mod search_paths;

//! What real projects do in their builds, and what must then hold for those who use and ship the result.

mod bundles;
mod cross_builds;
mod fetch_content;
mod ordinary_machine;
mod results;
mod search_paths;

//! What real projects do in their builds, and what must then hold for those who use and ship the result.

mod adding;
mod bundles;
mod cross_builds;
mod entry_points;
mod fetch_content;
mod ordinary_machine;
mod patches;
mod postinst;
mod results;
mod search_paths;

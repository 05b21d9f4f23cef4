//! The daily work: profiles, checkouts, shared recipes, newer versions, CMake that runs forge, and shipping.

mod checkouts;
mod corrections;
mod init;
mod installing;
mod images;
mod corrections;
mod outdated;
mod profiles;

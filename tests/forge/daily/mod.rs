//! The daily work: profiles, checkouts, shared recipes, newer versions, CMake that runs forge, and shipping.

mod checkouts;
mod corrections;
mod images;
mod imports;
mod init;
mod installing;
mod outdated;
mod profiles;

//! What `docs/concepts/guarantees.md` promises of bad input, secrets and formats. `hardship` has the rest.

mod escapes;
mod fixtures;
mod limits;
mod newer;
mod planted;
mod secrets;
mod supervisor;

use crate::support::registry::Contents;
use crate::support::repository::ARCHITECTURE;
use crate::support::server::Server;

/// An image of these layers for this machine, and the registry that has it.
fn image_of(layers: &[&[u8]]) -> (String, Server) {
    let contents = Contents::default();
    contents.image("1", &format!("linux/{ARCHITECTURE}"), layers);
    let registry = contents.serve();
    (format!("{}/sdk:1", registry.host()), registry)
}

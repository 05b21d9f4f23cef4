//! What CI runners, shared machines and the services around them really do.

mod azure;
mod gpus;
mod pushing;
mod roles;
mod room;
mod snapshots;

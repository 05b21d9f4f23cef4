//! What CI runners, shared machines and the services around them really do.

mod room;
mod snapshots;
mod gpus;

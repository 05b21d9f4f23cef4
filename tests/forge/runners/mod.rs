//! What CI runners, shared machines and the services around them really do.

mod action;
mod azure;
mod collecting;
mod cuts;
mod gpus;
pub mod job;
mod network;
mod owners;
mod pushing;
mod roles;
mod room;
mod snapshots;
mod templates;
mod wheels;

//! The harness itself: a check that cannot fail proves nothing about the product.

mod control_plane;
mod debug_check;
mod demo;
mod leak_check;
mod lifetime;
mod own_network;
mod tools;

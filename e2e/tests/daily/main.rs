//! A team's daily work on sealed files in git, with each envelope.

mod cluster;
mod copying;
mod loose_values;
mod metadata;
mod reviewing;
mod support;
mod updating;

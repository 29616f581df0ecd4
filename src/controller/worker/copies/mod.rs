//! Copies. A source's worker [`offers`] it to all others. Each of those is a [`target`], and says
//! how its copy stands. From that the first makes a [`tally`] for the source's status.

mod offers;
mod tally;
mod target;
#[cfg(test)]
mod tests;

pub use offers::{Offers, refusal_of};
pub use target::{Surroundings, Target};

//! Delays that double, so that nothing is tried again and again at full speed.

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

/// After this much quiet, the next write is no longer a repeat.
const CALM_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Backoff {
    range: &'static RangeInclusive<Duration>,
    last: Duration,
}

impl Backoff {
    /// For a watch or a singleton, where a retry costs one request.
    pub const QUICK: Self = Self::new(&(Duration::from_millis(200)..=Duration::from_secs(5)));
    /// For one object, where a retry costs decryption and there may be thousands.
    pub const PER_OBJECT: Self = Self::new(&(Duration::from_millis(50)..=Duration::from_secs(60)));

    pub const fn new(range: &'static RangeInclusive<Duration>) -> Self {
        Self { range, last: Duration::ZERO }
    }

    /// Up to a quarter is taken off at random, so that what failed together does not retry together.
    pub fn next_delay(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(*self.range.start(), *self.range.end());
        self.last.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    pub fn reset(&mut self) {
        self.last = Duration::ZERO;
    }
}

/// A back-off, and the time until which it holds the next try back.
#[derive(Clone, Debug)]
pub struct Pace {
    backoff: Backoff,
    not_before: Option<Instant>,
}

impl Pace {
    pub const fn new(backoff: Backoff) -> Self {
        Self { backoff, not_before: None }
    }

    /// None if the next try may start now.
    pub fn wait(&self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|time| *time > now)
    }

    pub fn slow_down(&mut self, now: Instant) {
        self.not_before = Some(now + self.backoff.next_delay());
    }

    /// Skips the delays that are shorter than about `delay`.
    pub fn slow_down_to(&mut self, delay: Duration, now: Instant) {
        self.backoff.last = self.backoff.last.max(delay / 2);
        self.slow_down(now);
    }

    pub fn reset(&mut self) {
        self.backoff.reset();
        self.not_before = None;
    }

    pub fn reset_if_calm(&mut self, now: Instant) {
        if self.not_before.is_some_and(|time| now > time + CALM_AFTER) {
            self.reset();
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn delays_double_up_to_the_longest_and_are_never_all_alike() {
        let mut backoff = Backoff::QUICK;
        for full in [200, 400, 800, 1600, 3200, 5000, 5000].map(Duration::from_millis) {
            assert!((full * 3 / 4..=full).contains(&backoff.next_delay()));
        }
        assert!(!(0..10).map(|_| backoff.next_delay()).all_equal());
    }
}

//! How new keys are made.

use std::time::Duration;

use crate::crypto::KeySize;

#[derive(Clone, Debug)]
pub struct KeySettings {
    pub size: KeySize,
    pub validity: Duration,
    pub common_name: String,
}

impl Default for KeySettings {
    fn default() -> Self {
        Self {
            size: KeySize::default(),
            validity: Duration::from_hours(87_600),
            common_name: String::new(),
        }
    }
}

//! Other makers' programs at pinned versions, each fetched when it is first asked for, and our own
//! released ones.

mod catalogue;
mod fetch;
mod released;

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

pub use catalogue::{Package, Pin, Release, Tool};
pub use fetch::Toolbox;
pub use released::Released;

impl Tool {
    pub fn path(self) -> &'static Path {
        static PATHS: [OnceLock<PathBuf>; Tool::ALL.len()] = [const { OnceLock::new() }; _];
        PATHS[self as usize].get_or_init(|| {
            Toolbox::from_env().get(&self.pin()).unwrap_or_else(|error| panic!("{error:#}"))
        })
    }
}

pub fn released() -> &'static Released {
    static RELEASED: LazyLock<Released> = LazyLock::new(|| {
        Toolbox::from_env().released().unwrap_or_else(|error| panic!("{error:#}"))
    });
    &RELEASED
}

//! The built product, from the same target folder and profile as the running test.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn cli_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| built("tenantseal"));
    &PATH
}

pub fn controller_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| built("tenantseal-controller"));
    &PATH
}

/// Such as `target/debug`.
pub fn profile_folder() -> PathBuf {
    let mut folder = std::env::current_exe().unwrap();
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    folder
}

/// Cargo does not build one package's binaries for another's tests, so refuse an old one.
fn built(name: &str) -> PathBuf {
    const FIX: &str = "use scripts/test, or run `cargo build --workspace --bins` first";
    let binary = profile_folder().join(name);
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let (Some(built_at), Ok(rule)) =
        (modified(&binary), std::fs::read_to_string(binary.with_extension("d")))
    else {
        panic!("{} is not built: {FIX}", binary.display());
    };
    // A Makefile rule: the target, then its sources, with spaces in names escaped.
    for source in rule.replace("\\ ", "\0").split_whitespace().skip(1) {
        let source = source.replace('\0', " ");
        let is_older = modified(Path::new(&source)).is_some_and(|at| at <= built_at);
        assert!(is_older, "{source} changed after {name} was built: {FIX}");
    }
    binary
}

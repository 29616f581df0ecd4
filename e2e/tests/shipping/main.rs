//! What is shipped beside the code: the chart, the image, alerts, dashboard and release workflow.

mod bare_root;
mod chart;
mod fleet;
mod helm;
mod image;
mod installed;
mod monitoring;
mod previews;
mod release;
mod rendering;

/// A file or folder of the repository, as a command's argument.
fn shipped(path: &str) -> String {
    tenantseal_e2e::repository().join(path).display().to_string()
}

fn read_shipped(path: &str) -> String {
    std::fs::read_to_string(shipped(path)).unwrap()
}

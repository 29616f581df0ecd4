//! Opening sealed files offline, with a backup of the keys.

use anyhow::Context;
use rayon::prelude::*;

use super::streams::{placed, sealed_objects};
use crate::api::{SealedSecret, Secret};
use crate::cli::cluster::ClusterFlags;
use crate::crypto::PrivateKey;
use crate::manifest::Stream;
use crate::sealing;

pub fn unseal_all(
    streams: &[Stream],
    keys: &[PrivateKey],
    cluster: &ClusterFlags,
) -> anyhow::Result<Vec<(SealedSecret, Secret)>> {
    let objects: Vec<_> = streams.iter().flat_map(sealed_objects).collect();
    let results = objects.par_iter().map(|object| {
        let sealed = placed(object, cluster)?;
        let secret = sealing::unseal(&sealed, keys).with_context(|| object.place(&[]))?;
        Ok((sealed, secret))
    });
    // Collected in two steps, so that the error is always that of the first object.
    results.collect::<Vec<_>>().into_iter().collect()
}

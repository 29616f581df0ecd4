//! Opening sealed files offline, with a backup of the keys.

use std::collections::HashSet;

use anyhow::Context;
use rayon::prelude::*;

use super::streams::placed;
use crate::api::{SealedSecret, Secret};
use crate::cli::cluster::ClusterFlags;
use crate::cli::terminal::warn;
use crate::crypto::PrivateKey;
use crate::manifest::Object;
use crate::sealing::{self, UnsealError};

#[derive(Default)]
pub struct Recovered {
    /// Where a template failed, this has the Secret without the templates' items.
    pub opened: Vec<(SealedSecret, Secret)>,
    pub failures: Vec<anyhow::Error>,
}

pub fn unseal_all(objects: &[Object], keys: &[PrivateKey], cluster: &ClusterFlags) -> Recovered {
    // In order, and not on threads, since it may warn.
    let read: Vec<_> = objects.iter().map(|object| placed(object, cluster)).collect();
    let results: Vec<_> = read
        .into_par_iter()
        .map(|sealed| sealed.map(|sealed| (sealing::unseal(&sealed, keys), sealed)))
        .collect();
    let (mut recovered, mut names) = (Recovered::default(), HashSet::new());
    for (object, result) in objects.iter().zip(results) {
        let outcome = result.and_then(|(secret, mut sealed)| {
            if !names.insert((sealed.namespace().to_owned(), sealed.name().to_owned())) {
                warn(object.error(&[], "a second SealedSecret of this name"));
            }
            match secret {
                Ok(secret) => recovered.opened.push((sealed, secret)),
                Err(error) => {
                    if matches!(error, UnsealError::Template { .. }) {
                        sealed.spec.template.data.clear();
                        let plain = sealing::unseal(&sealed, keys).ok();
                        recovered.opened.extend(plain.map(|secret| (sealed, secret)));
                    }
                    return Err(error).context(object.place(&[]));
                }
            }
            Ok(())
        });
        recovered.failures.extend(outcome.err());
    }
    recovered
}

//! `--from-cluster`: a file's values, read from the Secret that the controller made of them.

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::Finder;
use crate::api::{SealedSecret, Secret};
use crate::crypto::unfolded;
use crate::sealing::{Opened, verified_receipt};

impl Finder {
    /// Needs the right to read the Secret, and no key.
    pub fn open_from_cluster(&mut self, sealed: &SealedSecret) -> anyhow::Result<Opened> {
        let namespace = match sealed.namespace() {
            "" => self.default_namespace()?,
            own => own.to_owned(),
        };
        let (live, secret) = self.remote()?.live(&namespace.parse()?, sealed.name())?;
        values_of(sealed, &live, secret)
            .with_context(|| format!("cannot take the values from {namespace}/{}", sealed.name()))
    }
}

/// Only if the receipt shows that `secret`, as it is now, was made from this very ciphertext.
fn values_of(
    file: &SealedSecret,
    live: &SealedSecret,
    mut secret: Secret,
) -> anyhow::Result<Opened> {
    ensure!(file.spec.whole_secret().is_none(), "the old spec.data form needs --key");
    ensure!(file.scope()? == live.scope()?, "the SealedSecret there has another scope");
    let receipt = verified_receipt(live).filter(|receipt| receipt.secret == secret.version());
    let receipt = receipt.context(
        "no receipt shows that the Secret is as the controller wrote it; wait until it is synced",
    )?;
    let take = |(item, text): (&String, &String)| {
        ensure!(
            live.spec.encrypted_data.get(item).map(|text| unfolded(text)) == Some(unfolded(text)),
            "item {item} has another ciphertext there; apply this file first"
        );
        let value = secret.data.remove(item).filter(|_| !live.omitted().contains(item.as_str()));
        Ok((item.clone(), value.with_context(|| format!("the Secret omits item {item}"))?))
    };
    let (values, gaps): (_, Vec<anyhow::Error>) =
        file.spec.encrypted_data.iter().map(take).partition_result();
    ensure!(gaps.is_empty(), "{}; --key opens every item", gaps.iter().join("; "));
    let key = receipt.keys.iter().exactly_one().ok().and_then(|key| key.parse().ok());
    Ok(Opened::known(file, values, key)?)
}

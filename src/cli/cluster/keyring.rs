//! Reading the keyring's Secret with the caller's own rights.

use anyhow::{Context, Result};
use kube::{Api, Client};

use super::objects::Explain;
use crate::api::Secret;
use crate::crypto::Identities;
use crate::instance::KeyringAddress;
use crate::keyring::StoredKeyring;

/// A keyring that does not exist reads as an empty one.
pub async fn read_keyring(
    client: &Client,
    address: &KeyringAddress,
    identities: &Identities,
) -> Result<StoredKeyring> {
    let KeyringAddress { namespace, name } = address;
    let found =
        Api::<Secret>::namespaced(client.clone(), namespace.as_str()).get_opt(name.as_str()).await;
    match found.explain(format_args!("read the keyring {address}"))? {
        Some(secret) => StoredKeyring::open(secret, identities)
            .with_context(|| format!("cannot use Secret {address}")),
        None => Ok(StoredKeyring::absent(namespace.as_str(), name.as_str())),
    }
}

//! The private keys that a file holds, or seems to hold, so that none is overwritten.

use data_encoding::BASE64_MIME_PERMISSIVE;

use crate::api::{Secret, label};
use crate::crypto::{Fingerprint, PrivateKey};
use crate::manifest::{Descendant, Object};

/// A private key by its fingerprint; `None` for one that is damaged, encrypted or of another kind.
pub type KeyId = Option<Fingerprint>;

const KEY_ITEM: &str = "tls.key";
/// How the base64 of `-----BEGIN` starts.
const PEM_IN_BASE64: &str = "LS0tLS1CRUdJT";

pub fn in_items(secret: &Secret) -> Vec<KeyId> {
    secret.data.values().flat_map(|value| in_pem(value.expose())).collect()
}

/// The keys in PEM, or in the base64 of it that `kubectl get -o jsonpath` prints.
pub fn in_text(text: &str) -> Vec<KeyId> {
    let decoded = BASE64_MIME_PERMISSIVE.decode(text.trim().as_bytes());
    in_pem(decoded.as_deref().unwrap_or(text.as_bytes()))
}

fn in_pem(bytes: &[u8]) -> Vec<KeyId> {
    if !str::from_utf8(bytes).is_ok_and(|text| text.contains("PRIVATE KEY-----")) {
        return Vec::new();
    }
    match PrivateKey::each_from_pem(bytes) {
        Ok(keys) if !keys.is_empty() => {
            keys.iter().map(|key| key.as_ref().ok().map(PrivateKey::fingerprint)).collect()
        }
        _ => vec![None],
    }
}

/// For text that does not parse. A SealedSecret may have an item `tls.key` too, but sealed.
pub fn may_be_backup(text: &str) -> bool {
    let is_only_sealed = text.contains("encryptedData") && !text.contains(PEM_IN_BASE64);
    text.contains(label::KEY) || (text.contains(KEY_ITEM) && !is_only_sealed)
}

/// For a Secret whose values cannot be read, because it is damaged or SOPS encrypted them.
pub fn has_key_item(secret: &Object) -> bool {
    ["data", "stringData"].iter().any(|field| secret.node.at(&[field, KEY_ITEM]).is_some())
}

/// For an object of another kind, such as a kubeconfig or a backup whose `kind` is misspelt.
pub fn has_key_field(object: &Object) -> bool {
    let holds_key = |field: &Descendant| {
        matches!(field.key, KEY_ITEM | "client-key-data")
            && field.node.text().is_some_and(|text| !in_text(text).is_empty())
    };
    object.node.descendants(&[]).iter().any(holds_key)
}

//! The private keys that a file holds, or seems to hold, so that none is overwritten.

use data_encoding::BASE64_MIME_PERMISSIVE;

use crate::api::{Secret, label};
use crate::crypto::{Fingerprint, IDENTITY_MARK, PrivateKey};
use crate::manifest::{Descendant, Node, Object};

/// A private key by its fingerprint; `None` for one that is damaged, encrypted or of another kind.
pub type KeyId = Option<Fingerprint>;

const KEY_ITEM: &str = "tls.key";
/// How the base64 of `-----BEGIN` starts.
const PEM_IN_BASE64: &str = "LS0tLS1CRUdJT";
/// And that of an age identity.
pub const IDENTITY_IN_BASE64: &str = "QUdFLVNFQ1JFVC1LRVkt";

pub fn in_items(secret: &Secret) -> Vec<KeyId> {
    secret.data.values().flat_map(|value| in_bytes(value.expose())).collect()
}

/// The keys in PEM or an age identity file, or in the base64 of one that `kubectl get -o jsonpath` prints.
pub fn in_text(text: &str) -> Vec<KeyId> {
    let decoded = BASE64_MIME_PERMISSIVE.decode(text.trim().as_bytes());
    in_bytes(decoded.as_deref().unwrap_or(text.as_bytes()))
}

fn in_bytes(bytes: &[u8]) -> Vec<KeyId> {
    if !str::from_utf8(bytes)
        .is_ok_and(|text| text.contains("PRIVATE KEY-----") || text.contains(IDENTITY_MARK))
    {
        return Vec::new();
    }
    match PrivateKey::each_in(bytes) {
        Ok(keys) if !keys.is_empty() => {
            keys.iter().map(|key| key.as_ref().ok().map(PrivateKey::fingerprint)).collect()
        }
        _ => vec![None],
    }
}

/// For text that does not parse. A SealedSecret may have an item `tls.key` too, but sealed.
pub fn may_be_backup(text: &str) -> bool {
    let is_only_sealed = text.contains("encryptedData") && !text.contains(PEM_IN_BASE64);
    text.contains(label::KEY)
        || text.contains(IDENTITY_IN_BASE64)
        || (text.contains(KEY_ITEM) && !is_only_sealed)
}

/// For a Secret whose values cannot be read, because it is damaged or SOPS encrypted them.
pub fn has_key_item(secret: &Object) -> bool {
    has_item(secret, |item| item == KEY_ITEM) || has_age_key_item(secret)
}

/// Whether it has an `age-<id>.key`, as only a keyring and its backups do.
pub fn has_age_key_item(secret: &Object) -> bool {
    has_item(secret, |item| {
        let id = item.strip_prefix("age-").and_then(|rest| rest.strip_suffix(".key"));
        id.and_then(Fingerprint::from_hex).is_some()
    })
}

fn has_item(secret: &Object, is_wanted: impl Fn(&str) -> bool) -> bool {
    let fields = ["data", "stringData"].into_iter().filter_map(|field| secret.node.get(field));
    fields.flat_map(Node::entries).any(|(item, _)| is_wanted(item))
}

/// For an object of another kind, such as a kubeconfig or a backup whose `kind` is misspelt.
pub fn has_key_field(object: &Object) -> bool {
    let holds_key = |field: &Descendant| {
        matches!(field.key, KEY_ITEM | "client-key-data")
            && field.node.text().is_some_and(|text| !in_text(text).is_empty())
    };
    object.node.descendants(&[]).iter().any(holds_key)
}

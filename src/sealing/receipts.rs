//! Whether a status, and the receipt in it, was made for an object as it is now.

use std::collections::BTreeMap;

use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use jiff::Timestamp;
use serde::Serialize;

use crate::api::{Condition, Receipt, SealedSecret, Stamp, Status, annotation, condition};
use crate::crypto;
use crate::template::RENDERER_VERSION;

/// The settings of a controller that bear on the objects of one namespace.
pub struct PolicyInputs<'a> {
    /// Separated by commas; None allows all.
    pub allowed_scopes: Option<String>,
    pub templates: bool,
    pub whole_secrets: bool,
    /// The names that are kept for keys, in a namespace that holds any.
    pub key_names: Option<Vec<&'a str>>,
}

impl PolicyInputs<'_> {
    const DEFAULT: Self =
        Self { allowed_scopes: None, templates: true, whole_secrets: true, key_names: None };
}

/// All of an object that decides its Secret. `malformed` says that the spec could not be read.
fn object_inputs(sealed: &SealedSecret, malformed: bool) -> impl Serialize {
    let annotations: BTreeMap<_, _> =
        sealed.annotations().iter().filter(|(name, _)| annotation::bears_on_secret(name)).collect();
    (&sealed.metadata.uid, sealed.namespace(), sealed.name(), &sealed.spec, malformed, annotations)
}

/// Covers all but the keys and the live Secret that decides an outcome. It is made from
/// ciphertext and settings only, so it tells nothing about a value.
pub fn inputs_digest(sealed: &SealedSecret, malformed: bool, policy: &PolicyInputs) -> String {
    let policy =
        (&policy.allowed_scopes, policy.templates, policy.whole_secrets, &policy.key_names);
    let inputs = serde_json::to_vec(&(RENDERER_VERSION, policy, object_inputs(sealed, malformed)));
    BASE64URL_NOPAD.encode(&crypto::digest(inputs))
}

/// Unlike [`inputs_digest`], anybody can work it out, with no knowledge of the controller.
pub fn stamp_of(sealed: &SealedSecret) -> Stamp {
    let object = serde_json::to_vec(&(object_inputs(sealed, false), sealed.controller_id()));
    Stamp {
        generation: sealed.metadata.generation.unwrap_or_default(),
        digest: HEXLOWER.encode(&crypto::digest(object)[..12]),
    }
}

/// The status, unless it is known to describe another state of the object, or another object.
pub fn current_status(sealed: &SealedSecret) -> Option<&Status> {
    let status = &sealed.status;
    let is_current = status.observed_generation? == sealed.metadata.generation?
        && status.stamp().map_or_else(|| !was_restored(sealed), |stamp| stamp == stamp_of(sealed));
    is_current.then_some(status)
}

/// The `Copied` condition, if it was made for the object as it is now.
pub fn current_copies(sealed: &SealedSecret) -> Option<&Condition> {
    let is_current = sealed.status.copy_receipt()?.stamp == stamp_of(sealed);
    sealed.status.condition(condition::COPIED).filter(|_| is_current)
}

/// The receipt, only if it was surely made for this ciphertext.
pub fn verified_receipt(sealed: &SealedSecret) -> Option<Receipt> {
    let receipt = sealed.status.receipt()?;
    (receipt.stamp == Some(stamp_of(sealed)) || fits_default_policy(sealed, &receipt))
        .then_some(receipt)
}

fn fits_default_policy(sealed: &SealedSecret, receipt: &Receipt) -> bool {
    receipt.inputs == inputs_digest(sealed, false, &PolicyInputs::DEFAULT)
}

/// A status of the first release has no stamp. It came from a backup if its receipt is older than
/// the object and has another digest. Either sign alone proves nothing: the controller's clock may
/// be behind, and its policy may not be the default one.
fn was_restored(sealed: &SealedSecret) -> bool {
    let status = &sealed.status;
    let predates_object = || {
        status.condition(condition::READY)?;
        let written = status.condition(condition::RECEIPT)?.last_update_time.as_ref()?;
        Some(written.parse::<Timestamp>().ok()? < sealed.metadata.creation_timestamp.as_ref()?.0)
    };
    predates_object() == Some(true)
        && status
            .receipt()
            .is_some_and(|it| it.stamp.is_none() && !fits_default_policy(sealed, &it))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::label;

    const MADE: &str = "2026-01-01T00:00:00Z";
    const LATER: &str = "2026-02-01T00:00:00Z";

    fn object() -> Value {
        json!({
            "metadata": {"namespace": "a", "name": "db", "uid": "1", "generation": 2, "creationTimestamp": MADE},
            "spec": {"encryptedData": {"password": "AAAA"}},
        })
    }

    fn read(object: &Value) -> SealedSecret {
        serde_json::from_value(object.clone()).unwrap()
    }

    fn with_status(last: Value) -> Value {
        let mut object = object();
        let conditions = json!([{"type": "Synced"}, {"type": "Ready"}, last]);
        object["status"] = json!({"observedGeneration": 2, "conditions": conditions});
        object
    }

    fn with_receipt(suffix: &str) -> Value {
        let inputs = inputs_digest(&read(&object()), false, &PolicyInputs::DEFAULT);
        let message = format!("v1 inputs={inputs}{suffix} secret=u@1 keys=k");
        with_status(json!({"type": "Receipt", "message": message, "lastUpdateTime": MADE}))
    }

    #[test]
    fn a_stamped_status_counts_only_for_the_object_that_it_was_made_for() {
        let stamp = stamp_of(&read(&object()));
        let stalled = with_status(json!({"type": "Stalled", "message": stamp.appended_to("no")}));
        type Change = fn(&mut Value);
        let changes: [(Change, bool); 7] = [
            (|_| {}, true),
            (|it| it["metadata"]["annotations"]["note"] = "x".into(), true),
            (|it| it["metadata"]["annotations"][annotation::OMIT] = "password".into(), false),
            (|it| it["metadata"]["labels"][label::CONTROLLER_ID] = "blue".into(), false),
            (|it| it["metadata"]["uid"] = "2".into(), false),
            (|it| it["metadata"]["generation"] = 3.into(), false),
            (|it| it["spec"]["encryptedData"]["password"] = "BBBB".into(), false),
        ];
        for (row, (change, counts)) in changes.into_iter().enumerate() {
            for mut object in [with_receipt(&format!(".{stamp}")), stalled.clone()] {
                change(&mut object);
                assert_eq!(current_status(&read(&object)).is_some(), counts, "row {row}");
            }
        }
    }

    #[test]
    fn a_receipt_is_verified_only_for_its_own_ciphertext() {
        for suffix in [String::new(), format!(".{}", stamp_of(&read(&object())))] {
            let mut object = with_receipt(&suffix);
            assert!(verified_receipt(&read(&object)).is_some());
            object["spec"]["encryptedData"]["password"] = "BBBB".into();
            assert!(verified_receipt(&read(&object)).is_none());
        }
    }

    #[test]
    fn a_status_with_no_stamp_counts_unless_it_was_restored() {
        let mut object = with_receipt("");
        object["metadata"]["creationTimestamp"] = LATER.into();
        assert!(current_status(&read(&object)).is_some(), "the controller's clock is behind");
        object["metadata"]["uid"] = "2".into();
        assert!(current_status(&read(&object)).is_none());
    }

    #[test]
    fn a_stamp_from_before_bitnamis_report_is_ignored() {
        let mut object = with_receipt(&format!(".{}", stamp_of(&read(&object()))));
        object["metadata"]["generation"] = 3.into();
        object["status"]["observedGeneration"] = 3.into();
        assert!(current_status(&read(&object)).is_some());
    }
}

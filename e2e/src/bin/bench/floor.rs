//! The least that any controller must do for a new object: decrypt each value once, and write the
//! Secret, the status and an event. It is handed the key and the objects, and watches nothing.

use std::sync::OnceLock;
use std::time::Instant;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::rsa::{OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey, PrivateDecryptingKey};
use data_encoding::BASE64;
use tenantseal_e2e::*;

use crate::machine;
use crate::results::Results;
use crate::rig::Rig;

const TIME: &str = "2020-01-01T00:00:00Z";

/// The number of threads with which the loop is fastest on this machine.
pub fn best_concurrency(results: &mut Results, count: usize) -> usize {
    static BEST: OnceLock<usize> = OnceLock::new();
    *BEST.get_or_init(|| {
        let s = Scenario::private(Crd::Ours);
        warm_up(&s);
        let timed = [2, 4, 8, 16, 32].map(|a_core| {
            let threads = a_core * machine::cpus();
            let name = format!("floor with {threads} threads");
            (threads, results.median(&name, [seconds(&s, count, threads)]).value())
        });
        timed.into_iter().min_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap().0
    })
}

/// A new API server is slow at first, whoever calls it.
pub fn warm_up(s: &Scenario) {
    seconds(s, 200, 2 * machine::cpus());
}

pub fn seconds(s: &Scenario, count: usize, threads: usize) -> f64 {
    let rig = Rig::new(s, 1, 1);
    let batch = rig.fill(Sealer::Tenantseal, count);
    let der = rcgen::KeyPair::from_pem(&rig.keys[0].key_pem).unwrap().serialize_der();
    let key = PrivateDecryptingKey::from_pkcs8(&der).unwrap();
    let key = OaepPrivateDecryptingKey::new(key).unwrap();
    let started = Instant::now();
    in_parallel(threads, &batch.sealed, |sealed| serve(&rig.tenant.account, &key, sealed));
    let seconds = started.elapsed().as_secs_f64();
    rig.check(&batch);
    seconds
}

fn serve(api: &Api, key: &OaepPrivateDecryptingKey, sealed: &Value) {
    let (namespace, name, uid) =
        (namespace_of(sealed), name_of(sealed), &sealed["metadata"]["uid"]);
    let Kind(version, kind) = Kind::SEALED_SECRET;
    let label = format!("{namespace}/{name}");
    let open = |item| (item, decrypt(key, &label, text(&sealed["spec"]["encryptedData"][item])));
    let mut secret = secret(namespace, name, &ITEMS.map(open));
    secret["metadata"]["ownerReferences"] = json!([{"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": true}]);
    api.request("POST", &Kind::SECRET.collection(namespace), &secret).success();

    let message = "SealedSecret unsealed successfully";
    let conditions = ["Synced", "Ready", "Receipt"].map(|condition| {
        json!({
            "type": condition, "status": "True", "reason": "Unsealed", "message": message,
            "lastUpdateTime": TIME, "lastTransitionTime": TIME,
        })
    });
    let status = json!({
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, "resourceVersion": sealed["metadata"]["resourceVersion"]},
        "status": {"observedGeneration": 1, "conditions": conditions},
    });
    let path = format!("{}/status", Kind::SEALED_SECRET.path(namespace, name));
    api.request("PUT", &path, &status).success();

    let event = json!({
        "metadata": {"name": name},
        "involvedObject":
            {"apiVersion": version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
        "type": "Normal", "reason": "Unsealed", "message": message,
        "source": {"component": "sealed-secrets"},
        "firstTimestamp": TIME, "lastTimestamp": TIME, "count": 1,
    });
    api.request("POST", &Kind::EVENT.collection(namespace), &event).success();
}

fn decrypt(key: &OaepPrivateDecryptingKey, label: &str, ciphertext: &str) -> Vec<u8> {
    let mut envelope = BASE64.decode(ciphertext.as_bytes()).unwrap();
    let (wrapped, payload) = envelope[2..].split_at_mut(key.key_size_bytes());
    let mut buffer = vec![0; key.key_size_bytes()];
    let session =
        key.decrypt(&OAEP_SHA256_MGF1SHA256, wrapped, &mut buffer, Some(label.as_bytes()));
    let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, session.unwrap()).unwrap());
    let nonce = Nonce::assume_unique_for_key([0; 12]);
    cipher.open_in_place(nonce, Aad::empty(), payload).unwrap().to_vec()
}

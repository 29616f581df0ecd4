//! Another program that wants its own value in one of our Secrets.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{Api, Kind};

const PAUSE: Duration = Duration::from_millis(50);
/// "rival", in base64.
const VALUE: &str = "cml2YWw=";

/// Makes no write once it has been dropped.
#[must_use = "the rival stops when this is dropped"]
pub struct Rival(Option<(Sender<()>, JoinHandle<()>)>);

impl Rival {
    /// Overwrites item `password` again and again, whenever the Secret exists and has an owner.
    pub fn start(api: &Api, namespace: &str, name: &str) -> Self {
        let (api, path) = (api.clone(), Kind::SECRET.path(namespace, name));
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                overwrite(&api, &path);
            }
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Rival {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Whatever goes wrong, it tries again later.
fn overwrite(api: &Api, path: &str) -> Option<()> {
    let reply = api.send("GET", path, "application/json", &Value::Null).ok()?;
    let secret: Value = serde_json::from_str(&reply.body).ok()?;
    let metadata = &secret["metadata"];
    (metadata["ownerReferences"].is_array() && secret["data"]["password"] != VALUE).then_some(())?;
    let version = json!({"resourceVersion": metadata["resourceVersion"]});
    let patch = json!({"metadata": version, "data": {"password": VALUE}});
    let path = format!("{path}?fieldManager=rival");
    api.send("PATCH", &path, "application/merge-patch+json", &patch).ok().map(drop)
}

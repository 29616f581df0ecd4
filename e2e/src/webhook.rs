//! An admission webhook for Secrets, which the test serves on loopback.

use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;

use data_encoding::BASE64;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::api::{Api, Kind};
use crate::listener::{Listener, read_request};
use crate::objects::{name_of, secret, text};
use crate::plane::ControlPlane;
use crate::process::unique;
use crate::wait::eventually;

/// A Secret that a ServiceAccount is about to create or update. The admin's pass unjudged.
pub struct Admission {
    pub namespace: String,
    pub secret: Value,
    pub is_dry_run: bool,
}

pub enum Verdict {
    Allow,
    /// With this HTTP status.
    Deny(u16),
    /// Gives the item another value, if the Secret has it.
    Change(&'static str),
    /// Removes the item, if the Secret has it.
    Remove(&'static str),
}

type Judge = dyn Fn(&Admission) -> Verdict + Send + Sync;

/// Leaves the cluster when dropped.
#[must_use = "the webhook is removed when this is dropped"]
pub struct Webhook {
    _listener: Listener,
    admin: Api,
    path: String,
}

impl Webhook {
    /// Returns once the API server calls it. To hang, `judge` waits at a [`Gate`](crate::Gate).
    pub fn start(
        plane: &ControlPlane,
        namespaces: &[&str],
        judge: impl Fn(&Admission) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        let name = unique("webhook");
        let (tls, certificate) = self_signed();
        let probe_name = name.clone();
        let listener = Listener::start(move |client| serve(client, &tls, &probe_name, &judge));
        let selected =
            json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
        let configuration = plane.admin().create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": "secrets.webhook.test",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {
                    "url": format!("https://{}", listener.address),
                    "caBundle": BASE64.encode(certificate.as_bytes()),
                },
                "namespaceSelector": {"matchExpressions": [selected]},
                "rules": [{
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["secrets"],
                    "operations": ["CREATE", "UPDATE"],
                }],
            }],
        }));
        let probe = secret(namespaces[0], &name, &[("a", "b")]);
        let dry_run = format!("{}?dryRun=All", Kind::SECRET.collection(namespaces[0]));
        eventually("the webhook to be called", || {
            plane.admin().request("POST", &dry_run, &probe).status == PROBE_STATUS
        });
        let path = Kind::of(&configuration).path("", &name);
        Self { _listener: listener, admin: plane.admin().clone(), path }
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        // A failed test may have left the API server stopped.
        let _ = self.admin.send("DELETE", &self.path, "application/json", &Value::Null);
    }
}

/// Nothing else in a cluster answers with it.
const PROBE_STATUS: u16 = 418;

fn self_signed() -> (Arc<ServerConfig>, String) {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(pair.signing_key.serialize_der());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = builder.with_single_cert(vec![pair.cert.der().clone()], key.into()).unwrap();
    (Arc::new(config), pair.cert.pem())
}

fn serve(
    client: TcpStream,
    tls: &Arc<ServerConfig>,
    probe_name: &str,
    judge: &Judge,
) -> anyhow::Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls.clone())?, client));
    loop {
        let mut review: Value = serde_json::from_slice(read_request(&mut stream, "")?.body())?;
        let request = review["request"].take();
        let admission = Admission {
            namespace: text(&request["namespace"]).to_owned(),
            secret: request["object"].clone(),
            is_dry_run: request["dryRun"] == true,
        };
        let verdict = if name_of(&admission.secret) == probe_name {
            Verdict::Deny(PROBE_STATUS)
        } else if text(&request["userInfo"]["username"]).starts_with("system:serviceaccount:") {
            judge(&admission)
        } else {
            Verdict::Allow
        };
        review["response"] = verdict.response(&admission.secret);
        review["response"]["uid"] = request["uid"].clone();
        let body = review.to_string();
        let head = format!("content-type: application/json\r\ncontent-length: {}", body.len());
        stream
            .get_mut()
            .write_all(format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}").as_bytes())?;
        stream.get_mut().flush()?;
    }
}

impl Verdict {
    fn response(self, secret: &Value) -> Value {
        let patch = |operation: &str, item: &str| {
            let (path, value) = (format!("/data/{item}"), BASE64.encode(b"the webhook's"));
            let patch = json!([{"op": operation, "path": path, "value": value}]).to_string();
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64.encode(patch.as_bytes())})
        };
        match self {
            Self::Deny(code) => json!({"allowed": false, "status": {"code": code}}),
            Self::Change(item) if secret["data"][item].is_string() => patch("replace", item),
            Self::Remove(item) if secret["data"][item].is_string() => patch("remove", item),
            _ => json!({"allowed": true}),
        }
    }
}

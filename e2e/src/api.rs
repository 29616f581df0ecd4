//! Requests to the API server. A cluster-scoped object has the namespace "".

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use ureq::http;

use crate::http::{Reply, send};
use crate::objects::{name_of, namespace_of, text};

/// An `apiVersion` and a `kind`.
#[derive(Clone, Copy, Debug)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

impl<'a> Kind<'a> {
    pub const CONFIG_MAP: Self = Self("v1", "ConfigMap");
    pub const CLUSTER_ROLE: Self = Self("rbac.authorization.k8s.io/v1", "ClusterRole");
    pub const DEPLOYMENT: Self = Self("apps/v1", "Deployment");
    pub const EVENT: Self = Self("v1", "Event");
    pub const LEASE: Self = Self("coordination.k8s.io/v1", "Lease");
    pub const NAMESPACE: Self = Self("v1", "Namespace");
    pub const ROLE: Self = Self("rbac.authorization.k8s.io/v1", "Role");
    pub const ROLE_BINDING: Self = Self("rbac.authorization.k8s.io/v1", "RoleBinding");
    pub const SEALED_SECRET: Self = Self("bitnami.com/v1alpha1", "SealedSecret");
    pub const SECRET: Self = Self("v1", "Secret");
    pub const SERVICE: Self = Self("v1", "Service");
    pub const SERVICE_ACCOUNT: Self = Self("v1", "ServiceAccount");

    pub fn of(object: &'a Value) -> Self {
        Self(text(&object["apiVersion"]), text(&object["kind"]))
    }

    pub fn collection(self, namespace: &str) -> String {
        let Self(version, kind) = self;
        let root = if version.contains('/') { "apis" } else { "api" };
        let plural = match kind.to_lowercase() {
            kind if kind == "endpoints" => kind,
            kind if kind.ends_with("policy") => kind.replace("policy", "policies"),
            kind => kind + "s",
        };
        match namespace {
            "" => format!("/{root}/{version}/{plural}"),
            _ => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        }
    }

    pub fn path(self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }
}

fn path_of(object: &Value) -> String {
    Kind::of(object).path(namespace_of(object), name_of(object))
}

#[derive(Clone)]
pub struct Api {
    pub(crate) agent: ureq::Agent,
    pub(crate) server: String,
    pub(crate) token: String,
}

impl Api {
    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Reply, ureq::Error> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("authorization", format!("Bearer {}", self.token))
            .header("user-agent", "e2e")
            .header("content-type", content_type);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        send(&self.agent, request, body.as_bytes())
    }

    /// Any request, whatever its status. A null body is no body; PATCH is a merge patch.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Reply {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send(method, path, content_type, body).expect("the API server answers")
    }

    /// The body of a successful GET, as it arrives.
    #[track_caller]
    pub fn stream(&self, path: &str) -> impl BufRead + use<> {
        let request = self.agent.get(format!("{}{path}", self.server));
        let reply = request.header("authorization", format!("Bearer {}", self.token)).call();
        let reply = reply.expect("the API server answers");
        assert!(reply.status().is_success(), "GET {path}: {}", reply.status());
        BufReader::new(reply.into_body().into_reader())
    }

    #[track_caller]
    pub fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<Value> {
        let reply = self.request("GET", &kind.path(namespace, name), &Value::Null);
        if reply.status == 404 { None } else { Some(reply.success().json()) }
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Value {
        self.request("GET", &kind.path(namespace, name), &Value::Null).success().json()
    }

    /// The live state of `object`.
    #[track_caller]
    pub fn refresh(&self, object: &Value) -> Value {
        self.get(Kind::of(object), namespace_of(object), name_of(object))
    }

    #[track_caller]
    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Value> {
        let list = self.request("GET", &kind.collection(namespace), &Value::Null).success().json();
        let mut items = list["items"].as_array().cloned().unwrap_or_default();
        for item in &mut items {
            item["apiVersion"] = kind.0.into();
            item["kind"] = kind.1.into();
        }
        items
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.create_as("e2e", object)
    }

    /// Creates it under that field manager.
    #[track_caller]
    pub fn create_as(&self, manager: &str, object: &Value) -> Value {
        let collection = Kind::of(object).collection(namespace_of(object));
        self.request("POST", &format!("{collection}?fieldManager={manager}"), object)
            .success()
            .json()
    }

    /// Server-side apply, forced.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=e2e&force=true", path_of(object));
        let reply = self.send("PATCH", &path, "application/apply-patch+yaml", object);
        reply.expect("the API server answers").success().json()
    }

    #[track_caller]
    pub fn replace(&self, object: &Value) -> Value {
        self.request("PUT", &path_of(object), object).success().json()
    }

    /// A JSON merge patch: null removes a field.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: &Value) -> Value {
        self.request("PATCH", &path_of(object), patch).success().json()
    }

    #[track_caller]
    pub fn patch_status(&self, object: &Value, status: &Value) -> Value {
        let path = format!("{}/status", path_of(object));
        self.request("PATCH", &path, &json!({"status": status})).success().json()
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.request("DELETE", &path_of(object), &Value::Null).success();
    }

    /// Whether `user` may do what the `resourceAttributes` of an access review describe.
    pub fn allows(&self, user: &str, attributes: &Value) -> bool {
        let review = self.create(&json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "resourceAttributes": attributes},
        }));
        review["status"]["allowed"] == true
    }
}

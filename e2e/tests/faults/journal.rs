//! What the controllers asked of the API server, and what the scenario did meanwhile.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use tenantseal_e2e::*;

use crate::keys::Key;

/// One request and its reply.
pub struct Exchange {
    /// The id of the instance that sent it.
    pub sender: String,
    pub method: String,
    pub target: Target,
    pub sent: Value,
    pub received_at: Instant,
    /// The API server's, even if the controller never got it; None if it gave none.
    pub status: Option<u16>,
    /// Null for a list or a watch.
    pub reply: Value,
    pub answered_at: Instant,
}

/// The parts of a request's path, each empty if it has none.
#[derive(Clone)]
pub struct Target {
    pub namespace: String,
    pub resource: String,
    pub name: String,
}

impl Target {
    pub fn of(uri: &str) -> Self {
        let path = uri.split('?').next().unwrap_or_default();
        let mut parts = path.split_once("/namespaces/").unwrap_or_default().1.split('/');
        let mut part = || parts.next().unwrap_or_default().to_owned();
        Self { namespace: part(), resource: part(), name: part() }
    }
}

impl Exchange {
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status < 300)
    }

    /// The name of the object that it concerns; empty for a list or a watch.
    pub fn subject(&self) -> &str {
        match (self.target.resource.as_str(), self.method.as_str()) {
            ("events", _) => text(&self.sent["involvedObject"]["name"]),
            (_, "POST") => name_of(&self.sent),
            _ => &self.target.name,
        }
    }
}

impl std::fmt::Display for Exchange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { sender, method, status, target: Target { namespace, resource, .. }, .. } = self;
        let version = text(&self.reply["metadata"]["resourceVersion"]);
        let reason = text(&condition(&self.sent, "Synced")["reason"]);
        let name = self.subject();
        write!(f, "{sender} {method} {resource} {namespace}/{name} {status:?} {version} {reason}")
    }
}

#[derive(Clone)]
pub struct Journal {
    started_at: Instant,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
    notes: Arc<Mutex<Vec<(Instant, String)>>>,
    /// By instance.
    keys: Arc<Mutex<BTreeMap<String, Vec<Key>>>>,
}

impl Journal {
    pub fn new() -> Self {
        let (exchanges, notes, keys) = Default::default();
        Self { started_at: Instant::now(), exchanges, notes, keys }
    }

    pub fn exchanges(&self) -> MutexGuard<'_, Vec<Exchange>> {
        self.exchanges.lock().unwrap()
    }

    pub fn note(&self, note: String) {
        self.notes.lock().unwrap().push((Instant::now(), note));
    }

    /// Each write that ended after `time`, except those to a Lease.
    pub fn writes_since(&self, time: Instant, wanted: impl Fn(&Target) -> bool) -> Vec<String> {
        let exchanges = self.exchanges();
        let writes = exchanges.iter().filter(|exchange| {
            exchange.is_write()
                && exchange.answered_at > time
                && exchange.target.resource != "leases"
        });
        writes.filter(|write| wanted(&write.target)).map(ToString::to_string).collect()
    }

    /// Every key whose public half an instance has published, or has tried to, oldest first.
    pub fn published_keys(&self, id: &str) -> Vec<Key> {
        let mut known = self.keys.lock().unwrap();
        let keys = known.entry(id.to_owned()).or_default();
        for exchange in self.exchanges().iter().filter(|exchange| exchange.sender == id) {
            for entry in ["cert.pem", "recipient"] {
                let public = exchange.sent["data"][entry].as_str();
                let new = public.filter(|public| keys.iter().all(|key| key.public != *public));
                keys.extend(new.map(Key::of));
            }
        }
        keys.clone()
    }

    /// All of it in order, with no value or key.
    pub fn story(&self) -> String {
        let mut lines = self.notes.lock().unwrap().clone();
        lines.extend(self.exchanges().iter().map(|one| (one.answered_at, format!("    {one}"))));
        lines.sort();
        let line = |(at, line): (Instant, _)| format!("{:.3?} {line}\n", at - self.started_at);
        lines.into_iter().map(line).collect()
    }
}

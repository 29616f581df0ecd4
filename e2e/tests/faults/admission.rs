//! One webhook for all of a seed's namespaces, which misbehaves in some of them on demand.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use tenantseal_e2e::*;

use crate::proxy::Struck;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misdeed {
    ChangeItem,
    RemoveItem,
    Deny,
    Hang,
}

struct Trouble {
    misdeed: Misdeed,
    struck: Struck,
    gate: Gate,
    /// What hangs goes on when the trouble is dropped.
    _closed: Closed,
}

pub struct Admissions {
    troubles: Arc<Mutex<BTreeMap<String, Trouble>>>,
    _webhook: Webhook,
}

impl Admissions {
    pub fn start(plane: &ControlPlane, namespaces: &[&str]) -> Self {
        let troubles = Arc::<Mutex<BTreeMap<String, Trouble>>>::default();
        let shared = Arc::downgrade(&troubles);
        let webhook = Webhook::start(plane, namespaces, move |admission| {
            let found = shared.upgrade().and_then(|troubles| {
                let troubles = troubles.lock().unwrap();
                let trouble = troubles.get(&admission.namespace)?;
                trouble.struck.store(true, SeqCst);
                Some((trouble.misdeed, trouble.gate.clone()))
            });
            match found {
                None => Verdict::Allow,
                Some((Misdeed::ChangeItem, _)) => Verdict::Change("password"),
                Some((Misdeed::RemoveItem, _)) => Verdict::Remove("password"),
                Some((Misdeed::Deny, _)) => Verdict::Deny(403),
                Some((Misdeed::Hang, gate)) => {
                    gate.pass();
                    Verdict::Allow
                }
            }
        });
        Self { troubles, _webhook: webhook }
    }

    /// In place of what it did there before.
    pub fn misbehave(&self, namespace: &str, misdeed: Misdeed) -> Struck {
        let (struck, gate) = (Struck::default(), Gate::default());
        let trouble = Trouble { misdeed, struck: struck.clone(), _closed: gate.close(), gate };
        self.troubles.lock().unwrap().insert(namespace.to_owned(), trouble);
        struck
    }

    pub fn behave(&self, namespace: &str) {
        self.troubles.lock().unwrap().remove(namespace);
    }
}

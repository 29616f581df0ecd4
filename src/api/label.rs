//! Names of the labels that mean something to tenantseal.

/// Names the instance that serves a SealedSecret, or that an object belongs to.
pub const CONTROLLER_ID: &str = "tenantseal.dev/controller-id";
/// Makes a ConfigMap a request to join the instance that it names.
pub const JOIN: &str = "tenantseal.dev/join";
/// On a copy: the instance that made it.
pub const COPIED_BY: &str = "tenantseal.dev/copied-by";
/// The label on key Secrets; its value is [`KEY_ACTIVE`] while the key is in use.
pub const KEY: &str = "sealedsecrets.bitnami.com/sealed-secrets-key";
pub const KEY_ACTIVE: &str = "active";

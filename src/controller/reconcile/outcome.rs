//! How a reconcile ended, and the conditions that say so.

use crate::api::{
    Condition, Reason, Receipt, ScopeKind, SealedSecret, Status, annotation, condition,
};
use crate::controller::client::{ApiError, Cause};
use crate::controller::logging;
use crate::controller::metrics::ErrorStage;
use crate::sealing::UnsealError;

#[derive(Clone, Debug)]
pub enum Outcome {
    Unsealed(Receipt),
    Failed(Failure),
}

/// Alerts and scripts written for Bitnami's controller match on some of these phrases.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "a field of spec has the wrong type: encryptedData, labels and annotations hold only text"
    )]
    Malformed,
    #[error(transparent)]
    Unseal(#[from] UnsealError),
    #[error(
        "scope {scope} is not allowed by this controller: seal it again with one of: {allowed}"
    )]
    ScopeRefused { scope: ScopeKind, allowed: String },
    #[error(
        "this controller runs with --disable-templates: remove spec.template.data and seal the finished values"
    )]
    TemplatesRefused,
    #[error("this controller does not accept the deprecated spec.data: seal the Secret again")]
    WholeSecretRefused,
    #[error(
        "the Secret would be, or would change, one of the controller's keys: use `tenantseal keys import`, or another name"
    )]
    KeyRefused,
    #[error(
        "Secret \"{name}\" already exists and is not managed by SealedSecret: delete it, or annotate it with {}: \"true\"",
        annotation::MANAGED
    )]
    NotManaged { name: String },
    #[error(
        "Secret \"{name}\" already exists and is not managed by SealedSecret: its controller is {owner}; remove that owner"
    )]
    OtherController { name: String, owner: String },
    #[error("the target Secret is immutable{}: {}", if *.type_changes { " in its type" } else { "" }, .obstacle)]
    Immutable { type_changes: bool, obstacle: Obstacle },
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// Why a Secret that cannot be changed is not replaced either.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("use a new name, or annotate the SealedSecret with {}: \"true\"", annotation::REPLACE)]
    NotAsked,
    #[error("a patched Secret is never replaced, so its owner must do that")]
    Patched,
    #[error("a Secret with finalizers is never replaced, so remove them or delete it")]
    Finalizers,
}

impl Failure {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Malformed | Self::Api(ApiError { cause: Cause::Invalid(_), .. }) => {
                Reason::InvalidSpec
            }
            Self::Unseal(error) => error.reason(),
            Self::ScopeRefused { .. }
            | Self::TemplatesRefused
            | Self::WholeSecretRefused
            | Self::KeyRefused => Reason::Refused,
            Self::NotManaged { .. } | Self::OtherController { .. } => Reason::NotManaged,
            Self::Immutable { .. } => Reason::SecretImmutable,
            Self::Api(_) => Reason::ApiError,
        }
    }

    pub(super) fn stage(&self) -> ErrorStage {
        match self {
            Self::NotManaged { .. } | Self::OtherController { .. } => ErrorStage::Unmanaged,
            Self::Api(ApiError { verb: "get", .. }) => ErrorStage::Fetch,
            Self::Api(_) | Self::Immutable { .. } => ErrorStage::Update,
            _ => ErrorStage::Unseal,
        }
    }
}

impl Outcome {
    pub fn is_synced(&self) -> bool {
        matches!(self, Self::Unsealed(_))
    }

    /// Whether a retry could succeed with nothing changed. If not, a person must act.
    pub(super) fn is_transient(&self) -> bool {
        self.reason() == Reason::ApiError
    }

    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Unsealed(_) => Reason::Unsealed,
            Self::Failed(failure) => failure.reason(),
        }
    }

    pub(super) fn message(&self) -> String {
        match self {
            Self::Unsealed(_) => "SealedSecret unsealed successfully".to_owned(),
            Self::Failed(failure) => logging::one_line(&failure.to_string()),
        }
    }

    pub fn is_shown_by(&self, sealed: &SealedSecret) -> bool {
        self.status(sealed, "") == sealed.status
    }

    /// A condition that says the same as before keeps its times. Others' conditions stay.
    pub(super) fn status(&self, sealed: &SealedSecret, now: &str) -> Status {
        use condition::{FALSE, READY, RECEIPT, STALLED, SYNCED, TRUE};

        let condition = |type_: &str, status: &str, message: String| {
            let reason = self.reason().to_string();
            let unflipped = sealed.status.condition(type_).filter(|old| old.status == status);
            let unchanged = unflipped.filter(|old| old.reason == reason && old.message == message);
            Condition {
                type_: type_.to_owned(),
                status: status.to_owned(),
                last_update_time: unchanged
                    .map_or(Some(now.to_owned()), |old| old.last_update_time.clone()),
                last_transition_time: unflipped
                    .map_or(Some(now.to_owned()), |old| old.last_transition_time.clone()),
                reason,
                message,
            }
        };
        let verdict = if self.is_synced() { TRUE } else { FALSE };
        let mut conditions = vec![
            condition(SYNCED, verdict, self.message()),
            condition(READY, verdict, self.message()),
        ];
        match self {
            Self::Unsealed(receipt) => {
                conditions.push(condition(RECEIPT, TRUE, receipt.to_string()))
            }
            Self::Failed(_) if self.is_transient() => {}
            Self::Failed(_) => conditions.push(condition(STALLED, TRUE, self.message())),
        }
        let is_foreign =
            |old: &&Condition| ![SYNCED, READY, STALLED, RECEIPT].contains(&old.type_.as_str());
        conditions.extend(sealed.status.conditions.iter().filter(is_foreign).cloned());
        Status { observed_generation: sealed.metadata.generation, conditions }
    }
}

//! A failed request, in words that cannot hold a value.

use std::fmt;

use itertools::Itertools;

use super::Collection;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot {verb} {collection}: {cause}")]
pub struct ApiError {
    pub verb: &'static str,
    pub collection: Collection,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    NotLeader,
    /// The namespace is being deleted, or has another UID than the one on record.
    Replaced,
    Unreachable(String),
    TimedOut,
    /// The reply is not the JSON that was asked for.
    Unreadable,
    Forbidden(String),
    NotFound,
    /// The object exists already, or has changed since it was read.
    Conflict,
    /// The server no longer has the history that a watch asked for.
    Expired,
    /// Validation refused these fields.
    Invalid(Vec<String>),
    Other(u16, String),
}

impl ApiError {
    pub fn is_forbidden(&self) -> bool {
        matches!(self.cause, Cause::Forbidden(_))
    }

    /// Whether another writer came first, which needs no word in the log.
    pub fn is_race(&self) -> bool {
        matches!(self.cause, Cause::Conflict | Cause::NotLeader)
    }

    /// Whether the API server understood and said no, so that asking again will not help.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self.cause,
            Cause::Replaced
                | Cause::Forbidden(_)
                | Cause::NotFound
                | Cause::Invalid(_)
                | Cause::Other(400 | 422, _)
        )
    }
}

/// Whether the request's body held a Secret's values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sent {
    Values,
    NoValues,
}

impl Cause {
    /// Validation and admission webhooks quote what they refuse. So after sending values we keep
    /// only the names of fields, and the two messages that the API server builds from names alone.
    pub(super) fn from_reply(code: u16, body: &[u8], sent: Sent) -> Self {
        let status: kube::core::Status = serde_json::from_slice(body).unwrap_or_default();
        let is_webhook = status.message.starts_with("admission webhook");
        let names_only =
            status.message.split_once(" is forbidden: ").is_some_and(|(subject, rest)| {
                subject.starts_with("secrets")
                    && (rest.starts_with("User ") || rest.starts_with("exceeded quota:"))
            });
        let message = if sent == Sent::NoValues || names_only {
            status.message
        } else {
            "the API server's message is withheld, as it could quote a value; look at admission policies".into()
        };
        let causes = status.details.map(|details| details.causes).unwrap_or_default();
        let fields: Vec<_> = causes
            .into_iter()
            .map(|cause| cause.field)
            .filter(|f| !f.is_empty())
            .unique()
            .collect();
        match code {
            403 => Self::Forbidden(message),
            404 => Self::NotFound,
            409 => Self::Conflict,
            410 => Self::Expired,
            422 if !fields.is_empty() && !is_webhook => Self::Invalid(fields),
            _ => Self::Other(code, message),
        }
    }

    pub(super) fn unreachable(error: &(dyn std::error::Error + 'static)) -> Self {
        let root =
            std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Unreachable(root.to_string())
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotLeader => f.write_str("this replica no longer leads"),
            Self::Replaced => f.write_str(
                "the namespace whose UID is on record was deleted, and no other of its name is served",
            ),
            Self::Unreachable(cause) => write!(f, "the API server is unreachable: {cause}"),
            Self::TimedOut => f.write_str("the API server did not answer in time"),
            Self::Unreadable => f.write_str("the API server's reply cannot be read"),
            Self::Forbidden(message) => write!(f, "forbidden: {message}"),
            Self::NotFound => f.write_str("not found; the namespace or the CRD may be missing"),
            Self::Conflict => f.write_str("somebody else keeps changing it"),
            Self::Expired => f.write_str("the resourceVersion is too old"),
            Self::Invalid(fields) => write!(f, "invalid in {}", fields.join(", ")),
            Self::Other(code, message) => write!(f, "status {code}: {message}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(code: u16, status: serde_json::Value) -> String {
        Cause::from_reply(code, status.to_string().as_bytes(), Sent::Values).to_string()
    }

    #[test]
    fn a_refusal_of_values_is_never_quoted() {
        let causes = json!([{"field": "data[a]", "message": "bad hunter2"}]);
        assert_eq!(
            shown(422, json!({"message": "bad hunter2", "details": {"causes": causes}})),
            "invalid in data[a]"
        );
        for code in [400, 403, 422, 500] {
            let message =
                "admission webhook \"x\" denied the request: a is forbidden: User hunter2";
            let causes = json!([{"field": "hunter2"}]);
            assert!(
                !shown(code, json!({"message": message, "details": {"causes": causes}}))
                    .contains("hunter2")
            );
        }
        let quota = "secrets \"db\" is forbidden: exceeded quota: q, requested: secrets=1";
        assert!(shown(403, json!({"message": quota})).ends_with(quota));
    }
}

//! What a worker asks of a reconcile, and what it gets back.

use std::sync::Arc;

use super::copy::Original;
use super::memo::{Memo, Seen};
use super::outcome::{CopyReport, Effect};
use crate::api::{Namespace, SealedSecret, SecretVersion, Stamp};

pub struct Job {
    pub namespace: Namespace,
    pub sealed: Arc<SealedSecret>,
    /// The spec could not be read.
    pub malformed: bool,
    pub inputs: String,
    pub stamp: Stamp,
    pub secret: Seen,
    pub gap: Option<Gap>,
    pub work: Work,
    /// The last outcome for these inputs.
    pub earlier: Option<Memo>,
    /// For a source: where its values are kept for its copies.
    pub original: Option<Original>,
    /// For a source: what its status is to say of them, once that is known.
    pub copies: Option<Arc<CopyReport>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Unseal,
    /// The Secret has changed, and its repair must wait. Find out whether the status is still true.
    Check,
    /// The earlier outcome holds, and only the status is wrong.
    Report,
}

/// What is known of why a Secret may be absent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    /// It was somebody else's, and we only patched it.
    PatchedSecretDeleted,
    /// A replacement was begun, and may not have been finished.
    Replacing,
}

pub struct Done {
    pub job: Job,
    pub memo: Memo,
    pub effect: Effect,
    /// The Secret as the job last read or wrote it.
    pub secret: Option<SecretVersion>,
    pub status: StatusWrite,
}

pub enum StatusWrite {
    Needless,
    /// The object with its new status.
    Written(Arc<SealedSecret>),
    Failed,
}

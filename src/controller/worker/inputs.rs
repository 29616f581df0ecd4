//! What a worker follows in its namespace.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;

use super::gate::{Duty, Source};
use super::watched::{SecretStub, Selection};
use crate::api::{LiveObject, label};
use crate::controller::client::{ApiError, Change, Identity, Kind};
use crate::controller::context::Context;

pub enum Input {
    Sealed(Selection, Box<Change<LiveObject>>),
    Secrets(Change<SecretStub>),
    Identity(Result<(), ApiError>),
}

pub fn watches(
    context: &Context,
    duty: &Duty,
    identity: Option<&Arc<Identity>>,
) -> Vec<(Source, BoxStream<'static, Input>)> {
    let Context { settings, api, .. } = context;
    let scope = match duty {
        Duty::Serve(namespace, _) => Some(namespace),
        Duty::ServeCluster => None,
        Duty::Publish(_) => return Vec::new(),
    };
    let sealed = |selection, ours: String| {
        let selector = [ours].iter().chain(settings.label_selector()).join(",");
        let changes = api.watch(Kind::SealedSecrets.in_scope(scope).labelled(selector));
        (
            Source::Sealed(selection),
            changes.map(move |change| Input::Sealed(selection, Box::new(change))).boxed(),
        )
    };
    let mut watches =
        vec![sealed(Selection::Labelled, format!("{}={}", label::CONTROLLER_ID, settings.id))];
    if settings.flags.claim_unlabelled {
        watches.push(sealed(Selection::Unlabelled, format!("!{}", label::CONTROLLER_ID)));
    }
    if !settings.flags.skip_recreate {
        let changes = api.watch(Kind::Secrets.in_scope(scope).all().metadata_only());
        watches.push((Source::Secrets, changes.map(Input::Secrets).boxed()));
    }
    if let Some(identity) = identity {
        let checks = api.follow_identity(identity.clone());
        watches.push((Source::Identity, checks.map(Input::Identity).boxed()));
    }
    watches
}

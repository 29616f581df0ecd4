//! The claims of an instance with `--all-namespaces`. It yields wherever a tenant's instance has a
//! claim, and a lock in `kube-public`, where no tenant can write, keeps a second one like it out.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::api::core::v1::ConfigMap;
use tracing::warn;

use super::{ClaimState, Contents, keep_in};
use crate::api::{Namespace, Secret};
use crate::controller::client::{Change, Kind};
use crate::controller::context::Context;
use crate::controller::runtime::logging;
use crate::instance::{Claim, Holder, Published};

enum Part {
    Lock(ClaimState),
    Rivals(ClaimState),
}

pub fn keep_everywhere(context: &Arc<Context>, claim: Claim) -> BoxStream<'static, ClaimState> {
    let lock = keep_in::<Secret>(context, claim, Namespace::kube_public(), Contents::Holder, None);
    let parts = stream::select(lock.map(Part::Lock), rivals(context, claim).map(Part::Rivals));
    let (mut lock, mut rivals) = (ClaimState::Pending, ClaimState::Pending);
    let combine = move |part| {
        match part {
            Part::Lock(ClaimState::Failed(error)) if error.is_refusal() => {
                let cause = logging::one_line(&error.to_string());
                warn!("cannot keep a second instance with --all-namespaces out: {cause}");
                lock = ClaimState::Held;
            }
            Part::Lock(state) => lock = state,
            Part::Rivals(state) => rivals = state,
        }
        if lock == ClaimState::Held { rivals.clone() } else { lock.clone() }
    };
    parts.map(combine).boxed()
}

fn rivals(context: &Context, claim: Claim) -> BoxStream<'static, ClaimState> {
    let settings = &context.settings;
    let query = Kind::ConfigMaps.in_scope(None).named(&claim.object_name(&settings.id));
    let (us, mut taken) = (Holder::new(&settings.id, &settings.home), BTreeSet::new());
    let state = move |change| {
        let namespace = |it: &ConfigMap| it.metadata.namespace.as_ref()?.parse::<Namespace>().ok();
        let is_rival = |it: &ConfigMap| Published::of(it).holder.is_rival_of(&us);
        match change {
            Change::Listed(all) => {
                taken = all.iter().filter(|one| is_rival(one)).filter_map(namespace).collect()
            }
            Change::Applied(one) if is_rival(&one) => taken.extend(namespace(&one)),
            Change::Applied(one) | Change::Deleted(one) => {
                namespace(&one).map(|free| taken.remove(&free));
            }
            Change::Failed(error) => return ClaimState::Failed(error),
        }
        ClaimState::HeldExcept(taken.clone())
    };
    context.api.watch(query).map(state).boxed()
}

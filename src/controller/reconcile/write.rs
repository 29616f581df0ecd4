//! Reads an object's Secret, does what the plan says, and checks what the API server made of it.

use tokio::sync::Notify;
use tokio::time::sleep;

use super::Tools;
use super::fields::REPLACING_MANAGER;
use super::job::{Gap, Job, Work};
use super::memo::{Memo, Seen};
use super::outcome::{Effect, Evidence, Failure, Outcome};
use super::plan::{Action, altered_items, altered_parts, plan, plan_after_gap};
use super::stash::Stash;
use crate::api::{Secret, SecretVersion, annotation};
use crate::controller::client::{ApiError, Cause, Collection, Kind};
use crate::controller::runtime::Backoff;

/// A lost race is tried again within the job, which saves decrypting again.
const MAX_ATTEMPTS_IN_A_RACE: usize = 4;

pub struct Writer<'a> {
    tools: &'a Tools,
    job: &'a Job,
    secrets: Collection,
    found_wrong: &'a Notify,
    /// The Secret as it was last read or written.
    pub seen: Option<Seen>,
    pub effect: Effect,
}

impl<'a> Writer<'a> {
    /// `found_wrong` is told before each write.
    pub fn new(tools: &'a Tools, job: &'a Job, found_wrong: &'a Notify) -> Self {
        let secrets = Kind::Secrets.within(&job.namespace);
        Self { tools, job, secrets, found_wrong, seen: None, effect: Effect::None }
    }

    /// The version of the Secret that the API server was seen to hold with our values.
    pub async fn sync(&mut self, desired: &Secret) -> Result<SecretVersion, Failure> {
        let (job, mut backoff) = (self.job, Backoff::PER_OBJECT);
        let mut stash = Stash::new(&self.tools.api, job);
        // The watch may not have shown a stash yet.
        if job.gap == Some(Gap::Replacing)
            || annotation::is_set(job.sealed.annotations(), annotation::REPLACE)
        {
            stash.read().await?;
        }
        for attempt in 1..=MAX_ATTEMPTS_IN_A_RACE {
            // Creating fails if the name is taken, so a Secret believed absent needs no read.
            let live: Option<Secret> = if attempt == 1 && job.secret == Seen::Absent {
                None
            } else {
                self.tools.api.get(&self.secrets, job.sealed.name()).await?
            };
            self.seen = Some(live.as_ref().map_or(Seen::Absent, |live| Seen::At(live.version())));
            let action = self.plan(desired, live.as_ref(), &stash)?;
            if !matches!(action, Action::Keep(_)) {
                self.found_wrong.notify_one();
            }
            // Until the next plan has claimed them, none of a replacement's parts count as ours.
            let is_last_step = !matches!(action, Action::Replace { .. } | Action::Restore(_));
            match Box::pin(self.act(action, desired, &mut stash)).await {
                Ok(version) if is_last_step => return Ok(version),
                Ok(_) => {}
                Err(Failure::Api(ApiError { cause: Cause::Conflict, .. })) => {
                    sleep(backoff.next_delay()).await
                }
                Err(Failure::Api(ApiError { cause: Cause::NotFound, .. })) if live.is_some() => {
                    sleep(backoff.next_delay()).await
                }
                Err(failure) => return Err(failure),
            }
        }
        Err(Failure::Contested)
    }

    fn plan(
        &self,
        desired: &Secret,
        live: Option<&Secret>,
        stash: &Stash,
    ) -> Result<Action, Failure> {
        let (policy, job) = (&self.tools.policy, self.job);
        let action = match live {
            Some(live) => {
                policy.guard_keys(live)?;
                match (plan(&job.sealed, desired, Some(live)), self.earlier_alteration()) {
                    // It is immutable with the wrong values because they were altered.
                    (Err(Failure::Immutable { .. }), Some(altered)) => return Err(altered.clone()),
                    (planned, _) => planned?,
                }
            }
            None => plan_after_gap(&job.sealed, desired, job.gap, stash.parts())?,
        };
        if let Action::Restore(new) = &action {
            policy.guard_keys(new)?;
        }
        let replaces_again =
            matches!(action, Action::Replace { .. }) && self.effect == Effect::WroteSecret;
        if replaces_again || (job.work == Work::Check && !matches!(action, Action::Keep(_))) {
            return Err(Failure::Contested);
        }
        Ok(action)
    }

    async fn act(
        &mut self,
        action: Action,
        desired: &Secret,
        stash: &mut Stash<'_>,
    ) -> Result<SecretVersion, Failure> {
        let (api, name) = (&self.tools.api, self.job.sealed.name());
        let compare =
            if matches!(action, Action::Update(_)) { altered_items } else { altered_parts };
        let written: Secret = match action {
            Action::Keep(version) => return stash.remove().await.map(|()| version),
            Action::Create(secret) => api.create(&self.secrets, &secret).await?,
            Action::Update(secret) => api.update(&self.secrets, name, &secret).await?,
            Action::Restore(secret) => {
                api.create_as(REPLACING_MANAGER, &self.secrets, &secret).await?
            }
            Action::Replace { old, new } => {
                Box::pin(self.replace(old, new, desired, stash)).await?
            }
        };
        (self.seen, self.effect) = (Some(Seen::At(written.version())), Effect::WroteSecret);
        stash.remove().await?;
        let items = compare(desired, &written);
        if items.is_empty() {
            return Ok(written.version());
        }
        if written.immutable == Some(true) {
            Box::pin(self.rehearse_under_another_name(desired)).await?;
        }
        Err(Failure::Altered { items, shown_by: Evidence::Write })
    }

    async fn replace(
        &mut self,
        old: SecretVersion,
        new: Secret,
        desired: &Secret,
        stash: &mut Stash<'_>,
    ) -> Result<Secret, Failure> {
        let api = &self.tools.api;
        api.rehearse_create::<serde::de::IgnoredAny>(&self.secrets, &new).await?;
        self.rehearse_under_another_name(&new).await?;
        // The dry run missed what happened to the last replacement, and would again.
        if let Some(altered @ Failure::Altered { shown_by: Evidence::Write, .. }) =
            self.earlier_alteration()
        {
            return Err(altered.clone());
        }
        stash.save(&new, desired).await?;
        api.delete(&self.secrets, self.job.sealed.name(), &old).await?;
        self.seen = Some(Seen::Absent);
        Ok(match stash.parts() {
            Some(_) => api.create_as(REPLACING_MANAGER, &self.secrets, &new).await?,
            // All of it is ours at once, even if no next plan comes to claim it.
            None => api.create(&self.secrets, &new).await?,
        })
    }

    /// While the name is taken, only a dry run under another shows what admission makes of a Secret.
    /// A policy may refuse that name, which says nothing.
    async fn rehearse_under_another_name(&self, secret: &Secret) -> Result<(), Failure> {
        let mut twin = secret.clone();
        let stem = format!("{:.50}", twin.metadata.name.take().unwrap_or_default());
        twin.metadata.generate_name = Some(format!("{}-", stem.trim_end_matches('.')));
        let admitted = self.tools.api.rehearse_create(&self.secrets, &twin).await.ok().flatten();
        match admitted.map(|admitted| altered_parts(secret, &admitted)) {
            Some(items) if !items.is_empty() => {
                Err(Failure::Altered { items, shown_by: Evidence::DryRun })
            }
            _ => Ok(()),
        }
    }

    /// The last outcome, if it was that this very Secret was altered.
    fn earlier_alteration(&self) -> Option<&'a Failure> {
        match (self.job.earlier.as_ref()?, self.seen.as_ref()?) {
            (
                Memo {
                    outcome: Outcome::Failed(altered @ Failure::Altered { .. }),
                    secret: Some(Seen::At(then)),
                    ..
                },
                Seen::At(now),
            ) if then.uid == now.uid => Some(altered),
            _ => None,
        }
    }
}

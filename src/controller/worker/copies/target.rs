//! The decisions about the copies in one namespace: which to write, and which to remove.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use data_encoding::BASE64URL_NOPAD;
use tokio::time::Instant;

use crate::api::{ControllerId, Namespace, Reach, Reason, Receipt, SecretVersion};
use crate::controller::policy::Policy;
use crate::controller::reconcile::{
    CopyDone, CopyJob, CopyWork, Effect, Memo, Outcome, Seen, Source,
};
use crate::controller::runtime::{Backoff, Pace};
use crate::controller::worker::entry::pace_attempts;
use crate::controller::worker::exchange::{Fate, Sources, Standing};
use crate::crypto::{self, Fingerprint};

pub struct Target {
    id: ControllerId,
    namespace: Namespace,
    policy: Arc<Policy>,
    sources: Arc<Sources>,
    /// The Secrets that say that they are our copies, each with the namespace of its source.
    marks: HashMap<String, Namespace>,
    attempts: HashMap<String, Attempt>,
}

struct Attempt {
    aim: Aim,
    pace: Pace,
}

enum Aim {
    Write {
        inputs: String,
        memo: Option<Box<Memo>>,
    },
    /// With the state of the Secret for which nothing more is to be done.
    Remove(Option<Seen>),
}

pub struct Surroundings<'a> {
    pub secret: Seen,
    /// A SealedSecret here has the name.
    pub is_overridden: bool,
    pub live_keys: &'a BTreeSet<Fingerprint>,
}

#[derive(Default)]
pub struct Verdict {
    pub job: Option<CopyJob>,
    /// When to ask again.
    pub wake_at: Option<Instant>,
    pub standings: Vec<Standing>,
}

/// What a source means for this namespace.
#[derive(Clone, Copy, PartialEq)]
enum Intent {
    Copy,
    NoCopy,
    Barred(Reason),
    Unknown,
}

impl Target {
    pub fn new(id: ControllerId, namespace: Namespace, policy: Arc<Policy>) -> Self {
        let (sources, marks, attempts) = Default::default();
        Self { id, namespace, policy, sources, marks, attempts }
    }

    /// Returns the names that it bears on.
    pub fn take_sources(&mut self, sources: Arc<Sources>) -> Vec<String> {
        let old = std::mem::replace(&mut self.sources, sources);
        let mut changed = Vec::new();
        for (these, those) in [(&old, &self.sources), (&self.sources, &old)] {
            for (from, offered) in these.iter() {
                let is_same = |name: &str, source| {
                    let other = those.get(from).and_then(|offered| offered.get(name));
                    other.is_some_and(|other| Arc::ptr_eq(other, source))
                };
                let differing = offered.iter().filter(|(name, source)| !is_same(name, source));
                changed.extend(differing.map(|(name, _)| name.clone()));
            }
        }
        let newly_seen = self.marks.iter().filter(|(_, from)| !old.contains_key(from));
        changed.extend(newly_seen.map(|(name, _)| name.clone()));
        changed
    }

    /// Says whether that is news.
    pub fn mark(&mut self, name: &str, from: Option<Namespace>) -> bool {
        match from {
            Some(from) => self.marks.insert(name.to_owned(), from.clone()) != Some(from),
            None => self.marks.remove(name).is_some(),
        }
    }

    pub fn id(&self) -> &ControllerId {
        &self.id
    }

    pub fn forget_marks(&mut self) {
        self.marks.clear();
    }

    /// Each name that [`Self::concerns`] it.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let offered = self.sources.values().flat_map(|offered| offered.keys());
        offered.chain(self.marks.keys()).chain(self.attempts.keys())
    }

    pub fn concerns(&self, name: &str) -> bool {
        self.marks.contains_key(name)
            || self.attempts.contains_key(name)
            || self.sources.values().any(|offered| offered.contains_key(name))
    }

    /// Finding out costs no request and no decryption.
    pub fn examine(&mut self, name: &str, around: &Surroundings, now: Instant) -> Verdict {
        let sources = self.sources.clone();
        let offered = sources.values().filter_map(|offered| offered.get(name));
        let offered: Vec<_> = offered.map(|source| (source, self.intent(source))).collect();
        let marked = self.marks.get(name).cloned();
        // A copy stays with its source. Otherwise the first namespace in the alphabet wins.
        let chosen = offered.iter().find(|(source, intent)| {
            *intent == Intent::Copy && marked.as_ref().is_none_or(|from| *from == source.namespace)
        });
        let is_unwanted = |from: &Namespace| {
            let intent =
                offered.iter().find(|(source, _)| source.namespace == *from).map(|it| it.1);
            sources.contains_key(from) && !matches!(intent, Some(Intent::Copy | Intent::Unknown))
        };
        let (mut verdict, mut fate) = (Verdict::default(), None);
        let mut is_name_held = true;
        match (chosen, marked.clone().filter(is_unwanted)) {
            (_, Some(from)) => is_name_held = self.remove(name, from, around, now, &mut verdict),
            (Some((source, _)), _) if !around.is_overridden => {
                fate = self.write(source, around, now, &mut verdict)
            }
            // What is known of a copy outlasts a while in which its source is not seen.
            _ if marked.is_some() => {}
            _ => drop(self.attempts.remove(name)),
        }
        for (source, intent) in &offered {
            let fate = match intent {
                Intent::NoCopy | Intent::Unknown => None,
                Intent::Barred(reason) => Some(Fate::Failed(*reason)),
                // Until the SealedSecret has taken the copy over, that may hold old values.
                Intent::Copy if around.is_overridden => {
                    (marked.as_ref() != Some(&source.namespace)).then_some(Fate::Overridden)
                }
                Intent::Copy if chosen.is_some_and(|(it, _)| Arc::ptr_eq(it, source)) => {
                    fate.take()
                }
                Intent::Copy => is_name_held.then_some(Fate::OtherSource),
            };
            verdict
                .standings
                .extend(fate.map(|fate| Standing { inputs: source.inputs.clone(), fate }));
        }
        verdict
    }

    pub fn finish(&mut self, done: CopyDone, now: Instant) {
        let Some(Attempt { aim, pace }) = self.attempts.get_mut(&done.job.name) else { return };
        match (aim, &done.job.work, done.memo) {
            (Aim::Write { inputs, memo }, CopyWork::Write(source, _), Some(new))
                if *inputs == source.inputs =>
            {
                let wrote = done.effect == Effect::WroteSecret;
                pace_attempts(pace, memo.as_deref(), &new.outcome, wrote, now);
                *memo = Some(Box::new(new));
            }
            (Aim::Remove(settled_for), CopyWork::Remove(_), _) => {
                pace.slow_down(now);
                *settled_for = (!done.is_retried).then_some(done.job.secret);
            }
            _ => {}
        }
    }

    /// Anybody who writes beside the source can edit its annotations, and by mistake too. So only
    /// one that opens is believed about its scope.
    fn intent(&self, source: &Source) -> Intent {
        match source.sealed.reach(self.namespace.as_str()) {
            Reach::NotAsked => Intent::NoCopy,
            _ if !source.is_open => Intent::Unknown,
            Reach::Unclear => Intent::Unknown,
            Reach::OutOfScope => Intent::Barred(Reason::ScopeMismatch),
            Reach::Covered if self.policy.bars_from_joined(&source.sealed) => {
                Intent::Barred(Reason::Refused)
            }
            Reach::Covered => Intent::Copy,
        }
    }

    /// Returns how the copy stands, if that is known.
    fn write(
        &mut self,
        source: &Arc<Source>,
        around: &Surroundings,
        now: Instant,
        verdict: &mut Verdict,
    ) -> Option<Fate> {
        let (name, version) = (source.sealed.name(), around.secret.clone().version());
        let tag = version.as_ref().map(|version| self.tag(source, version));
        let receipted = version.filter(|_| tag.as_ref().is_some_and(|it| source.tags.contains(it)));
        let fresh = Aim::Write {
            inputs: source.inputs.clone(),
            memo: receipted.map(|version| Box::new(memo_of_receipt(source, version))),
        };
        let Attempt { aim: Aim::Write { memo, .. }, pace } = self.attempt(name, fresh) else {
            return None;
        };
        let known = memo.as_ref().filter(|memo| memo.holds(&around.secret, around.live_keys));
        let fate = known.and_then(|memo| match memo.outcome.reason() {
            Reason::Unsealed => tag.map(Fate::Copied),
            reason => Some(Fate::Failed(reason)),
        });
        if known.is_none_or(|memo| memo.outcome.is_retried()) {
            if memo.as_ref().is_some_and(|memo| !memo.outcome.is_retried()) {
                pace.reset_if_calm(now);
            }
            verdict.wake_at = pace.wait(now);
            let work = CopyWork::Write(source.clone(), memo.clone());
            verdict.job = verdict.wake_at.is_none().then(|| self.job(name, around, work));
        }
        fate
    }

    /// Returns whether the Secret is going to stay.
    fn remove(
        &mut self,
        name: &str,
        from: Namespace,
        around: &Surroundings,
        now: Instant,
        verdict: &mut Verdict,
    ) -> bool {
        let Attempt { aim, pace } = self.attempt(name, Aim::Remove(None));
        let stays = matches!(aim, Aim::Remove(Some(then)) if *then == around.secret);
        if !stays {
            verdict.wake_at = pace.wait(now);
            let work = CopyWork::Remove(from);
            verdict.job = verdict.wake_at.is_none().then(|| self.job(name, around, work));
        }
        stays
    }

    /// The attempt that is under way if it has the same aim, else a new one.
    fn attempt(&mut self, name: &str, aim: Aim) -> &mut Attempt {
        let is_same = |attempt: &Attempt| match (&attempt.aim, &aim) {
            (Aim::Write { inputs, .. }, Aim::Write { inputs: wanted, .. }) => inputs == wanted,
            (Aim::Remove(_), Aim::Remove(_)) => true,
            _ => false,
        };
        if !self.attempts.get(name).is_some_and(is_same) {
            self.attempts.remove(name);
        }
        let pace = Pace::new(Backoff::PER_OBJECT);
        self.attempts.entry(name.to_owned()).or_insert(Attempt { aim, pace })
    }

    fn job(&self, name: &str, around: &Surroundings, work: CopyWork) -> CopyJob {
        let (namespace, secret) = (self.namespace.clone(), around.secret.clone());
        CopyJob { namespace, name: name.to_owned(), secret, work }
    }

    /// Short, since one status holds one for each copy. It is made from no value.
    fn tag(
        &self,
        source: &Source,
        SecretVersion { uid, resource_version }: &SecretVersion,
    ) -> String {
        let parts =
            [&source.inputs, self.id.as_str(), self.namespace.as_str(), uid, resource_version];
        BASE64URL_NOPAD.encode(&crypto::digest(parts)[..6])
    }
}

/// It names no key, because the source is offered as open only while its keys are there.
fn memo_of_receipt(source: &Source, secret: SecretVersion) -> Memo {
    let seen = Some(Seen::At(secret.clone()));
    let receipt = Receipt { inputs: source.inputs.clone(), stamp: None, secret, keys: Vec::new() };
    Memo { outcome: Outcome::Unsealed(receipt), keys: Vec::new(), secret: seen }
}

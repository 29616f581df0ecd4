//! The decisions about one claim in one namespace: whose it is, and what to write into it.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::Namespace;
use crate::controller::client::ApiError;
use crate::controller::runtime::{Backoff, Pace};
use crate::instance::{Answer, Holder, KeyHistory, KeyRecord, Published, Reply};

/// A running holder makes its deleted claim again within this time, however often it has to.
const REPAIRS: Backoff = Backoff::new(&(Duration::from_millis(50)..=Duration::from_secs(2)));
/// An instance that lacks a claim waits this long after its deletion, so that the holder is first.
const HOLDERS_HEAD_START: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimState {
    Pending,
    Held,
    Taken(Holder),
    Failed(ApiError),
    /// For `--all-namespaces`, which yields in the namespaces where others have a claim.
    HeldExcept(BTreeSet<Namespace>),
}

/// A claim as the API server has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub uid: String,
    pub published: Published,
    /// It lacks our label, or has something that `published` does not show.
    pub needs_rewrite: bool,
    pub is_immutable: bool,
}

/// What we would have the claim say.
pub struct Wanted<'a> {
    pub published: Published,
    /// For a claim that is also a record of keys: all that `published` takes into account.
    pub history: Option<&'a KeyHistory>,
}

pub enum Event {
    /// Time has passed, or what is wanted has changed.
    Woke,
    Seen(Result<Option<Stored>, ApiError>),
    Written(Result<Stored, ApiError>),
}

#[derive(Debug, PartialEq)]
pub enum Action {
    /// In place of what was last seen or written.
    Write(Box<Published>),
    /// The keeper must take this in before it can be overwritten.
    TellKeeper(KeyRecord),
    /// Until this time, or the next event.
    Wait(Option<Instant>),
}

/// Why a claim that names us says something out of date.
#[derive(Debug, PartialEq)]
pub enum Staleness {
    Immutable,
    Refused(ApiError),
}

pub struct Claimant {
    namespace: Namespace,
    pub state: ClaimState,
    pub staleness: Option<Staleness>,
    /// The outer None means not known.
    seen: Option<Option<Stored>>,
    has_told_keeper: bool,
    /// By UID. A claim changes hands only by deletion, so no edit can make two holders.
    won: Option<String>,
    rival: Option<(String, Holder)>,
    take_over_at: Option<Instant>,
    sent: Option<Published>,
    repairs: Pace,
    failures: Pace,
}

impl Claimant {
    pub fn new(namespace: Namespace) -> Self {
        Self {
            namespace,
            state: ClaimState::Pending,
            staleness: None,
            seen: None,
            has_told_keeper: false,
            won: None,
            rival: None,
            take_over_at: None,
            sent: None,
            repairs: Pace::new(REPAIRS),
            failures: Pace::new(Backoff::QUICK),
        }
    }

    pub fn step(&mut self, event: Event, wanted: Wanted, now: Instant) -> Action {
        let us = &wanted.published.holder;
        match event {
            Event::Woke => {}
            Event::Seen(Ok(stored)) => self.see(stored, us, now),
            Event::Seen(Err(error)) => {
                self.seen = None;
                // Losing sight of a rival's claim does not free it.
                if self.rival.is_none() {
                    self.state = ClaimState::Failed(error);
                }
            }
            Event::Written(Ok(stored)) => {
                // A webhook may have changed it, and would again.
                if stored.needs_rewrite || self.sent.as_ref() != Some(&stored.published) {
                    self.failures.slow_down(now);
                } else {
                    self.failures.reset();
                }
                self.repairs.slow_down(now);
                (self.won, self.rival) = (Some(stored.uid.clone()), None);
                self.see(Some(stored), us, now);
            }
            Event::Written(Err(error)) => {
                self.failures.slow_down(now);
                match (self.is_ours(), error.is_race()) {
                    (true, true) => {}
                    (true, false) => self.staleness = Some(Staleness::Refused(error)),
                    (false, true) => self.state = ClaimState::Pending,
                    (false, false) => self.state = ClaimState::Failed(error),
                }
            }
        }
        self.decide(wanted, now)
    }

    fn see(&mut self, stored: Option<Stored>, us: &Holder, now: Instant) {
        self.has_told_keeper = false;
        match &stored {
            None => self.take_over_at = self.take_over_at.or(Some(now + HOLDERS_HEAD_START)),
            Some(Stored { uid, published: Published { holder, .. }, .. }) => {
                self.take_over_at = None;
                self.rival.take_if(|(theirs, _)| theirs != uid);
                if self.rival.is_none() && self.won.as_ref() != Some(uid) {
                    self.rival = holder.is_rival_of(us).then(|| (uid.clone(), holder.clone()));
                    self.won = holder.is(us).then(|| uid.clone());
                }
            }
        }
        self.seen = Some(stored);
        if let Some((_, rival)) = &self.rival {
            self.state = ClaimState::Taken(rival.clone());
        } else if self.is_ours() {
            self.state = ClaimState::Held;
        }
    }

    fn is_ours(&self) -> bool {
        matches!(&self.seen, Some(Some(stored)) if self.won.as_ref() == Some(&stored.uid))
    }

    fn decide(&mut self, Wanted { mut published, history }: Wanted, now: Instant) -> Action {
        let Some(stored) = &mut self.seen else { return Action::Wait(None) };
        if self.rival.is_some() && self.take_over_at.is_none_or(|time| time > now) {
            return Action::Wait(self.take_over_at);
        }
        if let Some(Stored { published: old, needs_rewrite, is_immutable, .. }) = stored {
            let says_more = |history: &KeyHistory| !history.covers(&self.namespace, &old.keys);
            if !old.holder.is_rival_of(&published.holder) && history.is_some_and(says_more) {
                if !std::mem::replace(&mut self.has_told_keeper, true) {
                    return Action::TellKeeper(old.keys.clone());
                }
                if !published.keys.offers().is_empty() {
                    return Action::Wait(None);
                }
                // A keeper that cannot read the keyring never answers, and the offer must go.
                published.keys = old.keys.without_offers();
            }
            if *old == published && !*needs_rewrite {
                // Equal, but all namespaces share the one certificate in it.
                *old = published;
                self.staleness = None;
                return Action::Wait(None);
            }
            if *is_immutable {
                self.staleness = Some(Staleness::Immutable);
                if self.is_ours() {
                    return Action::Wait(None);
                }
            }
        }
        // A new certificate, or an answer that somebody awaits, does not wait for a fight to calm down.
        let is_news = self.sent.as_ref().is_none_or(|sent| {
            let is_served = |reply: &Reply| reply.answer == Some(Answer::Served);
            let mut replies = published.joins.0.iter();
            sent.keys.offers() != published.keys.offers()
                || replies
                    .any(|(key, reply)| is_served(reply) && sent.joins.0.get(key) != Some(reply))
        });
        let repair_at = self.repairs.wait(now).filter(|_| !is_news);
        if let Some(time) = self.failures.wait(now).max(repair_at) {
            return Action::Wait(Some(time));
        }
        self.repairs.reset_if_calm(now);
        self.sent = Some(published.clone());
        Action::Write(Box::new(published))
    }
}

#[cfg(test)]
#[path = "claimant_tests.rs"]
mod tests;

//! One namespace's SealedSecrets and the versions of its Secrets: events in, jobs out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::entry::{Circumstances, Entry};
use super::queue::{Priority, Queue};
use super::watched::{SecretStub, Selection};
use crate::api::{LiveObject, Namespace, SealedSecret, SecretVersion};
use crate::controller::client::is_newer;
use crate::controller::policy::Policy;
use crate::controller::reconcile::{Done, Gap, Job, Seen, StatusWrite, Work, stash_name};
use crate::crypto::Fingerprint;
use crate::sealing::{inputs_digest, stamp_of};

#[derive(Clone)]
pub struct Rules {
    pub policy: Arc<Policy>,
    pub watches_secrets: bool,
    pub writes_status: bool,
    pub max_jobs: usize,
}

pub enum Event {
    SealedListed(Selection, Vec<LiveObject>),
    SealedApplied(Selection, LiveObject),
    SealedDeleted(Selection, LiveObject),
    SecretsListed(Vec<SecretStub>),
    SecretApplied(SecretStub),
    SecretDeleted(SecretStub),
    Done(Box<Done>),
    /// The keys or the claims have changed.
    Recheck,
}

pub enum Action {
    Start(Box<Job>),
    /// A list took an object from the other watch, and may be the older news of the two.
    Relist,
    /// Sets an object's gauge to whether it is synced, or removes it.
    Gauge {
        name: String,
        instance: Box<str>,
        is_synced: Option<bool>,
    },
}

/// What a worker needs to know before it may act. There is none while a watch is behind.
pub struct Outlook<'a> {
    pub live_keys: &'a BTreeSet<Fingerprint>,
    /// The objects that the claims leave to us.
    pub admitted: &'a [Selection],
}

pub struct Objects {
    rules: Rules,
    namespace: Namespace,
    entries: HashMap<String, Box<Entry>>,
    secrets: HashMap<String, SecretVersion>,
    /// Secrets that we only patched, and when they were deleted.
    vacated: HashMap<String, Instant>,
    queue: Queue,
    /// Running jobs whose news may be older than a list or a deletion that came since.
    overtaken: HashSet<String>,
    is_blind: bool,
    actions: Vec<Action>,
}

fn version(sealed: &SealedSecret) -> &str {
    sealed.metadata.resource_version.as_deref().unwrap_or_default()
}

/// Somebody may be waiting for an object that no controller has answered yet.
fn priority_of(sealed: &SealedSecret) -> Priority {
    let is_answered = sealed.status.observed_generation == sealed.metadata.generation;
    if is_answered { Priority::Background } else { Priority::Changed }
}

impl Objects {
    pub fn new(rules: Rules, namespace: Namespace) -> Self {
        let (entries, secrets, vacated, queue, overtaken, actions) = Default::default();
        Self {
            rules,
            namespace,
            entries,
            secrets,
            vacated,
            queue,
            overtaken,
            is_blind: false,
            actions,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.secrets.is_empty() && self.depth() == 0
    }

    pub fn depth(&self) -> usize {
        self.queue.depth()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.queue.next_timer()
    }

    pub fn take(&mut self, event: Event, now: Instant) {
        match event {
            // A list is believed whatever its versions, since those go back when etcd is restored.
            Event::SealedListed(selection, objects) => {
                let listed: HashSet<_> =
                    objects.iter().map(|object| object.sealed.name()).collect();
                let is_gone = |name: &str, entry: &Entry| {
                    entry.selection == selection && !listed.contains(name)
                };
                let gone: Vec<_> = self
                    .entries
                    .iter()
                    .filter(|(name, it)| is_gone(name, it))
                    .map(|(name, _)| name.clone())
                    .collect();
                gone.iter().for_each(|name| self.remove(name));
                for object in objects {
                    let priority = priority_of(&object.sealed);
                    let name = object.sealed.name().to_owned();
                    if self.entries.get(&name).is_some_and(|entry| entry.selection != selection) {
                        self.actions.push(Action::Relist);
                    }
                    self.store(selection, object, priority);
                }
                self.overtaken.clone_from(self.queue.running());
            }
            Event::SealedApplied(selection, object) => {
                let known = self.entries.get(object.sealed.name());
                if known
                    .is_none_or(|it| is_newer(version(&object.sealed), version(&it.object.sealed)))
                {
                    self.store(selection, object, Priority::Changed);
                }
            }
            // An object that moves between the two watches is deleted from one, early or late.
            Event::SealedDeleted(selection, object) => {
                let name = object.sealed.name();
                if self.entries.get(name).is_some_and(|entry| entry.selection == selection) {
                    self.remove(name);
                }
            }
            Event::SecretsListed(secrets) => {
                self.secrets = secrets.into_iter().map(SecretStub::into_entry).collect();
                self.vacated.retain(|name, _| !self.secrets.contains_key(name));
                self.overtaken.clone_from(self.queue.running());
                self.recheck_all();
            }
            Event::SecretApplied(secret) => {
                if self.is_news(secret.name(), secret.resource_version()) {
                    self.secret_changed(secret.name());
                    let (name, version) = secret.into_entry();
                    self.note_secret(name, version);
                }
            }
            Event::SecretDeleted(secret) => self.delete_secret(&secret, now),
            Event::Done(done) => self.finish(*done, now),
            Event::Recheck => self.recheck_all(),
        }
    }

    /// All that is to be done now.
    pub fn act(&mut self, outlook: Option<&Outlook>, now: Instant) -> Vec<Action> {
        self.queue.fire_timers(now);
        match (std::mem::replace(&mut self.is_blind, outlook.is_none()), outlook) {
            (false, None) => {
                for entry in self.entries.values_mut() {
                    show(entry, None, &mut self.actions);
                }
            }
            (true, Some(_)) => self.recheck_all(),
            _ => {}
        }
        while let Some(outlook) =
            outlook.filter(|_| self.queue.running().len() < self.rules.max_jobs)
            && let Some(name) = self.queue.pop()
        {
            if let Some(job) = self.examine(&name, outlook, now) {
                self.queue.start(name);
                self.actions.push(Action::Start(Box::new(job)));
            }
        }
        std::mem::take(&mut self.actions)
    }

    fn store(&mut self, selection: Selection, object: LiveObject, priority: Priority) {
        let (sealed, policy) = (&object.sealed, self.rules.policy.in_namespace(&self.namespace));
        let name = sealed.name().to_owned();
        let (inputs, stamp) = (inputs_digest(sealed, object.malformed, &policy), stamp_of(sealed));
        self.queue.push(&name, priority);
        match self.entries.get_mut(&name) {
            Some(entry) if entry.inputs == inputs => {
                (entry.object, entry.selection, entry.stamp) = (object, selection, stamp);
            }
            outdated => {
                outdated.into_iter().for_each(|entry| show(entry, None, &mut self.actions));
                self.entries.insert(name, Box::new(Entry::new(object, selection, inputs, stamp)));
            }
        }
    }

    fn remove(&mut self, name: &str) {
        self.vacated.remove(name);
        if let Some(mut entry) = self.entries.remove(name) {
            show(&mut entry, None, &mut self.actions);
        }
    }

    fn delete_secret(&mut self, secret: &SecretStub, now: Instant) {
        let name = secret.name();
        if self
            .secrets
            .get(name)
            .is_some_and(|known| is_newer(&known.resource_version, secret.resource_version()))
        {
            return;
        }
        self.secrets.remove(name);
        self.overtaken.extend(self.queue.running().get(name).cloned());
        self.secret_changed(name);
        if secret.is_only_patched() && self.entries.contains_key(name) {
            self.vacated.insert(name.to_owned(), now);
        }
    }

    fn note_secret(&mut self, name: String, version: SecretVersion) {
        self.vacated.remove(&name);
        self.secrets.insert(name, version);
    }

    fn is_news(&self, secret: &str, version: &str) -> bool {
        self.secrets.get(secret).is_none_or(|known| is_newer(version, &known.resource_version))
    }

    fn secret_changed(&mut self, name: &str) {
        if let Some(entry) = self.entries.get_mut(name) {
            // Its turn may be long in coming, and until then we do not know that it is synced.
            if entry.memo.as_ref().is_some_and(|memo| memo.outcome.is_synced()) {
                show(entry, None, &mut self.actions);
            }
            self.queue.push(name, Priority::Changed);
        }
    }

    fn recheck_all(&mut self) {
        for (name, entry) in &self.entries {
            self.queue.push(name, priority_of(&entry.object.sealed));
        }
    }

    fn examine(&mut self, name: &str, outlook: &Outlook, now: Instant) -> Option<Job> {
        let entry = self.entries.get_mut(name)?;
        let sealed = entry.object.sealed.clone();
        if sealed.metadata.deletion_timestamp.is_some()
            || !outlook.admitted.contains(&entry.selection)
        {
            show(entry, None, &mut self.actions);
            return None;
        }
        let secret = match self.secrets.get(name) {
            Some(version) => Seen::At(version.clone()),
            None if self.rules.watches_secrets => Seen::Absent,
            None => Seen::Unknown,
        };
        let vacated_at = self.vacated.get(name).copied();
        let (live_keys, writes_status) = (outlook.live_keys, self.rules.writes_status);
        let verdict = entry
            .examine(&Circumstances { secret: &secret, live_keys, vacated_at, writes_status }, now);
        if verdict.is_synced.is_some() {
            show(entry, verdict.is_synced, &mut self.actions);
        }
        if let Some(time) = verdict.wake_at {
            self.queue.push_at(name, time);
        }
        let work = verdict.work?;
        let is_replacing = self.secrets.contains_key(&stash_name(&sealed));
        Some(Job {
            namespace: self.namespace.clone(),
            sealed,
            malformed: entry.object.malformed,
            inputs: entry.inputs.clone(),
            stamp: entry.stamp.clone(),
            secret,
            gap: is_replacing
                .then_some(Gap::Replacing)
                .or(vacated_at.map(|_| Gap::PatchedSecretDeleted)),
            work,
            earlier: entry.memo.clone(),
        })
    }

    fn finish(&mut self, Done { job, memo, effect, secret, status }: Done, now: Instant) {
        let name = job.sealed.name();
        self.queue.finish(name);
        let is_overtaken = self.overtaken.remove(name);
        if let Some(version) =
            secret.filter(|seen| !is_overtaken && self.is_news(name, &seen.resource_version))
        {
            self.note_secret(name.to_owned(), version);
        }
        let Some(entry) = self.entries.get_mut(name).filter(|entry| entry.inputs == job.inputs)
        else {
            return;
        };
        if !self.is_blind {
            show(entry, Some(memo.outcome.is_synced()), &mut self.actions);
        }
        let is_settled = !memo.outcome.is_retried() && !matches!(status, StatusWrite::Failed);
        entry.finish(job.work, memo, effect, &status, now);
        if let StatusWrite::Written(written) = status
            && !is_overtaken
            && is_newer(version(&written), version(&entry.object.sealed))
        {
            entry.object.sealed = written;
        }
        if !is_settled || job.work != Work::Unseal {
            self.queue.push(name, Priority::Background);
        }
    }
}

fn show(entry: &mut Entry, is_synced: Option<bool>, actions: &mut Vec<Action>) {
    let sealed = &entry.object.sealed;
    let label = sealed.labels().get("app.kubernetes.io/instance").map_or("", String::as_str);
    let mut gauge = |instance, is_synced| {
        actions.push(Action::Gauge { name: sealed.name().to_owned(), instance, is_synced })
    };
    if let Some(outdated) = entry.shown_as.take_if(|shown| is_synced.is_none() || **shown != *label)
    {
        gauge(outdated, None);
    }
    if is_synced.is_some() {
        gauge(entry.shown_as.insert(label.into()).clone(), is_synced);
    }
}

#[cfg(test)]
#[path = "objects_tests.rs"]
mod tests;

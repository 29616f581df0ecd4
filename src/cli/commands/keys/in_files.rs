//! Which keys the files of a repository need. An RSA value names no key, so its key is known only
//! once a SealedSecret that holds it has opened.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;

use crate::api::{Namespace, SealedSecret};
use crate::cli::cluster::installed::Installed;
use crate::cli::files::loose::{self, Known};
use crate::cli::files::texts;
use crate::cli::recipient::config::{self, Config};
use crate::crypto::{Envelope, Fingerprint, PrivateKey, unfolded};
use crate::keyring::Keyring;
use crate::manifest::objects::served_sealed_secret;
use crate::manifest::{Object, Place, Source, Stream};
use crate::sealing::{self, ciphertexts};

/// Each place in the files, with what it needs.
#[derive(Default)]
pub struct FileNeeds(Vec<(Place, Need)>);

enum Need {
    Opens(BTreeSet<Fingerprint>),
    Pins(Fingerprint),
    /// With its envelope, if it has a whole one, and the cause.
    Unknown(Option<Envelope>, String),
}

impl FileNeeds {
    pub fn read(paths: &[PathBuf], users: &[Installed], keyring: &Keyring) -> Result<Self> {
        let (mut needs, mut files, mut configs) = (Self::default(), Vec::new(), BTreeSet::new());
        let passed_over = texts::read(paths, |file| match file {
            Ok(mut file) => {
                file.text = without_json_escapes(file.text);
                configs.extend(file.path.as_deref().and_then(config_above));
                files.extend((file.path.is_none() || may_hold_values(&file)).then_some(file));
            }
            Err(error) => needs.0.push((error.place, Need::Unknown(None, error.problem))),
        })?;
        passed_over.warn();
        ensure!(
            files.iter().all(|file| !file.text.trim().is_empty()),
            "stdin is empty; did the command before it fail?"
        );
        configs.iter().for_each(|path| needs.add_pins(path));

        let keys = keyring.keys().into_iter().map(|key| key.private_key().clone()).collect_vec();
        let streams = files
            .iter()
            .filter_map(|file| Stream::parse(file.with_text(&file.text)).ok())
            .collect_vec();
        let objects = streams.iter().flat_map(Stream::objects).flat_map(|it| it.with_embedded());
        let objects = objects
            .filter(Object::is_sealed_secret)
            .filter_map(|object| Some((object.place(&[]), served_sealed_secret(&object).ok()?.0)));
        let objects = objects.collect_vec();
        let served = users
            .iter()
            .flat_map(|user| user.coverage().scopes().into_iter().flatten().cloned().collect_vec())
            .unique()
            .collect_vec();
        let opened: Vec<_> =
            objects.par_iter().map(|(_, sealed)| keys_of(sealed, &served, &keys)).collect();

        let mut known: HashMap<String, bool> = HashMap::new();
        for ((place, sealed), opened) in objects.iter().zip(&opened) {
            let is_others = sealed.controller_id().is_some()
                && !users.is_empty()
                && !users.iter().any(|it| it.serves(sealed));
            for (_, text) in ciphertexts(sealed) {
                *known.entry(unfolded(text)).or_default() |= opened.is_some() || is_others;
            }
            needs.0.extend(opened.clone().map(|keys| (place.clone(), Need::Opens(keys))));
        }
        for (place, sealed) in &objects {
            for (_, text) in ciphertexts(sealed).filter(|(_, text)| !known[&unfolded(text)]) {
                needs.add_unopened(place.clone(), text, "it does not open as it stands");
            }
        }
        let known = Known::new(known.keys().map(String::as_str));
        for file in &files {
            for other in known.others(&file.text) {
                let cause = "this ciphertext is in no SealedSecret of the input";
                needs.add_unopened(file.place(Some(other.line)), &other.text, cause);
            }
        }
        Ok(needs)
    }

    /// An age value names its keys. A placeholder of a Helm template is no value.
    fn add_unopened(&mut self, place: Place, text: &str, cause: &str) {
        let need = match text.parse::<Envelope>() {
            Ok(envelope) if !envelope.named_keys().is_empty() => {
                Need::Opens(envelope.named_keys().iter().copied().collect())
            }
            Err(_) if loose::find(text).is_empty() => return,
            parsed => Need::Unknown(parsed.ok(), format!("{cause}; add what is rendered from it")),
        };
        self.0.push((place, need));
    }

    fn add_pins(&mut self, path: &Path) {
        let pins = Config::read(path).and_then(|config| {
            let of_rule = |rule: &config::Rule| {
                Ok(rule
                    .pinned()?
                    .into_iter()
                    .map(|pin| (rule.place.clone(), Need::Pins(pin.key)))
                    .collect_vec())
            };
            config
                .rules
                .iter()
                .map(of_rule)
                .flatten_ok()
                .collect::<Result<Vec<_>, crate::manifest::Error>>()
        });
        self.0.extend(
            pins.unwrap_or_else(|error| vec![(error.place, Need::Unknown(None, error.problem))]),
        );
    }

    /// Each reason not to erase `key`.
    pub fn obstacles_to_retiring(&self, key: Fingerprint, keyring: &Keyring) -> Vec<String> {
        let may_fit = |envelope: &Envelope| {
            keyring.get(&key).is_none_or(|it| envelope.fits(it.private_key()))
        };
        let obstacles = self.0.iter().filter_map(|(place, need)| match need {
            Need::Opens(keys) if keys.contains(&key) => Some(format!("{place} uses it")),
            Need::Pins(pinned) if *pinned == key => {
                Some(format!("{place} still seals with it; pin again"))
            }
            Need::Unknown(envelope, cause) if envelope.as_ref().is_none_or(may_fit) => {
                Some(format!("{place} may use it: {cause}"))
            }
            _ => None,
        });
        obstacles.unique().collect()
    }
}

/// Some JSON writers escape these characters of base64, which would hide a value.
fn without_json_escapes(text: String) -> String {
    let escapes =
        [("\\/", "/"), ("\\u002b", "+"), ("\\u002B", "+"), ("\\u003d", "="), ("\\u003D", "=")];
    escapes.into_iter().fold(text, |text, (escape, plain)| text.replace(escape, plain))
}

fn may_hold_values(file: &Source) -> bool {
    file.text.contains("SealedSecret") || !loose::find(&file.text).is_empty()
}

fn config_above(file: &Path) -> Option<PathBuf> {
    Config::nearest(file.canonicalize().ok()?.parent()?)
}

/// None if it does not open. One that names no namespace is tried in each that is served, since a
/// value that opens has shown its key.
fn keys_of(
    sealed: &SealedSecret,
    served: &[Namespace],
    keys: &[PrivateKey],
) -> Option<BTreeSet<Fingerprint>> {
    let written = sealed.metadata.namespace.as_ref();
    let recorded = written.or(sealed.spec.template.metadata.namespace.as_ref()).cloned();
    let needs_one = written.is_none() && sealed.scope().ok()?.binds_namespace();
    let others = served.iter().filter(|_| needs_one).map(|it| Some(it.to_string()));
    let opened = [recorded].into_iter().chain(others).find_map(|namespace| {
        let mut placed = sealed.clone();
        placed.metadata.namespace = namespace;
        sealing::open(&placed, keys).ok()
    })?;
    Some(opened.keys().into_iter().chain(sealing::age_recipients(sealed)).collect())
}

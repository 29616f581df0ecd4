//! What a pinned file says besides its public key: the controller's other keys that still open.
//!
//! They are comments after the key, so every earlier release, kubeseal and age read the file as before.

use std::path::Path;

use super::certificates;
use super::config::Rule;
use crate::cli::files::saving;
use crate::cli::terminal::note;
use crate::crypto::{AgeRecipient, EnvelopeKind, Fingerprint};
use crate::instance::KeyRecord;
use crate::manifest::{Error, Source};

/// Starts a line. It ends in the format's version.
const ALSO_OPENS: &str = "# tenantseal.dev/also-opens/v1";

/// One key that a rule seals to.
#[derive(Clone)]
pub struct Pinned {
    pub key: Fingerprint,
    /// The keys that its controller also opened with when it was pinned.
    pub others: Vec<Fingerprint>,
}

impl Pinned {
    pub fn all(&self) -> impl Iterator<Item = Fingerprint> {
        [self.key].into_iter().chain(self.others.iter().copied())
    }

    pub fn opens(&self, key: &Fingerprint) -> bool {
        self.all().any(|known| known == *key)
    }
}

impl Rule {
    /// Its certificate's key, or its recipients.
    pub fn pinned(&self) -> Result<Vec<Pinned>, Error> {
        let mut all = Vec::new();
        if let Some(path) = &self.certificate {
            let source = Source::read(path)?;
            let key = certificates::parse(&source)?.fingerprint();
            all.push(Pinned { key, others: others_in(&source)? });
        }
        for source in &self.recipients {
            let file = source.path().map(Source::read).transpose()?;
            let others = file.as_ref().map(others_in).transpose()?.unwrap_or_default();
            let keys = source.load()?;
            let keys = keys.iter().map(AgeRecipient::fingerprint);
            all.extend(keys.map(|key| Pinned { key, others: others.clone() }));
        }
        Ok(all)
    }
}

fn lines(source: &Source) -> impl Iterator<Item = &str> {
    source.text.lines().flat_map(|line| line.split('\r'))
}

fn others_in(source: &Source) -> Result<Vec<Fingerprint>, Error> {
    let lines = lines(source).zip(1..).filter_map(|(line, number)| {
        let key = line.trim().strip_prefix(ALSO_OPENS)?.strip_prefix(char::is_whitespace)?;
        Some(key.trim().parse().map_err(|cause| source.place(Some(number)).error(cause)))
    });
    lines.collect()
}

/// The keys that open besides the one on offer, oldest first, so that a renewal adds a last line.
/// A record does not say which envelope a key is for, so those of both are listed.
pub fn others_of(record: &KeyRecord, offered: EnvelopeKind) -> Vec<Fingerprint> {
    let is_other =
        |key: &Fingerprint| Some(*key) != record.offered(offered) && !record.retired.contains(key);
    record.opening.iter().rev().copied().filter(is_other).collect()
}

/// Makes a pinned file list exactly these other keys.
pub fn record_others(path: &Path, others: &[Fingerprint]) -> Result<(), Error> {
    let source = Source::read(path)?;
    if others_in(&source).is_ok_and(|listed| listed == others) {
        return Ok(());
    }
    let kept = lines(&source).filter(|line| !line.trim().starts_with(ALSO_OPENS));
    let listed = others.iter().map(|key| format!("{ALSO_OPENS} {key}"));
    let text: String = kept.map(str::to_owned).chain(listed).map(|line| line + "\n").collect();
    saving::save_edit(&source, &text)?;
    note(format_args!(
        "{} lists the other keys that still open: {}",
        source.place(None),
        others.len()
    ));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_other_keys_are_read_whatever_ends_a_line() {
        let key = Fingerprint::from_hex(&"01".repeat(32)).unwrap();
        for end in ["\n", "\r\n", "\r"] {
            let text = format!("the key{end}{ALSO_OPENS} {key}{end}");
            let source = Source::from_bytes("pin", text.as_bytes()).unwrap();
            assert_eq!(others_in(&source).unwrap(), [key]);
        }
    }
}

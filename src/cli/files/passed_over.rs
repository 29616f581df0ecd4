//! Files and ciphertext that a command does not handle. Whoever takes them for re-encrypted or
//! verified may retire the key that they need, so all are named.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use encoding_rs::Encoding;
use itertools::Itertools;
use regex::Regex;

use super::loose;
use super::streams::{GENERATOR, is_whole_sealed_secret};
use crate::cli::terminal::warn;
use crate::crypto::Envelope;
use crate::manifest::{Place, Stream};

/// More files than this, with no sign of a secret, are only counted.
const MAX_LISTED: usize = 10;
/// How much of a file is searched for such a sign.
const MAX_SEARCHED_BYTES: u64 = 2 << 20;
/// How much of it is read to tell a binary, so that a folder of build output costs little.
const SAMPLE_BYTES: u64 = 4096;

static SECRET_KIND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:\b)kind[ \t:='\x22]+(Sealed)?Secret(List)?(?-u:\b)").expect("it is valid")
});

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    Hidden,
    OtherName,
    Unreadable,
    NotText,
    Unparsed,
    ChartTemplate,
}

impl std::fmt::Display for Why {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Hidden => "hidden",
            Self::OtherName => "not named .yaml, .yml or .json",
            Self::Unreadable => "not a file that can be read",
            Self::NotText => "not UTF-8 text",
            Self::Unparsed => "not valid YAML or JSON",
            Self::ChartTemplate => "a Helm template",
        })
    }
}

#[derive(Default)]
pub struct PassedOver(Vec<(Why, PathBuf)>);

impl PassedOver {
    pub fn add(&mut self, why: Why, path: PathBuf) {
        self.0.push((why, path));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Path) -> bool) {
        self.0.retain(|(_, path)| keep(path));
    }

    /// A line for each file that shows a sign of a secret, and one for the others of each cause.
    pub fn remarks(&self) -> Vec<String> {
        let (mut remarks, mut others) = (Vec::new(), BTreeMap::<Why, Vec<Place>>::new());
        for (why, path) in &self.0 {
            let place = Place::of_path(path);
            match sign_of_secret(&searchable_text(path)) {
                Some((line, what)) => {
                    let place = Place { line: Some(line), ..place };
                    remarks.push(format!("{place}: this is {why}, so its {what} is passed over"));
                }
                None => others.entry(*why).or_default().push(place),
            }
        }
        for (why, places) in others {
            let listed = places.iter().take(MAX_LISTED).join(", ");
            let rest = match places.len().saturating_sub(MAX_LISTED) {
                0 => String::new(),
                rest => format!(" and {rest} more"),
            };
            remarks.push(format!("passed over as {why}: {listed}{rest}"));
        }
        remarks
    }

    pub fn warn(&self) {
        self.remarks().iter().for_each(warn);
    }
}

/// The ASCII at the start of a text file, which reads the same in any encoding. It is empty for a
/// file that is binary or cannot be read.
pub fn searchable_text(path: &Path) -> String {
    let read = || {
        let (mut file, mut bytes) = (path.is_file().then(|| File::open(path))?.ok()?, Vec::new());
        file.by_ref().take(SAMPLE_BYTES).read_to_end(&mut bytes).ok()?;
        if bytes.contains(&0) && Encoding::for_bom(&bytes).is_none() {
            return None;
        }
        file.take(MAX_SEARCHED_BYTES).read_to_end(&mut bytes).ok()?;
        bytes.retain(|byte| (1..128).contains(byte));
        String::from_utf8(bytes).ok()
    };
    read().unwrap_or_default()
}

fn sign_of_secret(text: &str) -> Option<(usize, &'static str)> {
    let first = |is: &dyn Fn(&str) -> bool| text.lines().position(is).map(|index| index + 1);
    let value = loose::find(text).first().map(|value| value.line);
    let ciphertext = first(&|line| line.contains("encryptedData:")).into_iter().chain(value).min();
    let ciphertext = ciphertext.map(|line| (line, "ciphertext"));
    ciphertext.or_else(|| first(&|line| SECRET_KIND.is_match(line)).map(|line| (line, "Secret")))
}

pub fn warn_of_objects(stream: &Stream) {
    for object in stream.objects().filter(|object| !is_whole_sealed_secret(object)) {
        if object.kind == GENERATOR {
            warn(object.error(&[], format_args!("the values of this {GENERATOR} are passed over")));
            continue;
        }
        if object.is_sealed_secret() {
            warn(
                object.error(
                    &[],
                    "this SealedSecret is taken for a Kustomize patch, and passed over",
                ),
            );
        }
        for (line, node) in object.node.scalars(&[]) {
            if node.text().is_some_and(may_hold_ciphertext) {
                let problem = "this ciphertext is not in a SealedSecret of its own, so it is passed over; `re-encrypt --in` reaches it";
                warn(Place { line: Some(line), ..object.place(&[]) }.error(problem));
            }
        }
    }
}

fn may_hold_ciphertext(text: &str) -> bool {
    text.contains("encryptedData:")
        || !loose::find(text).is_empty()
        || text.parse::<Envelope>().is_ok()
}

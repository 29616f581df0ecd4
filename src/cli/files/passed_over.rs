//! Ciphertext that a command does not handle. Whoever takes it for re-encrypted or verified may
//! retire the key that it needs, so each place gets a warning.

use super::streams::{GENERATOR, is_whole_sealed_secret};
use super::survey::RawFile;
use crate::cli::terminal::note;
use crate::crypto::Envelope;
use crate::manifest::{Place, Stream};

pub fn warn_of_objects(stream: &Stream) {
    for object in stream.objects().filter(|object| !is_whole_sealed_secret(object)) {
        let place = object.place(&[]);
        if object.kind == GENERATOR {
            note(format_args!("warning: {place}: the values of this {GENERATOR} are passed over"));
            continue;
        }
        for (line, node) in object.node.scalars(&[]) {
            if node.text().is_some_and(may_hold_ciphertext) {
                let place = Place { line: Some(line), ..place.clone() };
                note(format_args!(
                    "warning: {place}: this ciphertext is not in a SealedSecret of its own, so it \
                     is passed over"
                ));
            }
        }
    }
}

/// For a file that cannot be read as manifests, since it `is` something else.
pub fn warn_of_text(RawFile { path, ascii }: &RawFile, is: &str) {
    if let Some(index) = String::from_utf8_lossy(ascii).lines().position(may_hold_ciphertext) {
        let (path, line) = (path.display(), index + 1);
        note(format_args!(
            "warning: {path}:{line}: this is {is}, so its ciphertext is passed over"
        ));
    }
}

/// All of the text may be one folded value, or a word of it may be one.
fn may_hold_ciphertext(text: &str) -> bool {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let words = text.split(|c| !is_base64(c));
    let values = words.flat_map(|word| [word, word.split_once('=').unwrap_or_default().1]);
    text.contains("encryptedData:")
        || values.chain([text]).any(|value| value.parse::<Envelope>().is_ok())
}

//! Ciphertext in any text, such as Helm values, a patch or a script: finding it, and replacing it
//! where it stands. A value may be folded over lines, also with `\` or as `\n` inside quotes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::crypto::Envelope;

/// No sealed value is shorter, not even an empty one under the smallest key.
const MIN_LENGTH: usize = 360;
/// Values are looked up by their ends, since those of one envelope may all start alike.
const END_LENGTH: usize = 24;

/// What may stand between two pieces of one value.
const GAP: &str = r"(?:[ \t\r\n]|\\[rn\r\n])+";
/// An escape is matched too, so that its letter does not count as base64.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\[rn]|[A-Za-z0-9+/]+={0,2}|={1,2}").expect("it is valid"));
static WHOLE_GAP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("^{GAP}$")).expect("it is valid"));

/// What looks like a sealed value. It may be cut off.
pub struct Sighting {
    pub line: usize,
    /// Without the folding.
    pub text: String,
    start: usize,
}

/// Words of base64 with only gaps between them.
struct Run {
    words: Vec<Range<usize>>,
}

impl Run {
    fn all_in(text: &str) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        if text.len() < MIN_LENGTH {
            return runs;
        }
        for word in WORD.find_iter(text).filter(|word| !word.as_str().starts_with('\\')) {
            let continues = |run: &&mut Self| {
                let end = run.words.last().map_or(0, |last| last.end);
                WHOLE_GAP.is_match(&text[end..word.start()])
            };
            match runs.last_mut().filter(continues) {
                Some(run) => run.words.push(word.range()),
                None => runs.push(Self { words: vec![word.range()] }),
            }
        }
        runs.retain(|run| run.words.iter().map(Range::len).sum::<usize>() >= MIN_LENGTH);
        runs
    }
}

/// Every value that the text seems to hold, in order.
pub fn find(text: &str) -> Vec<Sighting> {
    let mut found = Vec::new();
    let (mut line, mut counted) = (1, 0);
    for Run { words } in Run::all_in(text) {
        let mut rest = words.as_slice();
        while let Some(first) = rest.first() {
            let (pieces, after) = rest.split_at(pieces_of_one(text, rest));
            let value: String = pieces.iter().map(|piece| &text[piece.clone()]).collect();
            let is_sealed = value.len() >= MIN_LENGTH && Envelope::may_start(&value);
            if is_sealed {
                line += text[counted..first.start].matches('\n').count();
                counted = first.start;
                found.push(Sighting { line, text: value, start: first.start });
            }
            // A line in the middle of other base64, such as PEM, may start like a value by chance.
            rest = if is_sealed || first.len() >= 60 { after } else { &rest[1..] };
        }
    }
    found
}

/// How many of these words make one folded value: at least the first.
fn pieces_of_one(text: &str, words: &[Range<usize>]) -> usize {
    let Some(first) = words.first().map(|first| &text[first.clone()]) else { return 0 };
    if first.len() < 60 && !Envelope::may_start(first) {
        return 1;
    }
    let goes_on = |&(before, word): &(&Range<usize>, &Range<usize>)| {
        let (gap, piece, after) =
            (&text[before.end..word.start], &text[word.clone()], &text[word.end..]);
        let is_name = after.starts_with([':', '=', '_', '-', '.'])
            || (piece.ends_with('=') && after.starts_with(|c: char| c.is_ascii_alphanumeric()));
        let is_next_value = before.len() >= MIN_LENGTH && Envelope::may_start(piece);
        // Once YAML has read a folded value, its lines are joined by spaces.
        let was_a_line = (16..MIN_LENGTH).contains(&first.len()) && before.len() >= first.len();
        (was_a_line || gap.contains(['\n', '\r', '\\']))
            && (!text[before.clone()].ends_with('=') || piece == "=")
            && !is_name
            && !is_next_value
    };
    1 + words.iter().tuple_windows().take_while(goes_on).count()
}

/// Values that are known exactly, so that neither end of one is a guess.
pub struct Known<'a>(HashMap<&'a str, Vec<&'a str>>);

/// Where a known value stands.
pub struct Occurrence<'a> {
    pub value: &'a str,
    pieces: Vec<Range<usize>>,
}

impl<'a> Known<'a> {
    /// `values` are unfolded.
    pub fn new(values: impl IntoIterator<Item = &'a str>) -> Self {
        let with_end = |value: &'a str| Some((end_of(value)?, value));
        Self(values.into_iter().filter_map(with_end).into_group_map())
    }

    pub fn occurrences(&self, text: &str) -> Vec<Occurrence<'a>> {
        let mut found = Vec::new();
        for Run { words } in Run::all_in(text) {
            let (mut joined, mut starts, mut taken) = (String::new(), Vec::new(), 0);
            for (index, word) in words.iter().enumerate() {
                starts.push(joined.len());
                joined.push_str(&text[word.clone()]);
                let mut alike =
                    end_of(&joined).and_then(|end| self.0.get(end)).into_iter().flatten();
                let hit = alike.find_map(|value| {
                    let start = joined.strip_suffix(*value)?.len();
                    Some((*value, starts.binary_search(&start).ok().filter(|at| *at >= taken)?))
                });
                if let Some((value, first)) = hit {
                    found.push(Occurrence { value, pieces: words[first..=index].to_vec() });
                    taken = index + 1;
                }
            }
        }
        found
    }

    /// What else in the text looks like a sealed value.
    pub fn others(&self, text: &str) -> Vec<Sighting> {
        let known: Vec<_> = self.occurrences(text).iter().map(Occurrence::span).collect();
        let is_known = |at: usize| {
            let next = known.partition_point(|span| span.end <= at);
            known.get(next).is_some_and(|span| span.contains(&at))
        };
        find(text).into_iter().filter(|other| !is_known(other.start)).collect()
    }
}

fn end_of(value: &str) -> Option<&str> {
    value.get(value.len().checked_sub(END_LENGTH)?..)
}

impl Occurrence<'_> {
    fn span(&self) -> Range<usize> {
        let (first, last) = (self.pieces.first(), self.pieces.last());
        first.map_or(0, |first| first.start)..last.map_or(0, |last| last.end)
    }

    /// `new`, folded as the old value is. More lines are as wide as the widest.
    fn refolded(&self, text: &str, mut new: &str) -> String {
        let widest = self.pieces.iter().map(Range::len).max().unwrap_or_default();
        let folds = self.pieces.iter().tuple_windows();
        let folds = folds.map(|(piece, next)| (piece.len(), &text[piece.end..next.start]));
        let further = folds.clone().last().map(|(_, gap)| (widest, gap));
        let mut folded = String::new();
        for (width, gap) in folds.chain(further.into_iter().cycle()) {
            let has_rest = |(_, rest): &(&str, &str)| !rest.trim_end_matches('=').is_empty();
            let Some((piece, rest)) = new.split_at_checked(width).filter(has_rest) else { break };
            folded.extend([piece, gap]);
            new = rest;
        }
        folded + new
    }
}

/// The text with each of its occurrences replaced by the value that `successor` gives.
pub fn replaced<'a>(
    text: &str,
    occurrences: &[Occurrence],
    successor: impl Fn(&str) -> Option<&'a str>,
) -> String {
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for occurrence in occurrences {
        let Some(new) = successor(occurrence.value) else { continue };
        let span = occurrence.span();
        result.push_str(&text[done..span.start]);
        result.push_str(&occurrence.refolded(text, new));
        done = span.end;
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use data_encoding::BASE64;

    use super::*;

    /// Shaped like a value under a 2048-bit key.
    fn value(rng: &mut fastrand::Rng) -> String {
        let length = rng.usize(272..700);
        let bytes = [1, 0].into_iter().chain((0..length).map(|_| rng.u8(..))).collect_vec();
        BASE64.encode(&bytes)
    }

    fn fold(value: &str, width: usize, gap: &str) -> String {
        value.as_bytes().chunks(width).map(|chunk| str::from_utf8(chunk).unwrap()).join(gap)
    }

    const FORMS: [(&str, &str, &str); 10] = [
        ("password: ", "", "\nuser: app\n"),
        ("db:\n  password: >-\n    ", "\n    ", "\n  user: app\n"),
        ("password: |\r\n  ", "\r\n  ", "\r\nuser: app\r\n"),
        ("password: \"", "\\\n  ", "\" # rotated\n"),
        ("{\"patch\": \"value: >\\n  ", "\\n  ", "\\n\"}"),
        ("PASSWORD=", "", "\nUSER=app\n"),
        ("helm install --set password=", "", " app chart\n"),
        ("", "\n", ""),
        ("password: \"", " ", "\""),
        ("- op: add\n  value: ", "\n    ", "\n  path: /spec/é"),
    ];

    #[test]
    fn a_value_is_found_and_replaced_in_its_own_folding_whatever_its_length() {
        let mut rng = fastrand::Rng::with_seed(17);
        for round in 0..360 {
            let (before, gap, after) = FORMS[round % FORMS.len()];
            let (old, new, width) = (value(&mut rng), value(&mut rng), rng.usize(16..120));
            let text = [before, &fold(&old, width, gap), after].concat();
            let seen = find(&text).into_iter().map(|it| (it.line, it.text)).collect_vec();
            assert_eq!(seen, [(before.matches('\n').count() + 1, old.clone())], "{text}");

            let known = Known::new([old.as_str()]);
            assert!(known.others(&text).is_empty());
            let result = replaced(&text, &known.occurrences(&text), |_| Some(&new));
            let folded = result.strip_prefix(before).unwrap().strip_suffix(after).unwrap();
            let symbols = new.trim_end_matches('=');
            assert_eq!(folded, fold(symbols, width, gap) + &new[symbols.len()..]);
            assert_eq!(known.others(&result).len(), 1);
        }
    }

    #[test]
    fn values_on_neighbouring_lines_stay_apart_and_part_of_a_word_is_not_replaced() {
        let mut rng = fastrand::Rng::with_seed(1);
        let values: Vec<_> = (0..20).map(|_| value(&mut rng)).collect();
        let (text, known) = (values.join("\n"), Known::new(values.iter().map(String::as_str)));
        assert_eq!(find(&text).into_iter().map(|it| it.text).collect_vec(), values);
        assert_eq!(known.occurrences(&text).iter().map(|it| it.value).collect_vec(), values);
        assert!(known.occurrences(&format!("x{}", values[0])).is_empty());
    }

    #[test]
    fn other_base64_is_no_value_even_if_one_of_its_lines_starts_like_one() {
        let inner = value(&mut fastrand::Rng::with_seed(2));
        let body = fold(&format!("{}{inner}", "MIIE".repeat(16)), 64, "\n");
        assert!(find(&format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END")).is_empty());
    }
}

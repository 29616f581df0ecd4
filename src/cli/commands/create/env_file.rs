//! `.env` files, as kubectl, dotenv libraries and shells write them.
//!
//! Those disagree on quotes, comments and escapes. Where a line has one sensible reading we take
//! it; where it has two, we ask for quotes, because a misread password is only noticed much later.

use crate::api::is_item_name;
use crate::manifest::objects::ITEM_NAME_RULE;
use crate::manifest::{Error, Source};

pub struct Variable {
    pub name: String,
    pub value: String,
    pub line: usize,
}

pub fn parse(source: &Source) -> Result<Vec<Variable>, Error> {
    let text = source.text.replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = Vec::new();
    let mut unquoted_above = "";
    let mut lines = (1..).zip(text.split('\n'));
    while let Some((line, content)) = lines.next() {
        let content = content.trim_start();
        let above = std::mem::take(&mut unquoted_above);
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        let fail = |problem: &str| source.place(Some(line)).error(problem);
        let (name, rest) = content.split_once('=').ok_or_else(|| fail("expected NAME=VALUE"))?;
        let name = match name.split_once([' ', '\t']) {
            Some(("export", exported)) if !exported.trim().is_empty() => exported.trim(),
            _ => name.trim(),
        };
        // Not quoted: the line may be the rest of a value, such as base64 that ends in `=`.
        if !is_item_name(name) {
            return Err(fail(&format!(
                "what stands before `=` is not a valid item name: {ITEM_NAME_RULE}"
            )));
        }

        if ends_wrapped_base64(above, name, rest.trim()) {
            return Err(fail(
                "this may be the end of base64 that starts on a line above; put that value, or \
                 else this one, in quotes",
            ));
        }
        let value = match rest.trim_start().split_at_checked(1) {
            Some((quote @ ("\"" | "'"), first)) => {
                quoted(quote, first, lines.by_ref().map(|(_, content)| content))
            }
            _ => {
                unquoted_above = rest.trim();
                unquoted(rest)
            }
        };
        variables.push(Variable { name: name.into(), value: value.map_err(fail)?, line });
    }
    Ok(variables)
}

/// `openssl` and `base64` wrap their output, and its padding makes the last line read as `NAME=`.
fn ends_wrapped_base64(above: &str, name: &str, value: &str) -> bool {
    const SHORTEST_LINE: usize = 60;
    if !value.is_empty() {
        return value.bytes().all(|byte| byte == b'=');
    }
    let is_full_line = above.len() >= SHORTEST_LINE
        && above.len().is_multiple_of(4)
        && above.chars().all(|c| c.is_ascii_alphanumeric() || "+/-_".contains(c))
        && !above.chars().all(|c| c.is_ascii_hexdigit());
    let is_usual_name = name.contains('_') && !name.contains(|c: char| c.is_ascii_lowercase());
    is_full_line && name.len() % 4 == 3 && !is_usual_name
}

fn unquoted(text: &str) -> Result<String, &'static str> {
    if text.contains(" #") || text.contains("\t#") {
        return Err("` #` may start a comment or belong to the value; put the value in quotes");
    }
    Ok(text.trim_matches([' ', '\t']).to_owned())
}

/// Reads up to the closing quote, which may be on a later line.
fn quoted<'a>(
    quote: &str,
    first: &'a str,
    more: impl Iterator<Item = &'a str>,
) -> Result<String, &'static str> {
    let mut value = String::new();
    for line in std::iter::once(first).chain(more) {
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            if quote.starts_with(character) {
                let rest = characters.as_str().trim_start();
                let ends_here = rest.is_empty() || rest.starts_with('#');
                return ends_here.then_some(value).ok_or("text follows the closing quote");
            }
            value.push(match character {
                '\\' if quote == "\"" => unescape(characters.next())?,
                _ => character,
            });
        }
        value.push('\n');
    }
    Err("the quote that opens here is never closed")
}

fn unescape(character: Option<char>) -> Result<char, &'static str> {
    match character {
        Some('n') => Ok('\n'),
        Some('r') => Ok('\r'),
        Some('t') => Ok('\t'),
        Some(literal @ ('\\' | '"' | '$' | '`')) => Ok(literal),
        _ => Err("unknown escape; in single quotes a backslash is an ordinary character"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<(String, String)>, String> {
        let source = Source::from_bytes(".env", text.as_bytes()).unwrap();
        let variables = parse(&source).map_err(|error| error.to_string())?;
        Ok(variables.into_iter().map(|variable| (variable.name, variable.value)).collect())
    }

    #[test]
    fn every_common_spelling_gives_the_value() {
        for (text, value) in [
            ("A=pä ss#1=$B\\n", "pä ss#1=$B\\n"),
            ("\u{feff}# note\r\n\r\n  export A = 01 \r\n", "01"),
            ("A=", ""),
            ("A=' x \\n # ' # note", " x \\n # "),
            ("A=\"one\\n\\\"two\\\"\"\n", "one\n\"two\""),
            ("A=\"one\r\n# two\r\n\"\r\n", "one\n# two\n"),
        ] {
            assert_eq!(read(text), Ok(vec![("A".into(), value.into())]), "{text:?}");
        }
    }

    #[test]
    fn the_last_line_of_wrapped_base64_is_not_an_item() {
        let full_line = "Zy9x".repeat(16);
        for end in ["hunter2=", "hunter=="] {
            let message = read(&format!("A={full_line}\n{end}\n")).unwrap_err();
            assert!(message.starts_with(".env:2: ") && !message.contains("hunter"), "{message}");
        }
        for clean in [format!("A={full_line}\nDB_HOST="), format!("A='{full_line}'\nKEY=")] {
            assert_eq!(read(&clean).unwrap().len(), 2);
        }
    }

    #[test]
    fn a_doubtful_line_is_refused_without_its_value() {
        for line in [
            "hunter2",
            "hunter2+x==",
            "A hunter2=",
            "A=hunter2 # x",
            "A=\"hunter2",
            "A='x'hunter2",
            "A=\"\\hunter2\"",
        ] {
            let message = read(&format!("B=1\n{line}\n")).unwrap_err();
            assert!(message.starts_with(".env:2: ") && !message.contains("hunter2"), "{message}");
        }
    }
}

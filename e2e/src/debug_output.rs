//! Finds Rust's `Debug` output in a message that is meant for people.

/// The first line of `text` that has some.
pub fn debug_output_in(text: &str) -> Option<&str> {
    text.lines().find(|line| has_debug_output(line))
}

fn has_debug_output(line: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let type_before = |at: usize| {
        let word = line[..at].rsplit(|c| !is_word(c)).next().unwrap_or_default();
        word.starts_with(|c: char| c.is_ascii_uppercase())
            && word.contains(|c: char| c.is_ascii_lowercase())
    };
    let field_after = |at: usize| {
        let rest = line[at..].trim_start_matches(is_word);
        rest.len() < line.len() - at && rest.starts_with(": ")
    };
    // `Some(1)` or `Kind(NotFound)`; `Status { code: 403 }`; the first line of `{:#?}`; a field.
    line.match_indices('(').any(|(at, _)| type_before(at) && !line[at..].starts_with("(s)"))
        || line.match_indices(" { ").any(|(at, _)| type_before(at) && field_after(at + 3))
        || line.strip_suffix(" {").is_some_and(|start| type_before(start.len()))
        || [": None,", ": None }", "panicked at"].iter().any(|sign| line.contains(sign))
}

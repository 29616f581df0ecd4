//! Text from a file or a cluster stays text: it cannot drive the terminal, reorder or hide what is
//! around it, or pass for a line of ours.

/// For a whole message, whose own line ends stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) && character != '\n' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// For others' text within a message.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// Controls, Unicode's line separators, and its invisible marks, such as those for direction.
pub(super) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}'
                | '\u{61c}'
                | '\u{180e}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{fff9}'..='\u{fffb}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

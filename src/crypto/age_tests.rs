use data_encoding::BASE64;

use super::test_keys::{age_pair, pair};
use super::*;

const HERE: Binding = Binding { label: "red-dev/db", item: "password" };

fn seal(recipients: usize, binding: Binding, value: &[u8]) -> Vec<u8> {
    let to = AgeRecipients::new((0..recipients).map(|index| age_pair(index).1)).unwrap();
    let text = Envelope::seal(&to.into(), binding, value).unwrap().to_string();
    BASE64.decode(text.as_bytes()).unwrap()
}

fn parse(file: &[u8]) -> Result<Envelope, EnvelopeError> {
    BASE64.encode(file).parse()
}

fn open(file: &[u8], key: usize, binding: Binding) -> Option<Vec<u8>> {
    Some(parse(file).ok()?.open(&age_pair(key).0, binding).ok()?.to_vec())
}

/// The header's lines with their ends, and what follows them.
fn split(file: &[u8]) -> (Vec<String>, Vec<u8>) {
    let mac = file.windows(5).position(|window| window == b"\n--- ").unwrap();
    let (header, payload) = file.split_at(mac + 5 + 43 + 1);
    let lines = str::from_utf8(header).unwrap().split_inclusive('\n');
    (lines.map(str::to_owned).collect(), payload.to_vec())
}

fn join(lines: &[String], payload: &[u8]) -> Vec<u8> {
    [lines.concat().as_bytes(), payload].concat()
}

#[test]
fn a_change_to_any_part_of_a_value_is_refused_by_every_recipient() {
    let mut rng = fastrand::Rng::with_seed(15);
    for _ in 0..12 {
        let value: Vec<u8> = (0..rng.usize(..80)).map(|_| rng.u8(..)).collect();
        let count = rng.usize(1..=3);
        let file = seal(count, HERE, &value);
        assert!((0..count).all(|key| open(&file, key, HERE).unwrap() == value));
        assert_eq!(open(&file, count, HERE), None);

        // Each word of each line, and the payload's nonce, text and tag.
        let (lines, payload) = split(&file);
        let words = lines.iter().flat_map(|line| line.split_inclusive(' ')).map(str::len);
        let (mut changed, mut start) = (Vec::new(), 0);
        for length in words.chain([16, value.len(), 16]).filter(|length| *length > 0) {
            let at = start + rng.usize(..length);
            let mut flipped = file.clone();
            flipped[at] ^= 1 << rng.u8(..8);
            changed.extend([flipped, file[..at].to_vec(), [&file[..at], &file[at + 1..]].concat()]);
            start += length;
        }
        assert_eq!(start, file.len());
        changed.push([&file[..], &[0]].concat());
        changed.push(join(&lines, &split(&seal(count, HERE, &value)).1));
        changed.push(join(&split(&seal(count, HERE, &value)).0, &payload));
        for other in changed {
            // Also where the changed header says that it belongs.
            let parsed = parse(&other).ok();
            let claimed = parsed.as_ref().and_then(Envelope::binding).unwrap_or(HERE);
            assert!((0..count).all(|key| open(&other, key, claimed).is_none()));
        }
    }
}

#[test]
fn a_binding_cannot_be_rewritten_for_another_place() {
    let file = seal(1, HERE, b"value");
    let (lines, payload) = split(&file);
    for (old, new, there) in [
        ("red-dev/db", "red-prod/db", Binding { label: "red-prod/db", ..HERE }),
        ("red-dev/db", "*", Binding { label: "", ..HERE }),
        (" password ", " user ", Binding { item: "user", ..HERE }),
    ] {
        assert_eq!(open(&file, 0, there), None);
        let lines: Vec<_> = lines.iter().map(|line| line.replace(old, new)).collect();
        let moved = parse(&join(&lines, &payload)).unwrap();
        assert_eq!(moved.binding(), Some(there));
        assert_eq!(moved.open(&age_pair(0).0, there).unwrap_err(), OpenError::Damaged);
    }
}

#[test]
fn any_label_reads_back_and_no_two_share_a_spelling() {
    let longest = format!("namespaces:{}", "a, ".repeat(1365));
    for label in ["", "*", "%2A", "%", "a b", "a\n-> X25519 b", "é", "namespaces:a,b-*", &longest]
    {
        let binding = Binding { label, item: "i" };
        let file = seal(MAX_RECIPIENTS, binding, b"x");
        assert_eq!(parse(&file).unwrap().binding(), Some(binding));
        assert_eq!(open(&file, 7, binding).unwrap(), b"x");
    }
}

#[test]
fn the_length_of_a_value_is_known_at_each_end_of_a_chunk() {
    for length in [0, 1, 65535, 65536, 65537, 131072] {
        let file = seal(1, HERE, &vec![7; length]);
        assert_eq!(parse(&file).unwrap().value_bytes(), length);
        assert_eq!(open(&file, 0, HERE).unwrap().len(), length);
    }
    let two_chunks = seal(1, HERE, &[7; 65537]);
    assert_eq!(open(&two_chunks[..two_chunks.len() - 17], 0, HERE), None);
}

#[test]
fn each_kind_of_bad_header_is_named_with_no_key() {
    use EnvelopeError::*;
    let (lines, payload) = split(&seal(1, HERE, b"value"));
    let [first, wrapped, binding] = [0..1, 1..3, 3..5].map(|range| lines[range].concat());
    let mac = lines.last().unwrap();
    let body = "A".repeat(43);
    for (stanzas, error) in [
        (wrapped.clone(), NoBinding),
        (format!("{wrapped}{binding}{binding}"), TwoBindings),
        (format!("{wrapped}-> X25519 {body}\n{body}\n{binding}"), OtherRecipient),
        (format!("-> scrypt {body} 18\n{body}\n{binding}"), OtherRecipient),
        (format!("{wrapped}{binding}-> a-grease\n\n-> b-grease\n\n"), OtherRecipient),
        (format!("{}{binding}", wrapped.repeat(9)), TooManyRecipients),
        (format!("{wrapped}{binding}-> a-grease {}\n\n", "a".repeat(48 * 1024)), HeaderTooLarge),
        (format!("-> a-grease\n{}\n", format!("{}\n", "A".repeat(64)).repeat(40)), HeaderTooLarge),
        (format!("{wrapped}{}", binding.replace("/v1", "/v2")), LaterVersion),
        (format!("{wrapped}{wrapped}{binding}"), DamagedHeader),
        (format!("{wrapped}{}", binding.replace("red", "%72ed")), DamagedHeader),
        (format!("{wrapped}{binding}-> a-grease\n-> X25519 {body}\n{body}\n"), DamagedHeader),
        ("-> tenantseal.dev/v1 a b\n\n".to_owned(), DamagedHeader),
    ] {
        let file = join(&[first.clone(), stanzas.clone(), mac.clone()], &payload);
        assert_eq!(parse(&file), Err(error), "{stanzas:.60}");
    }
    assert_eq!(parse(&join(&lines[..3], &[])), Err(CutOff));
    assert_eq!(parse(&join(&lines, &payload[..31])), Err(CutOff));
}

#[test]
fn a_key_of_one_kind_never_fits_an_envelope_of_the_other() {
    let age = parse(&seal(1, HERE, b"value")).unwrap();
    let rsa = Envelope::seal(&pair(0).1.into(), HERE, b"value").unwrap();
    for (envelope, key) in [(age, pair(0).0), (rsa, age_pair(0).0)] {
        assert!(!envelope.fits(&key));
        assert_eq!(envelope.open(&key, HERE).unwrap_err(), OpenError::WrongKey);
        assert_eq!(EnvelopeKind::of(&format!(" \n{envelope}")), envelope.kind());
    }
}

#[test]
fn a_list_of_recipients_is_read_as_people_save_it_or_refused_with_its_cause() {
    let [a, b] = [0, 1].map(|index| age_pair(index).1);
    let saved = format!("\u{feff}# prod\r\n {a}\t\r\n\r\n{b}\r{a}");
    assert_eq!(AgeRecipient::all_in(&saved), Ok(vec![a.clone(), b]));

    let identity = String::from_utf8(age_pair(0).0.to_text().unwrap().to_vec()).unwrap();
    let nine: String = (0..9).map(|index| format!("{}\n", age_pair(index).1)).collect();
    for (text, line, error) in [
        ("# nothing\n".to_owned(), None, KeyError::NoRecipient),
        (format!("{a}\nage1{}\n", "q".repeat(58)), Some(2), KeyError::NotHybrid),
        (format!("{:.1900}", a.to_string()), Some(1), KeyError::DamagedRecipient),
        (format!("# public key: {a}\n{identity}"), None, KeyError::IdentityForRecipient),
        (nine, None, KeyError::TooManyRecipients),
    ] {
        assert_eq!(AgeRecipient::all_in(&text), Err((line, error)));
    }
    assert!(
        KeyError::DamagedRecipient.to_string().contains("1,959") && a.to_string().len() == 1959
    );
}

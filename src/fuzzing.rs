//! What `scripts/fuzz` runs. Each target takes any bytes, and panics only if a promise is broken.

use std::sync::LazyLock;

use data_encoding::BASE64;
use jiff::Timestamp;
use serde_json::Value;

use crate::api::{Scope, Secret, StringMap, annotation, split_list};
use crate::crypto::{AgeRecipient, Binding, Envelope, EnvelopeKind, KeySize, PrivateKey};
use crate::duration;
use crate::keyring::{Key, KeySettings, Keyring, StoredKeyring};
use crate::manifest::{Format, Source, Stream, Writer};
use crate::template::{Budget, Items, Template};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 10] = [
    ("envelope", envelope),
    ("age", age),
    ("age-keys", age_keys),
    ("keyring", keyring),
    ("template", template),
    ("reader", reader),
    ("editor", editor),
    ("scope", scope),
    ("duration", duration),
    ("connection", crate::connect::fuzzing::settings),
];

/// Two keys of each kind and a tombstone, made once a run because no private key is committed.
static KEYRING: LazyLock<(Keyring, Secret)> = LazyLock::new(|| {
    let settings = KeySettings { size: KeySize::SMALLEST, ..KeySettings::default() };
    let mut keyring = Keyring::default();
    for kind in [EnvelopeKind::Rsa].into_iter().chain(EnvelopeKind::ALL.repeat(2)) {
        keyring.renew(
            Key::generate(kind, &settings).unwrap(),
            Timestamp::now(),
            Default::default(),
        );
    }
    keyring.retire(keyring.keys()[4].fingerprint(), Timestamp::now());
    let secret = StoredKeyring::absent("home", "keyring").with(&keyring).unwrap();
    (keyring, secret)
});

/// What parses is written back the same, and nothing made without the certificate opens.
fn envelope(input: &[u8]) {
    for text in [String::from_utf8_lossy(input).into_owned(), BASE64.encode(input)] {
        if let Ok(envelope) = text.parse::<Envelope>() {
            assert_eq!(envelope.to_string(), text.split_ascii_whitespace().collect::<String>());
            let key = KEYRING.0.sealing_key(envelope.kind()).unwrap().private_key();
            assert!(envelope.open(key, Binding { label: "", item: "" }).is_err());
        }
    }
}

/// The input edits a good age file, which mere bytes would hardly become. It opens, wherever it then
/// says that it belongs, only if it is unchanged.
fn age(input: &[u8]) {
    static GOOD: LazyLock<(PrivateKey, Vec<u8>)> = LazyLock::new(|| {
        let (key, binding) = (PrivateKey::generate_age(), Binding { label: "a/b", item: "c" });
        let recipient = key.age_recipient().unwrap().clone().into();
        let text = Envelope::seal(&recipient, binding, b"value").unwrap().to_string();
        (key, BASE64.decode(text.as_bytes()).unwrap())
    });
    let (key, good) = &*GOOD;
    let mut lines: Vec<_> = good.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
    for edit in input.split(|byte| *byte == 0xff).take(8) {
        let [line, how, column, bytes @ ..] = edit else { continue };
        let at = usize::from(*line) % lines.len();
        let (head, tail) = lines[at].split_at(usize::from(*column) % (lines[at].len() + 1));
        lines[at] = match how % 6 {
            0 => [head, bytes, tail].concat(),
            1 => [head, bytes, tail.get(bytes.len()..).unwrap_or_default()].concat(),
            2 => [head, bytes].concat(),
            3 => [&bytes.repeat(usize::from(*column) % 40), &lines[at][..]].concat(),
            4 => [&lines[at][..], &lines.get(at + 1).cloned().unwrap_or_default(), &lines[at]]
                .concat(),
            _ => Vec::new(),
        };
    }
    let file = lines.concat();
    let parsed = BASE64.encode(&file).parse::<Envelope>().ok();
    let opened = parsed.and_then(|envelope| envelope.open(key, envelope.binding()?).ok());
    assert_eq!(opened.as_deref().map(Vec::as_slice), (file == *good).then_some(&b"value"[..]));
}

/// Text around a recipient or an identity hides it or is refused, and never makes another key of it.
fn age_keys(input: &[u8]) {
    let key = KEYRING.0.sealing_key(EnvelopeKind::Age).unwrap().private_key();
    let recipient = key.age_recipient().unwrap();
    let around =
        |line: &[u8]| input.split(|byte| *byte == 0xff).take(3).collect::<Vec<_>>().join(line);
    let (public, private) =
        (around(recipient.to_string().as_bytes()), around(&key.to_text().unwrap()));
    for found in AgeRecipient::all_in(&String::from_utf8_lossy(&public)).unwrap_or_default() {
        assert!(String::from_utf8_lossy(&public).contains(&found.to_string()));
    }
    for found in PrivateKey::each_in(&private).unwrap_or_default().into_iter().flatten() {
        let line = found.to_text().unwrap();
        let line = line.trim_ascii();
        assert!(
            found.kind() == EnvelopeKind::Rsa || private.windows(line.len()).any(|it| it == line)
        );
    }
}

/// The input damages a good Secret. Intact keys are still read, and the union repairs the rest.
fn keyring(input: &[u8]) {
    let (good, original) = &*KEYRING;
    let mut secret = original.clone();
    input.split(|byte| *byte == 0xff).take(8).for_each(|edit| damage(&mut secret, edit));
    let Ok(stored) = StoredKeyring::read(secret.clone()) else { return };
    for key in good.keys() {
        let prefix = if key.kind() == EnvelopeKind::Rsa { "key" } else { "age" };
        let item = format!("{prefix}-{}.key", key.fingerprint().to_hex());
        let is_intact = secret.data.get(&item) == original.data.get(&item);
        assert!(!is_intact || stored.keyring.accounts_for(&key.fingerprint()));
    }
    let mut union = stored.keyring.clone();
    union.merge(good);
    union.advance(Timestamp::now());
    let Ok(written) = stored.with(&union) else {
        return assert!(!union.can_seal());
    };
    assert_eq!(StoredKeyring::read(written).unwrap().keyring, union);
}

fn damage(secret: &mut Secret, edit: &[u8]) {
    let [item, how, high, low, bytes @ ..] = edit else { return };
    let nth = |index: &u8| secret.data.iter().nth(usize::from(*index) % secret.data.len().max(1));
    let (Some((name, value)), Some((_, other))) = (nth(item), nth(low)) else { return };
    let (name, value) = (name.clone(), value.expose());
    let at = usize::from(u16::from_be_bytes([*high, *low])) % (value.len() + 1);
    let (head, tail) = value.split_at(at);
    let (name, value) = match how % 7 {
        0 => return drop(secret.data.remove(&name)),
        1 => (name, bytes.to_vec()),
        2 => (name, [head, bytes, tail.get(bytes.len()..).unwrap_or_default()].concat()),
        3 => (name, [head, bytes, tail].concat()),
        4 => (name, head.to_vec()),
        5 => (name, other.expose().to_vec()),
        _ => (String::from_utf8_lossy(bytes).into_owned(), value.to_vec()),
    };
    secret.data.insert(name, value.into());
}

/// Rendering ends within its budget, repeats exactly, and puts no value into an error.
fn template(input: &[u8]) {
    // Made at run time: the fuzzer cannot write it into a template, which errors may quote.
    static PASSWORD: LazyLock<String> =
        LazyLock::new(|| BASE64.encode(&crate::crypto::digest([Timestamp::now().to_string()])));
    let source = String::from_utf8_lossy(input);
    let Ok(template) = Template::parse("out", &source) else { return };
    let items = Items::from([
        ("user", b"admin".as_slice()),
        ("password", PASSWORD.as_bytes()),
        ("number", b"5432"),
        ("empty", b""),
        ("csv", b"b,a,,b"),
        ("lines", "\u{e9} one\r\n\ttwo\n".as_bytes()),
        ("binary", b"\xff\x00\xc3"),
        ("json", br#"{"db": {"host": "h", "port": 1.5, "tls": true}, "list": [null, [1]]}"#),
    ]);
    template.named_items();
    let render =
        || template.render(&items, b"seed", &mut Budget::default()).map_err(|e| e.to_string());
    let result = render();
    assert_eq!(result, render());
    if let Err(message) = result {
        assert!(!message.contains(&*PASSWORD) || source.contains(&*PASSWORD));
    }
}

fn parse(input: &[u8]) -> Option<Stream> {
    Stream::parse(Source::from_bytes("input", input).ok()?).ok()
}

fn values(stream: &Stream) -> Vec<Value> {
    stream.documents.iter().map(|document| document.root.value()).collect()
}

/// What is read and then passed through, in either format, reads the same again.
fn reader(input: &[u8]) {
    let Some(stream) = parse(input) else { return };
    stream.objects().for_each(|object| drop((object.value(), object.place(&["data", "k"]))));
    for format in [Format::Yaml, Format::Json] {
        // A JSON stream holds only objects, and `seal` refuses any other document.
        if format == Format::Json && !stream.documents.iter().all(|it| it.root.is_mapping()) {
            return;
        }
        let mut writer = Writer::new(format);
        stream.documents.iter().for_each(|document| writer.keep(&stream, document).unwrap());
        let text = writer.finish();
        match Source::from_bytes("output", text.as_bytes()).and_then(Stream::parse) {
            Ok(again) => assert_eq!(values(&again), values(&stream), "{text}"),
            // Quotes and escapes can take a key past the limit.
            Err(error) => assert!(error.to_string().contains("a key can have"), "{error}: {text}"),
        }
    }
}

/// `KEY|VALUE|FILE`: setting or removing KEY in any mapping is refused, or changes just that.
fn editor(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let [key, value, file] = text.splitn(3, '|').collect::<Vec<_>>()[..] else { return };
    let Some(stream) = parse(file.as_bytes()) else { return };
    let Some(object) = stream.objects().last() else { return };
    let mut mappings = Vec::new();
    find_mappings(&object.value(), String::new(), &mut mappings);
    for (pointer, is_set) in itertools::iproduct!(mappings.iter().take(4), [true, false]) {
        let mut changed = object.value();
        let fields = changed.pointer_mut(pointer).and_then(Value::as_object_mut).unwrap();
        if is_set {
            fields.insert(key.to_owned(), value.into());
        } else {
            fields.shift_remove(key);
        }
        if let Ok(edited) = stream.edited([(object.clone(), changed.clone())]) {
            let mut wanted = values(&stream);
            let index = stream.documents.partition_point(|d| d.number < object.document.number);
            *wanted[index].pointer_mut(&object.pointer).unwrap() = changed;
            assert_eq!(parse(edited.as_bytes()).as_ref().map(values), Some(wanted), "{edited}");
        }
    }
}

fn find_mappings(value: &Value, pointer: String, found: &mut Vec<String>) {
    let Value::Object(fields) = value else { return };
    for (key, value) in fields {
        let key = key.replace('~', "~0").replace('/', "~1");
        find_mappings(value, format!("{pointer}/{key}"), found);
    }
    found.push(pointer);
}

/// `NAMESPACE|LIST`: a list matches as a plain glob matcher says, and has a label of its own.
fn scope(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some((namespace, list)) = text.split_once('|') else { return };
    let annotations = StringMap::from([(annotation::NAMESPACES.to_owned(), list.to_owned())]);
    let scopes = [Scope::of(&annotations), format!("namespaces={list}").parse()];
    for scope in scopes.into_iter().flatten() {
        let Scope::Namespaces(parsed) = &scope else { panic!("{scope:?} has no list") };
        let expected = split_list(list).any(|pattern| globs(pattern, namespace));
        assert_eq!(parsed.matches(namespace), expected);
        let label = scope.label(namespace, "name");
        assert!(label.contains(':') && !label.contains('/'));
        let mut written = StringMap::new();
        scope.annotate(&mut written);
        assert_eq!(Scope::of(&written), Ok(scope));
    }
}

/// The textbook table: `reached[n]` says whether the pattern so far matches `n` bytes of `text`.
fn globs(pattern: &str, text: &str) -> bool {
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for symbol in pattern.bytes() {
        if symbol == b'*' {
            let first = reached.iter().position(|reached| *reached).unwrap_or(reached.len());
            reached[first..].fill(true);
        } else {
            for (index, byte) in text.bytes().enumerate().rev() {
                reached[index + 1] = reached[index] && byte == symbol;
            }
            reached[0] = false;
        }
    }
    reached[text.len()]
}

/// A duration that is accepted can be added to both clocks, and is written back the same.
fn duration(input: &[u8]) {
    let Ok(duration) = duration::parse(&String::from_utf8_lossy(input)) else { return };
    assert!(Timestamp::now().checked_add(duration).is_ok());
    assert!(std::time::Instant::now().checked_add(duration).is_some());
    assert_eq!(duration::parse(&humantime::format_duration(duration).to_string()), Ok(duration));
}

/// Keeps the targets compiling and true between runs of the fuzzer.
#[test]
fn every_target_passes_on_its_seeds() {
    for (name, target) in TARGETS {
        let seeds = format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        for seed in std::fs::read_dir(seeds).unwrap() {
            target(&std::fs::read(seed.unwrap().path()).unwrap());
        }
    }
}

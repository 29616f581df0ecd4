use tenantseal_e2e::*;

pub const DIGESTS: &str = "digests.tenantseal.dev/v1";
pub const HINT: &str = "tenantseal.dev/sealed-with";
pub const DIGEST_KEY: [&str; 2] = ["TENANTSEAL_DIGEST_KEY", "0123456789abcdef0123456789abcdef"];

/// A key of either envelope.
pub struct Key {
    /// The flags that seal to it.
    pub to: [String; 2],
    pub file: String,
    pub envelope: &'static str,
}

pub type NewKey = fn(&Scenario) -> Key;

pub fn rsa(s: &Scenario) -> Key {
    let KeyPair { cert_file, key_file, .. } = s.new_key();
    Key { to: ["--cert".into(), cert_file], file: key_file, envelope: "rsa" }
}

pub fn age(s: &Scenario) -> Key {
    let AgeKey { recipient_file, identity_file, .. } = AgeKey::generate(s, &s.unique("age"));
    Key { to: ["--recipient".into(), recipient_file], file: identity_file, envelope: "age" }
}

pub fn with_each_envelope(story: impl Fn(&Scenario, NewKey)) {
    for new_key in [rsa, age] {
        story(&Scenario::new(), new_key);
    }
}

impl Key {
    /// `tenantseal` with these words, sealing to this key.
    pub fn cli(&self, s: &Scenario, words: &str) -> Cmd {
        cli(s, words).args(&self.to)
    }

    /// The values of each SealedSecret in the file, as `item=value item=value`.
    #[track_caller]
    pub fn open(&self, s: &Scenario, file: &str) -> Vec<String> {
        let opened = s.cli(&["unseal", "-f", file, "--key", &self.file]).succeeds().documents();
        let pair = |(item, value)| format!("{item}={}", String::from_utf8(value).unwrap());
        opened
            .iter()
            .map(|it| Vec::from_iter(values_of(it).into_iter().map(pair)).join(" "))
            .collect()
    }
}

pub fn cli(s: &Scenario, words: &str) -> Cmd {
    s.cli(&Vec::from_iter(words.split(' '))).env(DIGEST_KEY[0], DIGEST_KEY[1])
}

/// A Secret in namespace `a`, from `item=value item=value`.
pub fn plain(name: &str, items: &str) -> String {
    let items: Vec<_> = items.split(' ').map(|pair| pair.split_once('=').unwrap()).collect();
    yaml_stream(&[secret("a", name, &items)])
}

pub fn object(s: &Scenario, file: &str) -> Value {
    documents(&s.read(file)).remove(0)
}

/// The keys of the lines that differ, in two texts with the same number of lines.
#[track_caller]
pub fn changed_lines(before: &str, after: &str) -> Vec<String> {
    assert_eq!(before.lines().count(), after.lines().count(), "{after}");
    let pairs = before.split_inclusive('\n').zip(after.split_inclusive('\n'));
    let changed = pairs.filter(|(old, new)| old != new);
    changed.map(|(old, _)| old.split(':').next().unwrap().trim().to_owned()).collect()
}

use data_encoding::BASE64;
use tenantseal_e2e::*;

pub const BOTH: &str = "--envelopes=rsa,age";

pub fn is_age(sealed: &Value, item: &str) -> bool {
    file_of(sealed, item).starts_with(b"age-encryption.org/v1\n")
}

pub fn file_of(sealed: &Value, item: &str) -> Vec<u8> {
    BASE64.decode(text(&sealed["spec"]["encryptedData"][item]).as_bytes()).unwrap()
}

pub fn with_file(sealed: &Value, item: &str, file: &[u8]) -> Value {
    let mut changed = sealed.clone();
    changed["spec"]["encryptedData"][item] = BASE64.encode(file).into();
    changed
}

/// The keys that the object says it is sealed with.
pub fn hint(sealed: &Value) -> &str {
    text(&sealed["metadata"]["annotations"]["tenantseal.dev/sealed-with"])
}

pub fn read_object(s: &Scenario, file: &str) -> Value {
    documents(&s.read(file)).remove(0)
}

pub fn format_of(tenant: &Tenant) -> String {
    String::from_utf8(values_of(&tenant.keyring()).remove("tenantseal-keyring-format").unwrap())
        .unwrap()
}

/// The instance's record in `namespace`.
pub fn record(s: &Scenario, tenant: &Tenant, namespace: &str) -> Value {
    s.admin().find(Kind::CONFIG_MAP, namespace, &tenant.name()).unwrap_or_default()["data"].clone()
}

/// Waits until every namespace offers the same recipient, and another than `old`.
#[track_caller]
pub fn wait_recipient(s: &Scenario, tenant: &Tenant, old: &str) -> String {
    eventually_some("a new recipient in every namespace", || {
        let offered =
            |namespace: &String| text(&record(s, tenant, namespace)["recipient"]).to_owned();
        let at_home = offered(&tenant.home);
        let is_everywhere = tenant.namespaces.iter().all(|namespace| offered(namespace) == at_home);
        Some(at_home).filter(|it| is_everywhere && !it.is_empty() && it != old)
    })
}

/// Values in the place of item `password` that nothing may open, each with what is said of it.
pub fn bad_values(s: &Scenario, sealed: &Value, recipient: &str) -> Vec<(Value, &'static str)> {
    let good = file_of(sealed, "password");
    let lines: Vec<&[u8]> = good.split_inclusive(|byte| *byte == b'\n').collect();
    let (wrapped, binding) = (lines[1..3].concat(), lines[3..5].concat());
    let with = |stanzas: &[u8]| [lines[0], stanzas, &lines[1..].concat()].concat();
    let by_age =
        |recipient: &str| s.tool(Tool::Age, &["-r", recipient]).stdin("x").succeeds().bytes;

    let classical = s.tool(Tool::AgeKeygen, &[]).succeeds().stdout;
    let classical = s.tool(Tool::AgeKeygen, &["-y"]).stdin(classical).succeeds().stdout;
    let classical = by_age(classical.trim());
    let classical: Vec<_> = classical.split_inclusive(|byte| *byte == b'\n').collect();
    let mut altered = good.clone();
    *altered.last_mut().unwrap() ^= 1;
    [
        (by_age(recipient.trim()), "bound to no scope and item"),
        (with(&binding), "two bindings"),
        (with(&classical[1..3].concat()), "not post-quantum"),
        (with(&wrapped.repeat(8)), "more than 8 recipients"),
        (with(format!("-> x-grease {}\n\n", "a ".repeat(24_000)).as_bytes()), "header is over"),
        (good[..1000].to_vec(), "is cut off"),
        (altered, "changed or cut off"),
    ]
    .map(|(file, phrase)| (with_file(sealed, "password", &file), phrase))
    .into()
}

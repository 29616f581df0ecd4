use std::collections::BTreeMap;

use tenantseal_e2e::{Cmd, KeyPair, Output, Scenario, Tool, Value, cli_path, values_of};

/// A Secret up to its items.
pub const HEAD: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n  namespace: a\n";
pub const HINT: &str = "tenantseal.dev/sealed-with";
pub const ID: &str = "tenantseal.dev/controller-id";

pub type Items = BTreeMap<String, Vec<u8>>;

pub fn items(pairs: &[(&str, impl AsRef<[u8]>)]) -> Items {
    pairs.iter().map(|(item, value)| (item.to_string(), value.as_ref().to_vec())).collect()
}

/// A Secret with one item, `pw: x`.
pub fn plain(name: &str) -> String {
    format!("{}stringData:\n  pw: x\n", HEAD.replace("db", name))
}

/// The two ways to seal a stream: the command, and kubeseal's flags.
pub const MODES: [&[&str]; 2] = [&["seal"], &["-o", "yaml"]];

pub trait Offline {
    /// `tenantseal` with the scenario's certificate.
    fn with_cert(&self, args: &[&str]) -> Cmd;
    fn seal(&self, input: &str, flags: &[&str]) -> String;
    fn kubeseal(&self, input: &str, flags: &[&str]) -> Output;
    /// Moves folder `all` from the scenario's key to `newer`.
    fn re_encrypt_all(&self, newer: &KeyPair) -> Cmd;
    /// The Secret as the real kubeseal opens it.
    fn recover(&self, key: &KeyPair, sealed: &Value) -> Value;
    fn open(&self, sealed: &Value) -> Items;
    /// The objects as the real kubectl reads them.
    fn kubectl_reads(&self, text: &str) -> Vec<Value>;
}

impl Offline for Scenario {
    fn with_cert(&self, args: &[&str]) -> Cmd {
        self.cli(args).args(&["--cert", &self.key().cert_file])
    }

    fn seal(&self, input: &str, flags: &[&str]) -> String {
        self.with_cert(&["seal"]).args(flags).stdin(input).succeeds().stdout
    }

    fn kubeseal(&self, input: &str, flags: &[&str]) -> Output {
        self.tool(Tool::Kubeseal, &["--cert", &self.key().cert_file])
            .args(flags)
            .stdin(input)
            .succeeds()
    }

    fn re_encrypt_all(&self, newer: &KeyPair) -> Cmd {
        let keys = ["--key", &self.key().key_file, &newer.key_file];
        self.cli(&["re-encrypt", "-f", "all", "--cert", &newer.cert_file]).args(&keys)
    }

    fn recover(&self, key: &KeyPair, sealed: &Value) -> Value {
        let flags = ["--recovery-unseal", "--recovery-private-key", &key.key_file];
        self.tool(Tool::Kubeseal, &flags).stdin(sealed.to_string()).succeeds().document()
    }

    fn open(&self, sealed: &Value) -> Items {
        values_of(&self.recover(self.key(), sealed))
    }

    fn kubectl_reads(&self, text: &str) -> Vec<Value> {
        let flags = ["patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-o", "json"];
        self.tool(Tool::Kubectl, &flags).stdin(text).succeeds().documents()
    }
}

/// `tenantseal` in a user namespace that maps nobody, where modes bind root too.
pub fn without_privileges(s: &Scenario, args: &[&str]) -> Cmd {
    s.program("sh", &["-c", "exec unshare --user \"$@\"", "sh"]).arg(cli_path()).args(args)
}

pub fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

/// The keys of the lines that `after` has and `before` lacks, and the reverse.
pub fn changed_keys(before: &str, after: &str) -> (Vec<String>, Vec<String>) {
    let only_in = |one: &str, other: &str| {
        let lines = one.split_inclusive('\n').filter(|line| !other.contains(line));
        lines.map(|line| line.split(':').next().unwrap().trim().to_owned()).collect()
    };
    (only_in(after, before), only_in(before, after))
}

//! Many keys and many objects at once.

use std::sync::Mutex;

use serde_json::Value;

use crate::api::Api;
use crate::keys::KeyPair;
use crate::objects::secret;
use crate::tenant::Tenant;
use crate::tools::Tool;

/// The items of each of [`numbered_secrets`].
pub const ITEMS: [&str; 3] = ["password", "token", "username"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sealer {
    /// Leaves a hint at the key.
    Tenantseal,
    Kubeseal,
}

/// Secrets `<stem>-00000` and up, with random values of 32 bytes.
pub fn numbered_secrets(namespace: &str, stem: &str, count: usize) -> Vec<Value> {
    let value = || std::iter::repeat_with(fastrand::alphanumeric).take(32).collect::<String>();
    let one = |n| secret(namespace, &format!("{stem}-{n:05}"), &ITEMS.map(|item| (item, value())));
    (0..count).map(one).collect()
}

pub fn yaml_stream(objects: &[Value]) -> String {
    let document = |object| format!("---\n{}", serde_saphyr::to_string(object).unwrap());
    objects.iter().map(document).collect()
}

/// Each thread takes the next input when it is free. The results are in the inputs' order.
pub fn in_parallel<I: Send, O: Send>(
    threads: usize,
    inputs: impl IntoIterator<Item = I, IntoIter: Send>,
    work: impl Fn(I) -> O + Sync,
) -> Vec<O> {
    let inputs = Mutex::new(inputs.into_iter().enumerate());
    let take_turns = || -> Vec<_> {
        let next = || inputs.lock().unwrap().next();
        std::iter::from_fn(next).map(|(index, input)| (index, work(input))).collect()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(take_turns)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

impl Api {
    pub fn create_all(&self, objects: &[Value]) -> Vec<Value> {
        in_parallel(8, objects, |object| self.create(object))
    }
}

impl Tenant {
    /// Adds the keys to the keyring. They are old, so scheduled renewal is turned off.
    pub fn import_keys(&mut self, admin: &crate::User, keys: &[KeyPair]) {
        let secrets: Vec<_> = keys.iter().map(|key| key.bitnami_secret("any", "key")).collect();
        let import = admin.cli(&["keys", "import", "--namespace", &self.home, "--file", "-"]);
        import.stdin(yaml_stream(&secrets)).succeeds();
        self.args.push("--key-renew-period=0".into());
    }

    /// Seals for this instance. The keys get equal shares, in an order that is always the same
    /// and has no pattern.
    pub fn seal_all(&self, sealer: Sealer, keys: &[KeyPair], secrets: &[Value]) -> Vec<Value> {
        let mut places: Vec<usize> = (0..secrets.len()).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut places);
        let mut sealed = vec![Value::Null; secrets.len()];
        for (first, key) in keys.iter().enumerate().take(secrets.len()) {
            let share = places.iter().skip(first).step_by(keys.len());
            let input: Vec<_> = share.clone().map(|place| secrets[*place].clone()).collect();
            let command = match sealer {
                Sealer::Tenantseal => self.account.cli(&["seal"]),
                Sealer::Kubeseal => self.account.tool(Tool::Kubeseal, &[]),
            };
            let command = command.args(&["--cert", &key.cert_file, "-o", "json"]);
            let output = command.stdin(yaml_stream(&input)).succeeds().documents();
            assert_eq!(output.len(), input.len());
            for (place, mut object) in share.zip(output) {
                object["metadata"]["labels"]["tenantseal.dev/controller-id"] =
                    self.id.clone().into();
                sealed[*place] = object;
            }
        }
        sealed
    }
}

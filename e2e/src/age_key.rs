//! Age keys that the real `age-keygen` makes, and values that the real `age` opens.

use data_encoding::BASE64;
use serde_json::Value;

use crate::command::Cmd;
use crate::objects::{text, values_of};
use crate::scenario::Scenario;
use crate::tools::Tool;

/// In a wrapped keyring's Secret, and in a backup's ConfigMap.
pub const WRAPPED_ITEM: &str = "keyring.age";

#[derive(Clone)]
pub struct AgeKey {
    /// As `age-keygen` writes it, with its comments.
    pub identity: String,
    pub recipient: String,
    pub identity_file: String,
    pub recipient_file: String,
    pub fingerprint: String,
}

impl AgeKey {
    /// Writes `<name>.key` and `<name>.txt` in the scenario's folder. The identity must not leak.
    pub fn generate(s: &Scenario, name: &str) -> Self {
        let identity = s.tool(Tool::AgeKeygen, &["-pq"]).succeeds().stdout;
        s.mark("an age identity", identity.trim().rsplit_once("PQ-1").unwrap().1);
        let public = s.tool(Tool::AgeKeygen, &["-y"]).stdin(&identity).succeeds().stdout;
        let recipient = public.trim().to_owned();
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, recipient.as_bytes());
        let key = Self {
            identity_file: s.write(&format!("{name}.key"), &identity),
            recipient_file: s.write(&format!("{name}.txt"), &public),
            fingerprint: format!("SHA256:{}", data_encoding::BASE64_NOPAD.encode(digest.as_ref())),
            identity,
            recipient,
        };
        s.know(key.clone());
        key
    }

    /// A wrapped keyring's Secret with the items that are inside it. None if this key does not open it.
    pub fn unwrap(&self, keyring: &Value) -> Option<Value> {
        let identity: age::pq::Identity = self.identity.lines().last()?.parse().ok()?;
        let json = age::decrypt(&identity, values_of(keyring).get(WRAPPED_ITEM)?).ok()?;
        let mut opened = keyring.clone();
        opened["data"] = serde_json::from_slice::<Value>(&json).unwrap()["data"].take();
        Some(opened)
    }

    /// What an encrypted backup holds, opened with no tenantseal.
    pub fn decrypt(&self, s: &Scenario, file: impl AsRef<[u8]>) -> Cmd {
        s.tool(Tool::Age, &["-d", "-i", &self.identity_file]).stdin(file)
    }

    /// One item of a SealedSecret, opened with no tenantseal.
    #[track_caller]
    pub fn open(&self, s: &Scenario, sealed: &Value, item: &str) -> Vec<u8> {
        let file = BASE64.decode(text(&sealed["spec"]["encryptedData"][item]).as_bytes()).unwrap();
        self.decrypt(s, file).succeeds().bytes
    }
}

//! Age keys that the real `age-keygen` makes, and values that the real `age` opens.

use data_encoding::BASE64;
use serde_json::Value;

use crate::objects::text;
use crate::scenario::Scenario;
use crate::tools::Tool;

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
        Self {
            identity_file: s.write(&format!("{name}.key"), &identity),
            recipient_file: s.write(&format!("{name}.txt"), &public),
            fingerprint: format!("SHA256:{}", data_encoding::BASE64_NOPAD.encode(digest.as_ref())),
            identity,
            recipient,
        }
    }

    /// One item of a SealedSecret, opened with no tenantseal.
    #[track_caller]
    pub fn open(&self, s: &Scenario, sealed: &Value, item: &str) -> Vec<u8> {
        let file = BASE64.decode(text(&sealed["spec"]["encryptedData"][item]).as_bytes()).unwrap();
        s.tool(Tool::Age, &["-d", "-i", &self.identity_file]).stdin(file).succeeds().bytes
    }
}

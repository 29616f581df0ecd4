//! What other programs may call. Manifests go in and out as text, so that no Kubernetes crate's
//! version becomes part of this interface.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;

use crate::api::{self, Scope};
use crate::crypto::{AgeRecipient, AgeRecipients, Certificate, KeyError, PrivateKey, Recipient};
use crate::manifest::{Object, Source, Stream, Writer, objects};
use crate::sealing::{self, SealOptions};

/// Why something cannot be sealed or opened. Its message names the cause, and never a value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

fn error(cause: impl ToString) -> Error {
    Error(cause.to_string())
}

/// An opened value. It is wiped when dropped, and `Debug` does not show it.
#[derive(Clone, Debug)]
pub struct Plaintext(api::Plaintext);

impl Plaintext {
    /// The value itself.
    pub fn expose(&self) -> &[u8] {
        self.0.expose()
    }
}

/// Seals Secrets for the controller that a certificate belongs to, or for age recipients.
#[derive(Clone, Debug)]
pub struct Sealer {
    recipient: Recipient,
    options: SealOptions,
}

impl Sealer {
    /// Takes a certificate as PEM, such as `tenantseal cert` prints.
    pub fn new(certificate: &str) -> Result<Self, Error> {
        let certificate = Certificate::from_pem(certificate.as_bytes()).map_err(error)?;
        Ok(Self { recipient: certificate.into(), options: SealOptions::default() })
    }

    /// Seals with the age envelope. It takes from one to eight `age1pq1…` recipients, one a line,
    /// such as `tenantseal cert --envelope age` prints. Each of them opens every value.
    pub fn for_recipients(recipients: &str) -> Result<Self, Error> {
        let all = AgeRecipient::all_in(recipients).map_err(|(_, cause)| cause);
        let recipients = all.and_then(AgeRecipients::new).map_err(error)?;
        Ok(Self { recipient: recipients.into(), options: SealOptions::default() })
    }

    /// Labels the results for this instance. Without an id, only a controller that runs with
    /// `--claim-unlabelled` serves them.
    pub fn controller_id(mut self, id: &str) -> Result<Self, Error> {
        self.options.controller_id = Some(id.parse().map_err(error)?);
        Ok(self)
    }

    /// Sets the scope. The default is the one in the Secret's annotations, else [`Scope::Strict`].
    #[must_use]
    pub fn scope(mut self, scope: Scope) -> Self {
        self.options.scope = Some(scope);
        self
    }

    /// Turns one Secret, as YAML or JSON, into a SealedSecret in the same format.
    ///
    /// It fails if the certificate has expired, or the Secret lacks a name or namespace that its
    /// scope binds.
    pub fn seal(&self, secret: &str) -> Result<String, Error> {
        let stream = parse(secret)?;
        let secret = objects::secret(&only(&stream, "Secret")?).map_err(error)?;
        let sealer = sealing::Sealer::new(self.recipient.clone(), Timestamp::now());
        let sealed = sealer.and_then(|sealer| sealer.seal(&secret, &self.options));
        let mut writer = Writer::new(stream.format);
        writer.push(&sealed.map_err(error)?).map_err(error)?;
        Ok(writer.finish())
    }
}

/// Opens SealedSecrets with private keys, as a controller would.
#[derive(Clone, Debug)]
pub struct Unsealer {
    keys: Vec<PrivateKey>,
}

impl Unsealer {
    /// Takes one or more RSA keys as PEM, in PKCS#1 or PKCS#8. In a backup from
    /// `tenantseal keys export`, each Secret's `tls.key` is one. It also takes age identities, one
    /// a line.
    pub fn new(private_keys: &str) -> Result<Self, Error> {
        let keys = PrivateKey::all_in(private_keys.as_bytes()).map_err(error)?;
        if keys.is_empty() { Err(error(KeyError::NoPrivateKey)) } else { Ok(Self { keys }) }
    }

    /// The items of the Secret that one SealedSecret, as YAML or JSON, stands for. Templates are
    /// rendered.
    pub fn unseal(&self, sealed_secret: &str) -> Result<BTreeMap<String, Plaintext>, Error> {
        let stream = parse(sealed_secret)?;
        let (sealed, _flaws) =
            objects::served_sealed_secret(&only(&stream, "SealedSecret")?).map_err(error)?;
        let items = sealing::unseal(&sealed, &self.keys).map_err(error)?.data;
        Ok(items.into_iter().map(|(item, value)| (item, Plaintext(value))).collect())
    }
}

fn parse(manifest: &str) -> Result<Stream, Error> {
    Source::from_bytes("input", manifest.as_bytes()).and_then(Stream::parse).map_err(error)
}

fn only<'a>(stream: &'a Stream, kind: &str) -> Result<Object<'a>, Error> {
    let object = stream.objects().exactly_one().ok().filter(|object| object.kind == kind);
    object.ok_or_else(|| error(format_args!("the input must be exactly one {kind}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::test_keys;

    const SECRET: &str =
        "kind: Secret\nmetadata: {namespace: dev, name: db}\nstringData: {pin: 0123}\n";

    fn pair() -> (Sealer, Unsealer) {
        let (key, certificate) = test_keys::pair(0);
        let pem = String::from_utf8(key.to_text().unwrap().to_vec()).unwrap();
        (Sealer::new(certificate.pem()).unwrap(), Unsealer::new(&pem).unwrap())
    }

    #[test]
    fn a_value_opens_only_within_its_scope() {
        let (sealer, unsealer) = pair();
        let renamed = |sealer: &Sealer| {
            unsealer.unseal(&sealer.seal(SECRET).unwrap().replacen("name: db", "name: other", 1))
        };
        let refusal = renamed(&sealer).unwrap_err().to_string();
        assert!(refusal.contains("sealed for dev/db, but this is dev/other"), "{refusal}");
        assert_eq!(renamed(&sealer.scope(Scope::NamespaceWide)).unwrap()["pin"].expose(), b"0123");
    }

    #[test]
    fn each_age_recipient_opens_a_value_as_its_own_item_only() {
        let pairs = [0, 1].map(test_keys::age_pair);
        let recipients = format!("# prod\r\n{}\r\n\r\n{} \r\n", pairs[0].1, pairs[1].1);
        let sealed = Sealer::for_recipients(&recipients).unwrap().seal(SECRET).unwrap();
        for (key, _) in pairs {
            let identity = String::from_utf8(key.to_text().unwrap().to_vec()).unwrap();
            let unsealer = Unsealer::new(&identity).unwrap();
            assert_eq!(unsealer.unseal(&sealed).unwrap()["pin"].expose(), b"0123");
            let refusal = unsealer.unseal(&sealed.replacen("pin:", "pun:", 1)).unwrap_err();
            assert!(refusal.to_string().contains("sealed as item \"pin\""), "{refusal}");
            let refusal = Sealer::for_recipients(&identity).unwrap_err().to_string();
            assert!(refusal.starts_with("this is a private key"), "{refusal}");
        }
    }

    #[test]
    fn anything_but_one_object_of_the_kind_is_refused() {
        let (sealer, unsealer) = pair();
        for input in [String::new(), format!("{SECRET}---\n{SECRET}"), "kind: ConfigMap".into()] {
            let refusal = sealer.seal(&input).unwrap_err();
            assert_eq!(refusal.to_string(), "the input must be exactly one Secret");
        }
        assert!(unsealer.unseal(SECRET).is_err());
        assert!(Unsealer::new("").is_err() && sealer.controller_id("Red Team").is_err());
    }
}

//! Certificates, sound and flawed, made at test time.

use data_encoding::BASE64;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    SigningKey,
};

/// Every name and address under which the mocks are reached.
pub const NAMES: [&str; 8] = [
    "api.example.test",
    "example.test",
    "xn--bcher-kva.test",
    "proxy.test",
    "localhost",
    "127.0.0.1",
    "192.0.2.10",
    "2001:db8::1",
];

#[derive(Clone)]
pub struct Identity {
    /// Its own certificate, then those of its issuers below the root.
    pub chain: Vec<Vec<u8>>,
    pub key_pem: String,
    params: CertificateParams,
    is_root: bool,
}

pub type Change = fn(&mut CertificateParams);

pub fn authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

pub fn for_mocks(params: &mut CertificateParams) {
    let names = CertificateParams::new(NAMES.map(String::from)).unwrap();
    params.subject_alt_names = names.subject_alt_names;
}

impl Identity {
    pub fn self_signed(name: &str, changes: &[Change]) -> Self {
        Self::new(name, changes, KeyPair::generate().unwrap(), None)
    }

    pub fn issue(&self, name: &str, changes: &[Change]) -> Self {
        Self::new(name, changes, KeyPair::generate().unwrap(), Some(self))
    }

    pub fn server(&self) -> Self {
        self.issue("server", &[for_mocks])
    }

    /// A self-signed certificate for the same key.
    pub fn reissued(&self, name: &str, changes: &[Change]) -> Self {
        Self::new(name, changes, self.key(), None)
    }

    pub fn new(name: &str, changes: &[Change], key: KeyPair, issuer: Option<&Self>) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, name);
        changes.iter().for_each(|change| change(&mut params));
        let certificate = match issuer {
            Some(issuer) => {
                params.signed_by(&key, &Issuer::new(issuer.params.clone(), issuer.key()))
            }
            None => params.self_signed(&key),
        };
        let mut chain = vec![certificate.unwrap().der().to_vec()];
        chain.extend(issuer.iter().filter(|one| !one.is_root).flat_map(|one| one.chain.clone()));
        Self { chain, key_pem: key.serialize_pem(), params, is_root: issuer.is_none() }
    }

    /// The same without its version and extensions, which makes it X.509 version 1.
    pub fn version_1(mut self, issuer: &Self) -> Self {
        let [signed, algorithm, _] = children(&self.chain[0])[..] else { panic!("no certificate") };
        let signed = element(SEQUENCE, &children(signed)[1..7].concat());
        let signature =
            element(BIT_STRING, &[vec![0], issuer.key().sign(&signed).unwrap()].concat());
        self.chain[0] = element(SEQUENCE, &[&signed, algorithm, &signature].concat());
        self
    }

    pub fn key(&self) -> KeyPair {
        KeyPair::from_pem(&self.key_pem).unwrap()
    }

    /// The key as `openssl ecparam` and `genrsa` once wrote it, with no PKCS#8 around it.
    pub fn bare_key_pem(&self, label: &str) -> String {
        pem(label, content(children(self.key().serialized_der())[2]).0)
    }

    pub fn pem(&self) -> String {
        self.chain.iter().map(|der| pem("CERTIFICATE", der)).collect()
    }
}

pub fn base64(text: &str) -> String {
    BASE64.encode(text.as_bytes())
}

pub fn wrapped(text: &str, line_end: &str) -> String {
    let lines = text.as_bytes().chunks(64).map(|line| String::from_utf8_lossy(line) + line_end);
    lines.collect()
}

fn pem(label: &str, der: &[u8]) -> String {
    format!(
        "-----BEGIN {label}-----\n{}-----END {label}-----\n",
        wrapped(&BASE64.encode(der), "\n")
    )
}

pub fn common_name(certificate: &[u8]) -> String {
    let signed = children(children(certificate)[0]);
    let subject = signed[if signed[0][0] == VERSION { 5 } else { 4 }];
    let attribute = children(children(subject)[0])[0];
    String::from_utf8_lossy(content(children(attribute)[1]).0).into_owned()
}

const BIT_STRING: u8 = 0x03;
const SEQUENCE: u8 = 0x30;
const VERSION: u8 = 0xa0;

/// The content of the first DER element, and what follows the element.
fn content(der: &[u8]) -> (&[u8], &[u8]) {
    let (start, length) = match der[1] {
        0x81 => (3, der[2].into()),
        0x82 => (4, u16::from_be_bytes([der[2], der[3]]).into()),
        short => (2, short.into()),
    };
    der[start..].split_at(length)
}

fn children(der: &[u8]) -> Vec<&[u8]> {
    let (mut rest, mut found) = (content(der).0, Vec::new());
    while !rest.is_empty() {
        let child;
        (child, rest) = rest.split_at(rest.len() - content(rest).1.len());
        found.push(child);
    }
    found
}

fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}

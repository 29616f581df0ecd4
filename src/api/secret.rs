//! A Secret whose values are wiped when dropped and never printed.

use std::collections::BTreeMap;
use std::fmt;

use data_encoding::BASE64;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

use super::null_as_empty;

/// A secret value. It is wiped when dropped, and `Debug` does not show it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Plaintext(Zeroizing<Vec<u8>>);

impl Plaintext {
    /// The value itself.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Plaintext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Plaintext(..)")
    }
}

impl From<Zeroizing<Vec<u8>>> for Plaintext {
    fn from(bytes: Zeroizing<Vec<u8>>) -> Self {
        Self(bytes)
    }
}

impl From<Vec<u8>> for Plaintext {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Zeroizing::new(bytes))
    }
}

impl From<&str> for Plaintext {
    fn from(text: &str) -> Self {
        text.as_bytes().to_vec().into()
    }
}

/// As base64, the form of a Secret's `data`.
impl Serialize for Plaintext {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&Zeroizing::new(BASE64.encode(self.expose())))
    }
}

impl<'de> Deserialize<'de> for Plaintext {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Zeroizing<String> = Zeroizing::new(null_as_empty(deserializer)?);
        let bytes = BASE64.decode(text.as_bytes());
        bytes.map(Self::from).map_err(|_| serde::de::Error::custom("a value is not base64"))
    }
}

/// A Secret as the API server returns it: `stringData` is the business of whoever reads a file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Secret {
    #[serde(deserialize_with = "null_as_empty")]
    pub metadata: ObjectMeta,
    #[serde(rename = "type")]
    pub type_: Option<String>,
    pub immutable: Option<bool>,
    #[serde(deserialize_with = "null_as_empty")]
    pub data: BTreeMap<String, Plaintext>,
}

super::namespaced_resource!(Secret, "", "v1", "v1", "Secret", "secrets");

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("apiVersion", "v1")?;
        object.serialize_entry("kind", "Secret")?;
        object.serialize_entry("metadata", &self.metadata)?;
        if let Some(type_) = &self.type_ {
            object.serialize_entry("type", type_)?;
        }
        if let Some(immutable) = &self.immutable {
            object.serialize_entry("immutable", immutable)?;
        }
        if !self.data.is_empty() {
            object.serialize_entry("data", &self.data)?;
        }
        object.end()
    }
}

impl Secret {
    /// The API server's limit on the sum of a Secret's values.
    pub const MAX_BYTES: usize = 1 << 20;

    pub fn value_bytes(&self) -> usize {
        self.data.values().map(|value| value.expose().len()).sum()
    }

    /// The type, with the API server's default filled in.
    pub fn effective_type(&self) -> &str {
        self.type_.as_deref().filter(|type_| !type_.is_empty()).unwrap_or("Opaque")
    }

    pub fn version(&self) -> SecretVersion {
        SecretVersion {
            uid: self.metadata.uid.clone().unwrap_or_default(),
            resource_version: self.metadata.resource_version.clone().unwrap_or_default(),
        }
    }
}

/// Names one state of one Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecretVersion {
    pub uid: String,
    pub resource_version: String,
}

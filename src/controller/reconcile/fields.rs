//! Which parts of a live Secret are ours, by its `managedFields`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::{Value, json};

use crate::api::Secret;
use crate::controller::client::FIELD_MANAGER;

/// The name under which Bitnami's controller writes.
const BITNAMI_MANAGER: &str = "controller";
/// A replacement also holds what others had added. Made under this name none of it is ours, until
/// the next plan claims what is.
pub const REPLACING_MANAGER: &str = "tenantseal-replace";

pub fn was_never_unsealed_into(secret: &Secret) -> bool {
    OurFields::by(secret, &[FIELD_MANAGER, BITNAMI_MANAGER, REPLACING_MANAGER]).sets.is_empty()
}

/// Whether the record says that we set an owner. Velero and its like leave owner references out,
/// and keep the record. Whoever removes one from a live Secret also removes it from the record.
pub fn records_our_owner(secret: &Secret) -> bool {
    OurFields::by(secret, &[FIELD_MANAGER, REPLACING_MANAGER]).include_an_owner()
}

#[derive(Clone, Copy)]
pub enum Part {
    Item,
    Label,
    Annotation,
    Finalizer,
    /// By its UID.
    Owner,
}

impl Part {
    /// Where a record lists this part, and under which key.
    fn address(self, name: &str) -> (&'static [&'static str], String) {
        match self {
            Self::Item => (&["f:data"], format!("f:{name}")),
            Self::Label => (&["f:metadata", "f:labels"], format!("f:{name}")),
            Self::Annotation => (&["f:metadata", "f:annotations"], format!("f:{name}")),
            Self::Finalizer => (&["f:metadata", "f:finalizers"], format!("v:{}", json!(name))),
            Self::Owner => {
                (&["f:metadata", "f:ownerReferences"], format!("k:{}", json!({"uid": name})))
            }
        }
    }
}

pub struct OurFields<'a> {
    entries: &'a [ManagedFieldsEntry],
    sets: Vec<&'a Value>,
}

impl<'a> OurFields<'a> {
    /// What we wrote, and what Bitnami's controller did.
    pub fn with_bitnamis(secret: &'a Secret) -> Self {
        Self::by(secret, &[FIELD_MANAGER, BITNAMI_MANAGER])
    }

    /// For somebody else's Secret: many other programs are called `controller` too.
    pub fn without_bitnamis(secret: &'a Secret) -> Self {
        Self::by(secret, &[FIELD_MANAGER])
    }

    fn by(secret: &'a Secret, managers: &[&str]) -> Self {
        let entries = secret.metadata.managed_fields.as_deref().unwrap_or_default();
        let ours = entries
            .iter()
            .filter(|entry| entry.manager.as_deref().is_some_and(|name| managers.contains(&name)));
        Self { entries, sets: ours.filter_map(|it| Some(&it.fields_v1.as_ref()?.0)).collect() }
    }

    /// False if somebody has cleared the record, after which the API server keeps none.
    pub fn are_tracked(&self) -> bool {
        !self.entries.is_empty()
    }

    pub fn include(&self, part: Part, name: &str) -> bool {
        let (parents, key) = part.address(name);
        self.sets.iter().any(|set| parents.iter().fold(*set, |set, at| &set[at])[&key].is_object())
    }

    pub fn include_an_owner(&self) -> bool {
        let owners =
            self.sets.iter().filter_map(|set| set["f:metadata"]["f:ownerReferences"].as_object());
        owners.flatten().any(|(key, _)| key.starts_with("k:"))
    }

    /// The parts of `desired` that the record does not give to us. A write gains only what it
    /// changes, so a value that was right already could otherwise never be withdrawn.
    pub fn unclaimed<'s>(&self, desired: &'s Secret) -> Vec<(Part, &'s str)> {
        let parts = parts_of(desired).map(|(part, name)| (part, name.as_str()));
        parts.filter(|(part, name)| self.are_tracked() && !self.include(*part, name)).collect()
    }

    /// The record with these parts made ours, if there is anything to change.
    pub fn claiming(&self, missing: &[(Part, &str)]) -> Option<Vec<ManagedFieldsEntry>> {
        missing.first().filter(|_| self.are_tracked())?;
        let mut entries = self.entries.to_vec();
        // An owner from before a restore would stay on record even if the Secret is orphaned.
        if missing.iter().any(|(part, _)| matches!(part, Part::Owner)) {
            let by_us = |entry: &&mut ManagedFieldsEntry| {
                matches!(entry.manager.as_deref(), Some(FIELD_MANAGER | REPLACING_MANAGER))
            };
            for set in entries.iter_mut().filter(by_us).filter_map(|entry| entry.fields_v1.as_mut())
            {
                if let Some(Value::Object(metadata)) = set.0.get_mut("f:metadata") {
                    metadata.shift_remove("f:ownerReferences");
                }
            }
        }
        let is_ours = |entry: &mut ManagedFieldsEntry| {
            entry.manager.as_deref() == Some(FIELD_MANAGER)
                && entry.operation.as_deref() == Some("Update")
        };
        let earlier = entries.extract_if(.., is_ours).last().and_then(|entry| entry.fields_v1);
        let mut set = earlier.map_or(Value::Null, |fields| fields.0);
        for (part, name) in missing {
            let (parents, key) = part.address(name);
            *member(parents.iter().fold(&mut set, |set, at| member(set, at)), &key) = json!({});
        }
        entries.push(ManagedFieldsEntry {
            manager: Some(FIELD_MANAGER.into()),
            operation: Some("Update".into()),
            api_version: Some("v1".into()),
            fields_type: Some("FieldsV1".into()),
            fields_v1: Some(FieldsV1(set)),
            ..ManagedFieldsEntry::default()
        });
        Some(entries)
    }
}

fn member<'a>(set: &'a mut Value, key: &str) -> &'a mut Value {
    if !set.is_object() {
        *set = json!({});
    }
    &mut set[key]
}

fn parts_of(secret: &Secret) -> impl Iterator<Item = (Part, &String)> {
    let items = secret.data.keys().map(|name| (Part::Item, name));
    let labels = secret.labels().keys().map(|name| (Part::Label, name));
    let annotations = secret.annotations().keys().map(|name| (Part::Annotation, name));
    let finalizers =
        secret.metadata.finalizers.iter().flatten().map(|name| (Part::Finalizer, name));
    items.chain(labels).chain(annotations).chain(finalizers)
}

//! Who holds a claim. An instance claims its id, and perhaps the unlabelled SealedSecrets, in each
//! of its namespaces, by being the first to write its name into a ConfigMap there.

use std::fmt;

use crate::api::{ControllerId, Namespace};

/// The ConfigMap that names the one instance that serves unlabelled objects in its namespace.
pub const UNLABELLED_CLAIM: &str = "tenantseal.unlabelled";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Id,
    Unlabelled,
}

impl Claim {
    pub fn object_name(self, id: &ControllerId) -> String {
        match self {
            Self::Id => id.object_name(),
            Self::Unlabelled => UNLABELLED_CLAIM.to_owned(),
        }
    }
}

/// The instance that a claim names. The chart makes claims that name nobody, and these are free.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holder {
    pub home: Option<Namespace>,
    /// The first release left it out of the claim on an id.
    pub id: Option<ControllerId>,
}

impl Holder {
    pub fn new(id: &ControllerId, home: &Namespace) -> Self {
        Self { home: Some(home.clone()), id: Some(id.clone()) }
    }

    pub fn is_rival_of(&self, us: &Self) -> bool {
        (self.home.is_some() && self.home != us.home) || (self.id.is_some() && self.id != us.id)
    }

    pub fn is(&self, us: &Self) -> bool {
        self.home.is_some() && !self.is_rival_of(us)
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "instance {id}")?,
            None => f.write_str("the instance")?,
        }
        self.home.iter().try_for_each(|home| write!(f, " with home {home}"))
    }
}

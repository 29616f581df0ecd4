//! The decision about the backup in one namespace.

use itertools::Itertools;

use crate::crypto::Fingerprint;
use crate::instance::Listing;

/// A backup as the API server has it.
#[derive(Clone, Debug)]
pub struct Shelved {
    /// None if it does not say what it holds.
    pub listing: Option<Listing>,
    /// Whether it was made from the keyring as that is now.
    pub is_proven: bool,
}

#[derive(Debug, PartialEq)]
pub enum Duty {
    Rest,
    /// In place of what was seen.
    Write,
    Refrain(Obstacle),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "it holds keys that the keyring neither has nor has retired: {}; restore them with \
         `tenantseal keys backup` and `keys import --identity`, or save and delete the ConfigMap",
        .0.iter().take(8).join(", ")
    )]
    HoldsOtherKeys(Vec<Fingerprint>),
    #[error("it does not say which keys it holds; save and delete the ConfigMap")]
    Unlisted,
}

pub fn decide(found: Option<&Shelved>, wanted: &Listing) -> Duty {
    match found {
        None => Duty::Write,
        Some(Shelved { listing: None, .. }) => Duty::Refrain(Obstacle::Unlisted),
        Some(Shelved { listing: Some(listing), is_proven }) => match listing.lost_to(wanted) {
            lost if !lost.is_empty() => Duty::Refrain(Obstacle::HoldsOtherKeys(lost)),
            _ if *is_proven && listing == wanted => Duty::Rest,
            _ => Duty::Write,
        },
    }
}

#[test]
fn a_backup_is_rewritten_when_it_differs_but_never_with_less() {
    use crate::keyring::examples::id;
    let listing = |keys: &[usize], retired: &[usize], recipient| Listing {
        keyring: "home/keys".into(),
        keys: keys.iter().copied().map(id).collect(),
        retired: retired.iter().copied().map(id).collect(),
        recipients: [id(recipient)].into(),
    };
    let wanted = listing(&[1, 2], &[0], 7);
    let cases = [
        (Some(wanted.clone()), true, Duty::Rest),
        (Some(wanted.clone()), false, Duty::Write),
        (Some(listing(&[1, 2], &[0], 6)), true, Duty::Write),
        (Some(listing(&[0, 1], &[], 7)), false, Duty::Write),
        (
            Some(listing(&[1, 3], &[], 7)),
            false,
            Duty::Refrain(Obstacle::HoldsOtherKeys(vec![id(3)])),
        ),
        (None, false, Duty::Refrain(Obstacle::Unlisted)),
    ];
    for (listing, is_proven, expected) in cases {
        assert_eq!(decide(Some(&Shelved { listing, is_proven }), &wanted), expected);
    }
    assert_eq!(decide(None, &wanted), Duty::Write);
}

//! Seals Kubernetes Secrets so that they can be committed to git, and opens them again.
//!
//! The files are Bitnami's `SealedSecret`s, so `kubeseal` and its controller read them too.
//! [`Sealer::for_recipients`] uses the post-quantum age envelope instead, which they do not open.
//!
//! ```
//! use tenantseal::{Scope, Sealer, Unsealer};
//! # let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
//! # let certificate = rcgen::CertificateParams::default().self_signed(&pair)?.pem();
//! # let private_key = pair.serialize_pem();
//!
//! let secret = "
//! apiVersion: v1
//! kind: Secret
//! metadata: {namespace: red-dev, name: db}
//! stringData: {password: example}
//! ";
//! let sealer = Sealer::new(&certificate)?.controller_id("red")?.scope(Scope::NamespaceWide);
//! let sealed = sealer.seal(secret)?;
//! assert!(sealed.contains("kind: SealedSecret"));
//!
//! let items = Unsealer::new(&private_key)?.unseal(&sealed)?;
//! assert_eq!(items["password"].expose(), b"example");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The default feature, `programs`, builds the command and the controller. With
//! `default-features = false` this library needs no Kubernetes client, HTTP server or flag parser.

// Without the entry points, much of what they use is left unused. `scripts/fuzz` leaves them out
// too, and with them most of the time that its build takes.
#![cfg_attr(any(fuzzing, not(feature = "programs")), allow(unused))]
#![warn(missing_docs)]

mod api;
#[cfg(feature = "programs")]
mod cli;
#[cfg(feature = "programs")]
mod connect;
#[cfg(all(feature = "programs", unix))]
mod controller;
mod crypto;
#[cfg(feature = "programs")]
mod duration;
#[cfg(all(feature = "programs", any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(all(feature = "programs", test, unix))]
mod generated;
#[cfg(feature = "programs")]
mod instance;
mod keyring;
#[cfg(all(feature = "programs", test, unix))]
mod layers;
mod library;
mod manifest;
mod sealing;
#[cfg(all(feature = "programs", test, unix))]
mod simulation;
mod template;

pub use api::{NamespaceList, Scope, ScopeError};
pub use library::{Error, Plaintext, Sealer, Unsealer};

// The entry points of this package's two binaries; they are no API for other programs.
#[cfg(all(feature = "programs", not(fuzzing)))]
#[doc(hidden)]
pub use cli::main as cli_main;
#[cfg(all(feature = "programs", unix, not(fuzzing)))]
#[doc(hidden)]
pub use controller::main as controller_main;

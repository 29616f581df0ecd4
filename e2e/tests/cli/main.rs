//! The `tenantseal` command as a black box, beside the real kubeseal, kubectl and kustomize.

mod bad_input;
mod create;
mod discovery;
mod editing;
mod folders;
mod kubeseal_flags;
mod merging;
mod messages;
mod mock;
mod other_ciphertext;
mod overwriting;
mod pinning;
mod plain_arguments;
mod re_encrypting;
mod recovery;
mod saved_forms;
mod streams;
mod support;
mod whole_files;

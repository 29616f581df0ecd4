//! Restores, webhooks, rivals, lost rights and upgrades: the controller and the CLI lose nothing,
//! and say what is true. `faults` mixes such mishaps at random; here each stands alone.

mod backing_out;
mod backups;
mod doctor;
mod etcd_restore;
mod lost_keys;
mod others_items;
mod restoring;
mod retiring;
mod rival_instances;
mod rival_writer;
mod settings;
mod stale_status;
mod team;
mod unreadable_keyring;
mod upgrade;
mod velero;
mod watches;
mod webhooks;
mod wrapping;

//! The checks that concern an instance as a whole.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Check, Checkup, Finding};
use crate::cli::cluster::claims;
use crate::cli::cluster::keyring::read_keyring;
use crate::cli::cluster::leader::{await_handover, live_leader};
use crate::cli::cluster::objects::is_forbidden;
use crate::crypto::Certificate;
use crate::instance::switch_value;
use crate::keyring::Key;

const KEYRING: Check = Check("keyring");
const CERTIFICATE: Check = Check("certificate");
const LEADER: Check = Check("leader");
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Checkup<'_> {
    pub(super) async fn examine_home(&self) -> Vec<Finding> {
        let mut findings = vec![self.instance()];
        findings.extend(LEADER.outcome(self.leader().await));
        findings.extend(KEYRING.outcome(self.keyring().await));
        findings.extend(self.certificate());
        findings
    }

    fn instance(&self) -> Finding {
        let instance = &self.installed.instance;
        if let Err(missing) = self.installed.ensure_list() {
            return Check("instance").problem(missing.problem(), missing.fix());
        }
        let found = format!("{} is at home in {}", instance.id, instance.home);
        match self.installed.deployment {
            Some(_) => Check("instance").ok(found),
            None => Check("instance").warning(
                format!("{found}, but has no Deployment, so its settings are not all known"),
                format!(
                    "unless it runs elsewhere, run {} with every flag that it had",
                    self.command("install --image IMAGE")
                ),
            ),
        }
    }

    async fn leader(&self) -> Result<Vec<Finding>> {
        if switch_value(self.installed.args(), "--leader-elect") == Some(false) {
            return Ok(vec![LEADER.ok("leader election is off")]);
        }
        await_handover(self.client, &self.installed.instance).await?;
        Ok(vec![match live_leader(self.client, &self.installed.instance).await? {
            Some(leader) => LEADER.ok(format!("{leader} is renewing the Lease")),
            None => LEADER.problem("no controller is renewing the Lease", self.look_at_pods()),
        }])
    }

    async fn keyring(&self) -> Result<Vec<Finding>> {
        let address = &self.installed.instance.keyring;
        let is_elsewhere = address.namespace != self.installed.instance.home;
        let stored = match read_keyring(self.client, address).await {
            Err(error) if is_elsewhere && is_forbidden(&error) => {
                let message = format!("you may not read {address}, so it was not checked");
                return Ok(vec![
                    KEYRING.warning(message, "have its owner run `tenantseal doctor`"),
                ]);
            }
            other => other?,
        };
        let restore = format!("restore a backup with {}", self.command("keys import -f FILE"));
        let mut findings = Vec::new();
        for lost in self.installed.lost_keys(&stored.keyring) {
            let give_up =
                if stored.exists() { format!("keys retire {lost}") } else { "keys renew".into() };
            let fix = format!("{restore}, or give it up with {}", self.command(give_up));
            findings.push(KEYRING.problem(format!("{lost} was published, and is now lost"), fix));
        }
        for revived in self.installed.revived_keys(&stored.keyring) {
            let fix = format!("run {}", self.command(format_args!("keys retire {revived}")));
            findings.push(KEYRING.problem(format!("{revived} was retired, and is back"), fix));
        }
        if let Some(key) = stored.keyring.sealing_key() {
            findings.extend(self.stale_certificate(key).await?);
        }
        for damage in &stored.damage {
            findings.push(KEYRING.problem(format!("{address} is damaged: {damage}"), &restore));
        }
        if stored.is_nearly_full() {
            let fix = format!("retire the keys that {} shows unused", self.command("keys list"));
            findings.push(KEYRING.problem(format!("{address} is too full for a new key"), fix));
        }
        findings.push(match stored.keyring.sealing_key() {
            Some(key) => {
                let (count, sealing) = (stored.keyring.keys().len(), key.fingerprint());
                KEYRING.ok(format!("{address} seals with {sealing}; keys: {count}"))
            }
            None => KEYRING.problem(
                format!("{address} does not exist, or has no key to seal with"),
                format!("start a controller that manages it, or {restore}"),
            ),
        });
        Ok(findings)
    }

    /// Read afresh, since a key may have been made while we waited for the leader.
    async fn stale_certificate(&self, sealing: &Key) -> Result<Option<Finding>> {
        let instance = &self.installed.instance;
        let published = claims::published(self.client, &instance.home, &instance.id).await?;
        let offered = published
            .and_then(|published| Certificate::from_pem(published.certificate?.as_bytes()).ok())
            .map(|certificate| certificate.fingerprint());
        Ok(offered.filter(|key| *key != sealing.fingerprint()).map(|key| {
            CERTIFICATE.problem(
                format!("home offers {key}, but the keyring seals with {}", sealing.fingerprint()),
                format!("seal nothing with it, and {}", self.look_at_pods()),
            )
        }))
    }

    /// The one that people seal with. Its absence is a finding of the claims check.
    fn certificate(&self) -> Option<Finding> {
        let published = self.installed.published.certificate.as_ref()?;
        let expiry = match Certificate::from_pem(published.as_bytes()) {
            Ok(certificate) => certificate.not_after(),
            Err(error) => {
                let message = format!("the published certificate cannot be read: {error}");
                return Some(CERTIFICATE.problem(message, self.look_at_pods()));
            }
        };
        let (day, renew) = (expiry.strftime("%F"), format!("run {}", self.command("keys renew")));
        Some(match expiry.duration_since(Timestamp::now()) {
            left if left.is_negative() => {
                CERTIFICATE.problem(format!("it expired on {day}, so nothing can be sealed"), renew)
            }
            left if left < EXPIRY_NOTICE => {
                CERTIFICATE.warning(format!("it expires on {day}"), renew)
            }
            _ => CERTIFICATE.ok(format!("it is valid until {day}")),
        })
    }
}

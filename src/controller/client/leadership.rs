//! Whether this replica may write.

use tokio::sync::watch;
use tokio::time::Instant;

use crate::controller::runtime::waiting;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Follower,
    LeaderUntil(Instant),
    /// There is no election.
    Alone,
}

#[derive(Clone)]
pub struct Leadership(pub watch::Receiver<Role>);

impl Leadership {
    /// Looks at the clock, so it is right even just after the process was paused.
    pub fn is_leader(&self) -> bool {
        match *self.0.borrow() {
            Role::Follower => false,
            Role::LeaderUntil(deadline) => Instant::now() < deadline,
            Role::Alone => true,
        }
    }

    /// Returns when leadership was won or lost. Renewals do not count.
    pub async fn changed(&mut self) {
        waiting::changed(&mut self.0).await;
    }

    /// A handle whose [`Self::changed`] waits for the next change from now.
    pub fn listener(&self) -> Self {
        let mut role = self.0.clone();
        role.mark_unchanged();
        Self(role)
    }
}

//! Tasks that must run for as long as the process does. A controller with one dead would look
//! healthy and do nothing, so a death ends the process.

use std::any::Any;
use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::task::{Id, JoinError, JoinSet};

#[derive(Default)]
pub struct Tasks {
    running: JoinSet<Infallible>,
    names: HashMap<Id, &'static str>,
}

impl Tasks {
    pub fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = Infallible> + Send + 'static,
    ) {
        self.names.insert(self.running.spawn(task).id(), name);
    }

    /// Runs one more task in place, for one that cannot be given away.
    pub async fn first_death_beside(
        &mut self,
        name: &str,
        task: impl Future<Output = Infallible>,
    ) -> anyhow::Error {
        tokio::select! {
            Err(panic) = AssertUnwindSafe(task).catch_unwind() => died(name, Some(panic)),
            cause = self.first_death() => cause,
        }
    }

    async fn first_death(&mut self) -> anyhow::Error {
        let Some(Err(death)) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        let name = self.names.get(&death.id()).copied().unwrap_or_default();
        died(name, death.try_into_panic().ok())
    }

    pub async fn stop(&mut self) {
        self.running.shutdown().await;
    }
}

fn died(name: &str, panic: Option<Box<dyn Any + Send>>) -> anyhow::Error {
    // A panic's formatted message could quote a value; a literal cannot.
    let literal = panic.and_then(|panic| panic.downcast::<&str>().ok());
    anyhow::anyhow!("the {name} task died: {}", literal.map_or("it panicked", |text| *text))
}

/// Passes a child task's panic up to [`Tasks`]. None if the child was cancelled.
pub fn unless_cancelled<T>(joined: Result<T, JoinError>) -> Option<T> {
    match joined.map_err(JoinError::try_into_panic) {
        Ok(result) => Some(result),
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => None,
    }
}

/// Logs where a panic happened, in place of its message.
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            at = panic.location().map(ToString::to_string),
            "panic; please report this"
        );
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_death_anywhere_below_a_task_surfaces_with_its_cause_and_no_value() {
        let mut tasks = Tasks::default();
        tasks.spawn("healthy", std::future::pending());
        tasks.spawn("parent", async {
            unless_cancelled(tokio::spawn(async { panic!("child broke") }).await);
            std::future::pending().await
        });
        assert_eq!(tasks.first_death().await.to_string(), "the parent task died: child broke");

        let value = String::from("hunter2");
        tasks.spawn("quoting", async move { panic!("bad {value}") });
        let death = tasks.first_death_beside("calm", std::future::pending()).await;
        assert_eq!(death.to_string(), "the quoting task died: it panicked");

        let death = tasks.first_death_beside("borrowed", async { panic!("it broke") }).await;
        assert_eq!(death.to_string(), "the borrowed task died: it broke");
    }
}

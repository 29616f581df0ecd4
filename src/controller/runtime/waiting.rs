//! Waits that fit in a `select!`.

use tokio::time::Instant;

/// Sleeps until a deadline, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// The next item, or never if the stream is over.
pub async fn next<S: futures::Stream + Unpin>(stream: &mut S) -> S::Item {
    match futures::StreamExt::next(stream).await {
        Some(item) => item,
        None => std::future::pending().await,
    }
}

/// The next change, or never if the sender is gone; its death is reported elsewhere.
pub async fn changed<T>(receiver: &mut tokio::sync::watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        std::future::pending().await
    }
}

/// The same, or never if there is no receiver.
pub async fn changed_if_any<T>(receiver: &mut Option<tokio::sync::watch::Receiver<T>>) {
    match receiver {
        Some(receiver) => changed(receiver).await,
        None => std::future::pending().await,
    }
}

/// Wakes the receivers only if the value is new.
pub fn publish<T: PartialEq>(sender: &tokio::sync::watch::Sender<T>, value: T) {
    sender.send_if_modified(|old| {
        let before = std::mem::replace(old, value);
        before != *old
    });
}

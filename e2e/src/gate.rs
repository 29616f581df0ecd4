//! Keeps threads waiting until a test lets them go on.

use std::sync::{Arc, Condvar, Mutex};

/// Open at first. Its clones are the same gate.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

/// Opens its gate when dropped.
#[must_use = "the gate opens when this is dropped"]
pub struct Closed(Gate);

impl Gate {
    pub fn close(&self) -> Closed {
        self.set_closed(true);
        Closed(self.clone())
    }

    /// Returns once the gate is open.
    pub fn pass(&self) {
        let (is_closed, changed) = &*self.0;
        drop(changed.wait_while(is_closed.lock().unwrap(), |is_closed| *is_closed));
    }

    fn set_closed(&self, value: bool) {
        let (is_closed, changed) = &*self.0;
        *is_closed.lock().unwrap() = value;
        changed.notify_all();
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        self.0.set_closed(false);
    }
}

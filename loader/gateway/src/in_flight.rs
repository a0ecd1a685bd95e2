//! Counts the connections that still hold bytes which the program has sent. Without a gateway the
//! kernel would deliver those after the program has exited, so the loader waits for them.

use std::cell::Cell;
use std::sync::Arc;
use tokio::sync::RwLock;

/// A reference count. The gateway and the loader hold one each, and so does every such connection.
#[derive(Clone, Default)]
pub struct InFlight(Arc<()>);

tokio::task_local! {
    static OWN: Cell<Option<Arc<()>>>;
}

impl InFlight {
    pub fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) <= 2
    }

    pub(crate) fn token(&self) -> Arc<()> {
        self.0.clone()
    }
}

/// Keeps `token` until `connection` ends or calls [`all_sent`].
pub async fn holding<F: Future>(token: Arc<()>, connection: F) -> F::Output {
    OWN.scope(Cell::new(Some(token)), connection).await
}

/// Stops counting the connection that the calling task serves.
pub fn all_sent() {
    let _ = OWN.try_with(Cell::take);
}

/// Keeps the gateway's process alive while a server's answer to a refresh is not yet stored.
#[derive(Clone, Default)]
pub struct Busy(Arc<RwLock<()>>);

impl Busy {
    pub(crate) fn begin(&self) -> impl Send + use<> {
        // It fails only once the process is ending, and then nothing more may begin.
        let guard = self.0.clone().try_read_owned();
        guard.unwrap_or_else(|_| {
            loop {
                std::thread::park()
            }
        })
    }

    /// Returns when nothing is under way, and lets nothing begin afterwards. Not for the gateway's own thread.
    pub fn finish(&self) {
        let mut guard = self.0.try_write();
        while guard.is_err() {
            std::thread::sleep(crate::limits::PAUSE);
            guard = self.0.try_write();
        }
        std::mem::forget(guard);
    }
}

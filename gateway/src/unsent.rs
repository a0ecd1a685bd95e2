//! Counting the connections that still hold bytes of the program's. Without a gateway the kernel would
//! deliver those after the program has exited, so the loader waits for them.

use std::cell::Cell;
use std::sync::Arc;

/// Each clone beyond the gateway's own and the loader's is such a connection.
#[derive(Clone, Default)]
pub struct Unsent(Arc<()>);

tokio::task_local! {
    static OWN: Cell<Option<Arc<()>>>;
}

impl Unsent {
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

pub fn all_sent() {
    let _ = OWN.try_with(Cell::take);
}

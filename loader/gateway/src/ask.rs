//! `net.unlisted = "ask"`: a connection waits while the loader finds somebody to decide on it.

use crate::limits::within;
use policy_format::net::Endpoint;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// Takes the entry that `net.allow` lacks. It runs on the gateway's only thread, so it must be quick.
pub type Ask = Arc<dyn Fn(Endpoint, Waiting) + Send + Sync>;

/// A connection that waits. Dropping this refuses it.
pub struct Waiting(oneshot::Sender<()>);

impl Waiting {
    pub fn allow(self) {
        // The connection may have given up.
        let _ = self.0.send(());
    }

    pub fn has_given_up(&self) -> bool {
        self.0.is_closed()
    }
}

/// Whether somebody allows `entry` within `limit`.
pub async fn answer(ask: &Ask, entry: Endpoint, limit: Duration) -> bool {
    let (sender, receiver) = oneshot::channel();
    ask(entry, Waiting(sender));
    let answer = within(limit, async { Ok(receiver.await.is_ok()) });
    answer.await.unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_yes_in_time_allows() {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().build().unwrap();
        let outcome = |respond: fn(Waiting)| {
            let ask: Ask = Arc::new(move |_, waiting| respond(waiting));
            let limit = Duration::from_millis(5);
            runtime.block_on(answer(&ask, "a.test".parse().unwrap(), limit))
        };
        assert!(outcome(Waiting::allow));
        assert!(!outcome(drop));
        assert!(!outcome(std::mem::forget));
    }
}

//! The limits on size and time that several modules share.

use std::io;
use std::time::Duration;

/// The most bytes held of an HTTP head or a TLS hello.
pub const MAX_HEAD: usize = 64 << 10;

pub const MAX_HEADERS: usize = 256;

/// How long a peer gets for a step that should be prompt, such as a handshake.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// The wait after an error that would recur at once, such as EMFILE.
pub const PAUSE: Duration = Duration::from_millis(20);

/// `step`, or `TimedOut`.
pub async fn within<T>(
    limit: Duration,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::time::timeout(limit, step).await?
}

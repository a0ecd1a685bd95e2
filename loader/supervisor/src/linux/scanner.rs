//! The scanner's process. When a run has ended, it reads the copy-on-write layers that the program wrote.

use super::helper;
use super::messages::channel;
use nix::sched::CloneFlags;
use nix::sys::wait::waitpid;
use sandbox_changes::Descriptors;
use sandbox_changes::overlay::Stored;
use sandbox_enforce::{Job, helpers};
use sandbox_plan::Plan;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_sys::{self as sys, Capability};
use std::os::fd::{AsRawFd, RawFd};

/// Closes the layers of `stored` in a confined child, and returns its message for the user. The
/// child has the capabilities `kept`. The caller has one thread.
pub fn close(
    plan: &Plan,
    job: &mut Job,
    stored: &mut Stored,
    has_run: bool,
    kept: &[Capability],
) -> Option<String> {
    if stored.is_empty() {
        return None;
    }
    let mut scan = || {
        let (channel, scanners_end) = channel::<(), Option<String>>()?;
        let Some(scanner) = sys::fork(CloneFlags::empty()).step("start the scanner")? else {
            let confined = confine(plan, job, stored, scanners_end.as_raw_fd(), kept);
            let message = confined.map_or_else(failure, |()| stored.close(has_run));
            let _ = scanners_end.send(&message);
            sys::exit(0)
        };
        drop(scanners_end);
        let message = channel.receive().step("hear from the scanner");
        let _ = waitpid(scanner, None);
        message?.ok_or_else(|| Error::refused("the scanner was killed"))
    };
    scan().unwrap_or_else(failure)
}

fn confine(
    plan: &Plan,
    job: &mut Job,
    stored: &mut Stored,
    channel: RawFd,
    kept: &[Capability],
) -> Result<()> {
    helper::identify_as(c"sandbox-scanner")?;
    helper::erase_variables(&mut job.context, |_| false);
    let Descriptors {
        read,
        changed,
        stores,
        files,
    } = stored.descriptors();
    let used = read.iter().chain(&changed).chain(&stores).chain(&files);
    helper::close_all_but(used.map(AsRawFd::as_raw_fd).chain([channel]))?;
    helpers::confine_scanner(plan, &read, &changed, &stores, kept)
}

fn failure(error: Error) -> Option<String> {
    Some(format!(
        "{error}\n  the run's changes are kept; see `sectool changes list`"
    ))
}

//! Taking samples, so that whatever else the machine does falls on every subject alike.

use crate::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

const SEED: u64 = 1;

/// Gives one sample each time it is called.
pub type Subject<'a> = Box<dyn FnMut() -> Result<f64> + 'a>;

/// Each subject's median. A round samples every subject once, in an order of its own.
pub fn medians<const N: usize>(rounds: usize, mut subjects: [Subject; N]) -> Result<[f64; N]> {
    // This round fills the caches, and does not count.
    for subject in &mut subjects {
        subject()?;
    }
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut order: Vec<_> = (0..N).collect();
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        random.shuffle(&mut order);
        for &index in &order {
            samples[index].push(subjects[index]()?);
        }
    }
    Ok(samples.map(median))
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

/// The seconds from spawning `command` to reaping it. A run that fails is an error, not a sample.
pub fn time(command: &mut Command) -> Result<f64> {
    time_to(ExitStatus::default(), command)
}

fn time_to(expected: ExitStatus, command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let status = command.status();
    let elapsed = start.elapsed();
    match status.map_err(|error| format!("{command:?}: {error}"))? {
        status if status == expected => Ok(elapsed.as_secs_f64()),
        status => Err(format!("{command:?}: {status}").into()),
    }
}

/// The most bytes that `command` has resident. It must be this process's only child.
pub fn peak(command: &mut Command) -> Result<f64> {
    output(command)?;
    Ok(getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 * 1024.0)
}

/// What `command` prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    match output.map_err(|error| format!("{command:?}: {error}"))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        output => Err(format!("{command:?}: {}", output.status).into()),
    }
}

/// A sample is the time that `command` takes.
pub fn timed<'a>(mut command: Command) -> Subject<'a> {
    Box::new(move || time(&mut command))
}

/// As `timed`, for a command that ends with `status` when all is well.
pub fn timed_to<'a>(status: ExitStatus, mut command: Command) -> Subject<'a> {
    Box::new(move || time_to(status, &mut command))
}

/// A sample is the processor time of `command` and of all the processes that it waits for.
pub fn processor_time<'a>(mut command: Command) -> Subject<'a> {
    let used = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
        Ok::<_, nix::Error>(
            (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6,
        )
    };
    Box::new(move || {
        let before = used()?;
        time(&mut command)?;
        Ok(used()? - before)
    })
}

/// A sample is the number that `command` prints.
pub fn printed<'a>(mut command: Command) -> Subject<'a> {
    Box::new(move || Ok(output(&mut command)?.trim().parse()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_median_belongs_to_its_subject_and_leaves_out_the_first_round() {
        let gives = |samples: [f64; 5]| -> Subject {
            let mut samples = samples.into_iter();
            Box::new(move || Ok(samples.next().ok_or("sampled too often")?))
        };
        let subjects = [gives([99., 4., 1., 2., 3.]), gives([0., 7., 7., 90., 7.])];
        assert_eq!(medians(4, subjects).unwrap(), [2.5, 7.0]);
    }

    #[test]
    fn a_run_that_fails_gives_no_sample() {
        assert!(time(&mut Command::new("true")).is_ok());
        assert!(time(&mut Command::new("false")).is_err());
    }
}

//! Finding the lines in which two texts differ, in bounded time and memory.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

/// How many lines of each text are compared at once. Memory grows with this, and not with the text.
const WINDOW: usize = 100_000;
/// Past either limit, the rest of the text is one edit. That is as correct, only longer to read.
const TIME_LIMIT: Duration = Duration::from_secs(1);
const MAX_EDITS: usize = 500_000;

/// Whole lines of the old text that give way to whole lines of the new one, as ranges of bytes.
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// The length in bytes of the lines that both start with.
fn common_length<'t>(
    old: impl Iterator<Item = &'t [u8]>,
    new: impl Iterator<Item = &'t [u8]>,
) -> usize {
    let same = old.zip(new).take_while(|(old, new)| old == new);
    same.map(|(line, _)| line.len()).sum()
}

/// The edits are in order. All lines between them are the same in both texts.
pub fn find(old: &[u8], new: &[u8]) -> Vec<Edit> {
    let start = common_length(lines(old), lines(new));
    let tail = common_length(lines(&old[start..]).rev(), lines(&new[start..]).rev());
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);
    let (mut edits, mut old_at, mut new_at) = (Vec::new(), start, start);
    let mut time_left = TIME_LIMIT;
    while old_at < old.len()
        && new_at < new.len()
        && edits.len() < MAX_EDITS
        && !time_left.is_zero()
    {
        let [old_lines, new_lines] =
            [&old[old_at..], &new[new_at..]].map(|text| Vec::from_iter(lines(text).take(WINDOW)));
        let began = Instant::now();
        let deadline = Some(began + time_left);
        let mut steps =
            capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, deadline);
        time_left = time_left.saturating_sub(began.elapsed());
        let is_same = |step: &DiffOp| matches!(step, DiffOp::Equal { .. });
        // The lines after the last match may have their partners in the next window.
        if old_lines.len().max(new_lines.len()) == WINDOW
            && let Some(last) = steps.iter().rposition(is_same)
        {
            steps.truncate(last + 1);
        }
        for step in steps {
            let length = |lines: &[&[u8]]| lines.iter().map(|line| line.len()).sum::<usize>();
            let old = old_at..old_at + length(&old_lines[step.old_range()]);
            let new = new_at..new_at + length(&new_lines[step.new_range()]);
            (old_at, new_at) = (old.end, new.end);
            edits.extend((!is_same(&step)).then_some(Edit { old, new }));
        }
        let same = common_length(lines(&old[old_at..]), lines(&new[new_at..]));
        (old_at, new_at) = (old_at + same, new_at + same);
    }
    let (old, new) = (old_at..old.len(), new_at..new.len());
    edits.extend((!old.is_empty() || !new.is_empty()).then_some(Edit { old, new }));
    edits
}

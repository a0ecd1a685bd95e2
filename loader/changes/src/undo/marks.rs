//! What the recorder remembers of paths, in memory of a fixed size.
//!
//! When it is full it forgets. That only repeats an entry or a save, of which the first counts.

use super::journal::State;
use std::hash::{BuildHasher, RandomState};

const BUCKET: usize = 8;
const SLOTS: usize = 1 << 19;
const SETTLED_SLOTS: usize = 1 << 16;

#[derive(Clone, Copy, Hash)]
pub enum Mark {
    Metadata,
    /// Its content is saved or lost, or it was absent.
    Content,
    /// The journal says that the run may still be writing to it.
    Open,
    /// It is no path, but the bytes of an entry that has been written.
    Noted,
}

/// The keys are secret, so a run cannot find a name that passes for another.
#[derive(Default)]
pub struct Marks {
    keys: RandomState,
    hashes: Vec<u64>,
    /// The hashes of a path, and of the state in which the run has left it for now.
    settled: Vec<(u64, u64)>,
}

impl Marks {
    fn find(&mut self, mark: Mark, path: &[u8]) -> (u64, &mut [u64]) {
        if self.hashes.is_empty() {
            self.hashes = vec![0; SLOTS];
        }
        let hash = self.keys.hash_one((mark, path)) | 1;
        let start = (hash >> 32) as usize % (SLOTS / BUCKET) * BUCKET;
        (hash, &mut self.hashes[start..start + BUCKET])
    }

    fn settled(&mut self, path: &[u8], state: Option<State>) -> ((u64, u64), &mut (u64, u64)) {
        if self.settled.is_empty() {
            self.settled = vec![(0, 0); SETTLED_SLOTS];
        }
        let content = state.map(|it| (it.inode, it.size, it.modified));
        let hashes = (self.keys.hash_one(path) | 1, self.keys.hash_one(content));
        (
            hashes,
            &mut self.settled[(hashes.0 >> 32) as usize % SETTLED_SLOTS],
        )
    }

    /// The run cannot change `path` from `state` without another call.
    pub fn settle(&mut self, path: &[u8], state: Option<State>) {
        let (hashes, slot) = self.settled(path, state);
        *slot = hashes;
    }

    /// Forgets how the run had left `path`, and says whether that is known to differ from `found`.
    pub fn unsettle(&mut self, path: &[u8], found: Option<State>) -> bool {
        let (hashes, slot) = self.settled(path, found);
        slot.0 == hashes.0 && std::mem::take(slot).1 != hashes.1
    }

    pub fn has(&mut self, mark: Mark, path: &[u8]) -> bool {
        let (hash, bucket) = self.find(mark, path);
        bucket.contains(&hash)
    }

    /// Says whether it is new.
    pub fn add(&mut self, mark: Mark, path: &[u8]) -> bool {
        let (hash, bucket) = self.find(mark, path);
        let is_new = !bucket.contains(&hash);
        if is_new {
            let free = bucket.iter().position(|it| *it == 0).unwrap_or(BUCKET - 1);
            bucket[..=free].rotate_right(1);
            bucket[0] = hash;
        }
        is_new
    }

    pub fn remove(&mut self, mark: Mark, path: &[u8]) {
        let (hash, bucket) = self.find(mark, path);
        bucket
            .iter_mut()
            .filter(|it| **it == hash)
            .for_each(|it| *it = 0)
    }
}

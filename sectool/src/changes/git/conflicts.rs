//! Conflicts in git's own files that need no decision from the user.

use sandbox_changes::Layer;

use super::index::{self, Winner};
use super::is_conflict_with_gc;
use crate::changes::side::Side;
use crate::tools::Tools;

/// Clears the conflicts that come from git's housekeeping, and not from the user's work.
pub fn resolve(tools: &Tools, side: &mut Side, layer: &Layer) {
    let winners = side.scan.changes.iter().map(|change| {
        (is_conflict_with_gc(side, change).then_some(Winner::Run))
            .or_else(|| index::resolve(tools, side, layer, change))
    });
    let mut winners = Vec::from_iter(winners).into_iter();
    side.scan.changes.retain_mut(|change| {
        let winner = winners.next().flatten();
        change.conflict = change.conflict.filter(|_| winner.is_none());
        !matches!(winner, Some(Winner::Host))
    });
}

//! The rules for one caller: the run's own, and those that loaders inside the run have handed over.

use sandbox_plan::{FileRules, Match, Names, Protection};
use std::path::Path;
use std::sync::Arc;

/// It allows what all of them allow.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub own: &'a FileRules,
    pub handed_over: &'a [Arc<FileRules>],
}

impl Rules<'_> {
    fn all(&self) -> impl Iterator<Item = &FileRules> {
        [self.own]
            .into_iter()
            .chain(self.handed_over.iter().map(Arc::as_ref))
    }

    pub fn any(&self, holds: impl FnMut(&FileRules) -> bool) -> bool {
        self.all().any(holds)
    }

    pub fn is_direct(&self, path: &Path) -> bool {
        self.all().all(|it| it.is_direct(path))
    }

    /// The strongest protection that `find` gives with any of the rules' names.
    pub fn protection(&self, find: impl Fn(&Names) -> Option<Match>) -> Option<Protection> {
        let found = self.all().filter_map(|it| find(&it.names));
        found.map(|it| it.protection).max()
    }
}

//! Learns from inotify that a file has been written to, and not closed since.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use backoff_core::__private::config::warn;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};

/// Setting a watch again without `MASK_ADD` can lose the events of that moment.
const OF_FILE: WatchMask =
    WatchMask::MODIFY.union(WatchMask::CLOSE_WRITE).union(WatchMask::MASK_ADD);
/// A name that is deleted or moved no longer stands for what was being written.
const OF_FOLDER: WatchMask =
    OF_FILE.union(WatchMask::DELETE).union(WatchMask::MOVE).union(WatchMask::EXCL_UNLINK);

pub(super) struct Writes {
    path: PathBuf,
    inotify: Inotify,
    /// The file that the path leads to, which may be written by another path, as with a bind mount.
    /// Also its name in its folder, which tells of a new file from its first byte.
    targets: Vec<Target>,
    unclosed: HashSet<Target>,
}

/// A watched file, or a name in a watched folder.
type Target = (WatchDescriptor, Option<OsString>);

impl Writes {
    pub(super) fn watch(path: &Path) -> Option<Self> {
        let unavailable = |error: &io::Error| {
            warn(&format_args!(
                "inotify is unavailable ({error}), so the watcher of {path:?} cannot tell that \
                 another user's program is half-way through writing it",
            ));
        };
        let inotify = Inotify::init().inspect_err(unavailable).ok()?;
        let (targets, unclosed) = Default::default();
        let mut writes = Self { path: path.into(), inotify, targets, unclosed };
        // A file that cannot be read is reported by the reading.
        let _ = writes.aim().inspect_err(|error| {
            if error.kind() == io::ErrorKind::StorageFull {
                unavailable(error)
            }
        });
        Some(writes)
    }

    pub(super) fn is_unfinished(&mut self) -> bool {
        let _ = self.aim();
        let mut buffer = [0; 4096];
        // This fails with `WouldBlock` once there are no more.
        while let Ok(events) = self.inotify.read_events(&mut buffer) {
            for event in events {
                let target = (event.wd, event.name.map(OsString::from));
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    // A close may have been lost, and nothing else would end the wait for it.
                    self.unclosed.clear();
                } else if event.mask.contains(EventMask::MODIFY) {
                    self.unclosed.insert(target);
                } else {
                    self.unclosed.remove(&target);
                }
            }
        }
        self.unclosed.retain(|(watch, _)| has(&self.targets, watch));
        self.targets.iter().any(|target| self.unclosed.contains(target))
            && was_last_changed_by_writing(&self.path)
    }

    /// Moves the watches to where the path leads now. While it leads nowhere, they stay.
    fn aim(&mut self) -> io::Result<()> {
        let file = fs::canonicalize(&self.path)?;
        let mut watches = self.inotify.watches();
        let itself = (watches.add(&file, OF_FILE)?, None);
        let folder = file.parent().and_then(|folder| watches.add(folder, OF_FOLDER).ok());
        let name = folder.map(|watch| (watch, file.file_name().map(OsString::from)));

        let targets: Vec<_> = [itself].into_iter().chain(name).collect();
        for (watch, _) in self.targets.drain(..).filter(|(watch, _)| !has(&targets, watch)) {
            // The watch of a deleted file is gone already.
            let _ = watches.remove(watch);
        }
        self.targets = targets;
        Ok(())
    }
}

/// To set a closed file's time, as `rsync --inplace` does, gives the event of a write, and no close
/// follows. Only a real write leaves the file's two times equal.
fn was_last_changed_by_writing(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|file| (file.mtime(), file.mtime_nsec()) == (file.ctime(), file.ctime_nsec()))
}

fn has(targets: &[Target], watch: &WatchDescriptor) -> bool {
    targets.iter().any(|(own, _)| own == watch)
}

//! Finds a process that has a file open for writing, among those that Linux shows us in `/proc`.

use std::fs;
use std::iter::successors;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// This process and its ancestors do not count. Whoever writes a temporary file, and then loads it
/// or starts a program on it, has finished with it but often keeps it open.
pub(super) fn writer_of(path: &Path) -> Option<u32> {
    let file = fs::canonicalize(path).ok()?;
    let own_id = fs::read_link("/proc/self").ok()?.to_str()?.parse().ok();
    let family: Vec<_> = successors(own_id, |&id| parent_of(id)).collect();
    let ids = fs::read_dir("/proc")
        .ok()?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|id| !family.contains(id)).find(|&id| writes(id, &file))
}

fn parent_of(id: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

fn writes(id: u32, file: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let descriptors = fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten();
    descriptors.map(|entry| entry.path()).any(|link| {
        // The name comes first, since following a link can hang on a dead network mount. The link's
        // own mode says how the file was opened. In another container the path is another file.
        fs::read_link(&link).is_ok_and(|target| target == file)
            && fs::symlink_metadata(&link).is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
            && identity(&link) == identity(file)
    })
}

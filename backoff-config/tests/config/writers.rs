//! A writer that stalls half-way through the file.
//!
//! The search of `/proc` leaves out this process, so a writer in it stands for one of another user,
//! which only inotify can see.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::watching::{Disk, STILL_WRITING, installed_max, max};

/// Valid by itself, and it would leave `db` with no retries.
const FIRST_HALF: &str = "env.incident.all.max = 7\npolicies.db.max = 0";
/// With this, `db` has 0x20 retries.
const SECOND_HALF: &str = "x20\n";
const WHOLE: u32 = 0x20;

fn stall(path: &Path) -> File {
    let mut file = File::create(path).unwrap();
    file.write_all(FIRST_HALF.as_bytes()).unwrap();
    file
}

fn finish(mut file: impl Write) {
    file.write_all(SECOND_HALF.as_bytes()).unwrap();
}

/// Another process, which has written the first half, and will write what it is then given.
struct Stalled(Child);

impl Stalled {
    fn at(path: &Path) -> Self {
        let script = r#"exec 3>"$0"; printf %s "$1" >&3; echo; exec cat >&3"#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).arg(path).arg(FIRST_HALF);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Self(child)
    }

    fn message(&self) -> String {
        format!("process {} is still writing the file", self.0.id())
    }

    fn finish(mut self) {
        finish(self.0.stdin.take().unwrap());
        assert!(self.0.wait().unwrap().success());
    }
}

#[test]
fn nothing_is_installed_until_another_process_has_finished() {
    let disk = Disk::with(&max(1));
    let (_watcher, reports) = disk.watch();
    let writer = Stalled::at(&disk.path());
    reports.refuses(&writer.message());
    reports.stays_quiet();
    assert_eq!(installed_max(), 1);
    writer.finish();
    reports.installs(WHOLE);
}

#[test]
fn a_writer_is_noticed_in_place_in_a_new_file_and_by_another_path() {
    let ways: [fn(&Path, &Path) -> File; 3] = [
        |path, _| stall(path),
        |path, _| {
            fs::rename(path, path.with_extension("old")).unwrap();
            stall(path)
        },
        |path, elsewhere| {
            fs::hard_link(path, elsewhere).unwrap();
            stall(elsewhere)
        },
    ];
    for begin in ways {
        let (disk, other_folder) = (Disk::with(&max(1)), tempfile::tempdir().unwrap());
        let (_watcher, reports) = disk.watch();
        let file = begin(&disk.path(), &other_folder.path().join("link"));
        reports.refuses(STILL_WRITING);
        assert_eq!(installed_max(), 1);
        finish(file);
        reports.installs(WHOLE);
    }
}

#[test]
fn a_writer_is_noticed_behind_a_swapped_link() {
    let (disk, other_folder) = (Disk::with(&max(1)), tempfile::tempdir().unwrap());
    let (_watcher, reports) = disk.watch();
    let (target, link) = (other_folder.path().join("next"), disk.path().with_extension("link"));
    let writer = Stalled::at(&target);
    symlink(&target, &link).unwrap();
    fs::rename(link, disk.path()).unwrap();
    reports.refuses(&writer.message());
    writer.finish();
    reports.installs(WHOLE);

    let _file = stall(&target);
    reports.refuses(STILL_WRITING);
    assert_eq!(installed_max(), WHOLE);
}

#[test]
fn neither_a_reload_nor_a_switch_takes_half_a_file() {
    let disk = Disk::with(&max(1));
    let (watcher, _) = disk.watch();
    let file = stall(&disk.path());
    assert!(watcher.reload().unwrap_err().to_string().contains(STILL_WRITING));
    assert_eq!(installed_max(), 1);

    watcher.set_environment("incident").unwrap();
    assert_eq!(installed_max(), 0);
    assert!(watcher.set_environment("new").unwrap_err().to_string().contains(STILL_WRITING));
    watcher.clear_environment().unwrap();
    assert_eq!(installed_max(), 1);

    finish(file);
    watcher.reload().unwrap();
    assert_eq!(installed_max(), WHOLE);
}

#[test]
fn a_program_does_not_start_on_half_a_file() {
    let disk = Disk::with(&max(1));
    let loader = disk.loader();
    loader.install().unwrap();
    let writer = Stalled::at(&disk.path());
    for error in [loader.load().err(), loader.install().err(), loader.clone().watch().err()] {
        assert!(error.unwrap().to_string().contains(&writer.message()));
    }
    assert_eq!(installed_max(), 1);

    std::thread::scope(|scope| {
        scope.spawn(|| writer.finish());
        loader.install().unwrap();
    });
    assert_eq!(installed_max(), WHOLE);
}

#[test]
fn a_file_renamed_over_a_stalled_writers_is_installed() {
    let disk = Disk::with(&max(1));
    let (_watcher, reports) = disk.watch();
    let mut file = stall(&disk.path());
    reports.refuses(STILL_WRITING);
    disk.save(&max(2));
    finish(&mut file);
    reports.installs(2);
}

#[test]
fn readers_and_writers_of_other_files_hold_nothing_up() {
    let disk = Disk::with(&max(1));
    let (_watcher, reports) = disk.watch();
    let _neighbour = stall(&disk.path().with_extension("log"));
    let mut reader = Command::new("cat");
    reader.stdin(Stdio::piped()).stderr(File::open(disk.path()).unwrap());
    let mut reader = reader.spawn().unwrap();
    fs::write(disk.path(), max(2)).unwrap();
    reports.installs(2);
    reader.wait().unwrap();
}

#[test]
fn to_set_the_time_of_a_saved_file_is_not_to_write_it() {
    let disk = Disk::with(&max(1));
    let (_watcher, reports) = disk.watch();
    fs::write(disk.path(), max(2)).unwrap();
    File::open(disk.path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    reports.installs(2);
}

#[test]
fn a_program_may_load_a_file_that_it_has_written_and_keeps_open() {
    let disk = Disk::with("");
    let mut file = stall(&disk.path());
    finish(&mut file);
    let _watcher = disk.watch();
    assert_eq!(installed_max(), WHOLE);
}

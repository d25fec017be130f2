//! Following a real file. When a change counts as settled is tested beside that logic, with no clock.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, MutexGuard, OnceLock, Weak};
use std::time::Duration;

use backoff_config::{Loader, Watcher};
use tempfile::TempDir;

use crate::{NO_VARIABLES, registry};

/// Only a failing test waits this long, so it can allow for a very busy machine.
const PATIENCE: Duration = Duration::from_secs(30);
/// Long enough for the watcher to have read the file three times.
const QUIET: Duration = Duration::from_millis(700);
pub(crate) const STILL_WRITING: &str = "a program is still writing the file";

/// A folder for the file, and the sole right to install.
pub(crate) struct Disk {
    folder: TempDir,
    _registry: MutexGuard<'static, ()>,
}

/// What `on_reload` was told: the `max` of `db`, or the first problem.
pub(crate) struct Reports(Receiver<Result<u32, String>>);

impl Disk {
    pub(crate) fn with(text: &str) -> Self {
        let disk = Self { folder: tempfile::tempdir().unwrap(), _registry: registry() };
        disk.save(text);
        disk
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.path().join("backoff.toml")
    }

    pub(crate) fn save(&self, text: &str) {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.path()).unwrap();
    }

    pub(crate) fn loader(&self) -> Loader {
        Loader::new(self.path()).variables(NO_VARIABLES)
    }

    pub(crate) fn watch(&self) -> (Watcher, Reports) {
        watch(self.loader())
    }
}

fn watch(loader: Loader) -> (Watcher, Reports) {
    let (sender, reports) = mpsc::channel();
    let loader = loader.on_reload(move |outcome| {
        let _ = sender.send(match outcome {
            Ok(installed) => Ok(installed.policies().get("db").unwrap().max().unwrap()),
            Err(error) => Err(error.problems().next().unwrap().message().into()),
        });
    });
    (loader.watch().unwrap(), Reports(reports))
}

impl Reports {
    #[track_caller]
    pub(crate) fn installs(&self, max: u32) {
        assert_eq!(self.0.recv_timeout(PATIENCE), Ok(Ok(max)));
        assert_eq!(installed_max(), max);
    }

    #[track_caller]
    pub(crate) fn refuses(&self, start: &str) {
        let message = self.0.recv_timeout(PATIENCE).unwrap().unwrap_err();
        assert!(message.starts_with(start), "{message}");
    }

    #[track_caller]
    pub(crate) fn stays_quiet(&self) {
        assert_eq!(self.0.recv_timeout(QUIET), Err(RecvTimeoutError::Timeout));
    }
}

pub(crate) fn installed_max() -> u32 {
    backoff_core::installed("db").unwrap().max().unwrap()
}

pub(crate) fn max(retries: u32) -> String {
    format!("policies.db.max = {retries}\nenv.incident.all.max = 0\n")
}

#[test]
fn a_file_replaced_by_rename_is_followed() {
    let disk = Disk::with(&max(1));
    let (watcher, reports) = disk.watch();
    assert_eq!(installed_max(), 1);
    disk.save(&max(2));
    reports.installs(2);
    assert_eq!(watcher.installed().policies().get("db").unwrap().max(), Some(2));
}

#[test]
fn a_file_truncated_and_then_written_keeps_the_old_set_meanwhile() {
    let disk = Disk::with(&max(1));
    let (_watcher, reports) = disk.watch();
    let mut file = fs::File::create(disk.path()).unwrap();
    reports.refuses(if cfg!(target_os = "linux") { STILL_WRITING } else { "the file is empty" });
    assert_eq!(installed_max(), 1);
    std::io::Write::write_all(&mut file, max(2).as_bytes()).unwrap();
    drop(file);
    reports.installs(2);
}

#[test]
#[cfg(unix)]
fn a_kubernetes_volume_is_followed_through_its_swapped_link() {
    use std::os::unix::fs::symlink;

    let disk = Disk::with("");
    let root = disk.folder.path();
    let publish = |version: &str, text: String| {
        fs::create_dir(root.join(version)).unwrap();
        fs::write(root.join(version).join("backoff.toml"), text).unwrap();
        symlink(version, root.join("..data_tmp")).unwrap();
        fs::rename(root.join("..data_tmp"), root.join("..data")).unwrap();
    };
    publish("..1", max(1));
    fs::remove_file(disk.path()).unwrap();
    symlink("..data/backoff.toml", disk.path()).unwrap();

    let (_watcher, reports) = disk.watch();
    publish("..2", max(2));
    fs::remove_dir_all(root.join("..1")).unwrap();
    reports.installs(2);
}

#[test]
fn a_deleted_file_is_reported_once_and_so_is_its_return() {
    let disk = Disk::with(&max(1));
    let (_watcher, reports) = disk.watch();
    fs::remove_file(disk.path()).unwrap();
    reports.refuses("cannot read the file");
    reports.stays_quiet();
    assert_eq!(installed_max(), 1);
    disk.save(&max(1));
    reports.installs(1);
}

#[test]
fn a_bad_file_is_reported_once_and_a_good_one_then_installs() {
    let disk = Disk::with(&max(1));
    let (watcher, reports) = disk.watch();
    disk.save("policies.db.mx = 2");
    reports.refuses("unknown key `mx`");
    watcher.clear_environment().unwrap();
    reports.installs(1);
    reports.stays_quiet();
    disk.save(&max(3));
    reports.installs(3);
}

#[test]
fn a_reload_keeps_the_environment_and_refuses_a_file_without_it() {
    let disk = Disk::with(&max(1));
    let (watcher, reports) = watch(disk.loader().environment("incident"));
    disk.save(&max(2));
    reports.installs(0);
    disk.save("policies.db.max = 3");
    reports.refuses("the environment `incident` is not declared");

    watcher.clear_environment().unwrap();
    reports.installs(3);
    assert_eq!(watcher.environment(), None);
}

#[test]
fn a_switch_never_installs_refused_contents_that_are_no_longer_on_disk() {
    let disk = Disk::with(&max(1));
    let (watcher, reports) = watch(disk.loader().environment("incident"));
    disk.save("policies.db.max = 99");
    reports.refuses("the environment `incident` is not declared");
    disk.save("");
    reports.refuses("the file is empty");
    watcher.clear_environment().unwrap();
    reports.installs(1);
}

#[test]
fn a_reload_on_demand_is_immediate_and_is_not_repeated() {
    let disk = Disk::with(&max(1));
    let (watcher, reports) = disk.watch();
    disk.save(&max(2));
    watcher.reload().unwrap();
    assert_eq!(installed_max(), 2);
    // The thread may have got there first.
    assert!(reports.0.try_iter().all(|report| report == Ok(2)));
    reports.stays_quiet();
}

#[test]
fn the_incident_switch_works_whatever_is_on_disk() {
    for broken in [Some("[policies"), Some(""), Some("policies.db.max = 2"), None] {
        let disk = Disk::with(&max(1));
        let (watcher, _) = disk.watch();
        match broken {
            Some(text) => disk.save(text),
            None => fs::remove_file(disk.path()).unwrap(),
        }
        assert_eq!(watcher.set_environment("INCIDENT").unwrap().environment(), Some("incident"));
        assert_eq!(installed_max(), 0);
    }
}

#[test]
fn the_switch_sees_an_environment_saved_a_moment_ago() {
    let disk = Disk::with(&max(1));
    let (watcher, _) = disk.watch();
    disk.save(&(max(1) + "env.new.all.max = 7"));
    watcher.set_environment("new").unwrap();
    assert_eq!(installed_max(), 7);
}

#[test]
fn the_switch_sees_a_change_to_its_environment_saved_a_moment_ago() {
    let disk = Disk::with(&max(1));
    let (watcher, _) = disk.watch();
    disk.save("policies.db.max = 1\nenv.incident.all.max = 7");
    assert_eq!(watcher.set_environment("incident").unwrap().environment(), Some("incident"));
    // On a busy machine the switch may leave the new contents to the thread.
    let is_seen = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        installed_max() == 7
    });
    assert!(is_seen);
}

#[test]
fn one_line_begins_an_incident_and_removing_it_ends_it() {
    let calm = max(1) + "[env.production]\n";
    let disk = Disk::with(&calm);
    let (watcher, reports) = watch(disk.loader().environment("production"));
    disk.save(&format!("{calm}switch_to = 'incident'"));
    reports.installs(0);
    assert_eq!(watcher.environment().as_deref(), Some("incident"));
    assert_eq!(watcher.installed().switched_from(), Some("production"));

    disk.save(&format!("{calm}switch_to = 'incidnet'"));
    reports.refuses("there is no environment `incidnet` to switch to");
    assert_eq!(installed_max(), 0);

    disk.save(&calm);
    reports.installs(1);
    assert_eq!(watcher.environment().as_deref(), Some("production"));
    assert_eq!(watcher.installed().switched_from(), None);
}

#[test]
fn a_failed_switch_changes_nothing_and_tells_of_a_broken_file() {
    let disk = Disk::with(&max(1));
    let watcher = disk.loader().environment("incident").watch().unwrap();
    disk.save(&(max(1) + "env.new.all.mx = 7"));

    let error = watcher.set_environment("new").unwrap_err();
    assert_eq!(
        error.problems().map(|problem| problem.message()).collect::<Vec<_>>(),
        [
            "unknown key `mx`; did you mean `max`?",
            "the environment `new` is not declared; expected `incident`",
        ],
    );
    assert_eq!((watcher.environment().as_deref(), installed_max()), (Some("incident"), 0));
}

#[test]
fn a_panicking_callback_stops_neither_the_next_one_nor_the_watching() {
    let disk = Disk::with(&max(1));
    let (_watcher, reports) = watch(disk.loader().on_reload(|_| panic!("on purpose")));
    for retries in [2, 3] {
        disk.save(&max(retries));
        reports.installs(retries);
    }
}

#[test]
fn a_callback_may_use_the_watcher() {
    let disk = Disk::with(&max(1));
    let slot = Arc::new(OnceLock::<Weak<Watcher>>::new());
    let own = Arc::clone(&slot);
    let (watcher, reports) = watch(disk.loader().on_reload(move |outcome| {
        if outcome.is_err() {
            own.wait().upgrade().unwrap().set_environment("incident").unwrap();
        }
    }));
    let watcher = Arc::new(watcher);
    slot.set(Arc::downgrade(&watcher)).unwrap();
    disk.save("");
    reports.installs(0);
}

#[test]
fn dropping_the_watcher_ends_its_thread_and_keeps_the_policies() {
    let disk = Disk::with(&max(1));
    let (watcher, reports) = disk.watch();
    drop(watcher);
    disk.save(&max(2));
    // The thread is the last owner of the callback, and so of the sender.
    assert_eq!(reports.0.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
    assert_eq!(installed_max(), 1);
}

#[test]
fn an_earlier_watcher_cannot_undo_a_later_ones_policies() {
    let disk = Disk::with(&max(1));
    let (earlier, reports) = disk.watch();
    let later = crate::loader(&max(5)).environment("incident").watch().unwrap();

    let taken_over = "a process has one set of policies, and a later watcher, of <text>, has taken";
    disk.save(&max(2));
    reports.refuses(taken_over);
    earlier.clear_environment().unwrap_err();
    reports.refuses(taken_over);
    assert_eq!(installed_max(), 0);

    drop(later);
    crate::loader("").watch().unwrap_err();
    disk.save(&max(3));
    reports.installs(3);
}

#[test]
fn watching_does_not_start_on_a_bad_file() {
    let disk = Disk::with("# to do");
    assert!(disk.loader().watch().unwrap_err().to_string().contains("the file is empty"));
}

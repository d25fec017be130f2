//! What is said of a store, a queue or a key that is not there, and of the nearest that is.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use backoff_core::__private::cli::{did_you_mean, nearest, quoted};
use backoff_queue::{Error, Filter, JobState, Stats, Store};

use super::Queue;
use crate::exit::Stop;

/// The most keys that the library lists at once.
const MOST_KEYS: usize = 1000;

pub(super) fn store(url: &str) -> Stop {
    let advice = match url.trim().split_once("://") {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("sqlite") => nearest_file(path)
            .map_or("check the path".into(), |near| format!("did you mean {scheme}://{near}?")),
        _ => "that database has no schema `backoff`".into(),
    };
    Stop::Failure(format!("the store {url} does not exist; {advice}")).note("`push` makes one")
}

/// The path of the file beside `path` whose name is nearest to its own.
fn nearest_file(path: &str) -> Option<String> {
    let (path, name) = (Path::new(path), Path::new(path).file_name()?.to_str()?);
    let files = fs::read_dir(std::path::absolute(path).ok()?.parent()?).ok()?.flatten();
    let names: Vec<_> = files
        .filter(|file| file.path().metadata().is_ok_and(|it| it.is_file() && it.len() > 0))
        .filter_map(|file| file.file_name().into_string().ok())
        .filter(|name| !["-wal", "-shm", "-journal"].iter().any(|end| name.ends_with(end)))
        .collect();
    // `jobs` and `jobs.sqlite` are far from `jobs.db` by their letters.
    let has_same_stem = |other: &&str| Path::new(other).file_stem() == path.file_stem();
    let names = names.iter().map(String::as_str);
    let near = nearest(name, names.clone()).or_else(|| names.filter(has_same_stem).min())?;
    Some(path.with_file_name(near).display().to_string())
}

pub(super) async fn queue(store: &Store, url: &str, name: &str) -> Stop {
    // A user of Redis may be allowed its queue, and no scan for others.
    let advice = match store.queues().await {
        Ok(names) if names.is_empty() => "it has no queues".into(),
        Ok(names) => did_you_mean(name, &Vec::from_iter(names.iter().map(String::as_str))),
        Err(_) => "check the URL and the name".into(),
    };
    Stop::Failure(format!("the queue {} does not exist in {url}; {advice}", quoted(name)))
}

/// The key for which `key`, which has no live jobs, is most likely a slip. One with dead letters is no slip.
pub(super) async fn intended_key(
    queue: &Queue,
    stats: &Stats,
    key: &str,
) -> Result<Option<String>, Error> {
    // Any one character is one edit from any other.
    if key.chars().count() == 1 {
        return Ok(None);
    }
    let mut live = queue.keys(MOST_KEYS).await?;
    if live.len() >= MOST_KEYS {
        // A slip leaves one half of a key as it was.
        let middle = key.char_indices().nth(key.chars().count() / 2).map_or(0, |(at, _)| at);
        for half in <[_; 2]>::from(key.split_at(middle)) {
            live.extend(queue.find_keys(half, MOST_KEYS).await?);
        }
    }
    let mut near = nearest(key, live.iter().filter_map(|it| it.key())).map(String::from);

    let mut letters = queue.jobs(Filter::new()).state(JobState::Dead);
    while letters.searched() < stats.dead()
        && let Some(batch) = letters.next_batch(usize::MAX).await?
    {
        let keys = BTreeSet::from_iter(batch.iter().filter_map(|it| it.key()));
        if keys.contains(key) {
            return Ok(None);
        }
        near = nearest(key, keys.into_iter().chain(near.as_deref())).map(String::from);
    }
    Ok(near)
}

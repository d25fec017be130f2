//! The embedded store. One file holds any number of queues, for the processes of one machine.

mod counts;
mod database;
mod failure;
mod reading;
mod schema;
mod tables;
mod watcher;
mod writes;

use std::sync::Weak;

pub(super) use database::File;
use database::{Database, Step};
use failure::Failed;
use tables::QueueTables;
use watcher::Watcher;

use super::engine::Engine;
use super::{
    Arrival, Backend, CallNumber, Detail, Fate, IfMissing, Place, Read, Renewal, Row, Search,
    Switch, Target, Turn, Wake, Worked,
};
use crate::{Change, Error, KeyStats, Stats};

pub(super) struct Sqlite {
    /// It is dropped first, so that the last connection to close is the one that has written.
    watcher: Option<Watcher>,
    database: Database,
}

impl Sqlite {
    pub(super) fn new(file: &File, if_missing: IfMissing) -> Self {
        Self { watcher: None, database: Database::new(file, if_missing) }
    }

    /// Makes a change that may give this process's workers something to do.
    fn write<R>(
        &mut self,
        queue: &str,
        f: impl FnOnce(&Step<'_>) -> Result<R, Failed>,
    ) -> Result<R, Error> {
        self.database.write(f).inspect(|_| watcher::wake_workers(&self.database.file.path, queue))
    }
}

fn engine<'a, 'b>(step: &'b Step<'b>, queue: &'b str) -> Engine<'a, QueueTables<'b>> {
    Engine::new(QueueTables { step, queue, may_write: true }, step.now)
}

fn add_queue(step: &Step<'_>, queue: &str) -> Result<usize, Failed> {
    Ok(step
        .sql("INSERT INTO queues (name) VALUES (?1) ON CONFLICT DO NOTHING")?
        .execute([queue])?)
}

// A transaction is known to have committed or not, so no call needs its number.
impl Backend for Sqlite {
    fn reach(&mut self) -> Result<(), Error> {
        self.check("").or_else(Error::unless_older_format)
    }

    fn exists(&mut self) -> Result<bool, Error> {
        Ok(!self.database.is_missing())
    }

    fn create(&mut self, queue: &str) -> Result<(), Error> {
        self.database.write(|step| add_queue(step, queue).map(drop))
    }

    fn check(&mut self, _: &str) -> Result<(), Error> {
        self.database.read(|_| Ok(()))
    }

    fn push(&mut self, queue: &str, _: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error> {
        self.write(queue, |step| {
            add_queue(step, queue).and_then(|_| engine(step, queue).push(rows))
        })
    }

    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error> {
        // An idle worker keeps no writer waiting. Whatever stops this try, the next will meet or mend.
        let only_read = |step: &Step<'_>| {
            Engine::new(QueueTables { step, queue, may_write: false }, step.now)
                .work(turn)
                .map(Some)
        };
        if turn.settlements.is_empty()
            && let Ok(Some(idle)) = self.database.read(only_read)
        {
            return Ok(idle);
        }
        self.database
            .write(|step| turn.after_waiting(step.waited, |turn| engine(step, queue).work(turn)))
    }

    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error> {
        self.database.write(|step| engine(step, queue).renew(renewal))
    }

    fn listen(&mut self, queue: &str, wake: Weak<Wake>) {
        self.watcher = Some(Watcher::start(&self.database.file, queue, wake));
    }

    fn queues(&mut self) -> Result<Vec<String>, Error> {
        self.database.read(counts::queues)
    }

    fn stats(&mut self, queue: &str) -> Result<Stats, Error> {
        Ok(self.database.read(|step| counts::stats(step, queue).map(Some))?.unwrap_or(Stats::NONE))
    }

    fn notable_keys(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error> {
        self.database.read(|step| counts::notable_keys(step, queue, limit))
    }

    fn lines(&mut self, queue: &str, after: &str) -> Result<Vec<(String, u64)>, Error> {
        self.database.read(|step| counts::lines(step, queue, after))
    }

    fn key_stats(&mut self, queue: &str, keys: &[String]) -> Result<Vec<KeyStats>, Error> {
        let all = |step: &Step<'_>| {
            keys.iter()
                .map(|key| counts::key_stats(step, queue, key))
                .collect::<Result<_, _>>()
                .map(Some)
        };
        Ok(self.database.read(all)?.unwrap_or_else(|| KeyStats::of_no_queue(keys)))
    }

    fn change(
        &mut self,
        queue: &str,
        _: CallNumber,
        change: Change,
        targets: &[Target],
    ) -> Result<Vec<Fate>, Error> {
        if self.database.is_missing() {
            return Ok(vec![Fate::Gone; targets.len()]);
        }
        self.write(queue, |step| engine(step, queue).change(change, targets))
    }

    fn switch(
        &mut self,
        queue: &str,
        _: CallNumber,
        switch: Switch,
        key: Option<&str>,
    ) -> Result<(), Error> {
        if self.database.is_missing() && switch == Switch::Resume {
            return Ok(());
        }
        self.write(queue, |step| {
            if switch == Switch::Pause {
                add_queue(step, queue)?;
            }
            engine(step, queue).switch(switch, key)
        })
    }

    fn upgrade(&mut self, _: Option<&str>) -> Result<bool, Error> {
        self.database.upgrade()
    }

    fn places(&mut self, queue: &str, search: &Search) -> Result<Vec<Place>, Error> {
        self.database.read(|step| reading::places(step, queue, search))
    }

    fn jobs(&mut self, queue: &str, ids: &[String], detail: Detail) -> Result<Read, Error> {
        let read = self.database.read(|step| reading::jobs(step, queue, ids, detail).map(Some))?;
        Ok(read.unwrap_or_else(|| Read { jobs: vec![None; ids.len()], now: 0 }))
    }
}

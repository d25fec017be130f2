//! Runs one of the manual's programs, as in `manual-program docs/queue.md#1`, or else lists them.

use std::process::ExitCode;

type Main = fn() -> ExitCode;

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

fn main() -> ExitCode {
    let Some(wanted) = std::env::args().nth(1) else {
        PROGRAMS.iter().for_each(|(name, _)| println!("{name}"));
        return ExitCode::SUCCESS;
    };
    PROGRAMS.iter().find(|(name, _)| *name == wanted).expect("no such program").1()
}

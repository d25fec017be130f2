//! Everything that is printed. Results go to standard output, and messages to standard error.

pub(crate) mod chart;
pub(crate) mod escape;
pub(crate) mod list;
pub(crate) mod log;
pub(crate) mod progress;
pub(crate) mod secrets;
pub(crate) mod stderr;
pub(crate) mod stream;
pub(crate) mod table;
pub(crate) mod time;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::exit::{Outcome, Stop};

#[derive(Clone, Copy)]
pub(crate) enum Level {
    Error,
    Warning,
    Note,
}

/// Prints text for people. It may be styled, so the caller has escaped whatever came from outside.
pub(crate) fn print(text: &str) -> Outcome {
    write(anstream::stdout(), text)
}

/// Prints text for programs, byte for byte.
pub(crate) fn print_exactly(text: &str) -> Outcome {
    write(io::stdout(), text)
}

/// Prints one id a line. A program gets them exactly, so that it can give them back.
pub(crate) fn print_ids<'a>(ids: impl Iterator<Item = &'a str>) -> Outcome {
    let for_people = io::stdout().is_terminal();
    let line = |id| if for_people { escape::line(id) } else { id.into() } + "\n";
    print_exactly(&ids.map(line).collect::<String>())
}

/// Prints a value as one line of JSON.
pub(crate) fn print_json(value: &impl Serialize) -> Outcome {
    print_exactly(&(json(value)? + "\n"))
}

/// JSON on one line, safe to show at a terminal.
pub(crate) fn json(value: &impl Serialize) -> Outcome<String> {
    match serde_json::to_string(value) {
        Ok(text) => Ok(escape::json(&text)),
        Err(error) => Err(Stop::Failure(format!("cannot write JSON: {error}"))),
    }
}

/// Prints a message, escaped and without passwords. Lines after its first are indented.
pub(crate) fn tell(level: Level, message: &str) {
    let (style, label) = match level {
        Level::Error => (AnsiColor::Red.on_default().bold(), "error: "),
        Level::Warning => (AnsiColor::Yellow.on_default().bold(), "warning: "),
        Level::Note => (Style::new(), ""),
    };
    let lines: Vec<_> = secrets::hide(message).lines().map(escape::line).collect();
    let text = format!("{style}{label}{style:#}{}\n", lines.join("\n  "));
    tell_styled(&text);
}

/// Prints why a command has stopped, if it has, and gives its exit status.
pub(crate) fn report(outcome: Outcome) -> ExitCode {
    let (message, code) = match outcome {
        Ok(()) | Err(Stop::ClosedPipe) => return ExitCode::SUCCESS,
        Err(Stop::Status(status)) => return ExitCode::from(status),
        Err(Stop::Failure(message)) => (message, 1),
        Err(Stop::Usage(message)) => (message, 2),
    };
    tell(Level::Error, &message);
    ExitCode::from(code)
}

/// Prints a message that is laid out already, so the caller has escaped whatever came from outside.
pub(crate) fn tell_styled(text: &str) {
    if stderr::is_detached() {
        return stderr::send(match anstream::AutoStream::choice(&io::stderr()) {
            anstream::ColorChoice::Never => anstream::adapter::strip_str(text).to_string().into(),
            _ => text.into(),
        });
    }
    // With standard error gone there is nowhere to complain.
    let _ = write(anstream::stderr(), text);
}

/// "1 job", "2 jobs".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "1 retry", "2 retries".
pub(crate) fn retries(number: u64) -> String {
    format!("{number} {}", if number == 1 { "retry" } else { "retries" })
}

fn write(mut stream: impl Write, text: &str) -> Outcome {
    let written =
        progress::aside(|| stream.write_all(text.as_bytes()).and_then(|()| stream.flush()));
    written.map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Stop::ClosedPipe,
        _ => Stop::Failure(format!("cannot write the output: {error}")),
    })
}

//! Numbered lines of UTF-8, in bounded memory.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use crate::exit::{Outcome, Stop};

const BUFFER_BYTES: usize = 256 << 10;
const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) struct Lines<R> {
    reader: BufReader<R>,
    longest: usize,
    line: Vec<u8>,
    number: u64,
}

impl<R: Read> Lines<R> {
    /// `longest` is in bytes, and counts neither a byte-order mark nor the line's ending.
    pub(super) fn new(input: R, longest: usize) -> Self {
        let reader = BufReader::with_capacity(BUFFER_BYTES, input);
        Self { reader, longest, line: Vec::new(), number: 0 }
    }

    /// The next line, blank or not, and its number.
    pub(super) fn next(&mut self) -> Outcome<Option<(u64, &str)>> {
        self.line.clear();
        self.number += 1;
        let (number, longest) = (self.number, self.longest);
        let room = longest + BYTE_ORDER_MARK.len_utf8() + "\r\n".len();
        let read = self.reader.by_ref().take(room as u64).read_until(b'\n', &mut self.line);
        if read.map_err(|error| bad_line(number, format!("cannot be read: {error}")))? == 0 {
            return Ok(None);
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=255, ..] | [1..=255, 0, ..] =
            self.line[..]
        {
            let fix = "convert it, as with `iconv -f UTF-16 -t UTF-8`";
            return Err(bad_line(number, format!("looks like UTF-16, not UTF-8; {fix}")));
        }

        // Files that were joined have a mark at the start of each.
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > longest {
            return Err(bad_line(number, format!("is longer than the limit of {longest} bytes")));
        }
        let text = str::from_utf8(line).map_err(|error| {
            let byte = error.valid_up_to() + 1;
            bad_line(number, format!("is not UTF-8 at byte {byte}; save the input as UTF-8"))
        })?;
        Ok(Some((number, text)))
    }

    /// Whether the next line has wholly arrived, so that reading it cannot block.
    pub(super) fn is_ready(&self) -> bool {
        self.reader.buffer().contains(&b'\n')
    }
}

pub(super) fn bad_line(number: u64, fault: impl Display) -> Stop {
    Stop::Failure(format!("line {number} {fault}"))
}

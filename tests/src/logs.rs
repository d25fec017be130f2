//! Everything that the process has logged.

use std::io::{self, Write};
use std::sync::{Mutex, Once};

/// The events since the first call, one a line. A test calls it once before it acts.
pub fn logs() -> String {
    static CAPTURE: Once = Once::new();
    CAPTURE.call_once(|| {
        let lines = tracing_subscriber::fmt().with_ansi(false).with_writer(|| Sink);
        // `init` may also take over the `log` crate, which a test wants for itself.
        let subscriber = lines.with_max_level(tracing::Level::TRACE).finish();
        tracing::subscriber::set_global_default(subscriber).unwrap();
    });
    String::from_utf8_lossy(&LOGGED.lock().unwrap()).into_owned()
}

static LOGGED: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Sink;

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOGGED.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

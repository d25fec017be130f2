use std::io::Read;

use backoff_macros::retry;

#[retry]
fn blocking<'b>(file: &mut std::fs::File, buffer: &'b mut [u8]) -> std::io::Result<&'b [u8]> {
    let length = file.read(buffer)?;
    Ok(&buffer[..length])
}

#[retry]
async fn later(line: &mut String) -> Result<&str, ()> {
    line.push('x');
    Ok(line)
}

fn main() {}

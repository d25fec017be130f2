//! Keeps text from outside from moving the cursor, or reordering what is around it.

/// Text on one line, with each hazard spelled as an escape.
pub(crate) fn line(text: &str) -> String {
    replace_hazards(text, |hazard| hazard.escape_default().to_string())
}

/// The same JSON value, on one line and with each hazard spelled as an escape.
pub(crate) fn json(text: &str) -> String {
    replace_hazards(text, |hazard| match hazard {
        // Valid JSON has these three only between tokens, and the others only in strings.
        '\t' | '\n' | '\r' => " ".into(),
        _ => format!("\\u{:04x}", u32::from(hazard)),
    })
}

fn replace_hazards(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match is_hazard(character) {
            true => safe.push_str(&spell(character)),
            false => safe.push(character),
        }
    }
    safe
}

/// C0 and C1 controls, line and paragraph separators, and the controls of bidirectional text.
fn is_hazard(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

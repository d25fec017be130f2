//! Helps with users' words in messages.

use crate::name::canonical_name;

/// Longer words are cut in messages, and get no suggestion.
const LONGEST_WORD: usize = 100;

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = canonical_name(word);
    let tolerance = word.len().div_ceil(3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&word, &canonical_name(candidate)), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// The end of a message about an unknown word: the nearest candidate, or else a list of them.
pub fn did_you_mean(word: &str, candidates: &[&str]) -> String {
    const LISTED: usize = 40;
    if let Some(nearest) = nearest(word, candidates.iter().copied()) {
        return format!("did you mean {}?", quoted(nearest));
    }
    let mut listed: Vec<_> = candidates.iter().take(LISTED).map(|word| quoted(word)).collect();
    if candidates.len() > LISTED {
        listed.push(format!("{} more", candidates.len() - LISTED));
    }
    match listed.as_slice() {
        [] => "there are none".into(),
        [only] => format!("expected {only}"),
        [others @ .., last] => format!("expected {} or {last}", others.join(", ")),
    }
}

/// A user's word in backticks, safe to print at a terminal.
pub fn quoted(word: &str) -> String {
    format!("`{}`", printable(word))
}

pub(super) fn printable(text: &str) -> String {
    match text.char_indices().nth(LONGEST_WORD) {
        Some((end, _)) => format!("{}…", text[..end].escape_debug()),
        None => text.escape_debug().to_string(),
    }
}

//! Refuses a name in the file that is close to a known one, where the slip would change nothing.
//!
//! An environment may add a policy, a file may declare any environment, and `except` may list a name
//! that only a program knows. So each of these is valid when misspelt, and only its likeness to
//! another name gives it away. `overrides` does the same for variables.

use std::collections::HashSet;

use backoff_core::__private::config::{canonical_name, nearest, quoted};

use super::file::File;
use super::findings::Findings;
use super::names::{Likeness, Suggester};
use super::{Document, Layer, WarningName};
use crate::Error;

pub(super) const ALLOW: &str = r#"`allow = ["doubtful_name"]`"#;

/// `in_use` are the names that attributes use, which are therefore meant.
pub(super) fn refuse(document: &Document, in_use: &[&str], findings: &mut Findings<'_>) {
    // The table that would have made a name known may have been lost.
    if findings.has_bad_syntax() {
        return;
    }
    let mut judge = Judge {
        document,
        in_use,
        canonical_in_use: in_use.iter().map(|name| canonical_name(name).into_owned()).collect(),
        suggester: Suggester::thorough(std::iter::empty()),
        findings,
    };
    judge.added_policies();
    judge.exceptions();
    judge.environments();
}

impl Document {
    /// Refuses a policy that looks meant for one of `defaulted`, which would keep its inline default.
    pub(crate) fn refuse_near_misses(
        &self,
        defaulted: &[&str],
        in_use: &[&str],
    ) -> Result<(), Error> {
        let lacking = defaulted.iter().copied().filter(|name| !self.has_policy(name));
        let (mut suggester, mut meant) = (Suggester::thorough(lacking), meant_policies(self));
        meant.extend(in_use.iter().filter_map(|name| self.policy_names.find(name)));

        let mut findings = Findings::new(&self.source, File { text: &self.text, table: &[] });
        for table in &self.tables {
            let Some(policy) = table.policy.filter(|policy| !meant.contains(policy)) else {
                continue;
            };
            let name = self.policy_names.get(policy);
            if let Likeness::Near(used) = suggester.likeness(name) {
                let (name, used) = (quoted(name), quoted(used));
                let message = format!(
                    "no attribute uses the policy {name}, and {used} would keep its inline default; did \
                     you mean {used}? If it is another policy, write {ALLOW} in it",
                );
                findings.add(&table.name_span, message);
            }
        }
        findings.finish()
    }
}

/// The policies whose names are no slips, since they say so or another extends them.
fn meant_policies(document: &Document) -> HashSet<usize> {
    let allowing = document.all_tables().filter(|table| is_allowed_by(table));
    let parents = document.all_tables().filter_map(|table| Some(table.parent.as_ref()?.target));
    allowing.filter_map(|table| table.policy).chain(parents).collect()
}

struct Judge<'d, 't> {
    document: &'d Document,
    in_use: &'d [&'d str],
    canonical_in_use: HashSet<String>,
    suggester: Suggester<'d>,
    findings: &'d mut Findings<'t>,
}

impl Judge<'_, '_> {
    fn added_policies(&mut self) {
        let (document, names) = (self.document, &self.document.policy_names);
        let meant = meant_policies(document);

        for (index, environment) in document.environments().enumerate() {
            let mut is_inherited = vec![false; names.len()];
            let ancestors = document.ancestry(Some(index)).skip(1);
            let tables = ancestors.flat_map(|ancestor| &document.environments[ancestor].tables);
            for policy in document.tables.iter().chain(tables).filter_map(|table| table.policy) {
                is_inherited[policy] = true;
            }
            let inherited =
                names.iter().zip(&is_inherited).filter(|&(_, &is_inherited)| is_inherited);
            self.suggester
                .turn_to(inherited.map(|(name, _)| name).chain(self.in_use.iter().copied()));
            let is_allowed = self.is_allowed_in(index);
            for table in &document.environments[index].tables {
                let Some(policy) = table.policy.filter(|&policy| !is_inherited[policy]) else {
                    continue;
                };
                let name = names.get(policy);
                if self.canonical_in_use.contains(&*canonical_name(name)) {
                    continue;
                }
                let all = || self.findings.file.header(&["env", environment, "all"]);
                // `db_b` may extend `db_a`. Were it a slip for `db_a`, that would be extending itself.
                let parent = table.parent.as_ref().map(|link| names.get(link.target));
                let message = if canonical_name(name) == "all" {
                    format!("there is no policy `all`; to change every policy, write {}", all())
                } else if is_allowed || meant.contains(&policy) || nearest(name, parent).is_some() {
                    continue;
                } else {
                    let Some(doubt) = doubt(self.suggester.likeness(name)) else {
                        continue;
                    };
                    format!(
                        "the environment {} adds the policy {}, and changes none; {doubt} If it is \
                         a new policy, write {ALLOW} in it, or in {}",
                        quoted(environment),
                        quoted(name),
                        all(),
                    )
                };
                self.findings.add(&table.name_span, message);
            }
        }
    }

    fn exceptions(&mut self) {
        let document = self.document;
        self.suggester.turn_to(document.policy_names.iter().chain(self.in_use.iter().copied()));
        for (index, environment) in document.environments.iter().enumerate() {
            if self.is_allowed_in(index) {
                continue;
            }
            for (name, span) in environment.except.iter().flatten() {
                let is_known = document.policy_names.find(name).is_some()
                    || self.canonical_in_use.contains(&*canonical_name(name));
                if !is_known && let Some(doubt) = doubt(self.suggester.likeness(name)) {
                    let message = format!(
                        "`except` has {}, but the file has no such policy; {doubt} If a program \
                         uses that name, write {ALLOW} beside `except`",
                        quoted(name),
                    );
                    self.findings.add(span, message);
                }
            }
        }
    }

    fn environments(&mut self) {
        let document = self.document;
        let links = document.environments.iter().flat_map(|own| [&own.parent, &own.switch]);
        let referred_to: HashSet<_> = links.flatten().map(|link| link.target).collect();
        let names: Vec<_> = document.environments().map(canonical_name).collect();
        for (index, name) in names.iter().enumerate() {
            if referred_to.contains(&index) || self.is_allowed_in(index) {
                continue;
            }
            let ancestry: Vec<_> = document.ancestry(Some(index)).collect();
            // Of two that nothing refers to, the later one is blamed.
            let rivals =
                (0..names.len()).filter(|other| *other < index || referred_to.contains(other));
            let mut rivals = rivals.filter(|other| !ancestry.contains(other));
            let Some(rival) = rivals
                .find(|&other| is_one_slip(name, &names[other]) && !self.is_allowed_in(other))
            else {
                continue;
            };
            let name = document.environment_name(index);
            let message = format!(
                "the environments {} and {} are one letter apart, and what is written under one \
                 does not reach the other; if you mean both, write {ALLOW} in {}",
                quoted(name),
                quoted(document.environment_name(rival)),
                self.findings.file.header(&["env", name, "all"]),
            );
            self.findings.add(&document.environments[index].name_span, message);
        }
    }

    fn is_allowed_in(&self, environment: usize) -> bool {
        self.document.allowed_in(environment).contains(WarningName::DoubtfulName)
    }
}

fn is_allowed_by(table: &Layer) -> bool {
    table.allowed.contains(WarningName::DoubtfulName)
}

/// Why a name is doubted, for the middle of a message.
pub(super) fn doubt(likeness: Likeness<impl AsRef<str>>) -> Option<String> {
    match likeness {
        Likeness::Unlike => None,
        Likeness::Near(known) => Some(format!("did you mean {}?", quoted(known.as_ref()))),
        Likeness::Unjudged => {
            Some("there are too many names to tell whether it is misspelt.".into())
        }
    }
}

/// Whether two canonical names differ by one edit in a word of four letters or more.
///
/// Environments come in families, such as `test1` and `test2`, `prod_a` and `prod_b`, or
/// `prod_east` and `prod_west`, so this is stricter than the likeness of policies.
fn is_one_slip(one: &str, other: &str) -> bool {
    let words = |name| str::split(name, |c: char| !c.is_alphabetic()).filter(|w| !w.is_empty());
    let mut differing = words(one).zip(words(other)).filter(|(one, other)| one != other);
    differing.any(|(one, other)| one.chars().count().max(other.chars().count()) >= 4)
        && one.matches(char::is_numeric).eq(other.matches(char::is_numeric))
        && one.len().abs_diff(other.len()) <= char::MAX.len_utf8()
        && strsim::osa_distance(one, other) == 1
}

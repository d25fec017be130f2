//! Policy files, their environments and their variables.
//!
//! An input is a file, in which a line `BACKOFF_POLICY_NAME=TEXT` stands for a variable. Few
//! mutated files are valid, so the bytes after a `0xff` instead choose the layers of a well-formed
//! one, whose policies are compared with a plain model of the documented order.

#![no_main]

use std::collections::BTreeMap;

use backoff_config::{Error, Loader, Policy};
use backoff_fuzz::{check_round_trip, split};

type Loaded = BTreeMap<String, Policy>;
type Variables<'a> = [(&'a str, &'a str)];

/// Where an application's own file keeps its policies.
const TABLE: &str = "app.retry";

libfuzzer_sys::fuzz_target!(|input: &[u8]| match split(input) {
    (text, []) => check_file(&String::from_utf8_lossy(text)),
    (_, choices) => Model::new(choices).check(),
});

fn load(text: &str, variables: &Variables<'_>, environment: Option<&str>) -> Result<Loaded, Error> {
    load_table(text, None, variables, environment)
}

fn load_table(
    text: &str,
    table: Option<&str>,
    variables: &Variables<'_>,
    environment: Option<&str>,
) -> Result<Loaded, Error> {
    let loader = Loader::from_text(text).variables(variables.iter().copied()).no_environment();
    let loader = table.into_iter().fold(loader, Loader::table);
    let policies = environment.into_iter().fold(loader, Loader::environment).load();
    let policies = policies.inspect_err(|error| check_error(text, error))?;
    Ok(policies.iter().map(|(name, policy)| (name.into(), policy.clone())).collect())
}

fn check_error(text: &str, error: &Error) {
    assert!(error.problems().len() > 0 && !error.to_string().is_empty());
    for problem in error.problems() {
        assert!(!problem.to_string().contains(char::is_control), "{problem:?}");
        let Some(span) = problem.span() else { continue };
        assert!(text.get(span.clone()).is_some(), "{problem:?}");
        assert_eq!(problem.line(), Some(text[..span.start].matches('\n').count() + 1));
    }
}

fn check_file(input: &str) {
    let (variables, lines): (Vec<_>, Vec<_>) =
        input.split('\n').partition(|line| line.starts_with("BACKOFF_POLICY_"));
    let variables: Vec<_> = variables.iter().filter_map(|line| line.split_once('=')).collect();
    let text = lines.join("\n");

    let plain = load(&text, &variables, None).ok();
    if !text.contains(['\r', '\u{feff}']) {
        for variant in [text.replace('\n', "\r\n"), format!("\u{feff}{text}")] {
            assert_eq!(load(&variant, &variables, None).ok(), plain, "{variant:?}");
        }
    }
    if let Ok(loaded) = load_table(&text, Some(TABLE), &variables, None) {
        loaded.values().for_each(check_round_trip);
    }
    let table: toml::Table = text.parse().unwrap_or_default();
    if plain.is_some() && !table.is_empty() {
        let nested = format!("port = 80\n{TABLE} = {}", toml::Value::Table(table.clone()));
        assert_eq!(load_table(&nested, Some(TABLE), &variables, None).ok(), plain, "{nested}");
    }
    for name in table.get("env").and_then(|it| it.as_table()).into_iter().flat_map(|it| it.keys()) {
        let loaded = load(&text, &variables, Some(name));
        assert_eq!(loaded.is_ok(), plain.is_some(), "{name:?}: {loaded:?}");
        let Some((loaded, plain)) = loaded.ok().zip(plain.as_ref()) else { break };
        assert!(plain.keys().all(|name| loaded.contains_key(name)), "a policy was lost");
        loaded.values().for_each(check_round_trip);
    }
}

/// What each setting replaces, and the setting in the text form.
const SETTINGS: &[(&str, &str)] = &[
    ("strategy", r#"fixed(delay = "1s")"#),
    ("strategy", r#"linear(base = "2s", step = "3s")"#),
    ("strategy", r#"linear(base = "4s")"#),
    ("strategy", r#"schedule(delays = ["1s", "1m"])"#),
    ("max", "max = 1"),
    ("max", "attempts = 7"),
    ("max", r#"max = "unlimited""#),
    ("cap", r#"cap = "5s""#),
    ("cap", "cap = false"),
    ("jitter", r#"jitter(add = "20%")"#),
    ("jitter", "jitter = false"),
    ("deadline", r#"deadline = "1m""#),
    ("deadline", "deadline = false"),
    ("budget", "budget(burst = 5)"),
    ("budget", "budget(per_second = 2)"),
    ("breaker", r#"breaker(wait = "1m")"#),
    ("breaker", "breaker = false"),
    ("throttle", r#"throttle(rate = "600/10s")"#),
    ("hold", r#"hold = "1m""#),
    ("inner_retries", "inner_retries = false"),
    ("inner_retries", "inner_retries = true"),
    ("allow", r#"allow = ["no_jitter"]"#),
];
/// The model is of layering alone, so it waives what would refuse its short names and its `except`.
const ALLOW_IN_ALL: &str = r#"allow = ["doubtful_name", "looser_all"]"#;
const ALLOW_IN_VARIABLE: &str = r#"allow = ["doubtful_name"]"#;
/// The names of both the policies and the environments.
const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// A policy's table, at the top or in an environment.
    Table(Option<usize>, usize),
    Variable(usize),
    All(usize),
    Environment(usize),
}

/// Settings by what they replace.
type Layer = BTreeMap<&'static str, &'static str>;

#[derive(Debug, Default)]
struct Model {
    layers: BTreeMap<Place, Layer>,
    parents: BTreeMap<Place, usize>,
    /// Each environment's `switch_to`.
    switches: BTreeMap<usize, usize>,
    /// The `except` of each environment's `all`.
    excepts: BTreeMap<usize, Vec<&'static str>>,
}

impl Model {
    fn new(choices: &[u8]) -> Self {
        let mut model = Self::default();
        for choice in choices.chunks_exact(3).take(24) {
            let [kind, names, what] = [0, 1, 2].map(|index| usize::from(choice[index]));
            let (name, environment) = (names % 3, names / 3 % 3);
            let place = match kind % 6 {
                0 => Place::Table(None, name),
                1 | 2 => Place::Table(Some(environment), name),
                3 => Place::Variable(name),
                4 => Place::All(environment),
                _ => Place::Environment(environment),
            };
            match place {
                Place::Environment(_) if what >= 128 => {
                    model.switches.insert(environment, what % 3);
                }
                Place::All(_) if what >= 192 => {
                    let names = (0..3).filter(|bit| what >> bit & 1 == 1).map(|bit| NAMES[bit]);
                    model.layers.entry(place).or_default();
                    model.excepts.insert(environment, names.collect());
                }
                Place::Environment(_) => drop(model.parents.insert(place, what % 3)),
                Place::Table(..) if what >= 192 => {
                    model.layers.entry(place).or_default();
                    model.parents.insert(place, what % 3);
                }
                _ => {
                    model.layers.entry(place).or_default().extend([SETTINGS[what % SETTINGS.len()]])
                }
            }
        }
        for environment in 0..NAMES.len() {
            model.layers.entry(Place::All(environment)).or_default().insert("allow", ALLOW_IN_ALL);
        }
        model
    }

    fn check(&self) {
        let (mut text, mut variables) = (String::new(), Vec::new());
        let extends = |place| match self.parents.get(&place) {
            Some(&parent) => format!("extends = '{}'\n", NAMES[parent]),
            None => String::new(),
        };
        for (index, name) in NAMES.iter().enumerate() {
            text += &format!("[env.{name}]\n{}", extends(Place::Environment(index)));
            if let Some(&target) = self.switches.get(&index) {
                text += &format!("switch_to = '{}'\n", NAMES[target]);
            }
        }
        for (&place, layer) in &self.layers {
            let table = match place {
                Place::Table(None, name) => format!("policies.{}", NAMES[name]),
                Place::Table(Some(env), name) => {
                    format!("env.{}.policies.{}", NAMES[env], NAMES[name])
                }
                Place::All(env) | Place::Environment(env) => format!("env.{}.all", NAMES[env]),
                Place::Variable(name) => {
                    let mut value = text_form(layer);
                    if !value.is_empty() {
                        value += &format!(", {ALLOW_IN_VARIABLE}");
                    }
                    variables.push((format!("BACKOFF_POLICY_{}", NAMES[name]), value));
                    continue;
                }
            };
            let keys = layer.values().copied().collect::<Vec<_>>().join("\n");
            let keys = keys.replace('(', " = {").replace(')', "}");
            text += &format!("[{table}]\n{}{keys}\n", extends(place));
            if let Place::All(env) = place
                && let Some(names) = self.excepts.get(&env)
            {
                text += &format!("except = {names:?}\n");
            }
        }
        let nested = format!("port = 80\n{text}").replace("\n[", &format!("\n[{TABLE}."));

        let variables: Vec<_> = variables.iter().map(|(name, text)| (&**name, &**text)).collect();
        let environments = [None, Some(0), Some(1), Some(2)];
        let expected: Option<Vec<_>> =
            environments.map(|it| self.policies(it)).into_iter().collect();
        for environment in environments {
            let in_force = environment.map(|it| *self.switches.get(&it).unwrap_or(&it));
            let expected = expected.as_ref().map(|all| &all[in_force.map_or(0, |it| it + 1)]);
            for (text, table) in [(&text, None), (&nested, Some(TABLE))] {
                let loaded = load_table(text, table, &variables, environment.map(|it| NAMES[it]));
                assert_eq!(loaded.as_ref().ok(), expected, "{text}{variables:?}\n{loaded:?}");
            }
        }
    }

    /// `None` if this environment has a mistake.
    fn policies(&self, environment: Option<usize>) -> Option<Loaded> {
        let parent = |&it: &usize| self.parents.get(&Place::Environment(it)).copied();
        let mut chain: Vec<_> = std::iter::successors(environment, parent).take(4).collect();
        chain.reverse();
        let switches_to_itself = environment.is_some_and(|it| self.switches.get(&it) == Some(&it));
        if chain.len() > NAMES.len() || switches_to_itself {
            return None;
        }
        let all = self.flatten(chain.iter().map(|&it| Place::All(it))).unwrap_or_default();
        let except = chain.iter().rev().find_map(|it| self.excepts.get(it));
        let mut loaded = Loaded::new();
        for (index, name) in NAMES.into_iter().enumerate() {
            // An empty variable is unset.
            let variable = self.flatten([Place::Variable(index)]);
            let variable = variable.filter(|layer| !text_form(layer).is_empty());
            let own = match self.flatten(tables(&chain, index)) {
                Some(_) => self.inherit(&chain, index, 0)?,
                None if variable.is_some() => Layer::new(),
                None => continue,
            };
            let mut layer: Layer = own.into_iter().chain(variable.unwrap_or_default()).collect();
            if !except.is_some_and(|names| names.contains(&name)) {
                layer.extend(&all);
            }
            loaded.insert(name.into(), text_form(&layer).parse().ok()?);
        }
        Some(loaded)
    }

    /// A policy's tables over its parent's. `None` for a missing parent or a cycle.
    fn inherit(&self, chain: &[usize], policy: usize, depth: usize) -> Option<Layer> {
        let own = self.flatten(tables(chain, policy)).filter(|_| depth < NAMES.len())?;
        match tables(chain, policy).filter_map(|place| self.parents.get(&place)).last() {
            Some(&up) => Some(self.inherit(chain, up, depth + 1)?.into_iter().chain(own).collect()),
            None => Some(own),
        }
    }

    fn flatten(&self, places: impl IntoIterator<Item = Place>) -> Option<Layer> {
        let layers = places.into_iter().filter_map(|place| self.layers.get(&place).cloned());
        layers.reduce(|lower, upper| lower.into_iter().chain(upper).collect())
    }
}

fn tables(chain: &[usize], policy: usize) -> impl Iterator<Item = Place> {
    let environments = [None].into_iter().chain(chain.iter().copied().map(Some));
    environments.map(move |environment| Place::Table(environment, policy))
}

/// `allow` changes no policy.
fn text_form(layer: &Layer) -> String {
    let settings = layer.iter().filter(|(key, _)| **key != "allow").map(|(_, text)| *text);
    settings.collect::<Vec<_>>().join(", ")
}

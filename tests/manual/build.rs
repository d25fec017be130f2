//! Gathers the programs that a doctest cannot run, since they need a file, a server or a signal.
//! Each becomes a module of `manual-program`, named for its page and its number there.

mod pages;

use std::path::Path;
use std::{env, fs};

const WALK_THROUGH: &str = "docs/walk-through.md";
const RUSTDOC: [&str; 4] = [
    "backoff-kafka/src/lib.rs",
    "backoff-kafka/src/dead_letters.rs",
    "backoff-rabbitmq/src/lib.rs",
    "backoff-rabbitmq/src/dead_letters.rs",
];
/// The one change that a program suffers: the test's own servers stand in for those that it names.
const ADDRESSES: [(&str, &str); 6] = [
    ("postgres://localhost/shop", "POSTGRES_URL"),
    ("http://localhost/prices", "HTTP_URL"),
    ("http://localhost/paid", "HTTP_URL"),
    ("redis://localhost", "REDIS_URL"),
    ("localhost:9092", "KAFKA_BROKERS"),
    ("amqp://localhost", "RABBITMQ_URL"),
];

fn main() {
    println!("cargo::rerun-if-changed=../docs");
    let (mut modules, mut entries) = (String::new(), String::new());
    for path in pages::all().into_iter().chain(RUSTDOC.map(String::from)) {
        println!("cargo::rerun-if-changed=../{path}");
        let page = pages::read(&path);
        let programs = if path == WALK_THROUGH { stages(&page) } else { unrun(&page) };
        for (number, mut program) in (1..).zip(programs) {
            for (address, variable) in ADDRESSES {
                let ours = format!("std::env::var({variable:?}).unwrap().as_str()");
                program = program.replace(&format!("{address:?}"), &ours);
            }
            let name = format!("{path}#{number}");
            let module = name.to_lowercase().replace(['/', '-', '.', '#'], "_");
            let run = "pub(crate) fn run() -> std::process::ExitCode { std::process::Termination::report(main()) }";
            modules += &format!("mod {module} {{\n{program}\n{run}\n}}\n");
            entries += &format!("({name:?}, {module}::run),\n");
        }
    }
    let table = format!("const PROGRAMS: &[(&str, Main)] = &[\n{entries}];\n");
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("programs.rs"), modules + &table)
        .unwrap();
}

fn unrun(page: &str) -> Vec<String> {
    let unrun = pages::blocks(page).filter(|(language, _)| language.ends_with("no_run"));
    unrun.map(|(_, code)| code.to_owned()).collect()
}

/// The reader's program at the end of each section that changes it.
fn stages(page: &str) -> Vec<String> {
    let (mut program, mut stages) = (String::new(), Vec::new());
    for section in page.split("\n## ") {
        for (language, code) in pages::blocks(section) {
            if language.starts_with("rust") {
                program += code;
            } else if language == "diff" {
                let without = |sign| -> String {
                    let kept = code.split_inclusive('\n').filter(|line| !line.starts_with(sign));
                    kept.map(|line| &line[1..]).collect()
                };
                assert!(program.contains(&without('+')), "this does not apply:\n{code}");
                program = program.replace(&without('+'), &without('-'));
            }
        }
        if !program.is_empty() && stages.last() != Some(&program) {
            stages.push(program.clone());
        }
    }
    stages
}

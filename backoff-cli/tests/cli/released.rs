//! Each command's JSON may gain fields, and never loses or changes one that the release printed.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released");

/// The results that the release got wrong: it counted a job as running after its lease had ended.
const CORRECTED: [&str; 2] =
    ["queue-stats.json[0].running was 1, and is 0", "queue-stats.json[0].waiting was 4, and is 5"];

/// Where `now` has lost or changed something that `released` has.
fn breaks(path: &str, released: &Value, now: Option<&Value>) -> Vec<String> {
    match (released, now) {
        (Value::Object(released), Some(Value::Object(now))) => released
            .iter()
            .flat_map(|(key, value)| breaks(&format!("{path}.{key}"), value, now.get(key)))
            .collect(),
        (Value::Array(released), Some(Value::Array(now))) if released.len() == now.len() => (0..)
            .zip(released)
            .flat_map(|(index, value)| breaks(&format!("{path}[{index}]"), value, now.get(index)))
            .collect(),
        (_, Some(now)) if released == now => Vec::new(),
        (_, Some(now)) => vec![format!("{path} was {released}, and is {now}")],
        (_, None) => vec![format!("{path} is gone")],
    }
}

/// The values in a file, as a list, since `push` prints one for each job.
fn read(path: &Path) -> Value {
    let text = fs::read_to_string(path).unwrap();
    serde_json::Deserializer::from_str(&text).into_iter::<Value>().map(Result::unwrap).collect()
}

#[test]
fn each_command_prints_all_that_it_did_in_the_release() {
    let printed = tempfile::tempdir().unwrap();
    let mut commands = Command::new(format!("{RELEASED}/commands"));
    let ran = commands.arg(env!("CARGO_BIN_EXE_backoff")).arg(printed.path()).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));

    let (mut compared, mut broken) = (0, Vec::new());
    for entry in fs::read_dir(format!("{RELEASED}/7dd9974")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.ends_with(".json") {
            let now = read(&printed.path().join(&name));
            broken.extend(breaks(&name, &read(&entry.path()), Some(&now)));
            compared += 1;
        }
    }
    broken.sort();
    assert_eq!((compared, broken), (15, CORRECTED.map(String::from).into()));
}

#[test]
fn only_a_new_field_is_no_break() {
    let released = json!([{ "id": 1, "error": null }]);
    let breaks = |now| breaks("", &released, Some(&now));
    assert_eq!(breaks(json!([{ "id": 1, "error": null, "key": 2 }])), [""; 0]);
    assert_eq!(breaks(json!([{ "id": 1 }])), ["[0].error is gone"]);
    assert_eq!(breaks(json!([{ "id": "1", "error": null }])), [r#"[0].id was 1, and is "1""#]);
    assert_eq!(breaks(json!([])).len(), 1);
}

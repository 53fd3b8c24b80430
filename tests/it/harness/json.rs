//! Looking into the JSON that rattach prints.

use serde_json::Value;

#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().expect("an array")
}

/// The names in each of the `deadlocks` of a result, sorted.
pub fn deadlocked(result: &Value) -> Vec<Vec<&str>> {
    let mut cycles = Vec::new();
    for deadlock in items(&result["deadlocks"]) {
        let threads = items(&deadlock["threads"]);
        let mut names: Vec<_> = threads.iter().map(|name| name.as_str().unwrap()).collect();
        names.sort_unstable();
        cycles.push(names);
    }
    cycles.sort();
    cycles
}

#[track_caller]
pub fn thread_named<'a>(result: &'a Value, name: &str) -> &'a Value {
    let threads = items(&result["threads"]);
    let Some(thread) = threads.iter().find(|thread| thread["name"] == name) else {
        panic!("no thread {name:?} in {result}");
    };
    thread
}

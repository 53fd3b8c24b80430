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

/// The findings of an analysis that are problems.
pub fn problems(analysis: &Value) -> Vec<&Value> {
    let findings = items(&analysis["findings"]).iter();
    findings
        .filter(|finding| finding["severity"] == "problem")
        .collect()
}

/// Asserts the kind and severity of the first finding, and gives its title and details as one text.
#[track_caller]
pub fn first_finding(analysis: &Value, kind: &str, severity: &str) -> String {
    let first = &analysis["findings"][0];
    let is_it = first["kind"] == kind && first["severity"] == severity;
    assert!(
        is_it,
        "no {severity} of kind {kind} first in {:#}{:#}",
        analysis["findings"], analysis["vitals"]
    );
    let lines = [&first["title"]]
        .into_iter()
        .chain(items(&first["details"]));
    lines
        .map(|line| line.as_str().unwrap())
        .collect::<Vec<_>>()
        .join("\n")
}

#[track_caller]
pub fn assert_no_problem(analysis: &Value) {
    assert!(problems(analysis).is_empty(), "{:#}", analysis["findings"]);
}

//! `inspectheap --holders`, and `analyze` on a heap dump.

use serde_json::Value;

use crate::harness::*;

const LEAKS: &str =
    "leak-static:60 leak-thread-local:6 leak-sessions:2 leak-loaders:3 leak-local:100";

fn descriptions(result: &Value) -> Vec<&str> {
    let holders = items(&result["heap"]["holders"]).iter();
    holders
        .map(|holder| holder["description"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn holder<'a>(result: &'a Value, part: &str) -> &'a Value {
    let all = descriptions(result);
    let Some(at) = all
        .iter()
        .position(|description| description.contains(part))
    else {
        panic!("no {part:?} in {all:#?}");
    };
    &result["heap"]["holders"][at]
}

#[track_caller]
fn assert_near(found: &Value, expected: u64) {
    let found = found.as_u64().unwrap();
    assert!(
        found.abs_diff(expected) < expected / 50,
        "{found} is not about {expected}"
    );
}

#[track_caller]
fn assert_finds_the_leaks(result: &Value) {
    let map = "static Leaks.RECENT: ConcurrentHashMap of 60,000 entries";
    assert_eq!(descriptions(result)[0], map);
    let parcels = holder(result, " > ThreadLocal > LinkedList of 6,000 Parcel");
    assert_eq!(
        parcels["details"][0],
        "the ThreadLocal is static Leaks.PARCELS"
    );
    holder(result, "2,000 Session");
    holder(result, ": 100,000 linked Link");
    assert_near(&holder(result, "3 Plugin")["bytes"], 3_020_000);
}

/// The JVM's own sum of the sizes of its live objects.
fn live_bytes(app: &App) -> u64 {
    let histogram = app.rattach("inspectheap --json").json();
    let classes = items(&histogram["classes"]).iter();
    classes.map(|class| class["bytes"].as_u64().unwrap()).sum()
}

on_every_jdk!(each_leak_is_named_with_its_path);
fn each_leak_is_named_with_its_path(jdk: Jdk) {
    let app = jdk.start(LEAKS);
    let result = app.rattach("inspectheap --holders --json").json();
    assert_finds_the_leaks(&result);
    let finding = &result["findings"][1];
    assert_eq!(finding["kind"], "holder");
    assert_eq!(finding["severity"], "note");
    assert_eq!(finding["threads"][0], "courier");
    assert_has(
        finding["title"].as_str().unwrap(),
        " MB  thread \"courier\" > ThreadLocal",
    );
    assert_eq!(app.sandbox.list(""), ["lib"]);
    app.assert_unharmed();
}

on_jdks!(sizes_are_those_of_the_heap: 8, 25);
fn sizes_are_those_of_the_heap(jdk: Jdk) {
    for layout in [
        "-XX:-UseCompressedOops",
        "-XX:-UseCompressedClassPointers",
        "-XX:+UseCompactObjectHeaders -XX:ObjectAlignmentInBytes=16",
        "-XX:+UseCompactObjectHeaders -XX:+UseZGC",
    ] {
        let java = jdk
            .java()
            .with("-XX:+IgnoreUnrecognizedVMOptions -Xshare:off");
        let app = java.with(layout).start("leak-static:80");
        let result = app.rattach("inspectheap --holders --json").json();
        assert_near(&result["heap"]["live_bytes"], live_bytes(&app));
    }
}

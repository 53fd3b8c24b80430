//! `printflag` and `setflag`.

use serde_json::json;

use crate::harness::*;

on_every_jdk!(flags_are_typed_and_exact);
fn flags_are_typed_and_exact(jdk: Jdk) {
    let app = jdk
        .java()
        .with(
            "-Xmx512m -XX:MaxMetaspaceSize=1g -XX:OnError=one -XX:OnError=two -XX:HeapDumpPath=123",
        )
        .start("");
    let two = app.rattach("printflag MaxHeapSize UseSerialGC").ok();
    assert_eq!(two.lines().next(), Some("-XX:MaxHeapSize=536870912"));
    assert_eq!(
        app.rattach("printflag --value MaxHeapSize DisableAttachMechanism")
            .ok(),
        "536870912\nfalse\n"
    );
    app.rattach("printflag MaxHeapSise")
        .fails(1, "did you mean MaxHeapSize?");

    let flags = &app.rattach("printflag --json").json()["flags"];
    assert_eq!(flags["MaxMetaspaceSize"]["value"], 1 << 30);
    let origin = match jdk.version {
        8 => "changed",
        _ => "command line",
    };
    assert_eq!(flags["MaxMetaspaceSize"]["origin"], origin);
    assert_eq!(
        flags["HeapDumpOnOutOfMemoryError"],
        json!({"value": false, "type": "bool", "origin": "default", "writable": true})
    );
    assert_eq!(flags["HeapDumpPath"]["value"], "123");
    assert_eq!(flags["OnError"]["value"], "one\ntwo");
    assert!(flags["MaxNewSize"]["value"].is_u64());
    assert!(flags["MaxRAMPercentage"]["value"].is_f64());

    // Asked by name, every flag is what the listing says.
    let names: Vec<_> = flags.as_object().unwrap().keys().cloned().collect();
    assert!(names.len() > 400);
    assert_eq!(
        app.rattach(&format!("printflag {}", names.join(" "))).ok(),
        app.rattach("printflag").ok()
    );

    let changed = app.rattach("printflag --changed").ok();
    let writable = app.rattach("printflag --writable").ok();
    assert!(changed.contains("MaxMetaspaceSize"));
    assert!(!changed.contains("HeapDumpOnOutOfMemoryError"));
    assert!(writable.contains("HeapDumpOnOutOfMemoryError"));
    assert!(!writable.contains("MaxMetaspaceSize"));
}

#[test]
fn the_largest_values_survive_json() {
    let app = Jdk::default().start("");
    let flags = &app.rattach("printflag MaxMetaspaceSize --json").json()["flags"];
    let value = flags["MaxMetaspaceSize"]["value"].as_u64().unwrap();
    assert!(value > 1 << 63);
    assert_eq!(
        app.rattach("printflag MaxMetaspaceSize --value").ok(),
        format!("{value}\n")
    );
}

on_every_jdk!(setflag_checks_sets_and_reads_back);
fn setflag_checks_sets_and_reads_back(jdk: Jdk) {
    let app = jdk.start("");
    assert_eq!(
        app.rattach("setflag HeapDumpOnOutOfMemoryError true").ok(),
        "-XX:+HeapDumpOnOutOfMemoryError\n"
    );
    let change = app
        .rattach("setflag HeapDumpOnOutOfMemoryError=FALSE --json")
        .json();
    assert_eq!(
        change,
        json!({"name": "HeapDumpOnOutOfMemoryError", "old": true, "new": false})
    );
    assert_eq!(
        app.rattach("setflag 'HeapDumpPath=/a b=c'").ok(),
        "-XX:HeapDumpPath=/a b=c\n"
    );
    let size_flag = if jdk.version < 17 {
        "CMSWaitDuration"
    } else {
        "SoftMaxHeapSize"
    };
    let change = app.rattach(&format!("setflag {size_flag} 32m --json"));
    assert_eq!(change.json()["new"], 32 << 20);

    let before = app.rattach("printflag MinHeapFreeRatio").ok();
    app.rattach("setflag MinHeapFreeRatio 10abc")
        .fails(2, "10abc");
    app.rattach("setflag MinHeapFreeRatio -1")
        .fails(2, "whole number");
    app.rattach("setflag MinHeapFreeRatio 101")
        .fails(1, "MinHeapFreeRatio");
    app.rattach("setflag HeapDumpOnOutOfMemoryError maybe")
        .fails(2, "true or false");
    app.rattach("setflag MaxHeapSize 1g")
        .fails(1, "cannot be changed");
    app.rattach("setflag Nope 1").fails(1, "no such flag");
    assert_eq!(app.rattach("printflag MinHeapFreeRatio").ok(), before);
    app.assert_unharmed();
}

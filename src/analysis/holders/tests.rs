//! Dumps that no JVM at hand writes: with ids of 4 bytes, with classes last, or damaged.

use std::io::Cursor;

use proptest::prelude::*;

use super::*;
use crate::formats::for_any;
use crate::formats::hprof::tags::{BasicType, record, sub_record};
use crate::formats::hprof::{END_RECORD, Redacted};

const SECRET: &[u8; 4] = b"s3cr";
const NAMES: [&str; 6] = ["app/Main", "app/Link", "app/Box", "FIRST", "next", "number"];
const MAIN: u32 = 8;
const LINK: u32 = 16;
const BOX: u32 = 24;
const FIRST_OBJECT: u32 = 4096;
/// On a 32-bit JVM a link has a header of 8 bytes, a reference and an int.
const LINK_BYTES: u32 = 16;

fn ids(numbers: &[u32]) -> Vec<u8> {
    numbers
        .iter()
        .flat_map(|number| number.to_be_bytes())
        .collect()
}

fn record(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &ids(&[0, body.len() as u32]), body].concat()
}

fn class(id: u32, statics: &[u8], fields: &[u8]) -> Vec<u8> {
    let head = ids(&[id, 0, 0, 0, 0, 0, 0, 0, 0]);
    let constant_pool = [&[0, 1, 0, 7, BasicType::Int as u8][..], SECRET].concat();
    [
        &[sub_record::CLASS_DUMP][..],
        &head,
        &constant_pool,
        statics,
        fields,
    ]
    .concat()
}

/// A static with a chain of objects, whose classes take turns.
fn chain(length: u32, classes: &[u32]) -> Vec<u8> {
    let mut dump = [&b"JAVA PROFILE 1.0.2\0"[..], &ids(&[4, 0, 0])].concat();
    for (symbol, name) in (1..).zip(
        NAMES
            .iter()
            .map(|name| name.as_bytes())
            .chain([&SECRET[..]]),
    ) {
        dump.extend(record(record::UTF8, &[&ids(&[symbol]), name].concat()));
    }
    for (serial, class) in (1..).zip([MAIN, LINK, BOX]) {
        dump.extend(record(
            record::LOAD_CLASS,
            &ids(&[serial, class, 0, serial]),
        ));
    }
    let mut heap = Vec::new();
    for (at, &class) in (0..length).zip(classes.iter().cycle()) {
        let id = FIRST_OBJECT + at * LINK_BYTES;
        let next = if at + 1 < length { id + LINK_BYTES } else { 0 };
        heap.push(sub_record::INSTANCE_DUMP);
        heap.extend(ids(&[id, 0, class, 8, next]));
        heap.extend(SECRET);
    }
    let (object, int) = ([BasicType::Object as u8], [BasicType::Int as u8]);
    let statics = [&[0, 1][..], &ids(&[4]), &object, &ids(&[FIRST_OBJECT])].concat();
    let fields = [&[0, 2][..], &ids(&[5]), &object, &ids(&[6]), &int].concat();
    heap.extend(class(MAIN, &statics, &[0, 0]));
    heap.extend(class(LINK, &[0, 0], &fields));
    heap.extend(class(BOX, &[0, 0], &fields));
    dump.extend(record(record::HEAP_DUMP_SEGMENT, &heap));
    dump.extend(END_RECORD);
    dump
}

fn holders(dump: &[u8]) -> io::Result<Holders> {
    Holders::of(&mut Cursor::new(dump), 64 << 20)
}

fn redacted(dump: &[u8]) -> Option<Vec<u8>> {
    let mut source = Cursor::new(dump);
    let redacted = Redacted::of(&mut source).ok()?;
    let size = redacted.size();
    let mut out = Vec::new();
    redacted.write_to(&mut out).ok()?;
    assert_eq!(out.len() as u64, size);
    Some(out)
}

#[test]
fn a_long_chain_is_one_holder() {
    for (classes, links) in [(&[LINK][..], "200,000"), (&[LINK, BOX], "100,000")] {
        let found = holders(&chain(200_000, classes)).unwrap().holders;
        assert_eq!(found.len(), 1, "{found:?}");
        assert_eq!(
            found[0].description,
            format!("static app.Main.FIRST: {links} linked Link")
        );
        assert_eq!(found[0].bytes, u64::from(200_000 * LINK_BYTES));
    }
}

#[test]
fn redaction_keeps_the_graph_of_instances_that_come_before_their_class() {
    let dump = redacted(&chain(1000, &[LINK])).unwrap();
    assert!(!dump.windows(SECRET.len()).any(|part| part == SECRET));
    let found = holders(&dump).unwrap().holders;
    assert_eq!(
        found[0].description,
        "static app.Main.FIRST: 1,000 linked Link"
    );
}

#[test]
fn the_limit_on_memory_holds() {
    let dump = chain(200_000, &[LINK]);
    for limit in [1 << 20, 4 << 20, 5 << 20, 6 << 20] {
        let mut outcome = None;
        let used = allocation_counter::measure(|| {
            outcome = Some(Holders::of(&mut Cursor::new(&dump), limit))
        });
        assert!(used.bytes_max < limit + (1 << 20), "{used:?}");
        assert_eq!(outcome.unwrap().is_ok(), limit > 4 << 20);
    }
}

#[test]
fn no_damage_causes_a_panic_or_a_hang() {
    let whole = chain(40, &[LINK, BOX]);
    let byte = prop_oneof![any::<u8>(), 0..0x24u8, Just(0xff)];
    for_any(
        prop::collection::vec((0..whole.len(), byte), 1..4),
        |changes| {
            let mut dump = whole.clone();
            for &(at, byte) in &changes {
                dump[at] = byte;
            }
            let _ = (holders(&dump), redacted(&dump));
            let cut = &whole[..changes[0].0];
            assert_eq!(holders(cut).unwrap_err().kind(), io::ErrorKind::InvalidData);
        },
    );
}

use proptest::prelude::*;

use super::*;
use crate::formats::for_any;
use crate::snapshot::{LockRelation, ThreadKind, ThreadState};

fn parse_in_pieces(text: &[u8], size: usize) -> Vec<Snapshot> {
    let mut dumps = Vec::new();
    let mut parser = Parser::new(|dump| dumps.push(dump));
    text.chunks(size)
        .for_each(|piece| parser.write_all(piece).unwrap());
    parser.finish().unwrap();
    dumps
}

fn dump_of(names: &[String]) -> String {
    let thread = |(id, name)| {
        format!(
            "\"{name}\" #{id} prio=5 os_prio=0 tid=0x1 nid=0x{id:x} runnable [0x2]\n   java.lang.Thread.State: RUNNABLE\n\tat a.B.c(B.java:{id})\n\n"
        )
    };
    let threads: String = names.iter().enumerate().map(thread).collect();
    format!(
        "2027-01-02 14:35:30\nFull thread dump VM (17+1 mixed mode):\n\n{threads}JNI global refs: 1, weak refs: 0\n"
    )
}

#[test]
fn every_jdks_notified_waiter_is_blocked_and_owns_nothing() {
    for (first, second) in [
        ("waiting on", "locked"),
        ("waiting on", "waiting to re-lock in wait()"),
        ("waiting to re-lock in wait()", "locked"),
    ] {
        let text = format!(
            "\"t\" #1 prio=5 tid=0x1 nid=0x1 in Object.wait() [0x2]\n java.lang.Thread.State: BLOCKED (on object monitor)\n\
             at java.lang.Object.wait(Native Method)\n - {first} <0x1f> (a a.B)\n at a.B.c(B.java:1)\n - {second} <0x1f> (a a.B)\n"
        );
        let relations: Vec<_> = parse_one(text.as_bytes()).threads[0]
            .locks
            .iter()
            .map(|lock| lock.relation)
            .collect();
        assert_eq!(relations, [LockRelation::Enters]);
    }
}

#[test]
fn java_5_has_no_state_lines_and_no_end_marker() {
    let dump = parse_one(
        b"Full thread dump Java HotSpot(TM) Server VM (1.5.0_22-b03 mixed mode):\n\n\
          \"main\" prio=1 tid=0x08 nid=0x1a waiting for monitor entry [0xbf..0xc0]\n\tat a.B.c(B.java:1)\n\n\
          \"VM Thread\" prio=1 tid=0x09 nid=0x1b runnable \n",
    );
    let summary: Vec<_> = dump
        .threads
        .iter()
        .map(|thread| (thread.kind, thread.state, thread.nid))
        .collect();
    assert_eq!(
        summary,
        [
            (ThreadKind::Platform, Some(ThreadState::Blocked), Some(26)),
            (ThreadKind::Vm, None, Some(27))
        ]
    );
    assert!(!dump.incomplete);
}

#[test]
fn a_mounted_threads_frames_come_first() {
    let dump = parse_one(
        b"\"worker\" #65 [77] daemon prio=5 os_prio=0 tid=0x1  [0x2]\n Carrying virtual thread #206\n at j.Continuation.run(C.java:1)\n\
          Mounted virtual thread #206\n at a.B.c(B.java:1)\n - locked <0x1f> (a a.B)\n at a.B.d(B.java:2)\n",
    );
    let thread = &dump.threads[0];
    assert_eq!(
        thread
            .frames
            .iter()
            .map(|frame| frame.method())
            .collect::<Vec<_>>(),
        ["a.B.c", "a.B.d", "j.Continuation.run"]
    );
    assert_eq!(
        (thread.nid, thread.carrying, thread.locks[0].frame),
        (Some(77), Some(206), Some(0))
    );
}

#[test]
fn a_name_that_jdk_8_has_cut_needs_no_closing_quote() {
    let dump = parse_one(
        format!(
            "\"{} #9 prio=5 os_prio=0 tid=0x1 nid=0x2 runnable [0x3]\n",
            "x".repeat(1998)
        )
        .as_bytes(),
    );
    assert_eq!(
        (dump.threads[0].name.len(), dump.threads[0].id),
        (1998, Some(9))
    );
}

#[test]
fn a_stray_quote_in_a_log_hides_no_dump() {
    for prefix in ["", "app | "] {
        let dump: String = dump_of(&["a".into()])
            .lines()
            .map(|line| format!("{prefix}{line}\n"))
            .collect();
        let dumps = parse_in_pieces(format!("\"unclosed\n{dump}").as_bytes(), 64);
        assert_eq!(
            (dumps.len(), &*dumps[0].threads[0].name, dumps[0].incomplete),
            (1, "a", false)
        );
        assert_eq!(dumps[0].time.as_deref(), Some("2027-01-02 14:35:30"));
    }
}

#[test]
fn a_plain_dump_with_its_writer_last_passes_only_uncut() {
    let thread = |id, name, frame| {
        format!("#{id} \"{name}\" WAITING 2027-01-02T14:35:30Z\n    at {frame}(A.java:1)\n\n")
    };
    let start = "7\n2027-01-02T14:35:30.1Z\n27+1\n\n".to_owned()
        + &thread(1, "main", "java.lang.Thread.run");
    let writer = thread(
        2,
        "Attach Listener",
        "java.base/jdk.internal.vm.ThreadDumper.dumpThreads",
    );
    let rest = thread(30, "two\n\nlines", "java.lang.VirtualThread.run");
    let text = [&*start, &rest, &writer].concat();
    for size in 1..text.len() {
        let mut moved = Vec::new();
        let mut filter = WriterLast::new(&mut moved);
        for piece in [&*start, &writer, &rest].concat().as_bytes().chunks(size) {
            filter.write_all(piece).unwrap();
        }
        filter.finish().unwrap();
        assert_eq!(moved, text.as_bytes());
    }
    for cut in 0..=text.len() {
        let passes = parse_in_pieces(&text.as_bytes()[..cut], 64)
            .iter()
            .any(|dump| !dump.incomplete);
        assert_eq!(passes, cut == text.len(), "{}", &text[..cut]);
    }
}

#[test]
fn names_survive_any_prefix_line_end_and_chunking() {
    let names = prop::collection::vec(
        "[a-z \"#=é😀]{0,12}(\n[a-z]{1,5}|(\n)?Full thread dump X:\n\n[a-z]{0,2})?",
        1..6,
    );
    let prefix = prop::sample::select(vec![
        "",
        "2027-01-02T14:35:30.NZ ",
        "Jan 02 14:35:N host java[7]: ",
        "app-1  | ",
        "> ",
    ]);
    let line_end = prop::sample::select(vec!["\n", "\r\n", "\r"]);
    let size = 1..200usize;
    for_any(
        (names, prefix, line_end, size),
        |(names, prefix, line_end, size)| {
            let lines = dump_of(&names).repeat(2);
            let text: String = lines
                .lines()
                .enumerate()
                .map(|(n, line)| format!("{}{line}{line_end}", prefix.replace('N', &n.to_string())))
                .collect();
            let dumps = parse_in_pieces(text.as_bytes(), size);
            assert_eq!(dumps.len(), 2);
            for dump in dumps {
                assert_eq!(
                    &dump
                        .threads
                        .iter()
                        .map(|thread| thread.name.clone())
                        .collect::<Vec<_>>(),
                    &names
                );
                assert!(
                    !dump.incomplete && dump.threads.iter().all(|thread| thread.frames.len() == 1)
                );
                assert_eq!(dump.time.as_deref(), Some("2027-01-02 14:35:30"));
            }
        },
    );
}

#[test]
fn all_of_each_name_is_replaced_and_nothing_else() {
    let names = prop::collection::vec("([~ \"#:\t\né]|at ~\\(\\)){0,12}", 1..4);
    for_any(names, |names| {
        let replace = |name: &str| name.replace('~', "*").replace(['B', 'R', '0'], "!");
        let replaced: Vec<_> = names.iter().map(|name| replace(name)).collect();
        assert_eq!(replace_names(&dump_of(&names), replace), dump_of(&replaced));
    });
}

#[test]
fn a_dump_cut_anywhere_is_incomplete() {
    let cut = any::<prop::sample::Index>();
    for_any(cut, |cut| {
        let text = dump_of(&["a".into(), "b".into()]);
        let dumps = parse_in_pieces(&text.as_bytes()[..cut.index(text.find("JNI").unwrap())], 64);
        assert!(dumps.iter().all(|dump| dump.incomplete));
    });
}

#[test]
fn scrambled_dumps_yield_no_more_threads_than_lines() {
    let picks = prop::collection::vec(
        (
            any::<prop::sample::Index>(),
            any::<prop::sample::Index>(),
            0..4,
        ),
        0..60,
    );
    for_any(picks, |picks| {
        let sources = [
            &include_bytes!("../../../fixtures/dumps/jdk25.txt")[..],
            include_bytes!("../../../fixtures/dumps/jdk25.json"),
            include_bytes!("../../../fixtures/dumps/jhsdb.txt"),
            include_bytes!("../../../fixtures/dumps/mxbean.txt"),
        ];
        let lines: Vec<_> = sources
            .iter()
            .flat_map(|source| source.split(|&byte| byte == b'\n'))
            .filter(|line| !line.starts_with(b"\tat"))
            .collect();
        let mut text = Vec::new();
        for (line, cut, whole) in &picks {
            let line = line.get(&lines);
            text.extend(if *whole > 0 {
                line
            } else {
                &line[..cut.index(line.len() + 1)]
            });
            text.push(b'\n');
        }
        let dumps = parse_in_pieces(&text, 50);
        dumps
            .iter()
            .for_each(|dump| drop(crate::Analysis::of(dump.clone())));
        assert!(dumps.iter().map(|dump| dump.threads.len()).sum::<usize>() <= picks.len());
    });
}

#[test]
fn a_live_dump_over_a_limit_is_kept_as_an_incomplete_one() {
    let long_frames = format!("\tat a.B.{}(B.java:1)\n", "c".repeat(1 << 20)).repeat(18);
    let dump = parse_one(
        dump_of(&["a".into(), "b".into()])
            .replace("\tat a.B.c(B.java:0)\n", &long_frames)
            .as_bytes(),
    );
    assert_eq!((dump.threads.len(), dump.incomplete), (1, true));
}

#[test]
fn spliced_forms_cause_no_panic_and_read_alike_in_any_pieces() {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/dumps/forms");
    let mut paths: Vec<_> = std::fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| !path.ends_with("jrockit.txt"));
    paths.sort();
    let mut sources: Vec<_> = paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect();
    sources.push(include_bytes!("../../../fixtures/dumps/hs_err.txt").into());
    sources.push("é&#x;&é;<é>\\é\\u00é“é”\x1b[é\u{a0}**".repeat(9).into());
    let splice = (
        prop::sample::select(sources),
        any::<prop::sample::Index>(),
        0..600usize,
    );
    for_any(
        (prop::collection::vec(splice, 0..12), 1..99usize),
        |(splices, size)| {
            let mut text = Vec::new();
            for (source, start, length) in splices {
                text.extend(source[start.index(source.len())..].iter().take(length));
            }
            let dumps = parse_in_pieces(&text, size);
            assert_eq!(
                format!("{dumps:?}"),
                format!("{:?}", parse_in_pieces(&text, 1 << 20))
            );
            dumps
                .into_iter()
                .for_each(|dump| drop(crate::Analysis::of(dump)));
        },
    );
}

//! Dumps as people attach them to tickets.

use std::io::Write;

use serde_json::{Value, json};

use crate::harness::*;

pub const DUMP: &str = include_str!("../../fixtures/dumps/jdk25.txt");
const JSON: &str = include_str!("../../fixtures/dumps/jdk25.json");
pub const MXBEAN: &str = include_str!("../../fixtures/dumps/mxbean.txt");
const JHSDB: &str = include_str!("../../fixtures/dumps/jhsdb.txt");
const CYCLES: [[&str; 2]; 2] = [["lock-a", "lock-b"], ["monitor-a", "monitor-b"]];

pub fn run(content: impl AsRef<[u8]>, options: &str) -> Run {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    rattach(&format!("analyze {} {options}", file.path().display()))
}

pub fn analyze(content: impl AsRef<[u8]>) -> Value {
    run(content, "--json").json()
}

/// Rewrites each line, given its number.
pub fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    let mut changed = String::new();
    for (number, line) in text.lines().enumerate() {
        changed += &change(number, line);
        changed.push('\n');
    }
    changed
}

#[test]
fn every_style_gives_the_same_answer() {
    for text in [DUMP, MXBEAN, JHSDB] {
        let analysis = analyze(text);
        assert_eq!(deadlocked(&analysis), CYCLES);
        assert_eq!(analysis["blockers"][0]["thread"], "http-exec-0");
        assert_eq!(analysis["blockers"][0]["blocks"], 3);
        assert_eq!(analysis["dumps"], 1);
        assert_eq!(analysis["incomplete"], false);
    }
    let old = analyze(include_str!("../../fixtures/dumps/jstack-F.txt"));
    assert_eq!(deadlocked(&old), CYCLES);
    assert_has(&old["unchecked"].to_string(), "locks: this kind of dump");
    assert_eq!(
        deadlocked(&analyze(JSON)),
        [["monitor-a", "monitor-b"], ["virtual-a", "virtual-b"]]
    );
}

#[test]
fn visualvm_names_owners_by_id() {
    let analysis = analyze(
        "\"t\" - Thread t@1\n   java.lang.Thread.State: WAITING\n        at sun.misc.Unsafe.park(Native Method)\n\
         - waiting to lock <3b78> (a java.util.concurrent.locks.ReentrantLock$NonfairSync) owned by \"t\" t@2\n\n\
         \"t\" - Thread t@2\n   java.lang.Thread.State: BLOCKED\n        at a.B.c(B.java:1)\n\
         - waiting to lock <7f0> (a java.lang.Object) owned by \"t\" t@1\n",
    );
    assert_eq!(deadlocked(&analysis), [["t", "t"]]);
}

/// The text as other tools and logs would hand it on, each with the name of its source.
pub fn as_logged(text: &str) -> [(&'static str, String); 8] {
    let jattach = format!("Connected to remote JVM\nJVM response code = 0\n{text}\n");
    let exception = "12:00:01 ERROR java.io.IOException: \"gone\n\tat a.B.c(B.java:1)\n";
    let log = format!("{exception}{text}Heap\n garbage-first heap total 1K\n{exception}");
    let kubectl = each_line(text, |n, line| {
        format!("2027-01-02T14:35:30.{}Z {line}", n * 977)
    });
    let journald = each_line(text, |n, line| {
        let second = n / 9 % 60;
        format!("Jan 02 14:35:{second:02} web-1 java[77]: {}", line.trim())
    });
    let syslog = each_line(text, |_, line| {
        format!("Jan  2 14:35:30 host app: {}", line.replace('\t', "#011"))
    });
    let compose = each_line(text, |_, line| {
        format!("app-1  | {line}\napp-2  | \tat x.Y.z(Y.java:1)")
    });
    let docker = each_line(text, |_, line| {
        json!({"log": format!("{line}\n"), "stream": "stdout"}).to_string()
    });
    [
        ("jcmd", format!("4242:\n{text}")),
        ("jattach", jattach),
        ("log", log),
        ("kubectl", kubectl),
        ("journald", journald),
        ("syslog", syslog),
        ("compose", compose),
        ("docker", docker),
    ]
}

/// The text as editors, browsers and archivers would save it.
pub fn as_saved(text: &str) -> [(&'static str, Vec<u8>); 7] {
    let web_page = text.replace('\t', "    ").replace(' ', "\u{a0}");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    [
        ("spaces", text.replace('\t', "        ").into()),
        ("no blank lines", text.replace("\n\n", "\n").into()),
        ("web page", web_page.into()),
        ("bom", format!("\u{feff}{text}").into()),
        ("utf-16le", utf16(u16::to_le_bytes)),
        ("utf-16be", utf16(u16::to_be_bytes)),
        ("gzip", gzip(text.as_bytes())),
    ]
}

#[test]
fn a_dump_reads_the_same_however_it_was_saved() {
    for text in [DUMP, MXBEAN, JHSDB, JSON] {
        let clean = analyze(text);
        let which = text.lines().nth(1).unwrap();
        for (name, variant) in as_logged(text) {
            assert_eq!(analyze(variant), clean, "{name} of {which}");
        }
        for (name, variant) in as_saved(text) {
            assert_eq!(analyze(variant), clean, "{name} of {which}");
        }
        assert_eq!(analyze(text.repeat(3))["dumps"], 3);
    }
    assert_eq!(
        analyze(serde_json::from_str::<Value>(JSON).unwrap().to_string()),
        analyze(JSON)
    );
    for depth in ["\"depth\": \"0\"", "\"depth\": 0.0"] {
        let respelled = JSON.replace("\"depth\": 0", depth);
        assert!(respelled != JSON, "{depth}");
        assert!(analyze(respelled) == analyze(JSON), "{depth}");
    }
    let mut reordered: Value = serde_json::from_str(JSON).unwrap();
    let fields = reordered["threadDump"].as_object_mut().unwrap();
    *fields = std::mem::take(fields).into_iter().rev().collect();
    assert_eq!(analyze(format!("{reordered:#}")), analyze(JSON));
}

#[test]
fn a_cut_off_dump_is_analysed_and_called_incomplete() {
    for text in [DUMP, JSON] {
        let cut = &text[..text.find("\"lock-a\"").unwrap() + 5];
        let analysis = analyze(cut);
        assert_eq!(deadlocked(&analysis), vec![vec!["monitor-a", "monitor-b"]]);
        assert_eq!(analysis["incomplete"], true);
        assert_has(&run(cut, "").ok(), "incomplete");
    }
    let only_the_report = analyze(&DUMP[DUMP.find("Found one").unwrap()..]);
    assert_eq!(deadlocked(&only_the_report), CYCLES);
}

#[test]
fn a_file_without_a_dump_says_so() {
    for content in [
        &b""[..],
        b"java.lang.Error\n\tat a.B.c(B.java:1)\n\"quoted\" text\n",
        &[0xff, 0, 0x80, b'"'].repeat(5000),
    ] {
        run(content, "").fails(2, "no thread dump");
    }
    rattach("analyze /no/such/file").fails(2, "No such file");
    rattach("analyze /").fails(2, "directory");
    rattach("analyze 4242").fails(2, "rattach 4242 analyze");
    rattach("analyze").fails(2, "a target or files");
}

#[test]
fn stdin_is_read_and_check_survives_a_closed_pipe() {
    let sandbox = Sandbox::new();
    sandbox.write("dump", DUMP);
    let line = "bash -o pipefail -c 'rattach analyze - --check <dump | true'";
    assert_eq!(sandbox.run(line).code, 10);
    sandbox
        .run("rattach analyze --html dump dump")
        .fails(2, "already exists");
}

#[test]
fn a_chain_of_fifty_thousand_is_counted_through() {
    let link = |n: usize| {
        let waits = if n > 0 {
            format!("\t- waiting to lock <0x{:x}> (a a.B)\n", n - 1)
        } else {
            String::new()
        };
        format!(
            "\"t{n}\" #{n} prio=5 tid=0x1 nid=0x1 runnable [0x1]\n\tat a.B.c(B.java:1)\n{waits}\t- locked <0x{n:x}> (a a.B)\n\n"
        )
    };
    let page = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    let dump: String = (0..50_000).map(link).collect();
    let text = run(dump, &format!("--html {}", page.path().display())).ok();
    assert!(
        text.starts_with(
            "Blocker: \"t0\", in a.B.c(B.java:1), blocks 49999 threads (1 directly)\n"
        ),
        "{text}"
    );
}

on_every_jdk!(a_banner_in_a_name_makes_no_second_dump);
fn a_banner_in_a_name_makes_no_second_dump(jdk: Jdk) {
    let name = "lock-a\nFull thread dump Fake VM (1.2 mixed mode):\n\nend";
    let app = jdk.start("lock-deadlock banner");
    thread_named(&app.rattach("threaddump --json").json(), name);
    // Without -l only the JVM's own report, which repeats the name, tells who owns the locks.
    let analysis = analyze(app.rattach("threaddump").ok());
    assert_eq!(analysis["dumps"], 1);
    assert_eq!(analysis["incomplete"], false);
    assert_eq!(deadlocked(&analysis), [[name, "lock-b"]]);
}

on_jdks!(both_formats_of_dump_to_file_are_read_in_full: 26, 27, next);
fn both_formats_of_dump_to_file_are_read_in_full(jdk: Jdk) {
    let app = jdk.start("virtual:5 virtual-deadlock lock-deadlock banner");
    for format in ["plain", "json"] {
        app.rattach(&format!(
            "jcmd Thread.dump_to_file -format={format} {format}"
        ))
        .ok();
        let text = app.sandbox.read_text(format);
        let threads = if format == "json" {
            text.matches("\"tid\":").count()
        } else {
            text.matches("\n\n#").count()
        };
        let analysis = analyze(&text);
        let summary =
            ["dumps", "threads", "virtual_threads", "incomplete"].map(|key| &analysis[key]);
        assert_eq!(json!(summary), json!([1, threads, 7, false]), "{format}");
        let cycles = deadlocked(&analysis);
        assert_eq!(cycles.len(), 2);
        assert_eq!(cycles[0][1], "lock-b");
        assert_eq!(&cycles[1][..], &["virtual-a", "virtual-b"][..]);
        for cut in [text.len() - 7, text.find("\"request-").unwrap() - 2] {
            assert_eq!(
                analyze(&text[..cut])["incomplete"],
                true,
                "{format} cut at {cut}"
            );
        }
    }
}

on_jdks!(a_virtual_dump_cut_between_threads_is_incomplete: 21, 27, next);
fn a_virtual_dump_cut_between_threads_is_incomplete(jdk: Jdk) {
    let text = jdk.start("virtual:5").rattach("threaddump --virtual").ok();
    let whole = analyze(&text);
    assert_eq!(whole["virtual_threads"], 5);
    assert_eq!(whole["incomplete"], false);
    for (end, _) in text.match_indices("\n\n#").skip(1) {
        assert_eq!(
            analyze(&text[..end + 2])["incomplete"],
            true,
            "{}",
            &text[..end]
        );
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// Analyses a gzip file that unpacks to `start` and then 2 GB of `repeated`, in 2 GB of address
/// space.
fn analyze_bomb(start: &str, repeated: &str) -> Run {
    let times = (1usize << 20).div_ceil(repeated.len());
    let megabyte = gzip(repeated.repeat(times).as_bytes());
    let bomb = [gzip(start.as_bytes()), megabyte.repeat(2000)].concat();
    let sandbox = Sandbox::new();
    sandbox.write("bomb.gz", bomb);
    sandbox.run("prlimit --as=2048000000 rattach analyze bomb.gz")
}

const TEXT_START: &str = "Full thread dump VM (17+1):\n\"t\" #1 prio=5 tid=0x1 nid=0x1 runnable\n";
const JSON_START: &str = "{\"threadDump\": {\"threadContainers\": [{\"threads\": [";

#[test]
fn a_thread_without_end_is_refused() {
    let json_start = format!("{JSON_START}{{\"stack\": [\"");
    for (start, repeated) in [
        (TEXT_START, "\tat a.B.c(B.java:1)\n"),
        (
            TEXT_START,
            "\t- locked <0x00000000f3f21110> (a java.lang.Object)\n",
        ),
        (&json_start, "a.B.c(B.java:1)\",\n\""),
        (&json_start, "one string"),
    ] {
        analyze_bomb(start, repeated).fails(2, "over the limit of 16 MiB of text in one thread");
    }
}

#[test]
fn threads_without_end_are_refused() {
    analyze_bomb(JSON_START, "{},").fails(2, "over the limit of 1,000,000 threads");
    analyze_bomb(JSON_START, "{1},").fails(2, "over the limit of 1,000,000 threads");
    let long_name = format!("{{\"name\": \"{}\"}},", "x".repeat(100_000));
    analyze_bomb(JSON_START, &long_name).fails(2, "over the limit of 400 MiB of names");
}

#[test]
fn empty_containers_take_linear_time() {
    let containers = "{\"threads\": []},".repeat(200_000);
    let analysis = analyze(JSON.replacen(
        "\"threadContainers\": [",
        &format!("\"threadContainers\": [{containers}"),
        1,
    ));
    assert_eq!(analysis, analyze(JSON));
}

#[test]
fn a_cut_gzip_file_holds_an_incomplete_dump() {
    let packed = gzip(MXBEAN.as_bytes());
    assert_eq!(analyze(&packed[..packed.len() - 8])["incomplete"], true);
}

#[test]
fn a_bundle_may_have_a_long_name() {
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(DUMP.len() as u64);
    let name = format!("{}/threads-1.txt", "long".repeat(50));
    archive
        .append_data(&mut header, name, DUMP.as_bytes())
        .unwrap();
    assert_eq!(analyze(gzip(&archive.into_inner().unwrap())), analyze(DUMP));
}

#[test]
fn a_collection_between_the_stacks_and_the_report_hides_no_deadlock() {
    let app = Jdk::default().start("lock-deadlock mixed-deadlock deadlock");
    let before = app.rattach("threaddump").ok();
    let (stacks, report) = before.split_at(before.find("Found one Java-level deadlock").unwrap());
    let moved = stacks.to_owned() + &report.replace("0x0000000", "0x0000001");
    let analyze = |text: &str| {
        std::fs::write(app.sandbox.path("dump.txt"), text).unwrap();
        app.sandbox.run("rattach analyze dump.txt --json").json()
    };
    assert_eq!(deadlocked(&analyze(&before)).len(), 3);
    assert_eq!(deadlocked(&analyze(&moved)), deadlocked(&analyze(&before)));
}

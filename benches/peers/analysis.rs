//! `analyze` on large and awkward dumps.

use std::time::Instant;

use crate::contest::Contest;
use crate::harness::{Jdk, Sandbox};
use crate::measure::{Line, cpu_time_of_children, median, peak_megabytes};
use crate::table::{alone, millis};

pub fn files() {
    let jdk = Jdk::of(27);
    let sandbox = Sandbox::new();
    let analyze = |work: &str, text: &[u8]| analyze_file(&jdk, &sandbox, work, text);

    let scenes = "threads:2000:34 idle blocker:40";
    let dump = jdk.start(scenes).rattach("threaddump -l").bytes;
    analyze("One dump of 2,000 threads", &dump);
    analyze("10 such dumps", &dump.repeat(10));
    analyze("100 such dumps", &dump.repeat(100));
    let mut logged = String::new();
    for line in String::from_utf8_lossy(&dump).lines() {
        logged += &format!("2027-01-02T14:35:30.123456789Z {line}\n");
    }
    analyze(
        "10 with a time before each line",
        logged.repeat(10).as_bytes(),
    );
    let escaped = serde_json::json!({"result": String::from_utf8_lossy(&dump)});
    analyze(
        "10 as strings in JSON",
        format!("{escaped:#}\n").repeat(10).as_bytes(),
    );
    let line = "2027-01-02 14:35:30.123 INFO [exec-7] shop.Orders - order 42 \"placed\" in 12 ms\n";
    analyze(
        "One at the end of a log",
        &[line.repeat(500_000).as_bytes(), &dump].concat(),
    );
    for threads in [5000, 50_000] {
        let chain: String = (0..threads).map(link_of_chain).collect();
        let work = format!("A chain of {threads} blocked threads, no two stacks alike");
        analyze(&work, chain.as_bytes());
        parse_only(chain.as_bytes());
    }

    let app = jdk.java().with("-Xmx2g").start("virtual:100000");
    for format in ["plain", "json"] {
        let command = format!("jcmd Thread.dump_to_file -format={format} @/{format}");
        app.rattach(&command).ok();
        let work = format!("100,000 virtual threads, {format}");
        analyze(&work, &app.sandbox.read(format));
    }
    let theirs = format!(
        "rattach PID jcmd Thread.dump_to_file -overwrite {}",
        app.sandbox.path("plain").display()
    );
    Contest::new(&jdk, &["rattach PID threaddump --force --virtual", &theirs]).on(
        "100,000 virtual threads from memory, beside `Thread.dump_to_file`",
        5,
        &app,
    );
    let own = cpu_time_of_children(|| {
        Line::new("rattach PID analyze --count 1", &jdk, app.pid).time();
    });
    alone(
        "100,000 virtual threads, live: rattach's own CPU time",
        millis(own),
    );
}

fn analyze_file(jdk: &Jdk, sandbox: &Sandbox, work: &str, text: &[u8]) {
    sandbox.write("dump", text);
    let arguments = format!("analyze {}", sandbox.path("dump").display());
    let line = Line::new(&format!("rattach {arguments}"), jdk, 0);
    let time = median(5, || line.time());
    let memory = peak_megabytes(&arguments, "cat");
    let size = text.len() as f64 / 1e6;
    let speed = size / time.as_secs_f64();
    let figures = format!("{}, {speed:.0} MB/s, {memory}", millis(time));
    alone(format!("{work}, {size:.1} MB"), figures);
}

fn parse_only(text: &[u8]) {
    let time = median(5, || {
        let mut dumps = Vec::new();
        let start = Instant::now();
        rattach::read_dumps(text, |dump| dumps.push(dump)).unwrap();
        start.elapsed()
    });
    let speed = text.len() as f64 / 1e6 / time.as_secs_f64();
    let figures = format!("{}, {speed:.0} MB/s", millis(time));
    alone("The same, parsed by `read_dumps` and not analysed", figures);
}

/// A thread that waits for the lock of the one before it, with a stack of its own.
fn link_of_chain(number: u64) -> String {
    let mut text = format!(
        "\"pool-{number}\" #{number} prio=5 os_prio=0 tid=0x1 nid=0x1 \
         waiting for monitor entry [0x1]\n   java.lang.Thread.State: BLOCKED\n"
    );
    for depth in 0..12 {
        let class = number % 97;
        let line = number >> depth;
        text += &format!("\tat com.example.shop.Service{class}.call{depth}(Service.java:{line})\n");
    }
    text += &format!("\t- waiting to lock <0x{number:016x}> (a a.B)\n");
    text += &format!("\t- locked <0x{:016x}> (a a.B)\n\n", number + 1);
    text
}

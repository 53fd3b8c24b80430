//! Whole calls of the binary, beside jattach and the JDK's tools.

use std::process::Stdio;
use std::time::Duration;

use crate::contest::Contest;
use crate::harness::{App, Jdk, Running};
use crate::measure::{Line, median, peak_megabytes, timed};
use crate::table::{alone, millis};

const DUMP: [&str; 3] = [
    "rattach PID threaddump",
    "jattach PID threaddump",
    "jstack PID",
];
const FLAG: [&str; 2] = [
    "rattach PID printflag MaxHeapSize",
    "jattach PID printflag MaxHeapSize",
];

pub fn attach() {
    let jdk = Jdk::of(17);
    let crowded = "threads:5000 mappings:50000";
    let crowd = "5,000 threads and 60,000 mappings";
    let flag = Contest::new(&jdk, &FLAG);
    Contest::new(&jdk, &DUMP).on_fresh("First attach and dump, 20 threads", 41, "");
    flag.on_fresh(
        &format!("First attach and `printflag`, {crowd}"),
        11,
        crowded,
    );
    flag.on("`printflag`", 1001, &jdk.start(""));
    flag.on(&format!("`printflag`, {crowd}"), 1001, &jdk.start(crowded));
    Contest::new(&jdk, &DUMP[..2]).on("`threaddump`, 20 threads", 501, &jdk.start(""));

    let no_jvm = jdk.java().spawn("sleep 100").grow_old();
    let refuse = || assert!(!Line::new(DUMP[0], &jdk, no_jvm.pid).run());
    let time = median(21, || timed(refuse));
    alone("Refusing a process that is no JVM", millis(time));
}

/// The work, and then our line and those of the peers. `AGENT` stands for the path of a jar.
const COMMANDS: &[(&str, &[&str])] = &[
    (
        "`properties`",
        &[
            "rattach PID properties",
            "jattach PID properties",
            "jinfo -sysprops PID",
        ],
    ),
    (
        "`agentProperties`",
        &["rattach PID agentProperties", "jattach PID agentProperties"],
    ),
    (
        "`setflag`, checked and read back",
        &[
            "rattach PID setflag MinHeapFreeRatio 20",
            "jattach PID setflag MinHeapFreeRatio 20",
            "jinfo -flag MinHeapFreeRatio=20 PID",
        ],
    ),
    (
        "`printflag`, all",
        &[
            "rattach PID printflag",
            "jattach PID jcmd 'VM.flags -all'",
            "jcmd PID VM.flags -all",
        ],
    ),
    (
        "`jcmd VM.version`",
        &[
            "rattach PID jcmd VM.version",
            "jattach PID jcmd VM.version",
            "jcmd PID VM.version",
        ],
    ),
    (
        "`inspectheap --all`",
        &[
            "rattach PID inspectheap --all",
            "jattach PID inspectheap -all",
            "jmap -histo PID",
        ],
    ),
    (
        "`load`, checked",
        &[
            "rattach PID load AGENT",
            "jattach PID load instrument false AGENT",
        ],
    ),
    (
        "`datadump`",
        &["rattach PID -q datadump", "jattach PID datadump"],
    ),
    ("`doctor`", &["rattach PID doctor"]),
    (
        "`analyze`, virtual threads included",
        &["rattach PID analyze --count 1", "jstack -l PID"],
    ),
];

pub fn each_command() {
    let jdk = Jdk::of(21);
    let app = jdk.start("idle heap:50");
    let agent = app.sandbox.path("lib/agent.jar").display().to_string();
    for (work, lines) in COMMANDS {
        let lines: Vec<_> = lines
            .iter()
            .map(|line| line.replace("AGENT", &agent))
            .collect();
        let lines: Vec<_> = lines.iter().map(String::as_str).collect();
        Contest::new(&jdk, &lines).on(work, 101, &app);
    }
    Contest::new(&jdk, &["rattach PID top --interval 100ms"]).on("`top --interval 100ms`", 5, &app);

    let bundle = app.sandbox.path("bundle.tar.gz");
    let collect = format!("rattach PID collect -o {}", bundle.display());
    let time = Line::new(&collect, &jdk, app.pid).time();
    alone(
        "`collect`, of which 2 s lie between the dumps",
        millis(time),
    );
}

pub fn dumps() {
    for version in [25, 17] {
        let jdk = Jdk::of(version);
        let work = format!("2,000 threads of 40 frames, JDK {version}");
        Contest::new(&jdk, &DUMP).on(&work, 41, &jdk.start("threads:2000:34"));
    }
    let app = Jdk::of(21).java().with("-Xmx2g").start("property:100");
    let small = peak_megabytes(&format!("{} printflag MaxHeapSize", app.pid), "cat");
    alone("Peak memory, small reply", small);
    let properties = format!("{} jcmd VM.system_properties", app.pid);
    let large = peak_megabytes(&properties, "sleep 5; cat");
    alone("Peak memory, 100 MB reply to a stalled reader", large);
}

pub fn listing() {
    let jdk = Jdk::of(17);
    let app = jdk.start("gc");
    let second = jdk.start("gc");
    Contest::new(&jdk, &["rattach PID stat", "jstat -gcutil PID"]).on("`stat`", 201, &app);
    let ps = Contest::new(&jdk, &["rattach ps", "jps"]);
    ps.on("`ps`, 2 JVMs", 201, &app);
    let sleeper = |_| Running::start(app.sandbox.command("sleep 100"));
    let others: Vec<_> = (0..1000).map(sleeper).collect();
    ps.on("`ps`, 2 JVMs and 1,000 other processes", 101, &app);
    drop((others, second, app));
    listing_from_memory();
}

fn listing_from_memory() {
    let jdk = Jdk::of(25);
    let app = jdk.java().with("-XX:+UseSerialGC").start("gc");
    let _second = jdk.java().with("-XX:+PerfDisableSharedMem").start("gc");
    let stat = Contest::new(&jdk, &["rattach PID stat", "jstat -gcutil PID"]);
    stat.on("`stat`, with the heap from memory", 201, &app);
    let ps = Contest::new(&jdk, &["rattach ps", "jps"]);
    ps.on("`ps`, 2 JVMs read from memory", 201, &app);
}

pub fn force() {
    // jhsdb fails on conda-forge's builds.
    let jdk = Jdk::default();
    let app = jdk.start("threads:2000:34");
    let dump = [
        "rattach PID threaddump --force",
        "jattach PID threaddump",
        "jhsdb jstack --pid PID",
    ];
    let work = format!("2,000 threads of 40 frames, JDK {}", jdk.version);
    Contest::new(&jdk, &dump).on(&work, 41, &app);
    let flags = [
        "rattach PID printflag --force",
        "jhsdb jinfo --flags --pid PID",
    ];
    Contest::new(&jdk, &flags).on("All flags", 41, &jdk.start(""));

    core_file(&jdk);

    let app = jdk.start("threads:2000:34 spin");
    let mut stops: Vec<_> = (0..500).map(|_| reported_stop(&jdk, &app)).collect();
    stops.sort();
    let figures = format!(
        "median {}, 99th percentile {}, longest {}",
        millis(stops[250]),
        millis(stops[494]),
        millis(stops[499])
    );
    alone("How long a running thread stands, in 500 dumps", figures);
}

fn core_file(jdk: &Jdk) {
    // `gcore` writes whole stacks, and even the memory that is only reserved.
    let java = jdk.java().under("env MALLOC_ARENA_MAX=1");
    let java = java.with("-Xmx256m -Xss256k -XX:CompressedClassSpaceSize=16m");
    for (work, scenes) in [("an idle JVM", ""), ("2,000 threads", "threads:2000:34")] {
        let app = java.start(scenes);
        app.sandbox.run(&format!("gcore {}", app.pid)).ok();
        let core = app.sandbox.path("core.PID");
        let core = core.display();
        let ours = format!("rattach --core {core} threaddump");
        let theirs = format!("jhsdb jstack --core {core} --exe {}", jdk.tool("java"));
        Contest::new(jdk, &[&ours, &theirs]).on(&format!("A core of {work}"), 21, &app);
    }
}

/// How long one forced dump says that it has held a thread. Its report ends with the microseconds
/// and their unit.
fn reported_stop(jdk: &Jdk, app: &App) -> Duration {
    let mut command = Line::new("rattach PID threaddump --force -v", jdk, app.pid).command();
    let output = command.stderr(Stdio::piped()).output().unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    let micros = report.rsplit(' ').nth(1).unwrap();
    Duration::from_micros(micros.parse().unwrap())
}

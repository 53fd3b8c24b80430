//! Every command and the library, beside their peers. `scripts/bench` runs this, and it prints Markdown.

#[path = "../../tests/it/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros)] // The benchmark needs only part of it.
mod harness;
mod measure;

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use harness::{App, Jdk, Sandbox};
use measure::{Contest, Line, median, millis, peak_megabytes, row, timed};
use rattach::{Jvm, ThreadDumpOptions};

const GROUPS: [(&str, fn()); 10] = [
    ("attach", attach),
    ("commands", commands),
    ("dumps", dumps),
    ("listing", listing),
    ("heap", heap),
    ("pauses", pauses),
    ("analysis", analysis),
    ("force", force),
    ("watch", watch),
    ("library", library),
];

const CROWDED: &str = "threads:5000 mappings:50000";

fn main() {
    let picked: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    // `cargo test --all-targets` runs this too, without the script.
    for (name, group) in GROUPS
        .iter()
        .filter(|_| std::env::var_os("RATTACH_STATIC").is_some())
    {
        if picked.is_empty() || picked.iter().any(|word| word == name) {
            println!("\n### {name}\n\n| Work | rattach | Peer | Ratio |\n|---|---|---|---|");
            group();
        }
    }
}

fn attach() {
    let jdk = Jdk::of(17);
    let (dump, flag) = (
        [
            "rattach PID threaddump",
            "jattach PID threaddump",
            "jstack PID",
        ],
        [
            "rattach PID printflag MaxHeapSize",
            "jattach PID printflag MaxHeapSize",
        ],
    );
    Contest::new(&jdk, &dump).on_fresh("First attach and dump, 20 threads", 41, "");
    Contest::new(&jdk, &flag).on_fresh(
        "First attach and `printflag`, 5,000 threads and 60,000 mappings",
        11,
        CROWDED,
    );
    Contest::new(&jdk, &flag).on("`printflag`", 1001, &jdk.start(""));
    Contest::new(&jdk, &flag).on(
        "`printflag`, 5,000 threads and 60,000 mappings",
        1001,
        &jdk.start(CROWDED),
    );
    Contest::new(&jdk, &dump[..2]).on("`threaddump`, 20 threads", 501, &jdk.start(""));

    let no_jvm = jdk.java().spawn("sleep 100").grow_old();
    let refuse = || timed(|| assert!(!Line::new("rattach PID threaddump", &jdk, no_jvm.pid).run()));
    row(
        "Refusing a process that is no JVM",
        &millis(median(21, refuse)),
        "",
        "",
    );
}

fn commands() {
    let jdk = Jdk::of(21);
    let app = jdk.start("idle heap:50");
    let agent = app.sandbox.path("lib/agent.jar").display().to_string();
    for (work, ours, jattach, jdk_tool) in [
        (
            "`properties`",
            "properties",
            "properties",
            "jinfo -sysprops PID",
        ),
        (
            "`agentProperties`",
            "agentProperties",
            "agentProperties",
            "",
        ),
        (
            "`setflag`, checked and read back",
            "setflag MinHeapFreeRatio 20",
            "setflag MinHeapFreeRatio 20",
            "jinfo -flag MinHeapFreeRatio=20 PID",
        ),
        (
            "`printflag`, all",
            "printflag",
            "jcmd 'VM.flags -all'",
            "jcmd PID VM.flags -all",
        ),
        (
            "`jcmd VM.version`",
            "jcmd VM.version",
            "jcmd VM.version",
            "jcmd PID VM.version",
        ),
        (
            "`inspectheap --all`",
            "inspectheap --all",
            "inspectheap -all",
            "jmap -histo PID",
        ),
        (
            "`load`, checked",
            &format!("load {agent}"),
            &format!("load instrument false {agent}"),
            "",
        ),
        ("`datadump`", "-q datadump", "datadump", ""),
        ("`doctor`", "doctor", "", ""),
        (
            "`analyze`, virtual threads included",
            "analyze",
            "",
            "jstack -l PID",
        ),
    ] {
        let lines = [
            format!("rattach PID {ours}"),
            format!("jattach PID {jattach}"),
            jdk_tool.to_owned(),
        ];
        let lines: Vec<_> = lines
            .iter()
            .map(String::as_str)
            .filter(|line| !line.is_empty() && !line.ends_with(' '))
            .collect();
        Contest::new(&jdk, &lines).on(work, 101, &app);
    }
    Contest::new(&jdk, &["rattach PID top --interval 100ms"]).on("`top --interval 100ms`", 5, &app);
    let collect = format!(
        "rattach PID collect -o {}",
        app.sandbox.path("bundle.tar.gz").display()
    );
    row(
        "`collect`, of which 2 s lie between the dumps",
        &millis(Line::new(&collect, &jdk, app.pid).time()),
        "",
        "",
    );
}

fn dumps() {
    for version in [25, 17] {
        let jdk = Jdk::of(version);
        let contest = Contest::new(
            &jdk,
            &[
                "rattach PID threaddump",
                "jattach PID threaddump",
                "jstack PID",
            ],
        );
        contest.on(
            &format!("2,000 threads of 40 frames, JDK {version}"),
            41,
            &jdk.start("threads:2000:34"),
        );
    }
    let app = Jdk::of(21).java().with("-Xmx2g").start("property:100");
    row(
        "Peak memory, small reply",
        &peak_megabytes(&format!("{} printflag MaxHeapSize", app.pid), "cat"),
        "",
        "",
    );
    row(
        "Peak memory, 100 MB reply to a stalled reader",
        &peak_megabytes(
            &format!("{} jcmd VM.system_properties", app.pid),
            "sleep 5; cat",
        ),
        "",
        "",
    );
}

fn listing() {
    let jdk = Jdk::of(17);
    let apps = [jdk.start("gc"), jdk.start("gc")];
    Contest::new(&jdk, &["rattach PID stat", "jstat -gcutil PID"]).on("`stat`", 201, &apps[0]);
    let contest = Contest::new(&jdk, &["rattach ps", "jps"]);
    contest.on("`ps`, 2 JVMs", 201, &apps[0]);
    let _others: Vec<_> = (0..1000)
        .map(|_| harness::Running::start(apps[0].sandbox.command("sleep 100")))
        .collect();
    contest.on("`ps`, 2 JVMs and 1,000 other processes", 101, &apps[0]);
}

fn heap() {
    for version in [8, 17, 25] {
        let jdk = Jdk::of(version);
        let app = jdk
            .java()
            .with("-Xmx4g -XX:+UseG1GC")
            .start("heap:2048 gc ticker");
        let [dump, copy] =
            ["dump", "copy"].map(|name| app.sandbox.path(name).display().to_string());
        let take = |lines: &[String]| {
            [&dump, &copy]
                .iter()
                .for_each(|file| drop(fs::remove_file(file)));
            nix::unistd::sync();
            // A virtual machine hands free memory back to its host, and takes far longer to touch it again
            // than either side takes to dump.
            drop(std::hint::black_box(vec![1u8; 7 << 30]));
            longest_pause(&app);
            let whole = lines
                .iter()
                .map(|line| Line::new(line, &jdk, app.pid).time())
                .sum::<Duration>();
            (longest_pause(&app), whole)
        };
        let (ours, theirs) = (
            [format!("rattach PID dumpheap {dump}")],
            [
                format!("jcmd PID GC.heap_dump {dump}"),
                format!("cp {dump} {copy}"),
            ],
        );
        let rounds: Vec<_> = (0..5).map(|_| [take(&ours), take(&theirs)]).collect();
        let middle = |side: usize, pick: fn(&(Duration, Duration)) -> Duration| {
            measure::middle(rounds.iter().map(|round| pick(&round[side])))
        };
        measure::compare(
            &format!("Pause for a 2 GB heap, JDK {version}"),
            middle(0, |both| both.0),
            "jcmd",
            middle(1, |both| both.0),
        );
        measure::compare(
            &format!("The whole, JDK {version}"),
            middle(0, |both| both.1),
            "jcmd and cp",
            middle(1, |both| both.1),
        );
        row(
            &format!("Peak memory, JDK {version}"),
            &peak_megabytes(&format!("{} dumpheap -", app.pid), "cat"),
            "",
            "",
        );
    }
}

fn pauses() {
    for version in [8, 17, 27] {
        let jdk = Jdk::of(version);
        let app = jdk
            .java()
            .with("-Xmx2g -XX:+UseG1GC")
            .start("small-objects:1024 lock-deadlock gc ticker");
        let dir = app.sandbox.path("").display().to_string();
        let pause = |line: &str| {
            median(5, || {
                let _ = fs::remove_file(app.sandbox.path("b.tar.gz"));
                longest_pause(&app);
                Line::new(line, &jdk, app.pid).time();
                longest_pause(&app)
            })
        };
        let theirs = pause("jstack -l PID");
        for (name, options) in [
            ("analyze", String::new()),
            ("top", "--interval 100ms".into()),
            ("collect", format!("-o {dir}/b.tar.gz")),
            (
                "watch",
                format!("--deadlock --interval 100ms --max 1 -o {dir}"),
            ),
        ] {
            let ours = pause(&format!("rattach PID {name} {options}"));
            measure::compare(
                &format!("Pause for `{name}`, JDK {version}"),
                ours,
                "jstack -l",
                theirs,
            );
        }
    }
}

fn longest_pause(app: &App) -> Duration {
    Duration::from_micros(app.play("longest-pause").parse().unwrap())
}

fn analysis() {
    let (jdk, sandbox) = (Jdk::of(27), Sandbox::new());
    let analyze = |work: &str, text: &[u8]| {
        let file = sandbox.path("dump");
        fs::write(&file, text).unwrap();
        let arguments = format!("analyze {}", file.display());
        let time = median(5, || {
            Line::new(&format!("rattach {arguments}"), &jdk, 0).time()
        });
        let (size, memory) = (text.len() as f64 / 1e6, peak_megabytes(&arguments, "cat"));
        row(
            &format!("{work}, {size:.1} MB"),
            &format!(
                "{}, {:.0} MB/s, {memory}",
                millis(time),
                size / time.as_secs_f64()
            ),
            "",
            "",
        );
    };
    let dump = jdk
        .start("threads:2000:34 idle blocker:40")
        .rattach("threaddump -l")
        .bytes;
    analyze("One dump of 2,000 threads", &dump);
    analyze("10 such dumps", &dump.repeat(10));
    analyze("100 such dumps", &dump.repeat(100));
    let logged: String = String::from_utf8_lossy(&dump)
        .lines()
        .map(|line| format!("2027-01-02T14:35:30.123456789Z {line}\n"))
        .collect();
    analyze(
        "10 with a time before each line",
        logged.repeat(10).as_bytes(),
    );
    for threads in [5000, 50_000] {
        analyze(
            &format!("A chain of {threads} blocked threads, no two stacks alike"),
            (0..threads)
                .map(link_of_chain)
                .collect::<String>()
                .as_bytes(),
        );
    }

    let app = jdk.java().with("-Xmx2g").start("virtual:100000");
    for format in ["plain", "json"] {
        app.rattach(&format!(
            "jcmd Thread.dump_to_file -format={format} @/{format}"
        ))
        .ok();
        analyze(
            &format!("100,000 virtual threads, {format}"),
            &fs::read(app.sandbox.path(format)).unwrap(),
        );
    }
    let own = measure::cpu_time_of_children(|| {
        _ = Line::new("rattach PID analyze", &jdk, app.pid).time()
    });
    row(
        "100,000 virtual threads, live: rattach's own CPU time",
        &millis(own),
        "",
        "",
    );
}

fn link_of_chain(number: u64) -> String {
    let frames: String = (0..12)
        .map(|depth| {
            format!(
                "\tat com.example.shop.Service{}.call{depth}(Service.java:{})\n",
                number % 97,
                number >> depth
            )
        })
        .collect();
    format!(
        "\"pool-{number}\" #{number} prio=5 os_prio=0 tid=0x1 nid=0x1 waiting for monitor entry [0x1]\n   java.lang.Thread.State: BLOCKED\n\
         {frames}\t- waiting to lock <0x{number:016x}> (a a.B)\n\t- locked <0x{:016x}> (a a.B)\n\n",
        number + 1
    )
}

fn force() {
    // jhsdb fails on conda-forge's builds.
    let jdk = Jdk::default();
    let app = jdk.start("threads:2000:34");
    let contest = Contest::new(
        &jdk,
        &[
            "rattach PID threaddump --force",
            "jattach PID threaddump",
            "jhsdb jstack --pid PID",
        ],
    );
    contest.on(
        &format!("2,000 threads of 40 frames, JDK {}", jdk.version),
        41,
        &app,
    );
    Contest::new(
        &jdk,
        &[
            "rattach PID printflag --force",
            "jhsdb jinfo --flags --pid PID",
        ],
    )
    .on("All flags", 41, &jdk.start(""));

    let app = jdk.start("threads:2000:34 spin");
    let stop = |_| {
        let report = Line::new("rattach PID threaddump --force -v", &jdk, app.pid)
            .command()
            .stderr(Stdio::piped())
            .output()
            .unwrap()
            .stderr;
        Duration::from_micros(
            String::from_utf8(report)
                .unwrap()
                .split(' ')
                .rev()
                .nth(1)
                .unwrap()
                .parse()
                .unwrap(),
        )
    };
    let mut stops: Vec<_> = (0..500).map(stop).collect();
    stops.sort();
    let figures = format!(
        "median {}, 99th percentile {}, longest {}",
        millis(stops[250]),
        millis(stops[494]),
        millis(stops[499])
    );
    row(
        "How long a running thread stands, in 500 dumps",
        &figures,
        "",
        "",
    );
}

fn watch() {
    let jdk = Jdk::of(17);
    let app = jdk.start("");
    let line = Line::new(
        &format!("rattach PID watch -o {}", app.sandbox.path("").display()),
        &jdk,
        app.pid,
    );
    let watcher = harness::Running::start(line.command());
    let period = Duration::from_secs(31);
    std::thread::sleep(period);
    let process = procfs::process::Process::new(watcher.0.id() as i32).unwrap();
    let (share, peak) = (
        process.schedstat().unwrap().sum_exec_runtime as f64 / period.as_nanos() as f64,
        process.status().unwrap().vmhwm.unwrap(),
    );
    row(
        "`watch` for 31 s at the default interval, start included",
        &format!(
            "{:.4}% of a core, {:.1} MB",
            100.0 * share,
            peak as f64 * 1024e-6
        ),
        "",
        "",
    );
    drop(watcher);

    let jvm = Jvm::open(app.pid).unwrap();
    let mut watcher = jvm
        .watch(rattach::WatchOptions {
            interval: Duration::from_micros(200),
            ..Default::default()
        })
        .unwrap();
    let own = procfs::process::Process::myself().unwrap();
    let mut after = |beats| {
        (0..beats).for_each(|_| drop(watcher.observe().unwrap()));
        (
            own.status().unwrap().rssanon.unwrap() as i64,
            own.fd_count().unwrap() as i64,
        )
    };
    let (first, last) = (after(1000), after(100_000));
    row(
        "Growth over 100,000 heartbeats",
        &format!("{} kB, {} descriptors", last.0 - first.0, last.1 - first.1),
        "",
        "",
    );
}

fn library() {
    for (size, scenes, rounds) in [
        ("20 threads", "", 201),
        ("2,000 threads", "threads:2000:34", 21),
    ] {
        let app = Jdk::of(17).start(scenes);
        let jvm = Jvm::open(app.pid).unwrap();
        let calls: [(&str, &dyn Fn() -> bool); 6] = [
            ("flag", &|| jvm.flag("MaxHeapSize").is_ok()),
            ("stats", &|| jvm.stats().is_ok()),
            ("thread_dump", &|| {
                jvm.thread_dump(ThreadDumpOptions::default(), std::io::sink())
                    .is_ok()
            }),
            ("threads", &|| {
                jvm.threads(ThreadDumpOptions::default()).is_ok()
            }),
            ("forced_thread_dump", &|| {
                jvm.forced_thread_dump(std::io::sink()).is_ok()
            }),
            ("list_jvms", &|| rattach::list_jvms().is_ok()),
        ];
        for (name, call) in calls {
            row(
                &format!("`{name}`, {size}"),
                &millis(median(rounds, || timed(|| assert!(call())))),
                "",
                "",
            );
        }
    }
}

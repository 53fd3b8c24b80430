//! `dumpheap --force` against the JVM's own live dump, on small objects under load.

use std::net::TcpListener;
use std::time::Duration;

use procfs::process::Process;

use crate::harness::{App, Jdk, until};
use crate::heap::Dumps;
use crate::measure::{Line, megabytes, middle};
use crate::table::{alone, compare, millis};

const ZOOKEEPER: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar";

pub fn small_heap() {
    dumps("200 MB", "-Xmx512m", 200);
}

pub fn large_heap() {
    dumps("2 GB", "-Xmx4g", 2048);
}

fn dumps(size: &str, limit: &str, heap_megabytes: u32) {
    for version in [17, 25] {
        let jdk = Jdk::of(version);
        let java = jdk.java().with(&format!("{limit} -XX:+UseG1GC"));
        let app = java.start(&format!("small-objects:{heap_megabytes} gc serve ticker"));
        let dump = app.sandbox.path("dump").display().to_string();
        let our_lines = [format!("rattach PID dumpheap --force {dump}")];
        let their_lines = [format!("jcmd PID GC.heap_dump {dump}")];
        let mut ours = Dumps::default();
        let mut theirs = Dumps::default();
        for _ in 0..5 {
            ours.take(&jdk, &app, &our_lines);
            theirs.take(&jdk, &app, &their_lines);
        }
        let work = format!("Pause of `--force` for {size}, JDK {version}");
        compare(&work, middle(ours.pauses), "jcmd", middle(theirs.pauses));
        let work = format!("The whole, JDK {version}");
        compare(&work, middle(ours.wholes), "jcmd", middle(theirs.wholes));
        let memory = peak_anonymous_memory(&jdk, &app, &format!("{} --overwrite", our_lines[0]));
        alone(format!("Peak anonymous memory, JDK {version}"), memory);
    }
}

/// Whether a client with a session of 2 s keeps its connection through a dump of its server.
pub fn zookeeper() {
    let jdk = Jdk::default();
    let launch = jdk.java();
    let free = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
    let port = free.unwrap().port();
    let configuration = format!(
        "dataDir=data\nclientPortAddress=127.0.0.1\nclientPort={port}\ntickTime=200\n\
         admin.enableServer=false\n"
    );
    launch.sandbox().write("zoo.cfg", configuration);
    let java = format!("{} -cp {ZOOKEEPER}:@/lib/fixture.jar", jdk.tool("java"));
    let scenes = "small-objects:2048 gc ticker zookeeper";
    let server = launch.spawn(&format!("{java} -Xmx4g -XX:+UseG1GC Fixture {scenes}"));
    let server = server.printed("Snapshot taken");
    let dump = server.sandbox.path("dump").display().to_string();
    for options in ["--force", ""] {
        let main = "org.apache.zookeeper.ZooKeeperMain";
        let client = launch.spawn(&format!(
            "{java} {main} -timeout 2000 -server 127.0.0.1:{port}"
        ));
        let client = client.printed("SyncConnected");
        client.await_log("negotiated timeout = 2000");
        let mut dumps = Dumps::default();
        dumps.take(
            &jdk,
            &server,
            &[format!("rattach PID dumpheap {options} {dump}")],
        );
        client.type_line("create -s /node data");
        let has_lost_it = || client.log().contains("state:Disconnected");
        until("an answer", || {
            has_lost_it() || client.log().contains("Created /node")
        });
        let outcome = if has_lost_it() { "loses" } else { "keeps" };
        alone(
            format!("ZooKeeper with 2 GB, and a session of 2 s: `dumpheap {options}`"),
            format!(
                "{}; the client {outcome} its connection",
                millis(dumps.pauses[0])
            ),
        );
    }
}

/// The kernel keeps a peak only of all resident memory, which includes the mapped copy.
fn peak_anonymous_memory(jdk: &Jdk, app: &App, line: &str) -> String {
    let mut child = Line::new(line, jdk, app.pid).command().spawn().unwrap();
    let process = Process::new(child.id() as i32).unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = process.status().ok();
        peak = peak.max(status.and_then(|status| status.rssanon).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    megabytes(peak)
}

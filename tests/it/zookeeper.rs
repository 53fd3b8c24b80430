//! A real server: Debian's ZooKeeper, as another user in its own namespaces, with a client that
//! writes.

mod as_root {
    use std::sync::atomic::{AtomicBool, Ordering};

    use nix::sys::signal::Signal;
    use serde_json::{Value, json};

    use crate::collect::unpack;
    use crate::forced::heap_dump::assert_jhat_reads;
    use crate::harness::hprof::Hprof;
    use crate::harness::*;
    use crate::watch::Watch;

    const CLASS_PATH: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar";
    const CONFIGURATION: &str = "dataDir=/tmp/data\nclientPortAddress=127.0.0.1\nclientPort=2181\nadmin.enableServer=false\n";

    fn start() -> (App, App) {
        let java = Jdk::default().java();
        let run = format!(
            "{} {} -Xmx256m -cp {CLASS_PATH}",
            user(1000),
            Jdk::default().tool("java")
        );
        java.sandbox().write("zoo.cfg", CONFIGURATION);
        let isolated = container(&format!("--unshare-net {TMP}"));
        let server = java
            .spawn(&format!(
                "{isolated} {run} org.apache.zookeeper.server.quorum.QuorumPeerMain zoo.cfg"
            ))
            .printed("Snapshot taken");
        let client = java
            .spawn(&format!(
                "nsenter -t {} -n {run} org.apache.zookeeper.ZooKeeperMain -server 127.0.0.1:2181",
                server.pid
            ))
            .printed("SyncConnected");
        (server, client)
    }

    fn write(client: &App, nodes: usize) {
        let created = || client.log().matches("Created /node").count();
        let wanted = created() + nodes;
        for _ in 0..nodes {
            client.type_line("create -s /node data");
        }
        until("the writes", || created() >= wanted);
    }

    /// Runs `work` while the client writes without pause.
    fn while_writing(client: &App, work: impl FnOnce()) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let done = AtomicBool::new(false);
        let stdin = format!("/proc/{}/fd/0", client.pid);
        std::thread::scope(|scope| {
            let _stop = Stop(&done);
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    std::fs::write(&stdin, "create -s /busy data\n").unwrap();
                    // The pace of the load.
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
            });
            work();
        });
    }

    fn stacks(dump: &Value) -> Vec<(&Value, &Value)> {
        let threads = items(&dump["threads"]).iter();
        threads
            .filter(|thread| thread["state"] == "WAITING")
            .map(|thread| (&thread["name"], &thread["frames"]))
            .collect()
    }

    #[test]
    #[ignore = "needs root"]
    fn zookeeper_is_served_end_to_end() {
        let (server, client) = start();
        write(&client, 10);
        for (name, app) in [("QuorumPeerMain", &server), ("ZooKeeperMain", &client)] {
            assert_eq!(
                rattach(&format!("{name} doctor --json")).json()["pid"],
                app.pid
            );
            assert_eq!(
                rattach(&format!("{name} analyze --check --json")).json()["findings"],
                json!([]),
                "{name}"
            );
            eventually("both dumps to see the same moment", || {
                let own = app.rattach("threaddump --json").json();
                let forced = app.rattach("threaddump --force --json").json();
                (!stacks(&own).is_empty() && stacks(&own) == stacks(&forced)).then_some(())
            });
        }
        let text = client.rattach("analyze").ok();
        assert!(text.contains("main-SendThread(127.0.0.1:2181)"), "{text}");
        assert!(text.contains("main-EventThread"), "{text}");

        // A session and ten nodes.
        server.rattach("load lib/zxid-agent.jar").ok();
        assert_eq!(
            server.rattach("properties zxid.report").ok(),
            format!(
                "zxid=0xb epoch=0 counter=11 writes_left={}\n",
                u32::MAX - 11
            )
        );

        server.rattach("collect -o idle.tar.gz").ok();
        assert!(
            unpack(server.sandbox.path("idle.tar.gz"))["analysis.txt"].contains("No findings.")
        );
        while_writing(&client, || {
            let dump = server.rattach("dumpheap heap.hprof --json").json();
            assert!(dump["bytes"].as_u64().unwrap() > 1 << 20);
            server.rattach("dumpheap --force forced.hprof").ok();
            assert_jhat_reads(&server.sandbox, "forced.hprof");
            let forced = Hprof::parse(&server.sandbox.read("forced.hprof"));
            forced.assert_closed();
            assert!(
                forced
                    .instances_of("org/apache/zookeeper/server/DataNode")
                    .len()
                    > 10
            );
            server.rattach("collect -o busy.tar.gz").ok();
            let watch = Watch::of(&server, "--max 1");
            server.stop();
            watch.next("hung");
            assert_has(
                &unpack(watch.next("collected")["path"].as_str().unwrap())["threads-1.txt"],
                "SyncRequestProcessor.run(",
            );
            server.signal(Signal::SIGCONT);
        });
        write(&client, 1);
        assert!(!server.log().contains("Full thread dump"));
        assert!(server.leftovers().is_empty());
    }
}

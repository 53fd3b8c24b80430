//! Kernels whose `/proc` tells less. A file mounted over a process's `status` stands in for old
//! ones.

mod as_root {
    use std::fs;

    use crate::harness::*;

    /// A wrapper under which the process's status lacks the lines that begin with these keys.
    fn without(app: &App, keys: &[&str]) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", app.pid)).unwrap();
        let kept = status
            .split_inclusive('\n')
            .filter(|line| !keys.iter().any(|key| line.starts_with(key)));
        app.sandbox.write("status", kept.collect::<String>());
        format!(
            "unshare -m sh -c 'mount --bind @/status /proc/{}/status && exec \"$@\"' sh",
            app.pid
        )
    }

    #[test]
    #[ignore = "needs root"]
    fn the_inner_pid_is_found_or_the_jvm_is_refused() {
        let java = || Jdk::default().java();
        for app in [
            java().start(""),
            java().under(&container(TMP)).under(&user(1000)).start(""),
        ] {
            app.assert_attaches(&without(&app, &["NS"]));
        }
        let libraries = format!("env LD_LIBRARY_PATH={}/lib", Jdk::default().home.display());
        let app = java()
            .under(&container(&format!("{TMP} --tmpfs /proc")))
            .under(&libraries)
            .start("");
        app.assert_refuses(
            &without(&app, &["NS"]),
            5,
            "has in its container is unknown",
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn a_kernel_that_shows_no_handlers_lists_and_attaches() {
        let app = Jdk::default().start("");
        let gvisor = without(&app, &["NS", "Sig", "Shd"]);
        let listed = app.sandbox.run(&format!("{gvisor} rattach ps -q")).ok();
        assert!(
            listed.lines().any(|pid| pid == app.pid.to_string()),
            "{listed}"
        );
        app.assert_attaches(&gvisor);

        let app = Jdk::default().java().with("-Xrs").start("");
        until("the socket", || fs::remove_file(app.socket()).is_ok());
        app.assert_refuses(&without(&app, &["NS", "Sig", "Shd"]), 5, "-Xrs");
    }

    #[test]
    #[ignore = "needs root"]
    fn hidepid_is_named() {
        let app = Jdk::default().java().under(&user(1000)).start("");
        for level in [1, 2] {
            let hiding = format!(
                "unshare -m sh -c 'mount -t proc -o hidepid={level} proc /proc && exec \"$@\"' sh"
            );
            let stranger = format!("{hiding} {}", user(1001));
            app.rattach_under(&stranger, "threaddump")
                .fails(4, "hidepid");
            app.sandbox
                .run(&format!("{stranger} rattach NoSuchMain threaddump"))
                .fails(3, "hidepid");
            assert_has(
                &app.sandbox.run(&format!("{stranger} rattach ps")).stderr,
                "hidepid",
            );
            app.assert_attaches(&format!("{hiding} {}", user(1000)));
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn gvisor_lists_attaches_and_dumps() {
        let java = Jdk::default().java();
        let script = format!(
            "set -e; mkfifo /tmp/in; exec 3<>/tmp/in; {} </tmp/in >/tmp/log &
             until grep -qs ready /tmp/log; do sleep 0.1; done
             rattach ps; rattach $! threaddump; rattach $! dumpheap /tmp/heap.hprof
             kill -9 $!; echo its log: $(cat /tmp/log).",
            java.line("")
        );
        let sandboxed =
            format!("runsc --root @/state --network=none --ignore-cgroups do sh -c '{script}'");
        let output = java.sandbox().run(&sandboxed).ok();
        for part in [
            " Fixture\n",
            "Fixture.main(",
            "/tmp/heap.hprof\n",
            "its log: ready.",
        ] {
            assert_has(&output, part);
        }
    }
}

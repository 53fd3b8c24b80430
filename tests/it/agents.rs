//! `load`, with Java and native agents.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::harness::*;

on_every_jdk!(agents_get_their_options_intact);
fn agents_get_their_options_intact(jdk: Jdk) {
    // The JVM's working directory is not the caller's.
    let app = jdk.java().under("env -C /").start("");
    for (arguments, file, heard) in [
        (
            "lib/agent.jar 'a=1,b=2 c'",
            "agent.jar",
            "java agent got [a=1,b=2 c]",
        ),
        ("lib/agent.jar", "agent.jar", "java agent got [null]"),
        (
            "instrument false 'lib/agent.jar={\"k\": \"v=w\"}'",
            "agent.jar",
            "java agent got [{\"k\": \"v=w\"}]",
        ),
        (
            "lib/libagent.so '-x a=1'",
            "libagent.so",
            "native agent got [-x a=1]",
        ),
        (
            "lib/libagent.so true start,event=cpu",
            "libagent.so",
            "native agent got [start,event=cpu]",
        ),
    ] {
        let loaded = app.rattach(&format!("--json load {arguments}")).json();
        assert_eq!(
            loaded["path"],
            *app.sandbox.path("lib").join(file).to_string_lossy(),
            "it was copied"
        );
        assert_has(&app.log(), heard);
    }
    app.assert_unharmed();
}

on_every_jdk!(a_failed_load_is_explained);
fn a_failed_load_is_explained(jdk: Jdk) {
    let app = jdk.start("");
    let mut foreign = app.sandbox.read("lib/libagent.so");
    // Swap e_machine between aarch64 and x86-64.
    foreign[18] = if foreign[18] == 183 { 62 } else { 183 };
    app.sandbox.write("foreign.so", foreign);
    app.sandbox
        .run("sh -c 'mkfifo fifo.jar; echo text >text.jar; head -c 900 lib/libagent.so >cut.so'")
        .ok();
    for (arguments, code, cause) in [
        ("lib/agent.jar throw", 1, "agentmain threw"),
        ("lib/classless.jar", 1, "(code 102)"),
        ("lib/libagent.so 200", 1, "(code 200)"),
        ("nope false", 1, "was not loaded"),
        ("missing.jar", 2, "No such file"),
        ("fifo.jar", 2, "not a regular file"),
        ("text.jar", 2, "neither a jar nor"),
        ("lib/fixture.jar", 2, "no Agent-Class"),
        ("lib/premain.jar", 2, "-javaagent"),
        ("lib/libj9vm29.so", 2, "does not export Agent_OnAttach"),
        ("foreign.so", 2, "another architecture"),
        ("cut.so", 2, "damaged"),
        ("lib/agent.jar a b", 2, "one argument"),
    ] {
        app.rattach(&format!("load {arguments}")).fails(code, cause);
    }
    app.assert_unharmed();
}

on_jdks!(a_ban_on_agents_is_respected: 11, 17, 21, 25, 26, 27, next);
fn a_ban_on_agents_is_respected(jdk: Jdk) {
    let app = jdk.java().with("-XX:-EnableDynamicAgentLoading").start("");
    app.rattach("load lib/agent.jar").fails(1, "not enabled");
    assert!(!app.log().contains("agent got"));
}

mod as_root {
    use super::*;

    fn copies(app: &App) -> usize {
        let entries = app.path("/tmp").read_dir().unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with(".rattach")).count()
    }

    on_matrix_jdks!(an_agent_that_only_the_caller_can_read_is_copied_in);
    fn an_agent_that_only_the_caller_can_read_is_copied_in(jdk: Jdk) {
        let app = jdk
            .java()
            .under(&container(TMP))
            .under(&user(1000))
            .start("");
        app.sandbox.run("mkdir -m 700 own").ok();
        app.sandbox.run("cp lib/agent.jar own/a=1.jar").ok();
        app.sandbox
            .run("cp lib/libagent.so lib/classless.jar own")
            .ok();
        app.rattach("load own/classless.jar").fails(1, "code 102");
        assert_eq!(copies(&app), 0);
        for (file, heard) in [
            ("a=1.jar", "java agent got [x=1]"),
            ("libagent.so", "native agent got [x=1]"),
        ] {
            let load = || app.rattach(&format!("load own/{file} x=1")).ok();
            let copy = app.path(load().trim());
            let file = copy.metadata().unwrap();
            let dir = copy.parent().unwrap().metadata().unwrap();
            assert_eq!(file.uid(), 1000);
            assert_eq!(file.mode() & 0o077, 0);
            assert_eq!(dir.uid(), 1000);
            assert_eq!(dir.mode() & 0o077, 0);
            assert_eq!(
                app.path(load().trim()).metadata().unwrap().ino(),
                file.ino()
            );
            assert_eq!(app.log().matches(heard).count(), 2);
        }
        assert_eq!(copies(&app), 2);
        app.assert_unharmed();
    }

    #[test]
    #[ignore = "needs root"]
    fn an_agent_that_only_the_jvm_can_see_is_loaded_in_place() {
        let app = Jdk::default()
            .java()
            .under(&container(&format!("{TMP} --ro-bind @/lib /mnt")))
            .start("");
        assert_eq!(app.rattach("load /mnt/agent.jar").ok(), "/mnt/agent.jar\n");
        assert_eq!(copies(&app), 0);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_link_in_place_of_the_copy_is_replaced_and_not_followed() {
        let java = Jdk::default().java();
        java.sandbox().subdir("own");
        let app = java
            .under(&container(&format!("{TMP} --tmpfs @/own")))
            .start("");
        app.sandbox.run("cp lib/agent.jar own").ok();
        let copy = app.path(app.rattach("load own/agent.jar").ok().trim());
        app.sandbox.write("precious", "precious");
        app.sandbox
            .run(&format!("ln -sf @/precious {}", copy.display()))
            .ok();
        app.rattach("load own/agent.jar").ok();
        assert!(copy.symlink_metadata().unwrap().is_file());
        assert_eq!(app.sandbox.read_text("precious"), "precious");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_noexec_mount_is_explained() {
        let java = Jdk::default().java();
        java.sandbox()
            .run("sh -c 'mkdir own; cp lib/libagent.so lib/agent.jar own'")
            .ok();
        let remount = "sh -c 'mount -o remount,noexec /tmp && exec \"$@\"' sh";
        let app = java
            .under(&container(&format!(
                "--cap-add ALL {TMP} --tmpfs @/own --remount-ro @/own"
            )))
            .under(remount)
            .start("");
        app.rattach("load own/libagent.so").fails(1, "noexec");
        fs::copy(
            app.sandbox.path("own/libagent.so"),
            app.path("/tmp/inside.so"),
        )
        .unwrap();
        app.rattach("load /tmp/inside.so").fails(1, "noexec");
        assert_eq!(copies(&app), 0);
        app.rattach("load own/agent.jar").ok();
    }
}

//! Whatever may lie at the paths of the socket and the trigger.

use std::fs;
use std::os::unix::fs::{chown, symlink};
use std::os::unix::net::UnixListener;

use crate::harness::*;

on_every_jdk!(a_deleted_socket_is_made_again);
fn a_deleted_socket_is_made_again(jdk: Jdk) {
    let app = jdk.start("");
    app.assert_attaches("");
    fs::remove_file(app.socket()).unwrap();
    app.assert_attaches("");
}

on_every_jdk!(a_dead_socket_is_replaced);
fn a_dead_socket_is_replaced(jdk: Jdk) {
    let app = jdk.start("");
    for _ in ["never listened", "has listened"] {
        let _ = fs::remove_file(app.socket());
        drop(UnixListener::bind(app.socket()).unwrap());
        // A child that another test is starting may hold the listener for a moment.
        until("the socket to die", || {
            std::os::unix::net::UnixStream::connect(app.socket()).is_err()
        });
        app.assert_attaches("");
    }
}

#[test]
fn an_old_file_at_the_trigger_path_serves_and_stays_whole() {
    for in_tmp in [false, true] {
        let app = Jdk::default().start("");
        let path = if in_tmp {
            app.trigger()
        } else {
            app.sandbox.path(&app.trigger_name())
        };
        fs::write(&path, "precious").unwrap();
        app.rattach("threaddump").ok();
        app.assert_undisturbed();
        assert_eq!(fs::read_to_string(path).unwrap(), "precious");
    }
}

#[test]
fn links_and_fifos_at_the_trigger_path_lead_nowhere() {
    for plant in ["ln -s @/precious", "ln -s @/missing", "mkfifo"] {
        let app = Jdk::default().start("");
        app.sandbox.write("precious", "precious");
        app.sandbox
            .run(&format!("{plant} {}", app.trigger().display()))
            .ok();
        app.assert_refuses("", 5, "in the way");
        fs::remove_file(app.trigger()).unwrap();

        app.sandbox
            .run(&format!("{plant} {}", app.trigger_name()))
            .ok();
        app.assert_attaches("");
        assert_eq!(app.sandbox.read_text("precious"), "precious");
        assert!(!app.sandbox.path("missing").exists());
    }
}

#[test]
fn a_link_at_the_socket_path_is_not_followed() {
    let app = Jdk::default().start("");
    let other = UnixListener::bind(app.sandbox.path("other")).unwrap();
    symlink(app.sandbox.path("other"), app.socket()).unwrap();
    app.assert_refuses("", 5, "symbolic link");
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err(), "rattach connected");
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_link_to_a_file_of_root_leaves_it_intact() {
        let app = Jdk::default().java().under(&user(1000)).start("");
        app.sandbox.write("precious", "precious");
        symlink("precious", app.sandbox.path(&app.trigger_name())).unwrap();
        app.assert_attaches("");
        assert_eq!(app.sandbox.read_text("precious"), "precious");
    }

    #[test]
    #[ignore = "needs root"]
    fn planted_option_and_counter_files_neither_hang_nor_leak() {
        for plant in [
            "mkfifo",
            "ln -s /dev/zero",
            "truncate -s 1T",
            "ln -s @/secret",
            "ln -s @/public",
        ] {
            // It has a /tmp of its own, because a FIFO among the counter files hangs every JVM that
            // starts beside it.
            let java = Jdk::default()
                .java()
                .under(&container(&format!("{TMP} --bind @/ @/")))
                .under(&user(1000))
                .with("-XX:Flags=flags");
            for (name, text) in [
                ("flags", ""),
                ("secret", "+PlantedFlag"),
                ("public", "+PlantedFlag"),
            ] {
                java.sandbox().write(name, text);
            }
            java.sandbox().run("chmod 600 secret").ok();
            let app = java.start("mappings:3000");
            for path in [app.sandbox.path("flags"), app.counter_file()] {
                fs::remove_file(&path).unwrap();
                app.sandbox.run(&format!("{plant} {}", path.display())).ok();
            }
            // The figures come from its memory, and not from what was planted.
            assert!(app.rattach("stat --json").json()["classes"].as_u64() > Some(100));
            app.rattach("collect --no-redact -o b.tar.gz").ok();
            let files = crate::collect::unpack(app.sandbox.path("b.tar.gz"));
            assert_eq!(
                files.values().any(|text| text.contains("PlantedFlag")),
                plant.ends_with("public"),
                "{plant}"
            );
            app.assert_attaches("");
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_trigger_of_another_user_is_named() {
        let app = Jdk::default().java().under(&user(1000)).start("");
        for path in [app.sandbox.path(&app.trigger_name()), app.trigger()] {
            fs::write(&path, "").unwrap();
            chown(&path, Some(1001), None).unwrap();
            app.assert_refuses("", 5, "uid 1001");
            fs::remove_file(path).unwrap();
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_trigger_of_root_is_refused_on_jdk8() {
        let app = Jdk::of(8).java().under(&user(1000)).start("");
        app.sandbox.write(&app.trigger_name(), "");
        app.assert_refuses("", 5, "uid 0");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_socket_left_by_a_killed_pid_1_is_no_obstacle() {
        let java = sharing_tmp();
        let first = java.start("");
        first.assert_attaches("");
        first.kill();
        let second = java.start("");
        let third = java.start("");
        third.assert_attaches("");
        third.kill();
        second.assert_attaches("");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_socket_left_by_another_user_is_named() {
        let java = sharing_tmp();
        let first = java.clone().under(&user(1001)).start("");
        first.assert_attaches("");
        first.kill();
        java.under(&user(1000))
            .start("")
            .assert_refuses("", 5, "/tmp/.java_pid1 of JVM");
    }

    #[test]
    #[ignore = "needs root"]
    fn another_jvm_on_the_same_socket_is_not_asked() {
        let java = sharing_tmp();
        let wanted = java.start("");
        let other = java.start("");
        other.assert_attaches("");
        wanted.assert_refuses("", 5, &format!("another process (pid {})", other.pid));
        other.assert_attaches("");
    }

    fn sharing_tmp() -> Launch {
        let java = Jdk::default().java();
        java.sandbox().subdir("tmp");
        java.under(&container("--bind @/tmp /tmp"))
    }
}

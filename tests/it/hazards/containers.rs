//! Namespaces, and directories that are private, linked, read-only or full.

mod as_root {
    use std::fs;

    use crate::harness::*;

    fn java() -> Launch {
        Jdk::default().java()
    }

    on_matrix_jdks!(a_container_attaches);
    fn a_container_attaches(jdk: Jdk) {
        let java = jdk.java().under(&container(TMP));
        java.start("").assert_attaches("");
        java.under(&user(1000)).start("").assert_attaches("");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_read_only_working_directory_is_no_obstacle() {
        java()
            .under(&format!(
                "bwrap --bind / / --dev /dev --ro-bind @/ @/ {TMP}"
            ))
            .start("")
            .assert_attaches("");
    }

    #[test]
    #[ignore = "needs root"]
    fn disabled_attach_is_seen_inside() {
        java()
            .under(&container(TMP))
            .with("-XX:+DisableAttachMechanism")
            .start("")
            .assert_refuses("", 5, "disabled");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_read_only_tmp_is_refused() {
        for mounts in ["", "--bind @/ @/"] {
            let app = java()
                .under(&container(&format!("{TMP} --remount-ro /tmp {mounts}")))
                .start("");
            app.assert_refuses("", 5, "/tmp: it is read-only");
            assert_eq!(app.sandbox.list(""), ["lib"]);
            assert_has(&app.rattach("threaddump --force").ok(), "Fixture.main");
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_tmp_without_free_blocks_attaches() {
        let app = java()
            .under(&container(&format!("--size 262144 {TMP}")))
            .start("");
        assert!(fs::write(app.path("/tmp/filler"), vec![1; 1 << 20]).is_err());
        app.assert_attaches("");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_tmp_without_free_inodes_is_refused_until_it_has_two() {
        let app = java()
            .under("unshare -m sh -c 'mount -t tmpfs -o nr_inodes=16 none /tmp && exec \"$@\"' sh")
            .start("");
        assert!((0..20).any(|n| fs::write(app.path(&format!("/tmp/{n}")), "").is_err()));
        for n in 0..2 {
            app.assert_refuses("", 5, "no free inodes");
            fs::remove_file(app.path(&format!("/tmp/{n}"))).unwrap();
        }
        app.assert_attaches("");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_chroot_attaches_and_shows_its_counters() {
        let java = java().under("bwrap --bind / / --dev /dev --ro-bind / @/jail --proc @/jail/proc --tmpfs @/jail/tmp chroot @/jail");
        let app = java.start("");
        app.assert_attaches("");
        let stats = app.rattach("stat --json").json();
        assert!(stats["threads"].as_u64().unwrap() > 3);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_private_tmp_attaches_from_root_and_from_its_user() {
        for client in [String::new(), user(1000)] {
            private_tmp()
                .under(&user(1000))
                .start("")
                .assert_attaches(&client);
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_tmp_that_is_an_absolute_link_is_resolved_inside() {
        for client in [String::new(), docker_root(",+sys_ptrace")] {
            let app = java()
                .under(&bare(
                    "--proc /proc --tmpfs /var/ctmp --symlink /var/ctmp /tmp",
                ))
                .start("");
            assert_has(
                &app.rattach_under(&client, "threaddump").ok(),
                "Fixture.main",
            );
            app.assert_undisturbed();
            assert!(app.path("/var/ctmp/.java_pid1").exists());
            assert!(!app.path("/var/ctmp/.attach_pid1").exists());
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_container_without_proc_attaches() {
        let libraries = format!(
            "env LD_LIBRARY_PATH={0}/lib:{0}/lib/jli",
            Jdk::default().home.display()
        );
        java()
            .under(&bare(TMP))
            .under(&libraries)
            .start("")
            .assert_attaches("");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_sidecar_attaches_with_no_capabilities() {
        let app = java().under(&container(TMP)).under(&user(1000)).start("");
        let sidecar = format!(
            "nsenter -t {} -p unshare --mount-proc sh -c 'mount -t tmpfs none /tmp && exec \"$@\"' sh {}",
            app.pid,
            user(1000)
        );
        assert_has(
            &app.sandbox
                .run(&format!("{sidecar} rattach 1 threaddump"))
                .ok(),
            "Fixture.main",
        );
        assert_has(
            &app.sandbox
                .run(&format!("{sidecar} rattach fixture threaddump"))
                .ok(),
            "Fixture.main",
        );
        app.assert_unharmed();
    }

    #[test]
    #[ignore = "needs root"]
    fn reduced_capabilities_reach_a_container_of_another_user() {
        for extra in ["", ",+sys_ptrace"] {
            java()
                .under(&container(TMP))
                .under(&user(1000))
                .start("")
                .assert_attaches(&docker_root(extra));
        }
        java()
            .under(&user(1000))
            .start("")
            .assert_attaches(&docker_root(""));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_more_privileged_container_is_refused() {
        java()
            .under(&container(&format!("{TMP} --cap-add ALL")))
            .start("")
            .assert_refuses(&docker_root(""), 4, "CAP_SYS_PTRACE");
    }

    #[test]
    #[ignore = "needs root"]
    fn file_capabilities_with_a_shared_tmp_attach() {
        for client in [String::new(), user(1000)] {
            with_file_capability(java())
                .start("")
                .assert_attaches(&client);
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn file_capabilities_with_a_private_tmp_need_ptrace() {
        with_file_capability(private_tmp())
            .start("")
            .assert_attaches("");
        with_file_capability(private_tmp())
            .start("")
            .assert_attaches(&docker_root(",+sys_ptrace"));
        with_file_capability(private_tmp())
            .start("")
            .assert_refuses(&user(1000), 4, "CAP_SYS_PTRACE");
    }

    #[test]
    #[ignore = "needs root"]
    fn an_alternative_temp_directory_is_honoured() {
        let option = "-XX:+IgnoreUnrecognizedVMOptions -XX:AltTempDir=/mnt";
        java()
            .under(&container(&format!("{TMP} --tmpfs /mnt")))
            .with(option)
            .start("")
            .assert_attaches("");

        let app = with_temp_in_mnt(&format!("{TMP} --remount-ro /tmp"))
            .with(option)
            .start("");
        app.assert_attaches("");
        // As a client that was killed would leave it.
        fs::write(app.path("/mnt/.attach_pid1"), "").unwrap();
        app.assert_attaches("");
        assert!(app.path("/mnt/.java_pid1").exists());
        assert!(!app.path("/mnt/.attach_pid1").exists());
    }

    #[test]
    #[ignore = "needs root"]
    fn jattach_path_is_honoured() {
        with_temp_in_mnt(TMP)
            .start("")
            .assert_attaches("env JATTACH_PATH=/mnt");
        // A wrong one must not cost a signal to a JVM that already listens.
        let app = java().start("");
        for _ in 0..2 {
            app.assert_attaches("env JATTACH_PATH=@/");
        }
    }

    fn private_tmp() -> Launch {
        let java = java();
        java.sandbox().subdir("tmp");
        java.under("unshare -m sh -c 'mount --bind @/tmp /tmp && exec \"$@\"' sh")
    }

    /// A container with its own root directory.
    fn bare(mounts: &str) -> String {
        let home = Jdk::default().home.display().to_string();
        let shared = ["/usr", "/lib", "/lib64", "/bin", "/etc", &home, "@/"]
            .map(|dir| format!("--ro-bind-try {dir} {dir}"))
            .join(" ");
        format!("bwrap --unshare-pid --as-pid-1 {shared} --dev /dev {mounts}")
    }

    /// The loader ignores `$ORIGIN` for such a program, so the native host stands in for the
    /// launcher.
    fn with_file_capability(java: Launch) -> Launch {
        java.sandbox().run("mv lib/myserver lib/java").ok();
        java.sandbox()
            .run("setcap cap_net_bind_service+ep lib/java")
            .ok();
        java.under(&user(1000)).program(&format!(
            "@/lib/java load={} vm=-Xmx64m",
            Jdk::default().libjvm()
        ))
    }

    /// No JDK up to 27 has AltTempDir, so this one has the name of its temp directory changed in
    /// its library.
    fn with_temp_in_mnt(mounts: &str) -> Launch {
        let java = Jdk::default().copy_with_libjvm(|library| {
            for at in memchr::memmem::find_iter(library, b"/tmp\0").collect::<Vec<_>>() {
                library[at..at + 4].copy_from_slice(b"/mnt");
            }
        });
        java.under(&container(&format!("{mounts} --tmpfs /mnt")))
    }
}

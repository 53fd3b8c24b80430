//! Other users, and user namespaces.

mod as_root {
    use std::fs;

    use crate::harness::*;

    on_matrix_jdks!(root_attaches_to_another_user);
    fn root_attaches_to_another_user(jdk: Jdk) {
        jdk.java().under(&user(1000)).start("").assert_attaches("");
    }

    on_matrix_jdks!(a_rootless_container_attaches_from_root_and_from_its_owner);
    fn a_rootless_container_attaches_from_root_and_from_its_owner(jdk: Jdk) {
        for client in [String::new(), user(1000)] {
            jdk.java()
                .under(&user(1000))
                .under(&container(&format!("--unshare-user --uid 0 {TMP}")))
                .start("")
                .assert_attaches(&client);
        }
    }

    on_matrix_jdks!(a_sub_uid_jvm_serves_root_and_its_owner);
    fn a_sub_uid_jvm_serves_root_and_its_owner(jdk: Jdk) {
        for client in [String::new(), user(1000)] {
            let java = jdk
                .java()
                .under(&user(1000))
                .under("unshare -U sh -c 'echo unmapped; read _; exec \"$@\"' sh")
                .under(&user(500));
            let app = java.spawn(&java.line("")).printed("unmapped");
            for map in ["uid_map", "gid_map"] {
                fs::write(
                    format!("/proc/{}/{map}", app.pid),
                    "0 1000 1\n1 100000 65536\n",
                )
                .unwrap();
            }
            app.type_line("mapped");
            let app = app.ready();
            app.assert_attaches(&client);
            app.rattach_under(&client, "dumpheap heap.hprof").ok();
            app.assert_unharmed();
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn another_user_is_told_both_ids() {
        let app = Jdk::default().java().under(&user(1000)).start("");
        for _ in ["first attach", "socket exists"] {
            app.assert_refuses(
                &user(1001),
                4,
                "uid 1000 gid 1000, and you are uid 1001 gid 1001",
            );
            app.assert_refuses(
                "setpriv --reuid 1000 --regid 1001 --clear-groups",
                4,
                "you are uid 1000 gid 1001",
            );
            app.assert_attaches("");
        }
    }
}

//! `analyze` on a real server, healthy and in each kind of outage. Root is needed to run the
//! database as another user.

mod rig;

mod as_root {
    use std::time::Duration;

    use super::rig::{Shop, slow_server};
    use crate::harness::*;

    /// Set `RATTACH_RUNS` to look for rare false alarms.
    fn assert_healthy(shop: &Shop) {
        let runs = std::env::var("RATTACH_RUNS").map_or(1, |runs| runs.parse().unwrap());
        for _ in 0..runs {
            assert_no_problem(&shop.analyze());
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_healthy_tomcat_has_no_problem() {
        let shop = Shop::start("-Xmx256m");
        assert_healthy(&shop);
        let _load = shop.load(30, "/find").answered(500);
        assert_healthy(&shop);
    }

    #[test]
    #[ignore = "needs root"]
    fn tomcats_connections_are_held_up_and_then_leaked() {
        let shop = Shop::start("-Xmx300m -XX:+UseParallelGC");
        let lock = shop.lock_row();
        let load = shop.load(30, "/reserve");
        shop.await_threads_in("ConcurrentBag.borrow", 15);
        let analysis = shop.analyze();
        let text = first_finding(&analysis, "pool_exhausted", "problem");
        assert_has(
            &text,
            "15 threads wait for a HikariCP connection, from com.acme.shop.OrderDao.reserve(",
        );
        assert_has(
            &text,
            "5 hold one, and wait for PostgreSQL in com.acme.shop.OrderDao.reserve(",
        );
        assert_has(
            &analysis["findings"][1].to_string(),
            "20 of 20 http-nio-127.0.0.1-auto-1-exec-* are busy",
        );
        assert_has(
            &analysis["findings"][1].to_string(),
            "its queue has 10 tasks",
        );
        let text = shop
            .tomcat
            .rattach("analyze --count 1 --app com.acme.shop.Shop")
            .ok();
        assert_has(&text, "from com.acme.shop.Shop.route(");
        drop((lock, load));

        drop(shop.load(1, "/leak").answered(5));
        let _load = shop.load(30, "/find");
        shop.await_threads_in("ConcurrentBag.borrow", 20);
        let text = first_finding(&shop.analyze(), "pool_exhausted", "problem");
        assert_has(&text, "from com.acme.shop.OrderDao.run(");
        assert_has(&text, "none is in use: a leak?");
    }

    #[test]
    #[ignore = "needs root"]
    fn tomcat_waits_for_a_slow_service_burns_cpu_and_leaks_executors() {
        let shop = Shop::start("-Xmx400m -XX:+UseG1GC");
        let port = slow_server(Duration::from_millis(1500));
        let load = shop.load(22, &format!("/quote?{port}")).answered(1);
        shop.await_threads_in("Payments.quote", 20);
        // A dump may fall on the moment at which all the workers get their answers.
        let text = eventually("the workers to be seen waiting", || {
            let analysis = shop.analyze();
            let is_seen = !problems(&analysis).is_empty();
            is_seen.then(|| first_finding(&analysis, "saturation", "problem"))
        });
        assert_has(
            &text,
            "wait for an HTTP call in com.acme.shop.Payments.quote(",
        );
        drop(load);
        shop.await_threads_in("Payments.quote", 0);

        let load = shop.load(8, "/validate").answered(100);
        until("the pool to get enough of a busy machine", || {
            let analysis = shop.analyze();
            assert_no_problem(&analysis);
            let first = &analysis["findings"][0];
            first["kind"] == "hot" && first.to_string().contains("com.acme.shop.Validator.email(")
        });
        until("the profile to name the line", || {
            let text = shop.tomcat.rattach("profile 3s").ok();
            let mut rows = text.lines().filter(|row| row.contains("com.acme.shop."));
            let first = rows.next().unwrap_or_default();
            first.contains("Validator.email(") && first.contains("> Pattern.compile")
        });
        drop(load);

        let _load = shop.load(1, "/notify").answered(5);
        assert_has(
            &first_finding(&shop.analyze(), "growth", "problem"),
            "new executors",
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn tomcat_keeps_direct_buffers_and_then_fills_its_heap() {
        let shop = Shop::start("-Xmx64m -XX:MaxDirectMemorySize=32m -XX:+UseSerialGC");
        drop(shop.load(1, "/buffer").answered(30));
        assert_has(
            &first_finding(&shop.analyze(), "memory", "problem"),
            "direct buffers take",
        );

        let _load = shop.load(4, "/remember");
        until("the heap to be full", || {
            let analysis = shop.analyze();
            let first = analysis["findings"][0].to_string();
            first.contains("collections take") && analysis["vitals"]["heap_stays_full"] == true
                || first.contains("the heap is") && first.contains("problem")
        });
    }
}

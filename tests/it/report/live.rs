//! What a reader does with the page of a JVM that has a deadlock and a slow request.

use serde_json::json;

use super::browser::Browser;
use crate::harness::*;

#[test]
#[ignore = "needs Chromium"]
fn everything_leads_to_its_threads_in_chromium() {
    let app = Jdk::default().start("names deadlock blocker:40");
    let intruder = "<script>document.title = 'owned'</script></body>";
    let page = super::page(&app).replace("</body>", intruder);
    app.sandbox.write("page.html", page);
    let browser = &mut Browser::start(&app.sandbox);

    browser.open("page.html");
    let title = format!("Threads of Fixture (pid {})", app.pid);
    assert_eq!(browser.eval("document.title"), title);
    assert_has(&browser.text("dl"), "Heap");
    assert_has(&browser.text("h3"), "Problem Deadlock");

    for task in [
        findings_lead_to_their_threads,
        a_thread_shows_its_locks_and_history,
        filters_combine_and_show,
        pasted_text_finds_its_threads,
        views_survive_back_forward_and_reload,
        the_pictures_lead_to_threads,
        the_keyboard_is_enough,
        it_fits_a_phone_in_the_dark,
    ] {
        browser.open("page.html");
        task(browser);
    }

    browser.resize(1280, 800);
    a_heap_dump_shows_its_holders(&app, browser);
    a_profile_zooms_and_searches(&app, browser);
}

fn a_heap_dump_shows_its_holders(app: &App, browser: &mut Browser) {
    app.rattach("dumpheap heap.hprof").ok();
    let analyze = "rattach analyze heap.hprof --html heap.html";
    app.sandbox.run(analyze).ok();
    browser.open("heap.html");
    assert_has(&browser.text("h2"), "Who holds the heap");
    assert_has(&browser.text(".heap > div"), "%");
    assert_eq!(browser.text("#tabs a"), "");
}

fn a_profile_zooms_and_searches(app: &App, browser: &mut Browser) {
    app.play("spin");
    until("a sample of the spinning thread", || {
        let text = app.rattach("profile 500ms --html profile.html").ok();
        text.contains("Threads.burn")
    });
    browser.open("profile.html");
    browser.click(".flame .own", "Threads.burn");
    assert_eq!(browser.text(".chip"), "under Threads.burn ×");
    browser.click(".methods a", "Threads.burn");
    browser.reload();
    assert_has(&browser.text(".chip"), "in Threads.burn");
    browser.search("-burn");
    assert_eq!(browser.text("#view .panel"), "No stack matches.");
    browser.travel(-1);
    assert_has(&browser.text(".flame a"), "Threads.burn");
}

#[track_caller]
fn assert_matches(browser: &mut Browser, threads: usize) {
    let matches = browser.text("#matches");
    assert!(matches.starts_with(&format!("{threads} of ")), "{matches}");
}

fn findings_lead_to_their_threads(browser: &mut Browser) {
    for (words, threads) in [
        ("Show the 2 threads", 2),
        ("http-exec-* ×40", 40),
        ("1 more thread", 1),
        ("40 threads", 40),
        ("Locks.queryDatabase", 1),
        ("java.lang.Object <", 2),
    ] {
        browser.click(".finding a", words);
        assert_matches(browser, threads);
        assert!(browser.is_on_screen(".call"), "{words}");
        browser.travel(-1);
    }
    browser.click(".finding a", "\"monitor-a\"");
    assert_has(&browser.text(".name"), "monitor-a BLOCKED deadlocked");
}

fn a_thread_shows_its_locks_and_history(browser: &mut Browser) {
    browser.click(".finding a", "\"http-exec-0\"");
    assert_has(&browser.text(".name"), "blocker stuck");
    let facts = browser.text("dl");
    for fact in ["Thread #", ", nid ", "CPU time", "Holds up 40 threads"] {
        assert_has(&facts, fact);
    }
    let history = browser.texts(".history > div:not(.head)");
    assert_eq!(history.len(), 3);
    assert_has(&history[2], "same stack");

    browser.click("button", "Copy stack");
    let copied = browser.eval("navigator.clipboard.readText()");
    assert_has(copied.as_str().unwrap(), "\n\tat Locks.queryDatabase(");

    browser.click(".lock a", "40 threads");
    assert_matches(browser, 40);
    assert_eq!(browser.texts("summary .count"), ["40"]);
    browser.click(".lock a", "http-exec-0");
    assert_has(&browser.text(".name"), "http-exec-0");
    browser.click(".frame", "Locks.queryDatabase");
    assert_matches(browser, 1);
}

fn filters_combine_and_show(browser: &mut Browser) {
    browser.click("#tabs a", "Threads");
    browser.click(".pill.WAITING", "");
    assert!(!browser.text("summary .state").contains("TIMED"));
    browser.click(".chip", "WAITING");
    browser.search("WAITING");
    assert!(!browser.text("summary .state").contains("TIMED"));

    browser.search("http-exec");
    assert_matches(browser, 41);
    browser.click(".pill.BLOCKED", "40");
    assert_matches(browser, 40);
    assert_eq!(browser.text(".chip"), "BLOCKED × | search: http-exec ×");
    browser.click(".pill.TIMED_WAITING", "1");
    assert_matches(browser, 41);
    browser.click(".pill.blocker", "1");
    assert_matches(browser, 1);
    browser.click(".chips a", "Clear all");
    assert_eq!(browser.text(".chip"), "");
    assert_eq!(browser.eval("search.value"), "");
}

fn pasted_text_finds_its_threads(browser: &mut Browser) {
    let frame = browser.texts(".finding code")[1].clone();
    assert_has(&frame, "at Locks.");
    browser.click("#tabs a", "Threads");
    for (query, threads) in [
        ("http-exec-* ×40", 41),
        ("\"http-exec-1\"", 1),
        ("http-exec -queryDatabase", 40),
        (&format!("{frame} monitor-"), 2),
        ("onerror", 1),
    ] {
        browser.search(query);
        assert_matches(browser, threads);
    }
    assert_has(&browser.text("summary"), "</script><img");
    assert_eq!(browser.eval("document.images.length"), 0);
}

fn views_survive_back_forward_and_reload(browser: &mut Browser) {
    browser.click("#tabs a", "Threads");
    let everything = browser.text("#view");
    browser.press("/");
    for key in ["L", "o", "c", "k", "s", "."] {
        browser.press(key);
    }
    browser.click("summary", "http-exec-*");
    browser.click(".more", "Show the other 37");
    let narrowed = browser.text("#view");
    assert_has(&narrowed, "http-exec-40");

    browser.travel(-1);
    assert_eq!(browser.eval("search.value"), "");
    assert_eq!(browser.text("#view"), everything);
    browser.travel(1);
    assert_eq!(browser.text("#view"), narrowed);
    browser.reload();
    assert_eq!(browser.text("#view"), narrowed);
    let fragment = browser.eval("location.hash");
    browser.open(&format!("page.html{}", fragment.as_str().unwrap()));
    assert_eq!(browser.eval("search.value"), "Locks.");
    assert_eq!(browser.text("#view"), narrowed);

    for view in ["thread", "threads", "flame"] {
        let nonsense = "thread=x&dump=9&path=9999.1&finding=0&mark=toString&pool=([&skip=-1";
        browser.open(&format!("page.html#view={view}&{nonsense}"));
        assert!(
            browser.text("#view .panel").contains("no such")
                || browser.text("#matches").starts_with("0 of ")
        );
    }
}

fn the_pictures_lead_to_threads(browser: &mut Browser) {
    browser.click(".box", "http-exec-* ×40");
    assert_matches(browser, 40);
    assert!(browser.is_on_screen(".call"));
    browser.travel(-1);
    assert!(browser.eval("scrollY").as_f64() > Some(0.0));
    browser.click(".box", "monitor-b");
    assert!(browser.is_on_screen(".call"));
    browser.travel(-1);
    browser.click(".pools a", "http-exec-*");
    assert_matches(browser, 41);

    browser.click("#tabs a", "Flame graph");
    browser.click(".flame a", "Locks.queryDatabase: 1 thread");
    browser.click(".pill", "List this thread");
    assert_has(&browser.text("summary"), "http-exec-0");
}

fn tab_to(browser: &mut Browser, selector: &str) {
    for _ in 0..60 {
        browser.press("Tab");
        if browser.eval(&format!("document.activeElement.matches('{selector}')")) == true {
            return;
        }
    }
    panic!("the Tab key does not reach {selector}");
}

fn the_keyboard_is_enough(browser: &mut Browser) {
    tab_to(browser, ".box");
    browser.press("Enter");
    assert_has(&browser.text(".name"), "monitor-");
    browser.press("[");
    assert_eq!(browser.eval("dump.selectedIndex"), 1);

    browser.open("page.html#view=flame");
    tab_to(browser, ".flame a");
    for key in ["ArrowDown", "ArrowDown", "Enter", "ArrowUp"] {
        browser.press(key);
    }
    assert_has(&browser.text(".chip"), "under ");
    assert_has(&browser.text(".flame a:focus"), "java.lang.Thread.run");
}

fn it_fits_a_phone_in_the_dark(browser: &mut Browser) {
    let background = "getComputedStyle(document.body).backgroundColor";
    assert_eq!(browser.eval(background), "rgb(246, 247, 249)");
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.call("Emulation.setEmulatedMedia", dark);
    assert_eq!(browser.eval(background), "rgb(20, 23, 28)");

    browser.resize(360, 740);
    let overflowing = "[...document.querySelectorAll('body, .box, summary, .names, .trace')]
        .filter((each) => each.scrollWidth > each.clientWidth + 1 || each.getBoundingClientRect().right > 360)
        .map((each) => each.innerText)";
    for fragment in ["", "view=threads", "view=flame", "view=thread&thread=0"] {
        browser.open(&format!("page.html#{fragment}"));
        assert_eq!(browser.eval(overflowing), json!([]), "{fragment}");
    }
}

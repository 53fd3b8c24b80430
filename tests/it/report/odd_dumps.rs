//! Pages of dumps that are cut, huge or otherwise hard to show whole.

use super::browser::Browser;
use crate::harness::*;

/// The text of a dump, which grows by a thread at a time.
struct Dump {
    text: String,
    threads: usize,
}

impl Dump {
    fn at(second: u32) -> Self {
        let banner = "Full thread dump OpenJDK 64-Bit Server VM (17.0.9+9 mixed mode):";
        Self {
            text: format!("2026-01-01 10:00:{second:02}\n{banner}\n\n"),
            threads: 0,
        }
    }

    fn add(&mut self, name: &str, state: &str, lines: &str) {
        self.threads += 1;
        let id = self.threads;
        self.text += &format!(
            "\"{name}\" #{id} prio=5 os_prio=0 tid=0x{id:016x} nid=0x{id:x} runnable  [0x1]\n   \
             java.lang.Thread.State: {state}\n{lines}\n"
        );
    }

    fn add_blocked(&mut self, name: &str, method: &str, wanted: usize, held: &[usize]) {
        let wait = lock("waiting to lock", wanted);
        let lines = format!("{}{wait}{}", frame(method), holding(held));
        self.add(name, "BLOCKED (on object monitor)", &lines);
    }

    fn add_running(&mut self, name: &str, method: &str, held: &[usize]) {
        self.add(name, "RUNNABLE", &(frame(method) + &holding(held)));
    }

    fn add_deadlock(&mut self) {
        self.add_blocked("left", "transfer", 1, &[2]);
        self.add_blocked("right", "transfer", 2, &[1]);
    }

    fn finish(self) -> String {
        self.text + "JNI global refs: 1, weak refs: 0\n\n"
    }
}

fn frame(method: &str) -> String {
    format!("\tat com.acme.Shop.{method}(Shop.java:1)\n")
}

fn lock(verb: &str, address: usize) -> String {
    format!("\t- {verb} <0x{address:016x}> (a com.acme.Lock{address})\n")
}

fn holding(locks: &[usize]) -> String {
    locks.iter().map(|&held| lock("locked", held)).collect()
}

struct Reader {
    browser: Browser,
    sandbox: Sandbox,
}

impl Reader {
    fn show(&mut self, dumps: &str) -> &mut Browser {
        self.sandbox.write("dumps.txt", dumps);
        let analyze = "rattach analyze dumps.txt --html page.html";
        self.sandbox.run(analyze).ok();
        self.browser.open("page.html");
        &mut self.browser
    }
}

#[test]
#[ignore = "needs Chromium"]
fn nothing_is_hidden_without_a_word_in_chromium() {
    let sandbox = Sandbox::new();
    let browser = Browser::start(&sandbox);
    let reader = &mut Reader { browser, sandbox };
    an_earlier_deadlock_has_its_picture(reader);
    what_a_dump_lacks_is_said(reader);
    virtual_threads_that_a_dump_leaves_out_are_not_called_gone(reader);
    waiters_stand_at_their_own_lock(reader);
    every_blocker_can_be_reached(reader);
    a_crowd_is_one_row_and_hides_no_deadlock(reader);
}

fn an_earlier_deadlock_has_its_picture(reader: &mut Reader) {
    let (mut first, mut second) = (Dump::at(0), Dump::at(10));
    first.add_deadlock();
    second.add_running("left", "recover", &[]);
    let browser = reader.show(&(first.finish() + &second.finish()));
    assert_eq!(browser.text(".box"), "");
    browser.click(".finding a", "\"right\"");
    let history = browser.texts(".history > div:not(.head)");
    assert_has(&history[0], "BLOCKED");
    assert_has(&history[1], "not there");
    browser.click("#tabs a", "Overview");
    assert_eq!(
        browser.texts(".cycle .box b:first-child"),
        ["left", "right"]
    );
    browser.click(".box", "left");
    browser.click(".history a", "10:00:10");
    assert_has(&browser.text(".trace"), "Shop.recover");
}

fn what_a_dump_lacks_is_said(reader: &mut Reader) {
    let mut dump = Dump::at(0);
    dump.add("deep", "RUNNABLE", &frame("recurse").repeat(1024));
    dump.add_running("last", "work", &[]);
    let browser = reader.show(dump.text.trim_end());
    assert_has(&browser.text(".warning"), "This dump is cut off");
    assert!(browser.is_on_screen(".warning"));
    browser.click("#tabs a", "Threads");
    browser.click(".pill", "2 cut");
    let warnings = browser.text(".trace .warning");
    assert_has(&warnings, "1,024 frames at most");
    assert_has(&warnings, "The dump ends with this thread");

    let without_locks =
        "1\n2026-01-01T10:00:00Z\n21.0.1+12\n\n#1 \"main\"\n      Shop.main(Shop.java:1)\n\n";
    let browser = reader.show(without_locks);
    assert_has(&browser.text(".warning"), "a deadlock would not show");
}

fn virtual_threads_that_a_dump_leaves_out_are_not_called_gone(reader: &mut Reader) {
    let mut first = Dump::at(0);
    first.add_running("main", "main", &[]);
    let frames = "      Shop.main(Shop.java:1)\n\n";
    let second = format!(
        "1\n2026-01-01T10:00:10Z\n21.0.1+12\n\n#1 \"main\"\n{frames}#9 \"task\" virtual\n{frames}"
    );
    let browser = reader.show(&(first.finish() + &second));
    assert_has(&browser.text(".pools > div"), "task ? → 1");
    browser.click(".pools a", "task");
    browser.click("summary a", "task");
    assert_has(&browser.text(".history"), "not listed");
}

fn waiters_stand_at_their_own_lock(reader: &mut Reader) {
    let mut dump = Dump::at(0);
    dump.add_running("owner", "work", &[1, 2]);
    for number in 0..12 {
        let wanted = if number < 7 { 1 } else { 2 };
        dump.add_blocked(&format!("worker-{number}"), "enter", wanted, &[]);
    }
    let browser = reader.show(&dump.finish());
    let queues = browser.texts(".queue");
    assert_has(&queues[0], "Lock1 <0x0000000000000001> worker-* ×7");
    assert_has(&queues[1], "Lock2 <0x0000000000000002> worker-* ×5");
    browser.click(".finding a", "worker-* ×5");
    assert_eq!(browser.text("#matches"), "5 of 13 threads");
}

fn every_blocker_can_be_reached(reader: &mut Reader) {
    let mut dump = Dump::at(0);
    for number in 1..=230 {
        dump.add_running(&format!("owner-{number}"), "work", &[number]);
        dump.add_blocked(&format!("waiter-{number}"), "enter", number, &[]);
    }
    let browser = reader.show(&dump.finish());
    browser.click(".findings .more", "Show the other 222");
    assert_eq!(browser.texts("article").len(), 230);
    browser.click(".blocking > .more", "Show the other 225");
    browser.click(".box", "owner-230");
    assert_has(&browser.text("dl"), "Holds up 1 thread");
}

fn a_crowd_is_one_row_and_hides_no_deadlock(reader: &mut Reader) {
    let mut dump = Dump::at(0);
    dump.add_deadlock();
    let recursion = (frame("even") + &frame("odd")).repeat(500);
    dump.add("deep", "RUNNABLE", &(recursion + &frame("serve")));
    for number in 0..20_000 {
        dump.add_running(&format!("worker-{number}"), "serve", &[]);
    }
    for number in 0..100 {
        dump.add_running("rare", &format!("rare{number}"), &[]);
    }
    let browser = reader.show(&dump.finish());
    browser.click("#tabs a", "Threads");
    assert_has(&browser.texts("summary")[1], "20,000 RUNNABLE worker-*");
    assert_eq!(browser.text(".groups > .more"), "Show the other 43");

    browser.click("#tabs a", "Flame graph");
    assert_has(&browser.text(".flame .alarm"), "Shop.transfer: 2 threads");
    assert_has(
        &browser.text(".flame .folded"),
        "frames of libraries or recursion",
    );
    assert!(browser.is_on_screen(".flame"));
    browser.click(".flame a", "72 narrow calls");
    browser.click(".flame a", "Shop.rare99: 1 thread");
    browser.click(".pill", "List this thread");
    assert_has(&browser.text(".trace"), "Shop.rare99");
}

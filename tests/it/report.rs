//! The HTML page.

use crate::harness::*;

fn page(app: &App) -> String {
    app.rattach("analyze --html page.html").ok();
    app.sandbox.read_text("page.html")
}

#[test]
fn the_page_needs_nothing_else_and_holds_no_markup_from_the_jvm() {
    let page = page(&Jdk::default().start("names deadlock"));
    assert!(!page.contains("<img"));
    assert!(page.matches("</script>").count() == 2);
    assert!(!page.contains(" src=\""));
    assert!(!page.contains("href="));
    assert!(!page.contains("url("));
    assert!(page.contains("default-src 'none'"));
    assert!(page.contains("script-src 'sha256-"));
    assert!(!page.contains("nonce"));
    assert_has(&page, "wait for each other");
}

/// What a reader would do, with the results left in the page for the test to find.
const READER: &str = r##"<script nonce="reader">
const all = (selector) => [...document.querySelectorAll(selector)];
const bar = () => all("#flame div").find((bar) => bar.title.startsWith("Threads.rest:"));
const seen = [document.title, all("img").length, all("#graph g.cycle").length, all("#graph text").some((text) => text.textContent == "40 × http-exec-*")];
seen.push(bar().style.width == "100%");
bar().click();
seen.push(bar().style.width == "100%");
for (const wanted of ["queryDatabase", "onerror"]) {
  document.getElementById("search").value = wanted;
  document.getElementById("search").dispatchEvent(new Event("input"));
  seen.push(all("summary span").map((name) => name.textContent.slice(0, 13)));
}
document.body.dataset.seen = seen.join("|").replaceAll("<", "[").replaceAll(">", "]");
</script>"##;

#[test]
#[ignore = "needs Chromium"]
fn the_page_draws_zooms_and_searches_in_chromium() {
    let app = Jdk::default().start("names deadlock blocker:40");
    let intruder = "<script nonce=\"page\">document.title = 'owned'</script>";
    let page = page(&app).replace("script-src ", "script-src 'nonce-reader' ");
    app.sandbox.write(
        "page.html",
        page.replace("</body>", &format!("{intruder}{READER}")),
    );
    let sandboxing = if nix::unistd::geteuid().is_root() {
        "--no-sandbox"
    } else {
        ""
    };
    let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let browser = format!("chromium --headless {sandboxing} {quiet} --user-data-dir=@/profile");
    let line = format!("{browser} --dump-dom file://@/page.html");
    let dom = app.sandbox.run(&line).ok();
    let (_, rest) = dom.split_once("data-seen=\"").expect("the scripts ran");
    let (seen, _) = rest.split_once('"').unwrap();
    assert_eq!(
        seen,
        format!(
            "Threads of Fixture (pid {})|0|2|true|false|true|http-exec-0|[/script][img",
            app.pid
        )
    );
}

//! The HTML page. A browser is slow to start, so each test takes one through many tasks.

mod browser;
mod live;
mod odd_dumps;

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
    assert!(!page.contains(" url("));
    assert!(!page.contains("innerHTML"));
    // Browsers from before 2024 would have no colours.
    assert!(!page.contains("light-dark("));
    assert!(page.contains("default-src 'none'"));
    assert!(page.contains("script-src 'sha256-"));
    assert!(!page.contains("nonce"));
    assert_has(&page, "wait for each other");
}

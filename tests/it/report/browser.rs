//! Chromium, driven with real clicks and keys over the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::Sandbox;

const QUIET: &str = "--disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync '--host-resolver-rules=MAP * ~NOTFOUND'";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    dir: PathBuf,
    session: Option<String>,
    calls: u64,
    loads: u64,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let is_root = nix::unistd::geteuid().is_root();
        let sandboxing = if is_root { "--no-sandbox" } else { "" };
        // Chromium reads the protocol from descriptor 3, and answers on 4.
        let pipes = "sh -c 'exec \"$@\" 3<&0 4>&1 >&2' sh";
        let options = format!("--headless --remote-debugging-pipe {sandboxing} {QUIET}");
        let line = format!("{pipes} chromium {options} --user-data-dir=@/profile");
        let mut command = sandbox.command(&line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();

        let (sender, messages) = channel();
        let answers = BufReader::new(process.stdout.take().unwrap());
        std::thread::spawn(move || {
            for message in answers.split(0).map_while(Result::ok) {
                let _ = sender.send(serde_json::from_slice(&message).unwrap_or_default());
            }
        });
        let mut browser = Self {
            process,
            messages,
            dir: sandbox.path(""),
            session: None,
            calls: 0,
            loads: 0,
        };
        let permissions = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        browser.call("Browser.grantPermissions", permissions);
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let target = json!({"targetId": tab["targetId"], "flatten": true});
        let attached = browser.call("Target.attachToTarget", target);
        browser.session = attached["sessionId"].as_str().map(String::from);
        for domain in ["Page", "Runtime", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let focus = json!({"enabled": true});
        browser.call("Emulation.setFocusEmulationEnabled", focus);
        browser.resize(1280, 800);
        browser
    }

    /// Every test fails if the page throws, or asks for anything but a page of the sandbox.
    #[track_caller]
    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE).unwrap();
        match message["method"].as_str() {
            Some("Runtime.exceptionThrown") => panic!("the page threw {message}"),
            Some("Network.requestWillBeSent") => assert_eq!(message["params"]["type"], "Document"),
            Some("Page.loadEventFired") => self.loads += 1,
            _ => {}
        }
        message
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = json!(session);
        }
        let pipe = self.process.stdin.as_mut().unwrap();
        pipe.write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{request}: {message}");
                return message["result"].take();
            }
        }
    }

    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "awaitPromise": true, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(answer["exceptionDetails"].is_null(), "{script}: {answer}");
        answer["result"]["value"].take()
    }

    fn load(&mut self, method: &str, params: Value) {
        let loads = self.loads;
        self.call(method, params);
        while self.loads == loads {
            self.receive();
        }
    }

    /// Loads a file of the sandbox afresh. Its name may have a fragment.
    pub fn open(&mut self, name: &str) {
        self.load("Page.navigate", json!({"url": "about:blank"}));
        let url = format!("file://{}", self.dir.join(name).display());
        self.load("Page.navigate", json!({"url": url}));
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    /// Goes back if `steps` is negative, and otherwise forward.
    pub fn travel(&mut self, steps: i32) {
        self.eval(&format!(
            "new Promise((done) => {{ addEventListener('popstate', () => done()); history.go({steps}); }})"
        ));
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// What the elements that show say, with single spaces.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("{}.map({WORDS})", shown(selector));
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join(" | ")
    }

    /// Whether the first such element is on the screen without any scrolling.
    #[track_caller]
    pub fn is_on_screen(&mut self, selector: &str) -> bool {
        let inside =
            "r.top >= 0 && r.bottom <= innerHeight && r.left >= 0 && r.right <= innerWidth";
        let rectangle = format!("{}[0].getBoundingClientRect()", shown(selector));
        self.eval(&format!("((r) => {inside})({rectangle})")) == true
    }

    /// Clicks with the mouse on the first such element that has the words.
    #[track_caller]
    pub fn click(&mut self, selector: &str, words: &str) {
        let script = format!(
            "{{ const found = {}.find((each) => ({WORDS})(each).includes({}));
                found?.scrollIntoView({{block: 'nearest'}});
                const r = found?.getClientRects()[0];
                r && [r.left + Math.min(r.width / 2, 8), r.top + Math.min(r.height / 2, 8)] }}",
            shown(selector),
            json!(words)
        );
        let at = self.eval(&script);
        assert!(at.is_array(), "no {words:?} in {:?}", self.texts(selector));
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
        self.settle();
    }

    #[track_caller]
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowUp" => (38, ""),
            "ArrowRight" => (39, ""),
            "ArrowDown" => (40, ""),
            _ => (0, key),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
        self.settle();
    }

    /// Pastes over what the search box holds.
    #[track_caller]
    pub fn search(&mut self, query: &str) {
        self.click("#search", "");
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": query}));
        self.settle();
    }

    fn settle(&mut self) {
        self.eval("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    }
}

/// A function that gives what an element says. A bar of the flame graph says it in its label.
const WORDS: &str = r"(each) => (each.matches('.flame a') ? each.title : each.innerText).replace(/\s+/g, ' ').trim()";

fn shown(selector: &str) -> String {
    let all = format!("[...document.querySelectorAll({})]", json!(selector));
    format!("{all}.filter((each) => each.checkVisibility())")
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends in good order when its pipe closes, and `wait` closes it.
        let _ = self.process.wait();
    }
}

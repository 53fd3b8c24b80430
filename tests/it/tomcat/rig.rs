//! Debian's Tomcat, HikariCP and PostgreSQL on loopback, and clients for them.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::*;

const NOBODY: u32 = 65534;
const JARS: &str = "tomcat10-catalina tomcat10-coyote tomcat10-util tomcat10-util-scan tomcat10-juli \
    tomcat10-api tomcat10-servlet-api tomcat10-annotations-api tomcat10-jaspic-api tomcat10-jni \
    HikariCP postgresql slf4j-api slf4j-nop";

pub struct Shop {
    pub tomcat: App,
    port: u16,
    database: Database,
    java: Launch,
}

struct Database {
    server: App,
    port: u16,
}

impl Drop for Database {
    fn drop(&mut self) {
        // A server that is killed leaves its children and its shared memory behind.
        self.server.signal(Signal::SIGQUIT);
        until("PostgreSQL to end", || !self.server.is_alive());
    }
}

fn postgres_tool(name: &str) -> String {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL; run scripts/test");
    let newest = versions
        .map(|version| version.unwrap().path())
        .max()
        .unwrap();
    format!("{} {}/bin/{name}", user(NOBODY), newest.display())
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

impl Shop {
    pub fn start(options: &str) -> Self {
        let jdk = Jdk::default();
        let java = jdk.java();
        let initdb = postgres_tool("initdb");
        java.sandbox()
            .run(&format!("{initdb} -N -A trust -U shop --no-locale data"))
            .ok();
        let (_, port) = listen();
        let postgres = postgres_tool("postgres");
        let line =
            format!("{postgres} -D data -F -h 127.0.0.1 -p {port} -c unix_socket_directories=");
        let server = java.spawn(&line);
        server.await_log("ready to accept");
        let database = Database { server, port };

        let jars: Vec<_> = JARS
            .split_whitespace()
            .map(|jar| format!("/usr/share/java/{jar}.jar"))
            .collect();
        let class_path = format!("-cp .:{}", jars.join(":"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/servers/Shop.java");
        let javac = jdk.tool("javac");
        java.sandbox()
            .run(&format!("{javac} {class_path} -d . '{source}'"))
            .ok();
        let line = format!(
            "{} {options} {class_path} com.acme.shop.Shop {port}",
            jdk.tool("java")
        );
        let tomcat = java.spawn(&line).ready();
        let log = tomcat.log();
        let (before, _) = log.rsplit_once(" ready").unwrap();
        let port = before.rsplit(' ').next().unwrap().parse().unwrap();
        Self {
            tomcat,
            port,
            database,
            java,
        }
    }

    pub fn analyze(&self) -> Value {
        self.tomcat.rattach("analyze --json").json()
    }

    /// Another client of the database, which holds the lock of a row until it is dropped.
    pub fn lock_row(&self) -> App {
        let (psql, port) = (postgres_tool("psql"), self.database.port);
        let client = self.java.spawn(&format!(
            "{psql} -X -h 127.0.0.1 -p {port} -U shop postgres"
        ));
        client.type_line("begin; update stock set reserved = 0;");
        client.printed("UPDATE 1")
    }

    /// Clients that each ask for `path` again as soon as they have an answer.
    pub fn load(&self, clients: usize, path: &str) -> Load {
        let mut load = Load::default();
        for _ in 0..clients {
            let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
            load.sockets.push(socket.try_clone().unwrap());
            let request = format!("GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n");
            let answers = load.answers.clone();
            load.clients.push(std::thread::spawn(move || {
                let mut reader = BufReader::new(&socket);
                while (&socket).write_all(request.as_bytes()).is_ok()
                    && read_head(&mut reader).is_ok()
                {
                    answers.fetch_add(1, Ordering::Relaxed);
                }
            }));
        }
        load
    }

    /// Waits until this many threads have a frame of `method`.
    pub fn await_threads_in(&self, method: &str, count: usize) {
        until(method, || {
            self.tomcat
                .rattach("threaddump")
                .ok()
                .matches(method)
                .count()
                == count
        });
    }
}

#[derive(Default)]
pub struct Load {
    sockets: Vec<TcpStream>,
    clients: Vec<JoinHandle<()>>,
    answers: Arc<AtomicUsize>,
}

impl Load {
    pub fn answered(self, count: usize) -> Self {
        until("answers", || self.answers.load(Ordering::Relaxed) >= count);
        self
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        for socket in &self.sockets {
            let _ = socket.shutdown(Shutdown::Both);
        }
        for client in self.clients.drain(..) {
            client.join().unwrap();
        }
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<()> {
    let mut line = String::new();
    while line != "\r\n" {
        line.clear();
        if reader.read_line(&mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// Starts a server that takes this long for each answer, and gives its port.
pub fn slow_server(delay: Duration) -> u16 {
    let (listener, port) = listen();
    let serve = move |socket: TcpStream| {
        let mut reader = BufReader::new(&socket);
        while read_head(&mut reader).is_ok() {
            std::thread::sleep(delay);
            let _ = (&socket).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        }
    };
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            std::thread::spawn(move || serve(socket));
        }
    });
    port
}

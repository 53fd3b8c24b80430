//! Starting the Java fixture, the native host, or any other program.

use std::fs;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::{App, Jdk, Sandbox};

/// How to start the Java fixture.
#[derive(Clone)]
pub struct Launch {
    java: String,
    wrapper: String,
    options: String,
    sandbox: Rc<Sandbox>,
}

impl Jdk {
    pub fn java(&self) -> Launch {
        Launch {
            java: self.tool("java"),
            wrapper: String::new(),
            options: String::new(),
            sandbox: Rc::new(Sandbox::new()),
        }
    }

    /// A JDK in the sandbox's `jdk` that links to this one, apart from its launcher and a changed
    /// libjvm.so.
    pub fn copy_with_libjvm(&self, change: impl FnOnce(&mut [u8])) -> Launch {
        let java = self.java();
        let sandbox = &java.sandbox;
        let home = self.home.to_str().unwrap();
        sandbox.run(&format!("cp -rs {home} jdk")).ok();
        let copy_launcher = format!("cp --remove-destination {home}/bin/java jdk/bin/java");
        sandbox.run(&copy_launcher).ok();

        let mut library = fs::read(self.libjvm()).unwrap();
        change(&mut library);
        let copy = self.libjvm().replace(home, "jdk");
        fs::remove_file(sandbox.path(&copy)).unwrap();
        sandbox.write(&copy, library);
        java.program("@/jdk/bin/java")
    }

    pub fn start(&self, scenes: &str) -> App {
        self.java().start(scenes)
    }

    /// Starts the native host with these steps, in which `libjvm` stands for this JDK's library.
    pub fn host(&self, steps: &str) -> App {
        let java = self.java();
        // A JDK that has brought its own C library needs that library's loader in the host too.
        if self.version >= 26 {
            let sandbox = &java.sandbox;
            let query = format!("patchelf --print-interpreter {}", self.tool("java"));
            let loader = sandbox.run(&query).ok();
            let (libraries, _) = loader.rsplit_once('/').unwrap();
            let change =
                format!("--set-interpreter {loader} --force-rpath --set-rpath {libraries}");
            sandbox.run(&format!("patchelf {change} lib/myserver")).ok();
        }
        let steps = steps.replace("libjvm", &self.libjvm());
        java.spawn(&format!("@/lib/myserver {steps}")).ready()
    }
}

impl Launch {
    /// Adds a program that runs the rest of the command line.
    pub fn under(mut self, wrapper: &str) -> Self {
        self.wrapper += &format!(" {wrapper}");
        self
    }

    pub fn with(mut self, options: &str) -> Self {
        self.options += &format!(" {options}");
        self
    }

    /// The options that the `stall` scenes need.
    pub fn stallable(self) -> Self {
        let no_safepoints_of_its_own = "-XX:+UnlockDiagnosticVMOptions -XX:GuaranteedSafepointInterval=0 -XX:-UseBiasedLocking";
        self.with(
            "-XX:+UseSerialGC -XX:-TieredCompilation -Xbatch -XX:+IgnoreUnrecognizedVMOptions",
        )
        .with(no_safepoints_of_its_own)
    }

    pub fn program(self, java: &str) -> Self {
        Self {
            java: java.into(),
            ..self
        }
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn line(&self, scenes: &str) -> String {
        let program = format!("{} {}", self.wrapper, self.java);
        let options = format!("{} {}", self.varied_options(), self.options);
        format!("{program} {options} -cp @/lib/fixture.jar Fixture {scenes}")
    }

    /// A heap size and a collector that follow from the test's name, since any single choice can
    /// hide a fault.
    fn varied_options(&self) -> String {
        let mut hasher = std::hash::DefaultHasher::new();
        std::thread::current().name().hash(&mut hasher);
        let choice = hasher.finish() as usize;
        let heap = ["-Xmx512m", "-Xmx768m", "-Xmx1100m", "-Xmx3g"][choice % 4];
        let collector = ["-XX:+UseG1GC", "-XX:+UseSerialGC", "-XX:+UseParallelGC"][choice / 4 % 3];
        let names_collector =
            |option: &str| option.starts_with("-XX:+Use") && option.ends_with("GC");
        if self.options.split(' ').any(names_collector) {
            heap.into()
        } else {
            format!("{heap} {collector}")
        }
    }

    pub fn start(&self, scenes: &str) -> App {
        self.spawn(&self.line(scenes)).ready()
    }

    /// Starts any command line in the sandbox, without waiting for it.
    pub fn spawn(&self, line: &str) -> App {
        App::spawn(self.sandbox.clone(), line)
    }
}

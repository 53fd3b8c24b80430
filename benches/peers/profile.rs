//! `profile` beside JFR's `profile` settings, with 2 busy threads among 2,000.

use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::harness::{App, Jdk};
use crate::measure::{Line, cpu_time_of_children, megabytes, middle, timed};
use crate::table::{alone, compare};

const ROUNDS: usize = 5;
const WINDOW: Duration = Duration::from_secs(5);
const WARM_UP: Duration = Duration::from_secs(1);

pub fn beside_jfr() {
    let jdk = Jdk::of(25);
    let app = jdk.start("threads:2000 compute:2");
    let line = |text: &str| Line::new(text, &jdk, app.pid);
    let file = app.sandbox.path("profile.jfr").display().to_string();
    let [
        mut plain,
        mut ours,
        mut theirs,
        mut our_ends,
        mut their_ends,
    ] = [const { Vec::new() }; 5];
    for _ in 0..ROUNDS {
        plain.push(time_of_a_request(&app));

        let sampler = line("rattach PID profile 1h").command().spawn().unwrap();
        ours.push(time_of_a_request(&app));
        our_ends.push(timed(|| interrupt(sampler)));

        line("jcmd PID JFR.start name=peer settings=profile").time();
        theirs.push(time_of_a_request(&app));
        let stop = line(&format!("jcmd PID JFR.stop name=peer filename={file}")).time();
        let view = line(&format!("jfr view hot-methods {file}")).time();
        their_ends.push(stop + view);
    }
    let plain = middle(plain);
    for (name, times) in [("rattach", ours), ("JFR", theirs)] {
        let loss = 100.0 * (1.0 - plain.div_duration_f64(middle(times)));
        alone(format!("Throughput lost to {name}"), format!("{loss:.1}%"));
    }
    let work = "From the last sample to the answer";
    compare(
        work,
        middle(our_ends),
        "JFR.stop, jfr view",
        middle(their_ends),
    );

    for options in ["", " --wall"] {
        let sample = || assert!(line(&format!("rattach PID profile 10s{options}")).run());
        let percent = cpu_time_of_children(sample).as_secs_f64() * 10.0;
        alone(
            format!("CPU of `profile{options}`"),
            format!("{percent:.1}% of a core"),
        );
    }

    let sampler = line("rattach PID profile 1h").command().spawn().unwrap();
    let process = Process::new(sampler.id() as i32).unwrap();
    for seconds in [10, 20, 30] {
        sleep(Duration::from_secs(10));
        let resident = process.status().unwrap().vmrss.unwrap();
        alone(format!("Memory after {seconds} s"), megabytes(resident));
    }
    interrupt(sampler);
}

fn time_of_a_request(app: &App) -> Duration {
    sleep(WARM_UP);
    let count = || app.play("rounds").parse::<u32>().unwrap();
    let before = count();
    let start = Instant::now();
    sleep(WINDOW);
    let requests = count() - before;
    start.elapsed() / requests
}

fn interrupt(mut sampler: Child) {
    kill(Pid::from_raw(sampler.id() as i32), Signal::SIGINT).unwrap();
    sampler.wait().unwrap();
}

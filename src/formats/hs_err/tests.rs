use proptest::prelude::*;

use super::*;
use crate::formats::for_any;

const REPORT: &str = include_str!("../../../fixtures/dumps/hs_err.txt");

#[test]
fn a_report_cut_anywhere_keeps_its_signal_and_is_incomplete() {
    let first = REPORT.find("\n#\n# JRE").unwrap();
    for_any(first..REPORT.find("vm_info").unwrap(), |cut| {
        let report = parse(&REPORT[..cut]).unwrap();
        assert!(report.incomplete);
        assert_eq!(report.crash.unwrap().signal.unwrap(), "SIGSEGV");
    });
}

#[test]
fn scrambled_reports_yield_no_more_threads_than_lines() {
    let lines: Vec<_> = REPORT.lines().collect();
    let pick = (
        prop::sample::select(lines),
        any::<prop::sample::Index>(),
        0..3,
    );
    for_any(prop::collection::vec(pick, 0..80), |picks| {
        let mut text = String::from("# SIGBUS (0x7) at pc=0x1, pid=1, tid=2\n");
        for (line, cut, whole) in &picks {
            text += if *whole > 0 {
                line
            } else {
                &line[..cut.index(line.len() + 1)]
            };
            text.push('\n');
        }
        assert!(parse(&text).unwrap().threads.len() <= picks.len());
    });
}

//! Generates man/rattach.1 from man/rattach.1.in and the help of each command and option.

use std::fs;

use clap::builder::StyledStr;
use clap::{Arg, Command};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

const TEMPLATE: &str = include_str!("../../man/rattach.1.in");
const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/man/rattach.1");

#[test]
fn the_committed_page_is_up_to_date() {
    let page = generate();
    if std::env::var_os("RATTACH_UPDATE_MAN").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == page,
        "man/rattach.1 is out of date; run `RATTACH_UPDATE_MAN=1 cargo test --test it man_page`"
    );
}

fn generate() -> String {
    let mut program = rattach::cli::definition().disable_help_subcommand(true);
    program.build();
    // The template describes the target.
    let options = program.get_arguments().filter(|arg| !arg.is_positional());
    let mut commands = String::new();
    for command in program.get_subcommands() {
        commands += &subsection(command);
    }
    TEMPLATE
        .replace("@OPTIONS@\n", &argument_list(options))
        .replace("@COMMANDS@\n", &commands)
}

fn subsection(command: &Command) -> String {
    let is_own = |arg: &&Arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help";
    let mut heading = format!(".SS {}", command.get_name());
    for positional in command.get_positionals().filter(is_own) {
        heading += &format!(" \\fI{positional}\\fR");
    }
    let about = sentences(command.get_long_about().or(command.get_about()));
    let description = Roff::new().text([roman(about)]).to_roff();
    let arguments = argument_list(command.get_arguments().filter(is_own));
    format!("{heading}\n{description}{arguments}")
}

/// clap_mangen's paragraphs for these arguments. It writes one page for each command, so the
/// preamble and the heading that it puts before them are dropped.
fn argument_list<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let mut holder = Command::new("rattach").version("");
    holder = holder.disable_help_flag(true).disable_version_flag(true);
    for (position, argument) in arguments.enumerate() {
        let plain = argument.clone().help_heading(None).display_order(position);
        holder = holder.arg(with_prose_help(plain));
    }
    let mut roff = Vec::new();
    Man::new(holder).render_options_section(&mut roff).unwrap();
    let roff = String::from_utf8(roff).unwrap();
    match roff.split_once(".SH OPTIONS\n") {
        Some((_, paragraphs)) => paragraphs.replace("\\*(Aq", "\\(aq"),
        None => String::new(),
    }
}

/// Makes the help one paragraph. That includes the possible values, since mandoc warns of the list
/// that clap_mangen would make of them.
fn with_prose_help(argument: Arg) -> Arg {
    let mut help = sentences(argument.get_long_help().or(argument.get_help()));
    let values = argument.get_possible_values();
    if values.is_empty() {
        return argument.long_help(help);
    }
    let names: Vec<_> = values.iter().map(|value| value.get_name()).collect();
    help += &format!(" It is one of {}.", names.join(", "));
    argument.long_help(help).hide_possible_values(true)
}

/// Joins the paragraphs of a help text, and gives each the full stop that clap's summaries lack.
fn sentences(help: Option<&StyledStr>) -> String {
    let help = help.expect("everything has help").to_string();
    let mut sentences = Vec::new();
    for paragraph in help.split("\n\n") {
        sentences.push(format!("{}.", paragraph.trim_end_matches('.')));
    }
    sentences.join(" ")
}

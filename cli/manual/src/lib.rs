//! Man pages and shell completions, made from a command's definition. Outside the compatibility promise.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, process};

use clap::{Arg, Command, Parser, ValueHint, value_parser};
use clap_complete::Shell;
use clap_mangen::Man;

const COMPLETIONS: &str = "completions";
const MAN_PAGES: &str = "man-pages";

/// Like [`Parser::parse`], with `--completions` and `--man-pages`, which end the process as `--help` does.
pub fn parse<P: Parser>() -> P {
    let mut command = with_options(P::command());
    let matches = command.clone().get_matches();
    let written = match (matches.get_one::<Shell>(COMPLETIONS), matches.get_one::<PathBuf>(MAN_PAGES)) {
        (Some(shell), _) => print_completions(command.clone(), *shell),
        (_, Some(folder)) => write_man_pages(command.clone(), folder),
        _ => return P::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit()),
    };
    if let Err(error) = written {
        let _ = writeln!(io::stderr(), "{}: {error}", command.get_name());
        process::exit(1);
    }
    process::exit(0)
}

fn with_options(command: Command) -> Command {
    let option = |name| Arg::new(name).long(name).exclusive(true);
    let completions = option(COMPLETIONS).value_name("SHELL").value_parser(value_parser!(Shell));
    let man_pages = option(MAN_PAGES).value_name("FOLDER").value_parser(value_parser!(PathBuf));
    command
        .subcommand_required(false)
        .args_conflicts_with_subcommands(true)
        .arg(completions.ignore_case(true).help("Print a completion script for this shell"))
        .arg(man_pages.value_hint(ValueHint::DirPath).help("Write the man pages into this folder"))
}

fn print_completions(mut command: Command, shell: Shell) -> io::Result<()> {
    let name = command.get_name().to_owned();
    // The script for bash spells a hyphen in the program's name in two ways, and so misses its subcommands.
    let alias = if shell == Shell::Bash { name.replace('-', "_") } else { name.clone() };
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, &alias, &mut script);
    let script = String::from_utf8_lossy(&script).replace(&format!(" {alias}\n"), &format!(" {name}\n"));
    io::stdout().write_all(script.as_bytes())
}

/// One page for the command, and one for each subcommand.
fn write_man_pages(command: Command, folder: &Path) -> io::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let source = format!("fabcoll {}", env!("CARGO_PKG_VERSION"));
    let write = |page: &Command| {
        // An empty date would let the later fields of the title slip.
        let man = Man::new(page.clone()).date(" ").source(&source).manual("fabcoll manual");
        let mut text = Vec::new();
        man.render(&mut text)?;
        text.extend(see_also(page.get_display_name().unwrap_or(page.get_name())).bytes());
        fs::write(folder.join(man.get_filename()), text)
    };
    fs::create_dir_all(folder)
        .and_then(|()| [&command].into_iter().chain(command.get_subcommands()).try_for_each(write))
        .map_err(|error| io::Error::other(format!("cannot write into {}: {error}", folder.display())))
}

fn see_also(page: &str) -> String {
    let others = ["fabcoll", "fabcoll-bench"].into_iter().filter(|other| *other != page);
    let others: String = others.map(|other| format!(".BR {} (1),\n", other.replace('-', "\\-"))).collect();
    format!(
        ".SH \"SEE ALSO\"\n{others}.BR fabric (7)\n.PP\nThe manual is in share/doc/fabcoll of the installation.\n\
         Its page docs/settings.md describes the FABCOLL_* variables.\n"
    )
}

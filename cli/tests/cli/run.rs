//! `fabcoll run`, with shell scripts as ranks.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use crate::{fabcoll, stderr, stdout};

fn job(options: &str, script: &str) -> Command {
    let mut command = fabcoll(&format!("run {options} -- sh -c"));
    command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn finish(options: &str, script: &str) -> Output {
    job(options, script).output().unwrap()
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Starts two ranks, and returns the line that each prints first.
fn start_two(script: &str) -> (Child, Vec<String>) {
    let mut launcher = job("-n 2", script).spawn().unwrap();
    let lines =
        BufReader::new(launcher.stdout.as_mut().unwrap()).lines().take(2).map(Result::unwrap).collect();
    (launcher, lines)
}

fn assert_all_end(processes: &[String]) {
    let deadline = Instant::now() + Duration::from_secs(20);
    for process in processes.iter().flat_map(|line| line.split(' ')) {
        let is_running = || {
            std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
        };
        while is_running() {
            assert!(Instant::now() < deadline, "process {process} is still running");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn ranks_get_their_numbers_and_nodes() {
    let script = "echo $PMI_RANK/$PMI_SIZE@$FABCOLL_NODE";
    assert_eq!(sorted_lines(&stdout(&finish("--nodes 1+2", script))), ["0/3@0", "1/3@1", "2/3@1"]);
    assert_eq!(sorted_lines(&stdout(&finish("-n 3 --nodes 0,1,0", script))), ["0/3@0", "1/3@1", "2/3@0"]);
}

#[test]
fn all_output_arrives_in_whole_lines() {
    let output = finish("-n 4", "seq -f \"$PMI_RANK %g\" 20000; printf end >&2");
    let text = stdout(&output);
    for rank in 0..4 {
        let numbers = text.lines().filter_map(|line| line.strip_prefix(&format!("{rank} ")));
        assert!(numbers.map(|number| number.parse::<usize>().unwrap()).eq(1..=20000));
    }
    assert_eq!(stderr(&output), "end".repeat(4));
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    let full = || std::fs::File::create("/dev/full").unwrap();
    for script in ["echo hi", "printf unfinished", "yes"] {
        let output = job("-n 2", script).stdout(full()).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains("cannot pass on the ranks' output: No space left"));
    }
    assert_eq!(job("-n 2", "echo hi >&2").stderr(full()).output().unwrap().status.code(), Some(1));
}

#[test]
fn a_reader_may_leave_early() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(job("-n 2", "echo hi").stdout(writer).output().unwrap().status.success());
}

#[test]
fn only_rank_0_gets_the_input() {
    let mut launcher = job("-n 2", "echo $PMI_RANK:$(cat)").spawn().unwrap();
    launcher.stdin.take().unwrap().write_all(b"hello").unwrap();
    assert_eq!(sorted_lines(&stdout(&launcher.wait_with_output().unwrap())), ["0:hello", "1:"]);
}

#[test]
fn a_failure_ends_the_job_with_its_status() {
    let output = finish("-n 3", "[ $PMI_RANK = 1 ] && exit 7; trap '' TERM; sleep 600");
    assert_eq!(output.status.code(), Some(7));
    assert!(stderr(&output).contains("rank 1 exited with status 7"));
}

#[test]
fn keep_going_lets_the_others_finish() {
    let output = finish("-n 2 --keep-going", "[ $PMI_RANK = 0 ] && kill -KILL $$; sleep 3; echo finished");
    assert_eq!((output.status.code(), stdout(&output).as_str()), (Some(137), "finished\n"));
    assert!(stderr(&output).contains("rank 0 was killed by SIGKILL"));
}

#[test]
fn signals_are_passed_on() {
    let (launcher, _) = start_two("trap 'echo caught; exit' USR1; (echo ready; sleep 600) & wait");
    assert!(
        Command::new("sh").args(["-c", &format!("kill -USR1 {}", launcher.id())]).status().unwrap().success()
    );
    assert_eq!(stdout(&launcher.wait_with_output().unwrap()), "caught\ncaught\n");
}

#[test]
fn nothing_outlives_the_launcher() {
    let (mut launcher, processes) = start_two("sleep 600 & echo $$ $!; wait");
    launcher.kill().unwrap();
    launcher.wait().unwrap();
    assert_all_end(&processes);

    let (mut launcher, processes) = start_two("sleep 600 & echo $!");
    assert!(launcher.wait().unwrap().success());
    assert_all_end(&processes);
}

#[test]
fn ranks_are_pinned_only_if_each_can_have_a_processor() {
    let script = "grep Cpus_allowed_list /proc/self/status";
    let mine = stdout(&Command::new("sh").args(["-c", script]).output().unwrap());
    let processors: usize =
        stdout(&Command::new("nproc").env_clear().output().unwrap()).trim().parse().unwrap();
    let pinned = stdout(&finish(&format!("-n {processors}"), script));
    let mut masks = sorted_lines(&pinned);
    masks.dedup();
    assert_eq!(masks.len(), processors);
    assert_eq!(stdout(&finish(&format!("-n {}", processors + 1), script)), mine.repeat(processors + 1));
    assert_eq!(stdout(&finish("-n 2 --no-pin", script)), mine.repeat(2));
}

#[test]
fn mistakes_are_explained() {
    for (arguments, expected) in [
        ("run -n 3 --nodes 2+2 true", "-n asks for 3 ranks, but --nodes lays out 4"),
        ("run -n 0 true", "from 1 to"),
        ("run -n 1000000000 true", "from 1 to"),
        ("run --nodes two true", "--nodes: "),
        ("run -n 2 /no/such/program", "cannot start \"/no/such/program\""),
    ] {
        let output = fabcoll(arguments).output().unwrap();
        assert!(output.status.code() == Some(1) && stderr(&output).contains(expected), "{}", stderr(&output));
    }
}

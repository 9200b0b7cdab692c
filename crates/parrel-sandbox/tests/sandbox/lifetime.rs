//! Nothing is left behind, however the owner ends.

use std::{env, path::Path, process::Stdio};

use parrel_sandbox::Sandbox;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, Command},
};

use crate::fixtures::{eventually, shared, soon};

const PLAY_OWNER: &str = "PARREL_SANDBOX_TEST_OWNER";
const ANNOUNCEMENT: &str = "sandbox directory: ";

/// The ids and command lines of those that name the directory, as the programs and the watchdogs do.
pub fn processes_of(dir: &Path) -> Vec<String> {
    let listing = std::process::Command::new("ps")
        .args(["-A", "-ww", "-o", "pid=", "-o", "args="])
        .output()
        .unwrap()
        .stdout;
    let listing = String::from_utf8_lossy(&listing);
    listing.lines().filter(|line| line.contains(dir.to_str().unwrap())).map(str::to_owned).collect()
}

/// Runs the named test again in a process of its own, where it owns a sandbox, and then ends that process.
async fn check_cleanup(test: &str, end: impl FnOnce(&mut Child, Pid)) {
    if env::var_os(PLAY_OWNER).is_some() {
        own(shared().await);
    }
    let mut owner = Command::new(env::current_exe().unwrap())
        .args(["--exact", &format!("lifetime::{test}"), "--nocapture"])
        .env(PLAY_OWNER, "1")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines();
    let dir = loop {
        let Some(line) = lines.next_line().await.unwrap() else {
            let mut complaint = String::new();
            owner.stderr.take().unwrap().read_to_string(&mut complaint).await.unwrap();
            panic!("the owner started no sandbox: {complaint}");
        };
        if let Some((_, dir)) = line.split_once(ANNOUNCEMENT) {
            break Path::new(dir).to_owned();
        }
    };
    assert!(dir.is_dir());
    assert_eq!(processes_of(&dir).len(), 5, "three programs and two watchdogs");

    let pid = Pid::from_raw(owner.id().unwrap().cast_signed()).unwrap();
    end(&mut owner, pid);
    // `wait` would close standard input, which is another way to end the owner.
    let _still_open = owner.stdin.take();
    assert!(!soon(owner.wait()).await.unwrap().success());

    eventually(async || match (processes_of(&dir), dir.exists()) {
        (processes, false) if processes.is_empty() => Ok(()),
        left => Err(format!("{left:?}")),
    })
    .await;
}

/// Holds a sandbox that is never dropped, and fails when standard input closes.
fn own(sandbox: &'static Sandbox) -> ! {
    println!("{ANNOUNCEMENT}{}", sandbox.dir().display());
    std::io::stdin().read_line(&mut String::new()).unwrap();
    panic!("failing on purpose");
}

#[tokio::test]
async fn sigkill_leaves_nothing() {
    check_cleanup("sigkill_leaves_nothing", |_, pid| kill_process(pid, Signal::KILL).unwrap()).await;
}

#[tokio::test]
async fn ctrl_c_leaves_nothing() {
    // A terminal signals the whole foreground process group.
    check_cleanup("ctrl_c_leaves_nothing", |_, pid| kill_process_group(pid, Signal::INT).unwrap()).await;
}

#[tokio::test]
async fn a_failed_test_with_a_static_leaves_nothing() {
    check_cleanup("a_failed_test_with_a_static_leaves_nothing", |owner, _| drop(owner.stdin.take())).await;
}

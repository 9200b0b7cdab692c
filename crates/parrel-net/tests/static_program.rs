//! A statically linked program, on a host whose `nsswitch.conf` names a module that is fatal to load.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
    process::Command,
};

const MODULE: &str = "__attribute__((constructor)) static void load(void) { __builtin_trap(); }";
const PROGRAM: &str = r#"
    mod names;
    fn main() {
        if std::env::args().len() > 1 {
            names::use_built_in_name_services();
        }
        let mut found = std::net::ToSocketAddrs::to_socket_addrs("localhost:1").unwrap();
        assert!(found.next().unwrap().ip().is_loopback());
        assert!(std::env::home_dir().is_some());
    }"#;

fn succeeds(directory: &Path, script: &str) -> bool {
    Command::new("sh").args(["-c", script]).current_dir(directory).status().unwrap().success()
}

#[test]
fn it_looks_up_names_without_the_hosts_modules() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, privately) = (directory.path(), "unshare --map-root-user --mount");
    if !succeeds(directory, &format!("{privately} true")) {
        assert!(env::var_os("CI").is_none(), "no mount namespace can be made");
        // Written past the test harness, which would hide it.
        return io::stderr().write_all(b"skipped: no mount namespace can be made\n").unwrap();
    }
    for (name, text) in [
        ("module.c", MODULE),
        ("main.rs", PROGRAM),
        ("names.rs", include_str!("../src/names.rs")),
        ("nsswitch.conf", "hosts: fatal files\npasswd: fatal files\n"),
    ] {
        fs::write(directory.join(name), text).unwrap();
    }
    assert!(succeeds(directory, "cc -shared -fPIC -o libnss_fatal.so.2 module.c"));
    assert!(succeeds(directory, "rustc --edition 2024 -C target-feature=+crt-static main.rs"));
    let run = |arguments: &str| {
        let program = format!("env -i LD_LIBRARY_PATH=. ./main {arguments}");
        succeeds(
            directory,
            &format!("{privately} sh -c 'mount --bind nsswitch.conf /etc/nsswitch.conf && {program}'"),
        )
    };
    assert!(!run(""), "without the call the module is not loaded, so this proves nothing");
    assert!(run("built-in"));
}

//! Unpacking.

use std::{io::Write, process::Command};

use flate2::{Compression, write::GzEncoder};
use parrel_source::{Content, Fault, Fetcher, File, Limits};
use tar::{EntryType, Header};

use crate::{client::assert_error, servers::run};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The name is written as it is, which the tar crate would not do.
fn header(name: &str, kind: EntryType, size: usize) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_cksum();
    header.as_bytes().to_vec()
}

pub fn entry(name: &str, text: &str) -> Vec<u8> {
    let mut entry = [&header(name, EntryType::Regular, text.len()), text.as_bytes()].concat();
    entry.resize(entry.len().next_multiple_of(512), 0);
    entry
}

struct Download {
    content: Content,
    _directory: tempfile::TempDir,
}

impl std::ops::Deref for Download {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.content
    }
}

fn content(bytes: Vec<u8>) -> Download {
    let (directory, mut limits) = (tempfile::tempdir().unwrap(), Limits::default());
    limits.unpacked_bytes = 32 << 20;
    let path = directory.path().join("package.tgz");
    std::fs::write(&path, bytes).unwrap();
    Download { content: Fetcher::new(None, limits).open(&path).unwrap(), _directory: directory }
}

#[test]
fn an_archive_gives_its_files_and_anything_else_itself() {
    let archive = content(gzip(&[header("./", EntryType::Directory, 0), entry("./a//b.yaml", "b")].concat()));
    assert!(archive.is_archive() && !content(b"a: 1".into()).is_archive());
    assert_eq!(archive.files().unwrap(), [File::new("a/b.yaml".into(), b"b".into())]);
    assert_eq!(content(b"a: 1".into()).files().unwrap()[0].bytes, b"a: 1");
    assert_error(content(gzip(b"hunter2")).files(), Fault::Invalid, "package.tgz: it is not a whole tar");
    assert_error(content(gzip(&entry("a", "text")[..514])).files(), Fault::Invalid, "\"a\" is cut short");
}

#[test]
fn an_entry_that_leads_out_is_refused_by_name() {
    for (name, kind, cause) in [
        ("../marker", EntryType::Regular, "leads out"),
        ("a/../../marker", EntryType::Regular, "leads out"),
        ("/marker", EntryType::Regular, "leads out"),
        ("odd", EntryType::new(b'M'), "is not a plain file"),
    ] {
        let archive = content(gzip(&[entry("fine", ""), header(name, kind, 0)].concat()));
        assert_error(archive.files(), Fault::Invalid, &format!("package.tgz: the entry \"{name}\" {cause}"));
    }
}

#[test]
fn links_are_followed_inside_an_archive_and_else_left_out() {
    let directory = tempfile::tempdir().unwrap();
    let script = "echo secret >outside; mkdir -p in/base/deep in/app; cd in; echo a >base/a.yaml; echo b >base/deep/b.yaml
        ln -s ../base/a.yaml app/file; ln -s file app/chain; ln -s ../base/deep app/directory; ln base/a.yaml app/hard
        ln -s directory/../a.yaml app/through; ln -s .. app/up; ln -s loop app/loop; ln -s absent app/dangling
        ln -s ../../outside app/out; ln -s \"$PWD/../outside\" app/absolute; mkfifo app/pipe; tar -czf ../a.tgz .";
    run(Command::new("sh").args(["-ec", script]).current_dir(&directory));
    let archive = content(std::fs::read(directory.path().join("a.tgz")).unwrap());
    let tree = archive.tree().unwrap();
    let mut files = tree.read(&tree.files_below("app").unwrap()).unwrap();
    files.sort_by_key(|file| file.name.clone());
    let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
    assert_eq!(names, ["app/chain", "app/directory/b.yaml", "app/file", "app/hard", "app/through"]);
    for file in &files {
        assert_eq!(
            file.bytes,
            std::fs::read(directory.path().join("in").join(&file.name)).unwrap(),
            "{}",
            file.name
        );
    }
    assert_eq!(tree.files_below("app/up/base/deep").unwrap()[0].path, "app/up/base/deep/b.yaml");
    assert_eq!(
        ["app/out", "app/absolute", "app/loop"].map(|path| tree.find(path).unwrap()),
        [None, None, None]
    );
}

#[test]
fn an_archive_is_bounded_in_bytes_and_entries() {
    let mebibyte = gzip(&vec![0; 1 << 20]);
    let zeros = |kind, count: usize| [gzip(&header("a", kind, count << 20)), mebibyte.repeat(count)].concat();
    let bombs = [
        zeros(EntryType::Regular, 200),
        zeros(EntryType::Regular, 1).repeat(200),
        zeros(EntryType::GNULongName, 200),
    ];
    for bomb in bombs {
        assert_error(content(bomb).files(), Fault::Invalid, "more than the limit of 32 MiB");
    }
    assert_error(content(zeros(EntryType::GNULongName, 20)).files(), Fault::Invalid, "not a whole tar");
    let many = gzip(&entry("a", "").repeat(1000)).repeat(51);
    assert_error(content(many).files(), Fault::Invalid, "more than the limit of 50000 entries");
}

#[test]
fn an_archive_is_read_as_tar_reads_it() {
    let tar = [
        entry("old-style/", ""),
        entry("a", "first"),
        entry("._a", "\0\x05\x16\x07attributes"),
        entry("._own", "kept"),
        entry("./a", "last"),
        vec![0; 1024],
    ]
    .concat();
    let files = [File::new("a".into(), b"last".into()), File::new("._own".into(), b"kept".into())];
    for bytes in [gzip(&tar), [gzip(&tar), vec![0; 100]].concat(), tar] {
        let archive = content(bytes);
        assert_eq!((archive.is_archive(), archive.files().unwrap()), (true, files.to_vec()));
    }
    assert!(!content(b"ustar".repeat(200)).is_archive());
    assert_error(content(b"PK\x03\x04".into()).files(), Fault::Invalid, "it is in zip format");
}

#[test]
fn gzip_s_checksum_is_checked_though_tar_ends_before_it() {
    let mut bytes = gzip(&[entry("a", "text"), vec![0; 1024]].concat());
    let checksum = bytes.len() - 8;
    assert_error(content(bytes[..checksum].into()).files(), Fault::Invalid, "not a whole tar");
    bytes[checksum] ^= 1;
    assert_error(content(bytes).files(), Fault::Invalid, "not a whole tar");
}

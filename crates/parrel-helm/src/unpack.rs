//! Reads a chart's files into memory, within limits.

use std::{
    fs,
    io::{BufReader, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;
use parrel_template::Text;
use tar::EntryType;

use crate::{Error, ignore::Ignore};

/// Helm's own limit.
const MOST_BYTES: u64 = 100 << 20;
const MOST_ENTRIES: usize = 20_000;

/// Paths from the chart's root, and contents.
pub(crate) type Files = Vec<(String, Text)>;

/// What a chart and all the archives in it have used.
#[derive(Default)]
pub(crate) struct Budget {
    bytes: u64,
    entries: usize,
}

impl Budget {
    fn bytes_left(&self) -> u64 {
        MOST_BYTES.saturating_sub(self.bytes)
    }

    fn spend(&mut self, place: &str, entries: usize, bytes: u64) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.entries += entries;
        if self.bytes > MOST_BYTES {
            return Err(Error::new(
                place,
                format!("the chart is larger than the limit of {} MiB", MOST_BYTES >> 20),
            ));
        }
        if self.entries > MOST_ENTRIES {
            return Err(Error::new(
                place,
                format!("the chart has more than the limit of {MOST_ENTRIES} entries"),
            ));
        }
        Ok(())
    }

    pub fn read(&mut self, path: &Path) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(self.bytes_left() + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::new(path.display(), error))?;
        self.spend(&path.to_string_lossy(), 1, bytes.len() as u64)?;
        Ok(bytes)
    }
}

/// The files of a gzipped tar, without the directory that holds them all.
pub(crate) fn archive(place: &str, bytes: &[u8], budget: &mut Budget) -> Result<Files, Error> {
    // The stream is bounded too, since the reader takes in long names before it shows an entry.
    let allowed = budget.bytes_left() + 1;
    // Inflating is much faster in large pieces than in a header's 512 bytes.
    let stream = BufReader::with_capacity(64 << 10, MultiGzDecoder::new(bytes));
    let mut archive = tar::Archive::new(stream.take(allowed));
    let files = entries(place, &mut archive, budget);
    budget.spend(place, 0, allowed - archive.into_inner().limit())?;
    files
}

fn entries(place: &str, archive: &mut tar::Archive<impl Read>, budget: &mut Budget) -> Result<Files, Error> {
    let broken = |error| Error::new(place, format!("not a readable gzipped tar archive: {error}"));
    let (mut files, mut content) = (Vec::new(), Vec::new());
    for entry in archive.entries().map_err(broken)? {
        let mut entry = entry.map_err(broken)?;
        budget.spend(place, 1, 0)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let refused = |cause| Error::new(place, format!("the entry {name:.200} {cause}"));
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(refused("leads out of the chart"));
        }
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            // Helm reads a link as a file with nothing in it. `helm package` writes none.
            EntryType::Regular | EntryType::Continuous | EntryType::Symlink | EntryType::Link => {}
            _ => return Err(refused("is a special file")),
        }
        let parts: Vec<_> = name.split('/').skip(1).filter(|part| !matches!(*part, "" | ".")).collect();
        if parts.is_empty() {
            return Err(refused("is not in the chart's directory"));
        }
        // It is read, and then copied.
        parrel_memory::expect(2 * usize::try_from(entry.size().min(MOST_BYTES / 2)).unwrap_or(0));
        content.clear();
        content.reserve(usize::try_from(entry.size()).unwrap_or(0).min(1 << 20));
        entry.read_to_end(&mut content).map_err(broken)?;
        if content.len() as u64 != entry.size() {
            return Err(refused("is cut short"));
        }
        files.push((parts.join("/"), content[..].into()));
    }
    Ok(files)
}

/// The files of a directory that are not ignored. As in Helm, links are followed.
pub(crate) fn directory(root: &Path, budget: &mut Budget) -> Result<Files, Error> {
    let rules = root.join(".helmignore");
    let ignore = Ignore::new(&if rules.is_file() { budget.read(&rules)? } else { Vec::new() })?;
    let (mut files, mut pending) = (Vec::new(), vec![(root.to_owned(), String::new())]);
    while let Some((directory, prefix)) = pending.pop() {
        let unreadable = |error| Error::new(directory.display(), error);
        for entry in fs::read_dir(&directory).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().to_string_lossy()));
            let kind = fs::metadata(&path).map_err(|error| Error::new(path.display(), error))?;
            if ignore.matches(&name, kind.is_dir()) {
                continue;
            }
            if kind.is_dir() {
                budget.spend(&name, 1, 0)?;
                pending.push((path, name + "/"));
            } else if kind.is_file() {
                files.push((name, budget.read(&path)?.into()));
            } else {
                return Err(Error::new(path.display(), "not a regular file"));
            }
        }
    }
    sort(&mut files);
    Ok(files)
}

/// What [`directory`] would give if these files were on a disk.
pub(crate) fn listed(mut files: Files, budget: &mut Budget) -> Result<Files, Error> {
    let rules = files.iter().find(|(name, _)| name == ".helmignore");
    let is_ignored = ignored_by(rules.map_or(&[], |(_, rules)| rules))?;
    files.retain(|(name, _)| !is_ignored(name));
    files.iter().try_for_each(|(name, content)| budget.spend(name, 1, content.len() as u64))?;
    sort(&mut files);
    Ok(files)
}

pub(crate) fn ignored_by(rules: &[u8]) -> Result<impl Fn(&str) -> bool + use<>, Error> {
    let ignore = Ignore::new(rules)?;
    Ok(move |name: &str| {
        ignore.matches(name, false)
            || name.match_indices('/').any(|(end, _)| ignore.matches(&name[..end], true))
    })
}

/// The order of a walk, which is the order of `crds/`.
fn sort(files: &mut Files) {
    files.sort_by(|(one, _), (other, _)| one.split('/').cmp(other.split('/')));
}

//! `.helmignore`

use crate::{
    Error,
    glob::{Dialect, Glob, base_name},
};

pub(crate) struct Ignore(Vec<Rule>);

struct Rule {
    glob: Glob,
    negated: bool,
    only_directories: bool,
    whole_path: bool,
}

impl Ignore {
    pub fn new(text: &[u8]) -> Result<Self, Error> {
        let text = String::from_utf8_lossy(text);
        let lines = text.trim_start_matches('\u{feff}').lines().chain(["templates/.?*"]).map(str::trim);
        let rules = lines.enumerate().filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        rules
            .map(|(index, line)| {
                Rule::new(line).map_err(|cause| Error::new(format!(".helmignore:{}", index + 1), cause))
            })
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Unlike Git's, Helm's `!` brings nothing back: it ignores all that does not match.
    pub fn matches(&self, path: &str, is_directory: bool) -> bool {
        self.0.iter().any(|rule| {
            let name = if rule.whole_path { path } else { base_name(path) };
            ((is_directory || !rule.only_directories) && rule.glob.matches(name)) != rule.negated
        })
    }
}

impl Rule {
    fn new(line: &str) -> Result<Self, &'static str> {
        if line.contains("**") {
            return Err("** is not supported");
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Ok(Self {
            glob: Glob::new(pattern.strip_prefix('/').unwrap_or(pattern), Dialect::Path)
                .ok_or("malformed pattern")?,
            negated: line.starts_with('!'),
            only_directories: line.ends_with('/'),
            whole_path: pattern.contains('/'),
        })
    }
}

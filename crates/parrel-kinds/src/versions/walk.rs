//! Which version to install now.

use parrel_sdk::Problem;

use super::{Known, Version};

/// Where an installation stands.
#[derive(Clone, Debug, Default)]
pub struct Position {
    /// The last version that became healthy under Parrel.
    pub reached: Option<Version>,
    /// The version of the current revision, healthy or not.
    pub attempted: Option<Version>,
    /// What was running when Parrel came.
    pub found: Option<Version>,
}

impl Position {
    fn running(&self) -> Option<&Version> {
        self.attempted.as_ref().or(self.reached.as_ref()).or(self.found.as_ref())
    }

    /// The version that is known to work.
    pub fn start(&self) -> Option<&Version> {
        self.reached.as_ref().or(self.found.as_ref())
    }

    /// Whether `spec.version` has a form that is understood.
    pub fn check(asked: &str) -> Result<(), Problem> {
        if asked.is_empty() || asked.eq_ignore_ascii_case("latest") || Version::parse(asked).is_some() {
            return Ok(());
        }
        Err(Problem::invalid(
            "spec.version",
            format!("{asked:?} is not latest or a version such as 1.23 or 1.23.0"),
        ))
    }

    /// Whether the way to `asked` depends on which releases there are.
    pub fn needs_releases(&self, asked: &str) -> bool {
        match Version::parse(asked).filter(|full| full.patch.is_some()) {
            Some(full) => {
                self.start().is_some_and(|it| it.minor.between(full.minor).is_ok_and(|gap| !gap.is_empty()))
            }
            None => !asked.is_empty() || self.running().is_none(),
        }
    }

    pub fn target(&self, asked: &str, known: &Known) -> Result<Version, Problem> {
        let newest = |fits: &dyn Fn(&Version) -> bool| {
            known.versions.iter().chain(self.running()).filter(|it| fits(it)).max().cloned()
        };
        let found = match Version::parse(asked) {
            Some(full) if full.patch.is_some() => Some(full),
            Some(short) => newest(&|version| version.minor == short.minor)
                .or_else(|| (!known.is_complete).then(|| known.newest_of(short.minor))),
            None if asked.is_empty() => self.running().cloned().or_else(|| newest(&|_| true)),
            None => Self::check(asked).map(|()| newest(&|_| true))?,
        };
        found.ok_or_else(|| {
            let minors = known.versions.chunk_by(|a, b| a.minor == b.minor).filter_map(<[_]>::last);
            let newest: Vec<_> = minors.rev().take(5).cloned().collect();
            let newest = if newest.is_empty() { "none".into() } else { list(&newest, ", ") };
            // The source may have it later.
            let cause = format!("no release fits {asked:?}; the newest that the source has are {newest}");
            Problem::invalid("spec.version", cause).retry_slowly()
        })
    }

    /// The versions still to install, in order, ending with `target`.
    pub fn way(&self, target: Version, known: &Known) -> Result<Vec<Version>, Problem> {
        let Some(start) = self.start() else { return Ok(vec![target]) };
        // A step that has begun goes on, whatever has been published or cannot be listed since.
        let step =
            |minor| self.attempted.clone().filter(|it| it.minor == minor).unwrap_or(known.newest_of(minor));
        let mut way: Vec<_> =
            start.minor.between(target.minor)?.into_iter().map(step).chain([target]).collect();
        // What was found must be ours and healthy before it is changed. And a step that was begun in the other
        // direction must be undone first, or it would be a jump of two.
        let is_jump = self
            .attempted
            .as_ref()
            .is_some_and(|it| !it.minor.between(way[0].minor).is_ok_and(|gap| gap.is_empty()));
        if (self.reached.is_none() || is_jump) && way[0].minor != start.minor {
            way.insert(0, start.clone());
        }
        Ok(way)
    }
}

pub fn list(versions: &[Version], separator: &str) -> String {
    versions.iter().map(Version::to_string).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::versions::Minor;

    /// `position` is reached, attempted and found.
    fn way(position: [&str; 3], asked: &str) -> Result<String, String> {
        let [reached, attempted, found] = position.map(Version::parse);
        let known = Known::all(&["1.23.0", "1.20.3", "1.21.3", "1.22.1", "1.22.0"].map(String::from));
        let position = Position { reached, attempted, found };
        let way_by =
            |known: &Known| position.target(asked, known).and_then(|target| position.way(target, known));
        let way = way_by(&known);
        assert!(position.needs_releases(asked) || way == way_by(&Known::default()), "{position:?} {asked}");
        way.map(|way| list(&way, " ")).map_err(|problem| problem.to_string())
    }

    #[test]
    fn the_way_goes_one_minor_at_a_time() {
        let cases = [
            (["", "", ""], "", "1.23.0"),
            (["", "", ""], "1.21", "1.21.3"),
            (["", "1.23.0", ""], "v1.20.3", "1.20.3"),
            (["1.20.3", "1.20.3", ""], "1.23.0", "1.21.3 1.22.1 1.23.0"),
            (["1.21.3", "1.22.1", ""], "LATEST", "1.22.1 1.23.0"),
            (["1.23.0", "1.23.0", ""], "1.21", "1.22.1 1.21.3"),
            (["1.23.0", "1.23.0", ""], "1.25.2", "1.24.0 1.25.2"),
            (["1.21.3", "1.22.1", ""], "1.20", "1.21.3 1.20.3"),
            (["", "", "1.21.1"], "1.23", "1.21.1 1.22.1 1.23.0"),
            (["", "", "1.21.1"], "1.21", "1.21.3"),
            (["0.25.0", "0.25.0", ""], "1.0.1", "0.26.0 1.0.1"),
        ];
        for (position, asked, expected) in cases {
            assert_eq!(way(position, asked).as_deref(), Ok(expected), "{position:?} {asked}");
        }
    }

    #[test]
    fn a_minor_that_the_table_lacks_is_tried_at_its_first_patch() {
        let table = Known::some([(Minor(1, 23), 2)]);
        let target = |asked| Position::default().target(asked, &table).unwrap().to_string();
        assert_eq!(["1.23", "1.24", "latest"].map(target), ["1.23.2", "1.24.0", "1.23.2"]);
    }

    #[test]
    fn nothing_moves_unasked() {
        assert_eq!(way(["1.20.3", "1.20.3", ""], "").unwrap(), "1.20.3");
        assert_eq!(way(["", "1.21.3", ""], "").unwrap(), "1.21.3");
        assert_eq!(way(["", "", "1.19.4"], "").unwrap(), "1.19.4");
        assert_eq!(way(["1.22.7", "1.22.7", ""], "1.22").unwrap(), "1.22.7");
        assert_eq!(way(["1.24.0", "1.24.0", ""], "latest").unwrap(), "1.24.0");
    }

    #[test]
    fn a_version_that_cannot_be_had_is_refused_with_the_cause() {
        for (asked, cause) in [
            ("1", "is not latest or a version"),
            ("1.24", "the newest that the source has are 1.23.0, 1.22.1, 1.21.3, 1.20.3"),
            ("2.0.0", "no way"),
            ("1.230.0", "apart"),
            ("1.2.3-/..", "is not"),
        ] {
            assert!(way(["1.23.0", "1.23.0", ""], asked).unwrap_err().contains(cause), "{asked}");
        }
    }
}

//! Versions and ranges in the dialect of Helm, which is that of Masterminds/semver.
//!
//! ```
//! use parrel_semver::{Range, Version};
//!
//! let version = Version::parse("v1.30.1-gke.1")?;
//! assert!(!Range::parse(">=1.20")?.contains(&version));
//! assert!(Range::parse(">=1.20-0")?.contains(&version));
//! # Ok::<(), parrel_semver::Error>(())
//! ```

use std::{cmp::Ordering, fmt};

/// Why a text is no version or no range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(&'static str);

impl Error {
    const TOO_LONG: Self = Self("the range of versions is longer than the limit of 512 bytes");
    const TOO_WIDE: Self = Self("the range of versions has more than the limit of 32 alternatives");

    /// Whether the text is refused for its size, whatever it says.
    pub fn is_limit(self) -> bool {
        [Self::TOO_LONG, Self::TOO_WIDE].contains(&self)
    }
}

const LONGEST_VERSION: usize = 256;
const LONGEST_RANGE: usize = 512;
const MOST_ALTERNATIVES: usize = 32;
const SPACES: [char; 5] = [' ', '\t', '\n', '\x0c', '\r'];

/// A version. Comparisons ignore its metadata.
#[derive(Clone, Debug, Default)]
pub struct Version {
    /// The first number.
    pub major: u64,
    /// The second number, or 0.
    pub minor: u64,
    /// The third number, or 0.
    pub patch: u64,
    /// What follows `-`.
    pub prerelease: String,
    /// What follows `+`.
    pub metadata: String,
}

impl Version {
    /// Also reads a leading `v`, leading zeros, and fewer than three numbers.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Written::split(text)
            .filter(|written| text.len() <= LONGEST_VERSION && written.numbers.len() <= 3)
            .and_then(|written| written.version(written.numbers.len()))
            .ok_or(Error("invalid semantic version"))
    }
}

/// A version cut into its parts, whose numbers may still be wildcards.
struct Written<'a> {
    numbers: Vec<&'a str>,
    prerelease: &'a str,
    metadata: &'a str,
}

impl<'a> Written<'a> {
    fn split(text: &'a str) -> Option<Self> {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        let cut = |text: &'a str, mark| match text.split_once(mark) {
            Some((head, names)) => names.split('.').all(is_name).then_some((head, names)),
            None => Some((text, "")),
        };
        let (text, metadata) = cut(text.strip_prefix('v').unwrap_or(text), '+')?;
        let (text, prerelease) = cut(text, '-')?;
        Some(Self { numbers: text.split('.').collect(), prerelease, metadata })
    }

    /// With zeros after the first `count` numbers.
    fn version(&self, count: usize) -> Option<Version> {
        if self.prerelease.split('.').any(|name| name.len() > 1 && name.starts_with('0') && is_digits(name)) {
            return None;
        }
        let number =
            |index| self.numbers[..count].get(index).map_or(Some(0), |text: &&str| text.parse().ok());
        Some(Version {
            major: number(0)?,
            minor: number(1)?,
            patch: number(2)?,
            prerelease: self.prerelease.into(),
            metadata: self.metadata.into(),
        })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        fn names(version: &Version) -> impl Iterator<Item = Result<u64, &str>> {
            // `Ok` sorts before `Err`, as numbers do before words.
            version.prerelease.split('.').map(|name| name.parse().map_err(|_| name))
        }
        let head =
            |version: &Self| (version.major, version.minor, version.patch, version.prerelease.is_empty());
        head(self).cmp(&head(other)).then_with(|| names(self).cmp(names(other)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        [('-', &self.prerelease), ('+', &self.metadata)]
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .try_for_each(|(mark, names)| write!(f, "{mark}{names}"))
    }
}

/// Alternatives joined by `||`, each of conditions that must all hold.
#[derive(Clone, Debug)]
pub struct Range(Vec<Vec<Condition>>);

impl Range {
    /// Reads comparisons, `~`, `^`, wildcards and `1.2 - 3.4`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > LONGEST_RANGE {
            return Err(Error::TOO_LONG);
        }
        let alternatives = text.split("||").map(conditions).collect::<Option<Vec<_>>>();
        let alternatives = alternatives.ok_or(Error("improper version constraint"))?;
        if alternatives.len() > MOST_ALTERNATIVES { Err(Error::TOO_WIDE) } else { Ok(Self(alternatives)) }
    }

    /// A prerelease is only in an alternative that names one.
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|conditions| {
            (version.prerelease.is_empty() || conditions.iter().any(|own| !own.bound.prerelease.is_empty()))
                && conditions.iter().all(|condition| condition.holds(version))
        })
    }
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Is,
    Not,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Longer signs come first.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::Not),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Is),
];

#[derive(Clone, Debug)]
struct Condition {
    operator: Operator,
    bound: Version,
    /// How many numbers come before the first that is a wildcard or is left out.
    given: usize,
}

fn conditions(text: &str) -> Option<Vec<Condition>> {
    let mut found = Vec::new();
    let mut rest = text.trim_matches(SPACES);
    // Helm refuses a span that only a space parts from a comparison before it.
    let mut may_span = true;
    loop {
        let signed =
            OPERATORS.iter().find_map(|(sign, operator)| Some((*operator, rest.strip_prefix(sign)?)));
        let (operator, after) = signed.unwrap_or((Operator::Is, rest));
        let (bound, after) = word(after);
        rest = after;
        if let Some(upper) =
            rest.strip_prefix('-').filter(|upper| signed.is_none() && upper.starts_with(SPACES))
        {
            let (upper, after) = word(may_span.then_some(upper)?);
            found.extend([
                Condition::new(Operator::AtLeast, bound)?,
                Condition::new(Operator::AtMost, upper)?,
            ]);
            rest = after;
        } else {
            found.push(Condition::new(operator, bound)?);
            may_span = false;
        }
        if rest.is_empty() {
            return Some(found);
        }
        may_span |= rest.starts_with(',');
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(SPACES);
    }
}

/// The text up to a space or a comma, and what follows the spaces after it.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(SPACES);
    let (word, rest) = text.split_at(text.find(|c| c == ',' || SPACES.contains(&c)).unwrap_or(text.len()));
    (word, rest.trim_start_matches(SPACES))
}

impl Condition {
    fn new(operator: Operator, text: &str) -> Option<Self> {
        let written = Written::split(text)?;
        let numbers = &written.numbers;
        let is_number =
            |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || "xX*|".contains(c));
        if numbers.len() > 3 || !numbers.iter().all(is_number) {
            return None;
        }
        let given = numbers.iter().take_while(|number| !["x", "X", "*"].contains(number)).count();
        Some(Self { operator, bound: written.version(given)?, given })
    }

    fn holds(&self, version: &Version) -> bool {
        let Self { operator, bound, given } = self;
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let first = |count: usize| numbers(version)[..count].cmp(&numbers(bound)[..count]);
        match (operator, *given) {
            (Operator::Is, 3) => version == bound,
            (Operator::Is | Operator::Tilde, 0 | 3) if numbers(bound) == [0; 3] => version >= bound,
            (Operator::Is | Operator::Tilde, _) => version >= bound && first(*given.min(&2)).is_eq(),
            (Operator::Not, 1) => first(1).is_ne(),
            (Operator::Not, 2) => first(2).is_ne() || version.prerelease != bound.prerelease,
            (Operator::Not, _) => version != bound,
            (Operator::Above, 1 | 2) => first(*given).is_gt(),
            (Operator::Above, _) => version > bound,
            (Operator::Below, _) => version < bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, 1) => first(1).is_le(),
            (Operator::AtMost, _) => first(2).is_le(),
            (Operator::Caret, _) => {
                let fixed = if bound.major > 0 || *given == 1 {
                    1
                } else if bound.minor > 0 || *given == 2 {
                    2
                } else {
                    3
                };
                version >= bound && first(fixed).is_eq()
            }
        }
    }
}

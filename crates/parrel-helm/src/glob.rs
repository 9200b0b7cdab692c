//! Patterns of paths.

/// Braces multiply, so there is a limit to what they may stand for.
const MOST_ALTERNATIVES: usize = 1024;

/// A pattern, with its braces multiplied out.
pub(crate) struct Glob(Vec<Vec<Piece>>);

#[derive(Clone)]
enum Piece {
    Literal(char),
    One,
    Class { negated: bool, ranges: Vec<(char, char)> },
    Run { crosses_slash: bool },
}

/// Helm has two kinds of pattern.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// Go's `filepath.Match`: `*`, `?`, `[a-z]` and `[^a-z]`.
    Path,
    /// `.Files.Glob`: also `**` and `{a,b}`, and `[!a-z]` to negate.
    Files,
}

type Characters<'a> = std::iter::Peekable<std::str::Chars<'a>>;

impl Glob {
    /// `None` if the pattern is malformed.
    pub fn new(pattern: &str, dialect: Dialect) -> Option<Self> {
        sequence(&mut pattern.chars().peekable(), dialect, 0).map(Self)
    }

    pub fn matches(&self, path: &str) -> bool {
        let path: Vec<_> = path.chars().collect();
        self.0.iter().any(|pieces| matches(pieces, &path))
    }
}

fn sequence(pattern: &mut Characters, dialect: Dialect, depth: usize) -> Option<Vec<Vec<Piece>>> {
    let mut alternatives = vec![Vec::new()];
    while let Some(character) = pattern.next_if(|next| depth == 0 || !matches!(next, ',' | '}')) {
        let piece = match character {
            '\\' => Piece::Literal(pattern.next()?),
            '?' => Piece::One,
            '*' => {
                Piece::Run { crosses_slash: dialect == Dialect::Files && pattern.next_if_eq(&'*').is_some() }
            }
            '[' => class(pattern, if dialect == Dialect::Files { '!' } else { '^' })?,
            '{' if dialect == Dialect::Files => {
                let ends = braces(pattern, depth + 1)?;
                if alternatives.len() * ends.len() > MOST_ALTERNATIVES {
                    return None;
                }
                alternatives = alternatives
                    .iter()
                    .flat_map(|start| ends.iter().map(move |end| [&start[..], end].concat()))
                    .collect();
                continue;
            }
            other => Piece::Literal(other),
        };
        for pieces in &mut alternatives {
            pieces.push(piece.clone());
        }
    }
    Some(alternatives)
}

fn braces(pattern: &mut Characters, depth: usize) -> Option<Vec<Vec<Piece>>> {
    let mut alternatives = Vec::new();
    while depth < 16 && alternatives.len() <= MOST_ALTERNATIVES {
        alternatives.extend(sequence(pattern, Dialect::Files, depth)?);
        if pattern.next() != Some(',') {
            return Some(alternatives);
        }
    }
    None
}

fn class(pattern: &mut Characters, negation: char) -> Option<Piece> {
    let member = |pattern: &mut Characters| match pattern.next()? {
        '\\' => pattern.next(),
        ']' => None,
        other => Some(other),
    };
    let negated = pattern.next_if_eq(&negation).is_some();
    let mut ranges = Vec::new();
    loop {
        let low = member(pattern)?;
        ranges.push((low, if pattern.next_if_eq(&'-').is_some() { member(pattern)? } else { low }));
        if pattern.next_if_eq(&']').is_some() {
            return Some(Piece::Class { negated, ranges });
        }
    }
}

/// Keeps every length of the path that the pieces so far can cover, so that nothing is tried twice.
fn matches(pieces: &[Piece], path: &[char]) -> bool {
    let mut covered = vec![false; path.len() + 1];
    covered[0] = true;
    for piece in pieces {
        let takes = |character: char| match piece {
            Piece::Literal(own) => *own == character,
            Piece::One => character != '/',
            Piece::Run { crosses_slash } => *crosses_slash || character != '/',
            Piece::Class { negated, ranges } => {
                ranges.iter().any(|(low, high)| (*low..=*high).contains(&character)) != *negated
            }
        };
        if matches!(piece, Piece::Run { .. }) {
            (0..path.len()).for_each(|at| covered[at + 1] |= covered[at] && takes(path[at]));
        } else {
            (0..path.len()).rev().for_each(|at| covered[at + 1] = covered[at] && takes(path[at]));
            covered[0] = false;
        }
        if !covered.contains(&true) {
            return false;
        }
    }
    covered[path.len()]
}

/// The last part of a path.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

//! Finds what stood in an earlier text where a new text has a generated value.
//!
//! One field can hold many values, such as a file of users and passwords. Each is known by the text around it, so it
//! stays with its user when other lines come, go or move.

use std::ops::Range;

/// Stands for the start and the end of a text.
const EDGE: char = '\0';
const LONGEST_CONTEXT: usize = 120;
const PEM_START: &str = "-----BEGIN ";

/// A part of a text, with what is around it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spot {
    pub before: String,
    pub text: String,
    pub after: String,
    /// Two spots that overlap cannot both be values.
    pub range: Range<usize>,
}

/// The context of each reaches no further than the next one.
pub fn spots(text: &str, ranges: &[Range<usize>]) -> Vec<Spot> {
    let spot = |(index, range): (usize, &Range<usize>)| {
        let from = index.checked_sub(1).map(|previous| ranges[previous].end);
        spot_within(text, range.clone(), from, ranges.get(index + 1).map(|next| next.start))
    };
    ranges.iter().enumerate().map(spot).collect()
}

fn spot_within(text: &str, range: Range<usize>, from: Option<usize>, to: Option<usize>) -> Spot {
    let start = text.ceil_char_boundary(range.start.saturating_sub(LONGEST_CONTEXT)).max(from.unwrap_or(0));
    let end = text.floor_char_boundary(range.end + LONGEST_CONTEXT).min(to.unwrap_or(text.len()));
    let edge = |is_there: bool| if is_there { EDGE.to_string() } else { String::new() };
    Spot {
        before: edge(start == 0) + &text[start..range.start],
        text: text[range.clone()].into(),
        after: text[range.end..end].to_owned() + &edge(end == text.len()),
        range,
    }
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric()
}

impl Spot {
    /// The word before it, with the punctuation between them; or that punctuation alone, if there is no word.
    fn label(&self) -> &str {
        let word = self.before.trim_end_matches(|it| !is_word(it));
        if word.is_empty() { &self.before } else { &self.before[word.trim_end_matches(is_word).len()..] }
    }

    /// The word after it on the same line, with the punctuation between them.
    fn sequel(&self) -> Option<&str> {
        let line = self.after.split(['\n', EDGE]).next()?;
        let word = line.trim_start_matches(|it| !is_word(it));
        (!word.is_empty()).then(|| &line[..line.len() - word.trim_start_matches(is_word).len()])
    }

    /// Whether `other` has its label or its sequel.
    fn resembles(&self, other: &Self) -> bool {
        let label = self.label();
        let has_label = other.before.strip_suffix(label).is_some_and(|rest| match label.chars().next() {
            Some(first) => !is_word(first) || !rest.ends_with(is_word),
            None => other.text.len() == self.text.len(),
        });
        let has_sequel = self.sequel().and_then(|it| other.after.strip_prefix(it));
        has_label
            || (has_sequel.is_some_and(|rest| !rest.starts_with(is_word))
                && other.text.len() == self.text.len())
    }

    /// Where a value that begins at `start` of `earlier` ends, if it is one like this.
    fn end_in(&self, earlier: &str, start: usize) -> Option<usize> {
        let rest = earlier.get(start..)?;
        if self.text.starts_with(PEM_START) {
            let footer = rest.strip_prefix(PEM_START).and(rest.find("-----END "))? + "-----END ".len();
            return Some(start + footer + rest[footer..].find("-----")? + "-----".len());
        }
        let (next, length) = (self.after.chars().next(), self.text.len());
        if let Some((value, tail)) = rest.split_at_checked(length).filter(|(value, _)| !value.contains('\n'))
        {
            let follower = tail.chars().next().unwrap_or(EDGE);
            // This was the last of a list, and the earlier list went on.
            let is_list =
                !is_word(follower) && tail.split(follower).skip(1).all(|item| item.len() == value.len());
            if next.is_none_or(|next| next == follower) || is_list {
                return Some(start + length);
            }
        }
        let end = match next? {
            EDGE if start == 0 => rest.len(),
            EDGE => rest.find('\n').unwrap_or(rest.len()),
            next if is_word(next) => return None,
            next => rest.find([next, '\n']).unwrap_or(rest.len()),
        };
        (end > 0).then_some(start + end)
    }
}

/// The parts of `earlier` that may be the values which `holes` now are.
pub fn candidates(holes: &[Spot], earlier: &str) -> Vec<Spot> {
    let (mut ranges, mut previous) = (Vec::<Range<usize>>::new(), 0);
    for hole in holes {
        let starts: Vec<_> = match hole.label() {
            "" => ranges[previous..].iter().map(|range| range.end).collect(),
            label if let Some(first) = label.strip_prefix(EDGE) => vec![first.len()],
            label => earlier.match_indices(label).map(|(at, _)| at + label.len()).collect(),
        };
        previous = ranges.len();
        ranges.extend(starts.into_iter().filter_map(|start| Some(start..hole.end_in(earlier, start)?)));
        for (end, _) in hole.sequel().into_iter().flat_map(|sequel| earlier.match_indices(sequel)) {
            let range = end.checked_sub(hole.text.len()).map(|start| start..end);
            let is_value = |text: &str| text.chars().all(|it| is_word(it) || hole.text.contains(it));
            ranges.extend(range.filter(|range| earlier.get(range.clone()).is_some_and(is_value)));
        }
    }
    ranges.sort_by_key(|range| (range.start, range.end));
    ranges.dedup();
    ranges.into_iter().map(|range| spot_within(earlier, range, None, None)).collect()
}

/// For each hole, the candidate whose surroundings are most like its own. No candidate is given twice.
pub fn assign<'a>(holes: &[Spot], candidates: &'a [Spot]) -> Vec<Option<&'a str>> {
    let mut pairs = Vec::new();
    for (index, hole) in holes.iter().enumerate() {
        for (place, other) in candidates.iter().enumerate().filter(|(_, other)| hole.resembles(other)) {
            let before =
                hole.before.bytes().rev().zip(other.before.bytes().rev()).take_while(|(a, b)| a == b);
            // The end of the text does not count, or the last value of a list would move when the list grows.
            let after = hole.after.bytes().zip(other.after.bytes()).take_while(|(a, b)| a == b && *a != 0);
            pairs.push((std::cmp::Reverse((before.count(), after.count())), index, place));
        }
    }
    pairs.sort_unstable();
    let mut chosen: Vec<Option<&Spot>> = vec![None; holes.len()];
    for (_, index, place) in pairs {
        let range = &candidates[place].range;
        let overlaps = |taken: &&Spot| taken.range.start < range.end && range.start < taken.range.end;
        if chosen[index].is_none() && !chosen.iter().flatten().any(overlaps) {
            chosen[index] = Some(&candidates[place]);
        }
    }
    chosen.into_iter().map(|spot| spot.map(|spot| spot.text.as_str())).collect()
}

/// The words of `ours` that are others in `other`. A hash in base64 counts as one word.
pub fn differing_words(ours: &str, other: &str) -> Vec<Range<usize>> {
    let (bytes, others) = (ours.as_bytes(), other.as_bytes());
    let mut differing: Vec<Range<usize>> = Vec::new();
    if bytes.len() == others.len() {
        differing.extend((0..bytes.len()).filter(|at| bytes[*at] != others[*at]).map(|at| at..at + 1));
    } else {
        let start = bytes.iter().zip(others).take_while(|(a, b)| a == b).count();
        let same = bytes[start..].iter().rev().zip(others[start..].iter().rev()).take_while(|(a, b)| a == b);
        differing.push(start..bytes.len() - same.count());
    }
    let mut words: Vec<Range<usize>> = Vec::new();
    for range in differing {
        if words.last().is_some_and(|last| range.end <= last.end) {
            continue;
        }
        let start = ours[..ours.floor_char_boundary(range.start)].trim_end_matches(is_word).len();
        let end = ours.len() - ours[ours.ceil_char_boundary(range.end)..].trim_start_matches(is_word).len();
        let is_joint =
            |gap: &str| gap.len() <= 4 && gap.chars().all(|it| is_word(it) || "+/._-".contains(it));
        match words.last_mut() {
            Some(last) if ours.get(last.end..start).is_none_or(is_joint) => last.end = end,
            _ if start < end => words.push(start..end),
            _ => {}
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `********` in `ours` is a hole. The answer has `-` for one that gets nothing.
    fn kept(ours: &str, earlier: &str) -> String {
        let ranges: Vec<_> = ours.match_indices("********").map(|(at, hole)| at..at + hole.len()).collect();
        let holes = spots(ours, &ranges);
        let candidates = candidates(&holes, earlier);
        assign(&holes, &candidates).iter().map(|it| it.unwrap_or("-")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_value_stays_with_the_text_around_it() {
        let cases = [
            ("********", "of another length!", "of another length!"),
            ("********", "", "-"),
            ("db://********@two", "db://AAAAAAAA@one", "AAAAAAAA"),
            ("db://u:********@two", "db://u:short@one", "short"),
            ("db://new:********@host", "db://old:AAAAAAAA@host", "AAAAAAAA"),
            ("guest:********\nadmin:********\n", "admin:AAAAAAAA\n", "- AAAAAAAA"),
            ("guest=********\nadmin=********", "root=RRRRRRRR\nadmin=AAAAAAAA", "- AAAAAAAA"),
            ("admin:********", "superadmin:AAAAAAAA", "-"),
            (r#"{"guest":"********","admin":"********"}"#, r#"{"admin":"AAAAAAAA"}"#, "- AAAAAAAA"),
            ("********,********,********", "AAAAAAAA,BBBBBBBB", "AAAAAAAA BBBBBBBB -"),
            ("********,********", "AAAAAAAA,BBBBBBBB,CCCCCCCC", "AAAAAAAA BBBBBBBB"),
            ("********,********", "AAAAAAAA", "AAAAAAAA -"),
            ("********", "AAAAAAAA,BBBBBBBB", "AAAAAAAA"),
            ("****************", "AAAAAAAABBBBBBBB", "AAAAAAAA BBBBBBBB"),
            ("é: ********ü", "é: AAAAAAAAü", "AAAAAAAA"),
            (
                "- name: a\n  pass: ********\n- name: c\n  pass: ********\n- name: b\n  pass: ********\n",
                "- name: a\n  pass: AAAAAAAA\n- name: b\n  pass: BBBBBBBB\n",
                "AAAAAAAA - BBBBBBBB",
            ),
        ];
        for (ours, earlier, expected) in cases {
            assert_eq!(kept(ours, earlier), expected, "{ours:?} after {earlier:?}");
        }
    }

    #[test]
    fn the_words_that_differ_are_found_whole() {
        let cases = [
            ("a: 1f3c, b: 77", "a: 1e3d, b: 77", vec!["1f3c"]),
            ("u:abc@h p:de", "u:bcd@h p:ef", vec!["abc", "de"]),
            ("x ab+cd/ef== y", "x cc+dd/gg== y", vec!["ab+cd/ef"]),
            ("port 9 open", "port 10 open", vec!["9"]),
            ("é", "è", vec!["é"]),
        ];
        for (ours, other, expected) in cases {
            let words: Vec<_> = differing_words(ours, other).into_iter().map(|range| &ours[range]).collect();
            assert_eq!(words, expected);
        }
    }
}

//! go-yaml's natural order of keys: `_u`, `B`, `a2`, `a10`.

use serde_json::{Map, Value};

type Entry<'a> = (&'a str, &'a Value);

pub(super) fn sorted(entries: &Map<String, Value>) -> Vec<Entry<'_>> {
    let mut entries: Vec<_> = entries.iter().map(|(key, value)| (key.as_str(), value)).collect();
    merge_sort(&mut entries);
    entries
}

/// The order has cycles (`a2` < `a10` < `a1b` < `a2`), on which the standard library's sort may panic.
fn merge_sort(entries: &mut [Entry]) {
    let middle = entries.len() / 2;
    if middle == 0 {
        return;
    }
    merge_sort(&mut entries[..middle]);
    merge_sort(&mut entries[middle..]);
    if !precedes(entries[middle].0, entries[middle - 1].0) {
        return;
    }
    let (mut next, mut right) = (0, middle);
    let left_half = entries[..middle].to_vec();
    for left in left_half {
        while right < entries.len() && precedes(entries[right].0, left.0) {
            entries[next] = entries[right];
            (next, right) = (next + 1, right + 1);
        }
        entries[next] = left;
        next += 1;
    }
}

/// Decided at the first difference: letters come last, and digits compare as the number that starts there.
fn precedes(left: &str, right: &str) -> bool {
    let Some(((at, a), b)) = left.char_indices().zip(right.chars()).find(|((_, a), b)| a != b) else {
        return left.len() < right.len();
    };
    if a.is_alphabetic() || b.is_alphabetic() {
        return (a.is_alphabetic(), a) < (b.is_alphabetic(), b);
    }
    // A zero in the middle of a number is not a leading zero.
    let mut shared_digits = left[..at].bytes().rev().take_while(u8::is_ascii_digit);
    let carry = i64::from((a == '0' || b == '0') && shared_digits.any(|digit| digit != b'0'));
    (leading_number(&left[at..], carry), a) < (leading_number(&right[at..], carry), b)
}

/// The value, which overflows as it does in Go, and the count of digits.
fn leading_number(text: &str, carry: i64) -> (i64, usize) {
    text.bytes().take_while(u8::is_ascii_digit).fold((carry, 0), |(value, count), digit| {
        (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), count + 1)
    })
}

//! Whole numbers, which wrap around, rounding, and ranges.

use super::{
    bytes,
    convert::{float, integer},
};
use crate::{Failure, Library, List, Render, Rest, Value};

pub fn add(library: &mut Library) {
    library.add("add1", |number: Value| Value::Int64(integer(&number).wrapping_add(1)));
    library.add("add", |Rest(terms): Rest<Value>| {
        Value::Int64(terms.iter().map(integer).fold(0, i64::wrapping_add))
    });
    library
        .add("sub", |left: Value, right: Value| Value::Int64(integer(&left).wrapping_sub(integer(&right))));
    for (name, divide) in [("div", i64::wrapping_div as fn(i64, i64) -> i64), ("mod", i64::wrapping_rem)] {
        library.add(name, move |left: Value, right: Value| match integer(&right) {
            0 => Err(Failure::new("integer divide by zero")),
            divisor => Ok(Value::Int64(divide(integer(&left), divisor))),
        });
    }
    for (name, combine) in [
        ("mul", i64::wrapping_mul as fn(i64, i64) -> i64),
        ("max", i64::max),
        ("biggest", i64::max),
        ("min", i64::min),
    ] {
        library.add(name, move |first: Value, Rest(rest): Rest<Value>| {
            Value::Int64(rest.iter().map(integer).fold(integer(&first), combine))
        });
    }
    library.add("maxf", |first: Value, Rest(rest): Rest<Value>| {
        rest.iter().map(float).fold(float(&first), greater)
    });
    library.add("minf", |first: Value, Rest(rest): Rest<Value>| {
        rest.iter().map(float).fold(float(&first), |left, right| -greater(-left, -right))
    });
    library.add("ceil", |number: Value| float(&number).ceil());
    library.add("floor", |number: Value| float(&number).floor());
    library.add("round", |number: Value, places: i64, Rest(threshold): Rest<f64>| {
        let scale = 10f64.powi(places.clamp(-400, 400).try_into().unwrap_or_default());
        let scaled = scale * float(&number);
        (if scaled.fract() >= *threshold.first().unwrap_or(&0.5) { scaled.ceil() } else { scaled.floor() })
            / scale
    });
    library.add("until", |render: &mut Render, count: i64| steps(render, 0, count, count.signum()).map(list));
    library.add("untilStep", |render: &mut Render, start: i64, end: i64, step: i64| {
        steps(render, start, end, step).map(list)
    });
    library.add("seq", |render: &mut Render, Rest(bounds): Rest<i64>| {
        let (start, step, end) = match bounds[..] {
            [end] => (1, None, end),
            [start, end] => (start, None, end),
            [start, step, end] => (start, Some(step), end),
            _ => return Ok(Vec::new()),
        };
        let direction = if end < start { -1 } else { 1 };
        let numbers = steps(render, start, end.wrapping_add(direction), step.unwrap_or(direction))?;
        bytes::join(render, numbers.iter().map(|number| Ok(number.to_string().into_bytes())), b" ")
    });
}

/// In Go, infinity wins over NaN, and NaN over all else.
fn greater(left: f64, right: f64) -> f64 {
    if (left.is_nan() || right.is_nan()) && left.max(right) != f64::INFINITY {
        return f64::NAN;
    }
    std::cmp::max_by(left, right, |left, right| {
        left.is_nan().cmp(&right.is_nan()).reverse().then(left.total_cmp(right))
    })
}

fn steps(render: &Render, start: i64, end: i64, step: i64) -> Result<Vec<i64>, Failure> {
    if step == 0 || (end < start) != (step < 0) {
        return Ok(Vec::new());
    }
    let count = usize::try_from(end.abs_diff(start).div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX);
    render.afford_items(count)?;
    Ok(std::iter::successors(Some(start), |number| number.checked_add(step)).take(count).collect())
}

fn list(numbers: Vec<i64>) -> List {
    List::new(List::INTS, numbers.into_iter().map(Value::Int).collect())
}

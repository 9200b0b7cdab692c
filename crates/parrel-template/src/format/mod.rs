//! Go's `fmt` and `strconv`, as far as templates can see them.

mod directive;
mod number;
mod quote;
mod verb;

pub use number::float;
pub use quote::{is_printable, quote};
use verb::{Flags, Printer};

use crate::{Failure, Value};

/// `fmt.Sprint`: a space goes between two values of which neither is a string.
pub fn print(values: &[Value]) -> Result<Vec<u8>, Failure> {
    let mut printer = Printer::default();
    for (index, value) in values.iter().enumerate() {
        if index > 0 && !values[index - 1..=index].iter().any(|value| matches!(value, Value::Text(_))) {
            printer.output.push(b' ');
        }
        printer.value(value, 'v', Flags::default())?;
    }
    Ok(printer.output)
}

/// `fmt.Sprintln`
pub fn println(values: &[Value]) -> Result<Vec<u8>, Failure> {
    let mut printer = Printer::default();
    for value in values {
        printer.value(value, 'v', Flags::default())?;
        printer.output.push(b' ');
    }
    printer.output.pop();
    printer.output.push(b'\n');
    Ok(printer.output)
}

/// `fmt.Sprintf`
pub fn printf(pattern: &[u8], values: &[Value]) -> Result<Vec<u8>, Failure> {
    directive::printf(pattern, values)
}

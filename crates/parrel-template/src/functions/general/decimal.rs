//! `addf` and its kin, which work in decimal, so that `addf 0.1 0.2` is `0.3`.

use num_bigint::{BigInt, Sign};

use super::convert::float;
use crate::{Failure, Library, Rest, Value};

/// The places that a quotient is rounded to.
const PLACES: i32 = 16;
/// Far beyond a float's range. It bounds the cost of a long product.
const MOST_DIGITS: u32 = 10_000;

type Operation = fn(Decimal, Decimal) -> Result<Decimal, Failure>;

pub fn add(library: &mut Library) {
    library.add("addf", |Rest(terms): Rest<Value>| fold(&Value::Int(0), &terms, sum));
    library.add("add1f", |number: Value| fold(&number, &[Value::Int(1)], sum));
    let operations: [(_, Operation); 3] = [
        ("subf", |left, right| sum(left, Decimal { digits: -right.digits, ..right })),
        ("mulf", |left, right| {
            Ok(Decimal { digits: left.digits * right.digits, exponent: left.exponent + right.exponent })
        }),
        ("divf", quotient),
    ];
    for (name, operation) in operations {
        library.add(name, move |first: Value, Rest(rest): Rest<Value>| fold(&first, &rest, operation));
    }
}

struct Decimal {
    digits: BigInt,
    exponent: i32,
}

impl Decimal {
    /// The shortest decimal that reads back as the same float.
    fn of(value: &Value) -> Result<Self, Failure> {
        let parse = |text: &str| {
            let (mantissa, exponent) = text.split_once('e')?;
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            Some(Self {
                digits: [whole, fraction].concat().parse().ok()?,
                exponent: exponent.parse::<i32>().ok()? - i32::try_from(fraction.len()).ok()?,
            })
        };
        parse(&format!("{:e}", float(value))).ok_or_else(|| Failure::new("a number is not finite"))
    }

    /// Its digits for an exponent that is not above its own.
    fn scaled(self, exponent: i32) -> Result<BigInt, Failure> {
        self.check()?;
        Ok(self.digits * BigInt::from(10).pow(self.exponent.abs_diff(exponent)))
    }

    fn check(&self) -> Result<(), Failure> {
        if self.exponent.unsigned_abs() > MOST_DIGITS || self.digits.bits() * 3 / 10 > MOST_DIGITS.into() {
            return Err(Failure::limit(format!("a number has more than {MOST_DIGITS} digits")));
        }
        Ok(())
    }
}

fn fold(first: &Value, rest: &[Value], operation: Operation) -> Result<f64, Failure> {
    let mut result = Decimal::of(first)?;
    for operand in rest {
        result.check()?;
        result = operation(result, Decimal::of(operand)?)?;
    }
    Ok(format!("{}e{}", result.digits, result.exponent).parse().unwrap_or(f64::NAN))
}

fn sum(left: Decimal, right: Decimal) -> Result<Decimal, Failure> {
    let exponent = left.exponent.min(right.exponent);
    Ok(Decimal { digits: left.scaled(exponent)? + right.scaled(exponent)?, exponent })
}

/// A half is rounded away from zero.
fn quotient(mut left: Decimal, right: Decimal) -> Result<Decimal, Failure> {
    if right.digits.sign() == Sign::NoSign {
        return Err(Failure::new("decimal division by 0"));
    }
    left.exponent += PLACES;
    let exponent = left.exponent.min(right.exponent);
    let (dividend, divisor) = (left.scaled(exponent)?, right.scaled(exponent)?);
    let size = (dividend.magnitude() * 2u8 + divisor.magnitude()) / (divisor.magnitude() * 2u8);
    Ok(Decimal { digits: BigInt::from_biguint(dividend.sign() * divisor.sign(), size), exponent: -PLACES })
}

//! Kubernetes quantities, such as `100m` or `64Mi`.

use serde_json::Value;

/// A quantity's size in base units, near enough to compare. Nothing if the value is no quantity.
pub fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c)).unwrap_or(text.len()));
    let power = |base: f64, names: &[&str], first: i32| {
        Some(base.powi((first..).zip(names).find(|(_, name)| **name == suffix)?.0))
    };
    let scale = power(1000.0, &["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
        .or_else(|| power(1024.0, &["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1))
        .or_else(|| Some(10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))?;
    Some(number.parse::<f64>().ok()? * scale)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_amount_follows_the_suffix() {
        let cases = [
            (json!("1.5Ki"), 1536.0),
            (json!("250m"), 0.25),
            (json!(2), 2.0),
            (json!("-1e3"), -1e3),
            (json!("1E"), 1e18),
        ];
        for (written, amount) in cases {
            assert!((quantity(&written).unwrap() / amount - 1.0).abs() < 1e-9, "{written}");
        }
        for written in [json!("2GB"), json!("Gi"), json!("2 Gi"), json!(true), json!("")] {
            assert_eq!(quantity(&written), None, "{written}");
        }
    }
}

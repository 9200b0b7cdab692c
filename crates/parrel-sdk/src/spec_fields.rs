//! Reading and checking the fields of a spec.

use parrel_engine::Problem;

/// Whether `name` could be a namespace's. `field` leads the problem.
pub fn check_namespace(field: &str, name: &str) -> Result<(), Problem> {
    let is_label = name.len() <= 63
        && name.trim_matches('-') == name
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let rule = "must be at most 63 lower-case letters, digits and inner hyphens";
    if is_label { Ok(()) } else { Err(Problem::invalid(field, rule)) }
}

/// An optional text field without its outer spaces. An empty text is as good as none.
pub fn given(field: Option<&(impl AsRef<str> + ?Sized)>) -> Option<&str> {
    field.map(|text| text.as_ref().trim()).filter(|text| !text.is_empty())
}

//! How large one plan may be.

use parrel_memory::{Allowance, limit_of_a_render};

use crate::Problem;

/// Runs a render with all the memory that one may have.
pub fn render<T>(work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    Allowance::of_a_render().run(work).unwrap_or_else(|excess| Err(too_large(excess)))
}

pub fn too_large(cause: impl std::fmt::Display) -> Problem {
    Problem::new("TooLarge", cause.to_string())
}

/// Of one object as a tree, and of all the objects of a plan as text.
pub fn limit_of_a_part() -> usize {
    limit_of_a_render() / 6
}

//! Counts the memory that a piece of work holds, and stops the work at a limit.
//!
//! The [`Allocator`] counts what each thread holds, so the count covers every copy, whoever makes it. Work runs within
//! an [`Allowance`], and code that can take much memory calls [`check`] or [`expect`] as it goes. In a program with
//! another allocator, only what is expected counts.
//!
//! ```
//! use parrel_memory::{Allocator, Allowance, check, working_on};
//!
//! #[global_allocator]
//! static ALLOCATOR: Allocator = Allocator;
//!
//! let outcome = Allowance::of(1 << 20).run(|| {
//!     working_on("large.yaml");
//!     let mut lines = Vec::new();
//!     loop {
//!         lines.push("a".repeat(100));
//!         check();
//!     }
//! });
//! assert!(outcome.unwrap_err().to_string().starts_with("large.yaml: "));
//! ```

#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
mod allocator;
mod meter;
mod weight;

pub use allocator::{Allocator, give_back, keep_small};
pub use meter::{
    Allowance, Excess, Pool, check, expect, expect_json, limit_of_a_render, set_limit_of_a_render, working_on,
};
pub use weight::{MAPPING_WEIGHT, weight, weight_of_json};

//! Go's `text/template`, with the functions that Helm charts use. A template can reach nothing but its data and its
//! [`Host`], and runs within [`Limits`].
//!
//! ```
//! use parrel_template::{Library, Limits, Parsed, Render, Templates, Value};
//! # struct Plain;
//! # impl parrel_template::Host for Plain {}
//!
//! let library = Library::helm();
//! let mut templates = Templates::default();
//! templates.add(&Parsed::new(library, "greeting", b"{{ printf \"%s!\" .name }}")?);
//! let data = Value::from_json(&serde_json::json!({"name": "Ahoy"}));
//! let text = Render::new(library, &templates, &mut Plain, Limits::default()).template("greeting", data)?;
//! assert_eq!(text, b"Ahoy!");
//! # Ok::<(), parrel_template::Error>(())
//! ```

mod builtins;
mod collections;
mod error;
mod evaluate;
pub mod format;
mod function;
mod functions;
mod host;
mod render;
mod syntax;
mod templates;
mod text;
mod value;

pub use collections::{List, Map};
pub use error::{Error, Failure, Place};
pub use function::{Argument, Arguments, Callable, FromArgument, Library, Rest, Returned};
pub use host::Host;
pub use parrel_semver as semver;
pub use render::{Limits, Render};
pub use templates::{Parsed, Templates};
pub use text::Text;
pub use value::{Element, Object, Type, Value};

//! Who owns which field of a live object, and what must be sent to make it as declared. All of it is pure.

mod additions;
mod blend;
mod compare;
mod managed;
mod managers;
mod obstacles;
mod path;
mod pattern;
mod set;
mod sharing;
mod update;

pub use additions::{Addition, additions};
pub use compare::{Cause, Difference};
pub use managed::{ManagedFields, applied_digest, foreign_digest};
pub use managers::is_person;
pub use path::FieldPath;
pub use pattern::Pattern;
pub use sharing::{Contest, Rules, Scaler, scaler};
pub use update::Update;

//! Kubernetes objects as data, and YAML as Kubernetes reads it. Nothing here knows a cluster.

mod body;
mod id;
mod object;
mod quantity;
mod read;
mod removed;
pub mod yaml;

pub use id::{ObjectId, split_api_version};
pub use object::{Object, Origin, ShapeError, field_mut, items, items_mut, type_name};
pub use quantity::quantity;
pub use read::{ReadError, Rereader, read_objects, read_text};
pub use removed::Removal;

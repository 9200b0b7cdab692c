//! What a kind is written with. The `parrel` crate re-exports all of it, and the built-in kinds use nothing else.

pub mod channels;
#[doc(hidden)]
pub mod charts;
pub mod recipe;
mod remotes;
pub mod sources;
mod spec_fields;
mod untyped;

pub use parrel_engine::{
    AnyKind, Api, Column, Context, Expression, Facts, HookDeletion, Kind, Moment, NoStatus, Occasion, Phase,
    Plan, Problem, Rendered, Replan, Report, Resource, Right, Rollout, Survey, parse, status,
};
pub use parrel_manifest::{self as manifest, Object, ObjectId};
pub use serde_json::{Value, json};
pub use spec_fields::check_namespace;
pub use untyped::{IntOrString, Untyped};
// The built-in kinds reach this far down. It is not part of the documented API, and may change.
#[doc(hidden)]
pub use {
    parrel_engine::names, parrel_helm as helm, parrel_kustomize as kustomize, parrel_source as source,
    parrel_template::semver, spec_fields::given,
};

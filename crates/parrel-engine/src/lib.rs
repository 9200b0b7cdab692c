//! Takes a plan to a cluster and keeps it there.
//!
//! A [`Kind`] says which objects a custom resource stands for. The [`Operator`] does the rest: it checks the
//! [`Plan`], records it, applies it in stages, waits for health, prunes, repairs, rolls back and uninstalls.
//! [`AnyKind::render`] gives the same objects with no cluster.

mod cluster;
mod digest;
mod fields;
mod health;
pub mod inspect;
mod kind;
mod metrics;
#[doc(hidden)]
pub mod names;
mod observe;
mod operator;
mod owner;
mod plan;
mod problem;
mod reconcile;
mod record;
mod schema;
mod serve;
pub mod status;

pub use cluster::connect;
pub use health::Expression;
pub use kind::{
    AnyKind, Api, Column, Context, Facts, Kind, NoStatus, Occasion, Phase, Rendered, Replan, Report,
    Resource, Right, Rollout, Survey, parse,
};
pub use operator::{Monitor, Operator, Options, StartError, install_crds};
pub use plan::{HookDeletion, Moment, Plan};
pub use problem::Problem;

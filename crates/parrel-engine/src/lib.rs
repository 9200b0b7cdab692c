//! Takes a plan to a cluster and keeps it there.

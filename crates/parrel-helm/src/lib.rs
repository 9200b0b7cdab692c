//! Helm charts, rendered in-process as Helm 4 renders them.

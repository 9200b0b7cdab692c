//! The kinds built into Parrel.

//! The functions in `src/functions/special`.

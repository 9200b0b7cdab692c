//! The functions in `src/functions/general`.

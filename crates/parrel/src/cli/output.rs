//! Results on standard output.

use std::io::{self, Write};

use clap::ValueEnum;
use parrel_manifest::yaml;
use serde_json::{Value, json};

/// The heading of a column that is left out of a table in which nothing comes from git.
pub const COMMIT: &str = "COMMIT";

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

/// As `print!`, but a closed pipe is an error and not a panic.
pub fn print(text: &str) -> io::Result<()> {
    io::stdout().lock().write_all(text.as_bytes())
}

pub fn value(value: &Value, format: Format) -> String {
    match format {
        Format::Yaml => yaml::to_string(value),
        Format::Json => format!("{value:#}\n"),
    }
}

pub fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let is_shown = |column: &usize| {
        !rows.iter().all(|row| [COMMIT, "-"].contains(&&*row[*column])) || rows[0][*column] != COMMIT
    };
    let shown: Vec<_> = (0..N).filter(|column| !rows.is_empty() && is_shown(column)).collect();
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            shown.iter().map(|&column| format!("{:1$}", row[column], widths[column])).collect();
        cells.join("   ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

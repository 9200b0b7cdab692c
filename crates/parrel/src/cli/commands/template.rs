//! `parrel template`

use std::{
    mem::ManuallyDrop,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use parrel_helm::{Chart, NoCluster, Release, Values};

use super::read_input;
use crate::cli::{
    chart::{Versions, files_with_dependencies},
    output,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The release's name, then the chart: a directory or an archive. The name may be left out
    #[arg(required = true, num_args = 1..=2, value_names = ["NAME", "CHART"])]
    operands: Vec<String>,
    /// A file of values, or - for standard input; may be repeated
    #[arg(short = 'f', long, value_delimiter = ',', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Values as a=1,b.c=2
    #[arg(long, value_name = "VALUES")]
    set: Vec<String>,
    /// As --set, with every value a string
    #[arg(long, value_name = "VALUES")]
    set_string: Vec<String>,
    /// As --set, with every value JSON
    #[arg(long, value_name = "VALUES")]
    set_json: Vec<String>,
    /// As --set, with every value the name of a file that holds it
    #[arg(long, value_name = "VALUES")]
    set_file: Vec<String>,
    /// One string, taken as it is
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
    /// The release's namespace
    #[arg(short, long, default_value = "default", value_name = "NAME")]
    namespace: String,
    /// The Kubernetes version that the chart sees
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// Further API versions that the chart sees
    #[arg(short, long, value_delimiter = ',', value_name = "APIS")]
    api_versions: Vec<String>,
    /// Print the files in crds/ too
    #[arg(long)]
    include_crds: bool,
    /// Print only what this template gives; may be repeated
    #[arg(short, long, value_name = "FILE")]
    show_only: Vec<String>,
    /// Render as for an upgrade
    #[arg(long)]
    is_upgrade: bool,
    /// Fetch the dependencies that charts/ lacks; the directory is not changed
    #[arg(long)]
    dependency_update: bool,
}

pub fn template(args: &Args) -> anyhow::Result<()> {
    let (chart, name) = args.operands.split_last().context("no chart was given")?;
    let mut release = Release::new(name.first().map_or("release-name", String::as_str), &args.namespace);
    release.check_name()?;
    release.is_upgrade = args.is_upgrade;
    let mut cluster = NoCluster::new(args.kube_version.as_deref(), args.api_versions.clone());
    // The process is about to end, and freeing a chart's trees takes a good part of the time of making them.
    let chart = ManuallyDrop::new(load(Path::new(chart), args)?);
    let rendered = chart.render(&release, &values(args)?, &mut cluster);
    let rendered = rendered.map_err(|error| anyhow!("{}", error.report()))?;
    Ok(output::print(&rendered.to_text(args.include_crds, &args.show_only)?)?)
}

fn load(path: &Path, args: &Args) -> anyhow::Result<Chart> {
    let chart = Chart::from_path(path)?;
    if !args.dependency_update || !path.is_dir() || chart.has_its_dependencies() {
        return Ok(chart);
    }
    let files = files_with_dependencies(path, Versions::Newest)?;
    Ok(Chart::from_files(files.into_iter().map(|file| (file.name, file.bytes)).collect())?)
}

/// In helm's order, whatever the order of the flags.
fn values(args: &Args) -> anyhow::Result<Values> {
    let mut values = Values::default();
    for file in &args.values {
        let name = file.display().to_string();
        values.merge_file(
            &name,
            &read_input(Path::new(&name)).with_context(|| format!("cannot read {name}"))?,
        )?;
    }
    args.set_json.iter().try_for_each(|text| values.set_json(text))?;
    args.set.iter().try_for_each(|text| values.set(text))?;
    args.set_string.iter().try_for_each(|text| values.set_string(text))?;
    args.set_file.iter().try_for_each(|text| values.set_file(text, |file| read_input(Path::new(file))))?;
    args.set_literal.iter().try_for_each(|text| values.set_literal(text))?;
    Ok(values)
}

//! `parrel init` and `parrel create api`

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use parrel_project::{Dependency, NewKind, NewProject, Project, Way};
use parrel_source::{Access, Fetcher, File, Limits, Location};

use crate::{
    cli::{
        chart::{Versions, files_with_dependencies},
        settings::Settings,
    },
    testing::golden,
};

/// A release is built knowing its repository.
const REPOSITORY: Option<&str> = option_env!("PARREL_GIT");

#[derive(clap::Args)]
pub struct Init {
    /// What the groups of its kinds end in
    #[arg(long, value_name = "DOMAIN")]
    domain: String,
    /// The operator's name [default: the directory's]
    #[arg(long, alias = "project-name", value_name = "NAME")]
    name: Option<String>,
    /// Its licence
    #[arg(long, value_enum, default_value_t = License::None, ignore_case = true)]
    license: License,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum License {
    #[value(alias = "apache-2.0")]
    Apache2,
    None,
}

#[derive(clap::Subcommand)]
pub enum Create {
    /// Add a kind to the project, with a sample and a first test
    Api(Api),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("way").required(true))]
pub struct Api {
    /// Its API group; one with no dot gets the project's domain
    #[arg(long)]
    group: String,
    /// Such as v1alpha1
    #[arg(long)]
    version: String,
    /// Its name, in camel case
    #[arg(long)]
    kind: String,
    /// Its plural [default: made from the kind]
    #[arg(long)]
    plural: Option<String>,
    /// Whether its resources live in namespaces
    #[arg(long, num_args = 0..=1, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, value_name = "BOOL")]
    namespaced: bool,
    /// With no code, from a chart: a directory, an archive, an https:// or oci:// URL, or a name in --chart-repo
    #[arg(long, group = "way", value_name = "PATH_OR_URL")]
    chart: Option<String>,
    /// The Helm repository or registry that has the chart
    #[arg(long, requires = "chart", value_name = "URL")]
    chart_repo: Option<String>,
    /// Its version there, or a range [default: the newest]
    #[arg(long, requires = "chart_repo", value_name = "VERSION")]
    chart_version: Option<String>,
    /// With no code, from channels and versioned packages
    #[arg(long, group = "way", value_parser = ["addon"])]
    pattern: Option<String>,
    /// In Rust
    #[arg(long, group = "way")]
    rust: bool,
    /// Depend on this published version of the parrel crate [default: the source of this program]
    #[arg(long, group = "dependency", requires = "rust", value_name = "VERSION")]
    parrel_version: Option<String>,
    /// Depend on it in this repository
    #[arg(long, group = "dependency", requires = "rust", value_name = "URL")]
    parrel_git: Option<String>,
    /// Depend on it in this checkout
    #[arg(long, group = "dependency", requires = "rust", value_name = "DIR")]
    parrel_path: Option<PathBuf>,
}

fn tell(written: &[PathBuf]) {
    // A chart has too many files to list.
    let mut shown: Vec<PathBuf> = written
        .iter()
        .map(|it| it.iter().take(if it.starts_with("charts") { 2 } else { usize::MAX }).collect())
        .collect();
    shown.dedup();
    for path in shown {
        eprintln!("wrote {}", path.display());
    }
}

pub fn init(args: Init, directory: &Path) -> anyhow::Result<()> {
    let whole = std::path::absolute(directory)?;
    let own = whole.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let own = own.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    let own = own.trim_start_matches(|it: char| !it.is_ascii_alphabetic()).trim_end_matches('-');
    ensure!(
        args.name.is_some() || !own.is_empty(),
        "the directory's name will not do for an operator; give --name"
    );
    let project = NewProject {
        name: args.name.unwrap_or_else(|| own.into()),
        domain: args.domain,
        license: (args.license == License::Apache2).then(|| "Apache-2.0".into()),
    };
    tell(&project.write(directory)?);
    eprintln!(
        "Next: parrel create api --group GROUP --version v1 --kind KIND, with --chart, --pattern addon or --rust"
    );
    Ok(())
}

pub fn create(Create::Api(args): Create, directory: &Path) -> anyhow::Result<()> {
    let project = Project::open(directory)?;
    let way = match &args.chart {
        Some(chart) => Way::Chart(chart_files(chart, &args).with_context(|| "--chart")?),
        None if args.rust => Way::Rust(dependency(&args)?),
        None => Way::Addon,
    };
    let Api { group, version, kind, plural, namespaced, .. } = args;
    let kind = NewKind { group, version, kind, plural, is_namespaced: namespaced, way };
    tell(&kind.write(&project)?);
    if !args.rust {
        let kinds = Project::open(directory)?.kinds(Settings::default().places()?, false)?;
        golden::record(&kinds, directory, &kind.file_stem())?;
    }
    eprintln!("Next: parrel test, parrel test --smoke, parrel run");
    Ok(())
}

/// By their paths from the chart's root.
fn chart_files(chart: &str, args: &Api) -> anyhow::Result<Vec<File>> {
    let fetch = |location| {
        let fetcher = Fetcher::new(Settings::default().places()?.cache, Limits::default());
        anyhow::Ok(fetcher.fetch(&location, &Access::default())?.content.files()?)
    };
    let version = args.chart_version.clone().unwrap_or_default();
    let mut files = match (&args.chart_repo, chart.rsplit_once('/')) {
        (Some(repo), _) => fetch(Location::Chart { repo: repo.clone(), name: chart.into(), version })?,
        (_, Some((repo, name))) if chart.starts_with("oci://") && !name.contains([':', '@']) => {
            fetch(Location::Chart { repo: repo.into(), name: name.into(), version })?
        }
        _ if chart.contains("://") => fetch(Location::Url(chart.into()))?,
        _ if Path::new(chart).is_dir() => files_with_dependencies(Path::new(chart), Versions::Locked)?,
        _ => Fetcher::new(None, Limits::default()).open(Path::new(chart))?.files()?,
    };
    let roots = files.iter().filter_map(|it| it.name.strip_suffix("Chart.yaml"));
    let Some(root) =
        roots.filter(|it| it.is_empty() || it.ends_with('/')).min_by_key(|it| it.len()).map(String::from)
    else {
        bail!("there is no Chart.yaml");
    };
    files.retain_mut(|file| {
        let within = file.name.strip_prefix(&root).filter(|it| !it.starts_with(".git/")).map(String::from);
        within.map(|name| file.name = name).is_some()
    });
    Ok(files)
}

/// The crate is not published, so by default it is where this program came from.
fn dependency(args: &Api) -> anyhow::Result<Option<Dependency>> {
    if let Some(given) = &args.parrel_path {
        let found = [given.join("crates/parrel"), given.clone()]
            .into_iter()
            .find(|it| it.join("src/program.rs").exists());
        let found = found
            .with_context(|| format!("--parrel-path {}: the parrel crate is not there", given.display()))?;
        return Ok(Some(Dependency::Path(found.canonicalize()?)));
    }
    let release = REPOSITORY
        .map(|url| Dependency::Git(url.into(), Some(concat!("v", env!("CARGO_PKG_VERSION")).into())));
    let source = Path::new(env!("CARGO_MANIFEST_DIR"));
    Ok((args.parrel_version.clone().map(Dependency::Version))
        .or_else(|| args.parrel_git.clone().map(|url| Dependency::Git(url, None)))
        .or(release)
        .or_else(|| source.join("Cargo.toml").exists().then(|| Dependency::Path(source.into()))))
}

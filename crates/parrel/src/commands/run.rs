//! `parrel run`

use std::time::Duration;

use parrel_engine::{Operator, Options};

use super::{Sources, find_kind};
use crate::{
    connection::Connection,
    logging::Logging,
    probes::{self, Routes},
    signals,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Serve only these kinds, in lower case and separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_name = "KINDS")]
    kinds: Vec<String>,
    #[command(flatten)]
    sources: Sources,
    /// Where the operator keeps its records; it is created if it is absent
    #[arg(long, default_value = "parrel-system", value_name = "NAME")]
    operator_namespace: String,
    /// Serve only resources labelled parrel.dev/shard=NAME [default: those without that label]
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
    /// Where to serve /metrics; 0 turns it off
    #[arg(long, default_value = ":8080", value_name = "ADDRESS")]
    metrics_bind_address: String,
    /// Where to serve /healthz and /readyz; 0 turns them off
    #[arg(long, default_value = ":8081", value_name = "ADDRESS")]
    health_probe_bind_address: String,
    /// Open a watch again when it has been silent for this long
    #[arg(long, default_value_t = 150, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    watch_silence: u32,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    logging: Logging,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = signals::stop()?;
    args.logging.start();
    let mut kinds = args.sources.kinds()?;
    let chosen = args.kinds.iter().map(|name| Ok(find_kind(&kinds, name.trim())?.api().kind().to_owned()));
    let chosen = chosen.collect::<anyhow::Result<Vec<_>>>()?;
    kinds.retain(|kind| chosen.is_empty() || chosen.iter().any(|name| name == kind.api().kind()));
    let config = args.connection.config().await?;

    let mut options = Options::default();
    options.namespace = args.operator_namespace;
    options.shard = args.shard;
    options.watch_silence = Duration::from_secs(args.watch_silence.into());
    let operator = Operator::new(kinds, options);

    let (health, metrics) = (&args.health_probe_bind_address, &args.metrics_bind_address);
    if health == metrics {
        probes::serve(health, Routes::Both, operator.monitor()).await?;
    } else {
        probes::serve(health, Routes::Health, operator.monitor()).await?;
        probes::serve(metrics, Routes::Metrics, operator.monitor()).await?;
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), server = %config.cluster_url, "starting");
    Ok(operator.run(config, stop).await?)
}

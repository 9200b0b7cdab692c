//! `parrel suspend`, `resume`, `approve`, `rollback` and `test`. Each sets a control, and follows the outcome.

use anyhow::{Context, bail, ensure};
use parrel_engine::status::PastRevision;
use serde_json::json;

use crate::cli::{
    catalog::Catalog,
    cluster::{Cluster, Handle, Operand, Place, Resource},
    output::{self, Format},
    progress,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub resource: Operand,
    /// Do not wait for the outcome
    #[arg(long)]
    pub no_wait: bool,
    /// Print the resource as it ends
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    pub output: Option<Format>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(clap::Subcommand)]
pub enum Control {
    /// Stop upgrading and repairing a resource
    Suspend(Args),
    /// Go on upgrading and repairing a suspended resource
    Resume(Args),
    /// Let the revision that waits for approval begin
    Approve {
        #[command(flatten)]
        args: Args,
        /// Approve only the revision with this id, which parrel status shows
        #[arg(long)]
        id: Option<String>,
    },
    /// Go back to an earlier revision, until the spec changes
    Rollback {
        #[command(flatten)]
        args: Args,
        /// The revision [default: the last healthy one before this]
        revision: Option<u32>,
    },
    #[command(skip)]
    Test(Args),
}

/// What shows that the operator has taken up a request.
type Heeded = Box<dyn Fn(&Resource) -> bool>;

pub async fn control(mut control: Control, catalog: &Catalog) -> anyhow::Result<()> {
    // After `KIND/NAME`, the second word is the revision.
    if let Control::Rollback { args, revision: revision @ None } = &mut control
        && args.resource.resource.contains('/')
        && let Some(word) = args.resource.name.take()
    {
        *revision =
            Some(word.parse().ok().with_context(|| format!("{word} is not the number of a revision"))?);
    }
    let (Control::Suspend(args)
    | Control::Resume(args)
    | Control::Test(args)
    | Control::Approve { args, .. }
    | Control::Rollback { args, .. }) = &control;
    let cluster = args.place.connect(catalog).await?;
    let handle = cluster.named(&cluster.kinds(catalog).await?, &args.resource)?;
    let before = handle.get().await?;
    let needs_the_operator = !matches!(control, Control::Suspend(_) | Control::Resume(_));
    ensure!(
        !needs_the_operator || before.reason().0 != "Suspended",
        "{handle} is suspended; resume it first"
    );

    let is_heeded = ask(&control, &handle, &before).await?;
    let resource = if args.no_wait {
        handle.get().await?
    } else {
        let heeded = handle.until(async |resource| is_heeded(resource)).await?;
        conclude(&control, &cluster, &handle, heeded).await?
    };
    args.output.map_or(Ok(()), |format| Ok(output::print(&output::value(&resource.body, format))?))
}

async fn ask(control: &Control, handle: &Handle, before: &Resource) -> anyhow::Result<Heeded> {
    let now = jiff::Timestamp::now().to_string();
    Ok(match control {
        Control::Suspend(_) => {
            handle.annotate("suspend", Some("true")).await?;
            Box::new(|it| it.reason().0 == "Suspended")
        }
        Control::Resume(_) => {
            let mut patch = json!({"metadata": {"annotations": {"parrel.dev/suspend": null}}});
            if before.body["spec"]["suspend"] == true {
                patch["spec"] = json!({"suspend": null});
            }
            handle.patch(&patch).await?;
            Box::new(|it| it.reason().0 != "Suspended")
        }
        Control::Approve { id, .. } => {
            let pending = before.status.pending.clone().filter(|_| before.reason().0 == "AwaitingApproval");
            let pending =
                pending.with_context(|| format!("{handle} has no revision that waits for approval"))?;
            ensure!(
                id.as_ref().is_none_or(|id| *id == pending.id),
                "the revision that waits is now {}",
                pending.id
            );
            handle.annotate("approved", Some(&pending.id)).await?;
            eprintln!("{handle}: approved {}: {}", pending.id, pending.summary);
            Box::new(move |it| it.status.pending.as_ref().is_none_or(|now| now.id != pending.id))
        }
        Control::Rollback { revision, .. } => {
            let revision = revision.or_else(|| last_good(&before.status.history));
            let request = format!(
                "{} {now}",
                revision.with_context(|| format!("{handle} has no revision to go back to"))?
            );
            handle.annotate("rollback-to", Some(&request)).await?;
            Box::new(move |it| {
                it.status.last_handled_rollback.as_ref().is_some_and(|it| it.request == request)
            })
        }
        Control::Test(_) => {
            // An earlier outcome must not be taken for this one.
            handle.annotate("test", None).await?;
            handle.until(async |it| it.status.condition("Tested").is_none()).await?;
            handle.annotate("test", Some(&now)).await?;
            Box::new(|it| {
                it.holds("Stalled") || it.status.condition("Tested").is_some_and(|it| it.status != "Unknown")
            })
        }
    })
}

/// The last healthy one before that which runs, or which it restored.
fn last_good(history: &[PastRevision]) -> Option<u32> {
    let running = history.last().map(|it| it.restores.unwrap_or(it.revision))?;
    history.iter().rfind(|it| it.revision < running && it.outcome == "Healthy").map(|it| it.revision)
}

async fn conclude(
    control: &Control,
    cluster: &Cluster,
    handle: &Handle,
    heeded: Resource,
) -> anyhow::Result<Resource> {
    match control {
        Control::Rollback { .. } => {
            if let Some(refusal) = heeded.status.last_handled_rollback.and_then(|it| it.refusal) {
                bail!("{handle}: {refusal}");
            }
            let resource = progress::follow(cluster, handle).await?;
            let has_arrived = resource.status.history.last().is_some_and(|it| it.outcome == "Healthy");
            ensure!(has_arrived, "{handle}: {}", resource.reason().1);
            eprintln!("{}", resource.reason().1);
            Ok(resource)
        }
        Control::Test(_) => match heeded.status.condition("Tested").filter(|it| it.status != "Unknown") {
            Some(tested) if tested.holds() => {
                eprintln!("{handle}: {}", tested.message);
                Ok(heeded)
            }
            Some(tested) => bail!("{handle}: {}", tested.message),
            None => bail!("{handle} cannot be tested: {}", heeded.reason().1),
        },
        _ => progress::succeed(cluster, handle).await,
    }
}

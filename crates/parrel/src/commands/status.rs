//! `parrel status`

use anyhow::{Context, bail, ensure};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
};
use parrel_engine::{
    AnyKind,
    status::{ForeignFields, Status},
};
use parrel_kinds::Settings;
use serde_json::json;

use super::find_kind;
use crate::{
    connection::{Connection, api_resource},
    output::{self, Format},
};

const LONGEST_MESSAGE_IN_TABLE: usize = 120;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A kind, or KIND/NAME for one resource in full [default: every kind]
    #[arg(value_name = "KIND[/NAME]")]
    kind: Option<String>,
    /// The resource's name
    name: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print the resources themselves
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn status(args: Args) -> anyhow::Result<()> {
    let all = parrel_kinds::all(&Settings::default());
    let (kind, name) = match args.kind.as_deref().and_then(|kind| kind.split_once('/')) {
        Some((kind, name)) => (Some(kind), Some(name)),
        None => (args.kind.as_deref(), args.name.as_deref()),
    };
    let kinds = kind.map_or(Ok(&all[..]), |kind| find_kind(&all, kind).map(std::slice::from_ref))?;
    let config = args.connection.config().await?;
    let namespace =
        (!args.all_namespaces).then(|| args.namespace.as_ref().unwrap_or(&config.default_namespace).clone());
    let client = Client::try_from(config)?;

    let mut resources = Vec::new();
    for of_kind in kinds {
        match list(&client, of_kind, namespace.as_deref()).await {
            Ok(found) => resources
                .extend(found.into_iter().filter(|resource| name.is_none_or(|name| resource.name() == name))),
            Err(kube::Error::Api(refusal)) if refusal.code == 404 => {}
            Err(kube::Error::Api(refusal)) if refusal.code == 403 && kind.is_none() => {
                eprintln!("warning: {}", refusal.message);
            }
            Err(kube::Error::Api(refusal)) => bail!("{}", refusal.message),
            Err(error) => {
                let cause = anyhow::Error::from(error);
                return Err(anyhow::anyhow!("{}", cause.root_cause()))
                    .context("no answer from the API server");
            }
        }
    }
    let place = namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
    if let (Some(name), [kind]) = (name, kinds) {
        let place = if kind.api().is_namespaced() { place.as_str() } else { "" };
        ensure!(!resources.is_empty(), "there is no {} {name}{place}", kind.api().kind());
    }
    let whole: Vec<_> = resources.iter().map(|resource| json!(resource.object)).collect();
    Ok(output::print(&match (args.output, &resources[..]) {
        (Some(format), [_]) if name.is_some() => output::value(&whole[0], format),
        (Some(format), _) => output::value(&output::list(&whole), format),
        (None, []) => {
            eprintln!("There are no resources{place}.");
            String::new()
        }
        (None, [resource]) if name.is_some() => resource.in_full(),
        (None, _) => table(&resources),
    })?)
}

async fn list(client: &Client, kind: &AnyKind, namespace: Option<&str>) -> kube::Result<Vec<Resource>> {
    let of_type = api_resource(kind.api());
    let api: Api<DynamicObject> = match namespace.filter(|_| kind.api().is_namespaced()) {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &of_type),
        None => Api::all_with(client.clone(), &of_type),
    };
    let read = |object: DynamicObject| {
        let status = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
        Resource { kind: of_type.kind.clone(), status, object }
    };
    Ok(api.list(&ListParams::default()).await?.into_iter().map(read).collect())
}

fn table(resources: &[Resource]) -> String {
    let row = |resource: &Resource| {
        let (state, mut message) = resource.state();
        if message.len() > LONGEST_MESSAGE_IN_TABLE {
            message.replace_range(message.floor_char_boundary(LONGEST_MESSAGE_IN_TABLE - 3).., "...");
        }
        let namespace = resource.object.metadata.namespace.clone().unwrap_or_else(|| "-".into());
        let revision = resource.status.revision.map_or("-".into(), |revision| revision.to_string());
        [namespace, format!("{}/{}", resource.kind.to_lowercase(), resource.name()), state, revision, message]
    };
    let header = ["NAMESPACE", "NAME", "STATE", "REVISION", "MESSAGE"].map(String::from);
    output::table(&[header].into_iter().chain(resources.iter().map(row)).collect::<Vec<_>>())
}

struct Resource {
    kind: String,
    object: DynamicObject,
    status: Status,
}

impl Resource {
    fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    /// A status about an earlier spec is not shown as if it were about this one.
    fn state(&self) -> (String, String) {
        let ready = self
            .status
            .condition("Ready")
            .filter(|_| self.status.observed_generation == self.object.metadata.generation);
        let Some(ready) = ready else {
            return ("Pending".into(), "the operator has not yet seen this spec; is it running?".into());
        };
        let state = match self.status.condition("Stalled") {
            _ if ready.holds() => "Ready".into(),
            Some(stalled) if stalled.holds() => format!("Stalled ({})", ready.reason),
            _ => ready.reason.clone(),
        };
        (state, ready.message.replace(char::is_control, " "))
    }

    fn in_full(&self) -> String {
        let (status, (state, message)) = (&self.status, self.state());
        let namespace = self
            .object
            .metadata
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        let mut facts = vec![
            ["Resource:".into(), format!("{} {namespace}{}", self.kind, self.name())],
            ["State:".into(), state],
        ];
        facts.push(["Message:".into(), message]);
        facts.extend(status.revision.map(|revision| ["Revision:".into(), revision.to_string()]));
        facts.extend(status.objects.map(|objects| ["Objects:".into(), objects.to_string()]));

        let held = |held: &ForeignFields| {
            format!("{}: {} (by {})", held.object, held.fields.join(", "), held.manager)
        };
        let sections = [
            (
                "Not healthy",
                status
                    .unready
                    .iter()
                    .map(|unready| format!("{}: {}", unready.object, unready.message))
                    .collect(),
            ),
            ("Contested, and no longer repaired", status.contested.iter().map(held).collect()),
            ("Set by others, and left alone", status.additions.iter().map(held).collect()),
            ("Kept", status.kept.clone()),
            ("Warnings", status.warnings.clone()),
        ];
        let section = |(title, lines): (&str, Vec<String>)| {
            (!lines.is_empty()).then(|| format!("\n{title}:\n  {}\n", lines.join("\n  ")))
        };
        [output::table(&facts)].into_iter().chain(sections.into_iter().filter_map(section)).collect()
    }
}

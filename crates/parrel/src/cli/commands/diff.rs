//! `parrel diff`

use std::{fmt::Write, io, process::ExitCode};

use anyhow::{Context, ensure};
use parrel_engine::inspect::{Action, Change, Preview};
use parrel_manifest::{Object, yaml};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::{Files, kind_names, kind_of, subject_of};
use crate::cli::{
    catalog::Catalog,
    cluster::{Cluster, Place, explain},
    output::{self, Format},
    settings::Settings,
    style::{Colour, Painter, tame},
};

const CONTEXT_LINES: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Print the changes as data
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    place: Place,
}

/// 0 for no change and 1 for some. An error, which includes a refusal, is 2.
pub async fn diff(args: Args, catalog: &Catalog) -> anyhow::Result<ExitCode> {
    let (kinds, objects) = (catalog.kinds(&args.settings)?, args.files.read()?);
    let (cluster, mut previews) = (args.place.connect(catalog).await?, Vec::new());
    // A resource may take its values from these, and `apply` would store them first.
    let is_given = |object: &Object| object.is("", "Secret") || object.is("", "ConfigMap");
    let mut given: Vec<_> = objects.iter().filter(|object| is_given(object)).cloned().collect();
    for object in given.iter_mut().filter(|object| object.namespace().is_none()) {
        object.set_namespace(Some(&cluster.namespace));
    }
    for mut object in objects.into_iter().filter(|object| !is_given(object)) {
        let subject = subject_of(&object);
        let Some(kind) = kind_of(&kinds, &object) else {
            eprintln!(
                "warning: {subject} is not of one of Parrel's kinds, and is skipped: its apiVersion is {}",
                object.api_version()
            );
            continue;
        };
        let namespace = object.namespace().unwrap_or(&cluster.namespace).to_owned();
        object.set_namespace(kind.api().is_namespaced().then_some(&namespace));
        let stored = as_stored(&cluster, &object).await.with_context(|| subject.clone())?;
        let preview =
            cluster.inspector.preview(kind, &stored, &given).await.with_context(|| subject.clone())?;
        preview.warnings.iter().for_each(|warning| eprintln!("warning: {}: {}", object.id(), tame(warning)));
        previews.push((object.id(), preview));
    }
    ensure!(!previews.is_empty(), "there is no resource to compare; the kinds are {}", kind_names(&kinds));

    let painter = Painter::of(&io::stdout());
    output::print(&match args.output {
        Some(format) => {
            let each = previews.iter().map(|(id, it)| {
                json!({"resource": id, "changes": it.changes, "refusal": it.refusal.as_ref().map(ToString::to_string)})
            });
            output::value(&each.collect(), format)
        }
        None => previews.iter().map(|(id, preview)| show(&id.to_string(), preview, painter)).collect(),
    })?;
    if let Some((id, refusal)) = previews.iter().find_map(|(id, it)| Some((id, it.refusal.as_ref()?))) {
        anyhow::bail!("{id} would be refused: {refusal}");
    }
    Ok(u8::from(previews.iter().any(|(_, it)| !it.changes.is_empty())).into())
}

/// With what the live resource has besides, such as annotations. Before its CRD or its namespace exists, it is as written.
async fn as_stored(cluster: &Cluster, object: &Object) -> anyhow::Result<Value> {
    match cluster.apply(object, true).await {
        Err(kube::Error::Discovery(_)) => Ok(object.body().clone()),
        Err(kube::Error::Api(refusal)) if refusal.code == 404 => Ok(object.body().clone()),
        stored => stored.map_err(explain),
    }
}

fn heading(change: &Change) -> (Colour, &'static str, &'static str) {
    match change.action {
        Action::Create => (Colour::Green, "+", "created"),
        Action::Adopt => (Colour::Yellow, "~", "adopted"),
        Action::Replace => (Colour::Red, "±", "deleted and made again"),
        Action::Delete => (Colour::Red, "-", "deleted"),
        Action::Keep => (Colour::Faint, "•", "no longer wanted, but kept"),
        Action::RunHook => (Colour::Yellow, ">", "run as a hook"),
        Action::Refuse => (Colour::Red, "!", "refused"),
        _ => (Colour::Yellow, "~", "changed"),
    }
}

fn show(resource: &str, preview: &Preview, painter: Painter) -> String {
    let (mut text, mut counts) = (String::new(), Vec::<(&str, usize)>::new());
    for change in &preview.changes {
        let (colour, mark, verb) = heading(change);
        let notes: Vec<_> =
            [Some(verb), change.note.as_deref(), change.restarts.then_some("its Pods restart")]
                .into_iter()
                .flatten()
                .collect();
        let _ = writeln!(
            text,
            "{}",
            painter.paint(colour, &format!("{mark} {} ({})", change.id, notes.join("; ")))
        );
        // What is deleted is not worth reading whole.
        if change.action != Action::Delete {
            text += &hunks(change, painter);
        }
        match counts.iter_mut().find(|(known, _)| *known == verb) {
            Some((_, count)) => *count += 1,
            None => counts.push((verb, 1)),
        }
    }
    let counts: Vec<_> = counts.iter().map(|(verb, count)| format!("{count} {verb}")).collect();
    let summary = if counts.is_empty() { "no change".into() } else { counts.join(", ") };
    text + &painter.paint(Colour::Bold, &format!("{resource}: {summary}")) + "\n"
}

fn hunks(change: &Change, painter: Painter) -> String {
    let [before, after] =
        [&change.before, &change.after].map(|side| side.as_ref().map(yaml::to_string).unwrap_or_default());
    let (diff, mut text) = (TextDiff::from_lines(&before, &after), String::new());
    for (index, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if index > 0 {
            let _ = writeln!(text, "    {}", painter.paint(Colour::Faint, "..."));
        }
        for line in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let (colour, mark) = match line.tag() {
                ChangeTag::Equal => (Colour::Faint, ' '),
                ChangeTag::Delete => (Colour::Red, '-'),
                ChangeTag::Insert => (Colour::Green, '+'),
            };
            let _ =
                writeln!(text, "  {}", painter.paint(colour, &format!("{mark} {}", line.value().trim_end())));
        }
    }
    text
}

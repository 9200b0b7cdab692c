//! A kustomization as an add-on's package.

use std::{cell::RefCell, path::PathBuf};

use parrel_engine::{Context, Problem};
use parrel_helm::{Chart, Release, Values};
use parrel_kustomize::{Amendment, Build, Document, Error, Overlay, Package, RemoteSource};
use serde_json::Value;

use super::{Job, copy, downloads::Downloads, finishing::Finishing, overlay};
use crate::{
    charts::{self, Installation, Output, Session},
    sources,
};

fn invalid(error: &Error) -> Problem {
    if error.is_of_overlay() { overlay::problem(error) } else { sources::invalid_kustomization(error) }
}

/// A kustomization, or the manifests and kustomizations that stand for one.
pub struct Kustomization<'a> {
    pub package: Package<'static>,
    pub directory: PathBuf,
    pub amendment: Amendment,
    pub overlay: &'a Overlay,
}

pub(super) fn build<'c>(
    job: &Job<'_>,
    mut kustomization: Kustomization,
    finishing: &Finishing,
    downloads: &mut Downloads,
    context: &mut Context<'c>,
) -> Result<Output, Problem> {
    let (keys, reader) = (finishing.keys.clone(), downloads.reader.clone());
    kustomization.package =
        kustomization.package.filtered(move |name, bytes| match keys.open_file(name, &bytes) {
            Ok(plain) => Ok(plain.unwrap_or(bytes)),
            Err(cause) => Err(reader.note(Problem::new("DecryptionFailed", cause))),
        });
    let mut build = |session: &mut Session<'_, 'c>| {
        let mut output = build_once(job, &kustomization, downloads, session)?;
        output.edit_each(|object| finishing.finish(object, false)).map(|()| output)
    };
    charts::render_within(job.target_namespace(), &mut build, context)
}

fn build_once(
    job: &Job<'_>,
    Kustomization { package, directory, amendment, overlay }: &Kustomization,
    downloads: &mut Downloads,
    session: &mut Session,
) -> Result<Output, Problem> {
    let shared = downloads.reader.clone();
    let (session, downloads, note) =
        (RefCell::new(session), RefCell::new(downloads), |problem| shared.note(problem));
    let mut render = |chart: &Chart, release: &Release, values: &Values| {
        let mut session = session.borrow_mut();
        let installation = Installation {
            owner: job.owner.clone(),
            release: release.clone(),
            occasion: session.context.occasion(),
            values: values.clone().into_json(),
            secrets: Value::Null,
        };
        session.render(chart, &installation).map_err(note)
    };
    let download = |source: &RemoteSource| {
        let location = &crate::sources::location_of(source);
        let copy = downloads
            .borrow_mut()
            .further("the download", location, session.borrow_mut().context)
            .map_err(note)?;
        match copy.fetched.content.name_of_plain_file() {
            Some(name) => Ok(sources::package_of_one(
                copy.ask(|tree| sources::read_for_kustomization(tree, name)).map_err(note)?,
            )),
            None => Ok(Package::of(copy::Package(copy))),
        }
    };
    let steps = Build::new(package)
        .unrestricted()
        .amended(amendment)
        .with_overlay(overlay)
        .with_chart_renderer(&mut render)
        .with_downloads(&download);
    let built = steps.run(directory).map_err(|error| match shared.problem.take() {
        Some(problem) => problem.reworded(|_| error.to_string()),
        None => invalid(&error),
    })?;
    let objects = built.documents.into_iter().map(Document::into_object).collect::<Result<_, _>>();
    Ok(Output::of_objects(objects.map_err(|error| invalid(&error))?, built.warnings))
}

//! `helmCharts`, rendered by Parrel's own Helm.

use parrel_helm::{Chart, NoCluster, Release, Values};
use parrel_manifest::yaml::Node;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Error, RemoteSource, RenderChart,
    build::Place,
    error::{At, Result, fail},
    kustomization::read_settings,
    patch::{self, Quirks},
    resource::{self, Resource},
    schema::Schema,
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HelmGlobals {
    chart_home: String,
    config_home: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a field of the file")]
pub struct ChartSpec {
    name: String,
    version: String,
    repo: String,
    release_name: String,
    name_template: String,
    namespace: String,
    values_file: String,
    additional_values_files: Vec<String>,
    values_inline: Value,
    values_merge: ValuesMerge,
    #[serde(rename = "includeCRDs")]
    include_crds: bool,
    skip_hooks: bool,
    skip_tests: bool,
    api_versions: Vec<String>,
    kube_version: String,
    debug: bool,
    devel: bool,
}

/// How `valuesInline` meets the values file.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ValuesMerge {
    #[default]
    Override,
    Merge,
    Replace,
}

/// An item of `helmChartInflationGenerator`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OldChartSpec {
    chart_name: String,
    chart_version: String,
    chart_repo_url: String,
    chart_repo_name: String,
    chart_home: String,
    helm_bin: String,
    helm_home: String,
    values: String,
    values_local: Value,
    values_merge: ValuesMerge,
    release_name: String,
    release_namespace: String,
    extra_args: Vec<String>,
}

impl OldChartSpec {
    pub fn modernize(self, globals: &mut HelmGlobals) -> ChartSpec {
        if !self.chart_home.is_empty() {
            globals.chart_home = self.chart_home;
        }
        ChartSpec {
            name: self.chart_name,
            version: self.chart_version,
            repo: self.chart_repo_url,
            values_file: self.values,
            values_inline: self.values_local,
            values_merge: self.values_merge,
            release_name: self.release_name,
            ..ChartSpec::default()
        }
    }
}

fn first_given(choices: [&str; 3]) -> &str {
    choices.into_iter().find(|it| !it.is_empty()).unwrap_or_default()
}

impl ChartSpec {
    /// `namespace` is that of the nearest kustomization that has one.
    pub fn generate(
        &self,
        globals: &HelmGlobals,
        namespace: &str,
        place: &Place,
        render: Option<&mut RenderChart>,
    ) -> Result<Vec<Resource>> {
        if self.name_template.contains("{{") && self.release_name.is_empty() {
            return fail("a nameTemplate that is a template is not supported; give releaseName");
        }
        let files = self.files(globals, place)?;
        let defaults =
            files.iter().find(|(path, _)| path == "values.yaml").map(|(_, bytes)| bytes.as_slice());
        let values = self.values(defaults.unwrap_or_default(), place)?;
        let chart = Chart::from_files(files).at(&self.name)?;
        let release = Release::new(
            first_given([&self.release_name, &self.name_template, "release-name"]),
            first_given([&self.namespace, namespace, "default"]),
        );
        release.check_name().map_err(Error::new)?;
        let rendered = if let Some(render) = render {
            render(&chart, &release, &values).map_err(Error::new)?
        } else {
            let version = Some(self.kube_version.as_str()).filter(|it| !it.is_empty());
            let mut cluster = NoCluster::new(version, self.api_versions.clone());
            chart.render(&release, &values, &mut cluster).map_err(Error::new)?
        };
        let hooks = rendered.hooks.iter().filter(|hook| {
            !self.skip_hooks && (!self.skip_tests || hook.events.iter().all(|event| event != "test"))
        });
        let crds = rendered.crds.iter().filter(|_| self.include_crds);
        let mut resources = Vec::new();
        for manifest in crds.chain(&rendered.manifests).chain(hooks.map(|hook| &hook.manifest)) {
            place.workshop.budget.grow(manifest.text.len())?;
            let documents = resource::read_nodes(&manifest.path, format!("{}\n", manifest.text).as_bytes())?;
            resources.extend(resource::from_nodes(&manifest.path, documents)?);
        }
        for resource in &mut resources {
            resource.is_from_chart = true;
        }
        Ok(resources)
    }

    fn files(&self, globals: &HelmGlobals, place: &Place) -> Result<Vec<(String, Vec<u8>)>> {
        let Self { name, version, repo, .. } = self;
        let home = if globals.chart_home.is_empty() { "charts" } else { &globals.chart_home };
        let path = match [name, version, repo].map(String::is_empty) {
            [true, ..] => return fail("name is missing"),
            [_, false, false] => format!("{home}/{name}-{version}/{name}"),
            _ => format!("{home}/{name}"),
        };
        match place.find(&path)?.filter(|found| found.is_directory) {
            Some(directory) => place.package.read_all(&directory, &place.workshop.budget),
            None if repo.is_empty() => fail(format_args!("there is no chart at {path}")),
            None => {
                let location =
                    RemoteSource::Chart { repo: repo.clone(), name: name.clone(), version: version.clone() };
                let within = |(path, bytes): (String, _)| Some((path.split_once('/')?.1.into(), bytes));
                Ok(place.fetch_all(&location)?.into_iter().filter_map(within).collect())
            }
        }
    }

    fn values(&self, defaults: &[u8], place: &Place) -> Result<Values> {
        let file = if self.values_file.is_empty() {
            read_settings(defaults).at("values.yaml")?
        } else {
            let (entry, bytes) = place.read(&self.values_file)?;
            read_settings(&bytes).at(entry)?
        };
        let over = |base: Value, over: Value| -> Result<Value> {
            if over.is_null() {
                return Ok(base);
            }
            let merged = patch::merge(&Schema::default(), base.into(), &over.into(), Quirks::Mended)
                .at("valuesInline")?;
            Ok(merged.unwrap_or(Node::BLANK).into())
        };
        let inline = self.values_inline.clone();
        let mut values = Values::from_json(match self.values_merge {
            _ if inline.as_object().is_none_or(serde_json::Map::is_empty) => file,
            ValuesMerge::Override => over(file, inline)?,
            ValuesMerge::Merge => over(inline, file)?,
            ValuesMerge::Replace => inline,
        });
        for file in &self.additional_values_files {
            let (entry, bytes) = place.read(file)?;
            values.merge_file(&entry.to_string(), &bytes).map_err(Error::new)?;
        }
        Ok(values)
    }
}

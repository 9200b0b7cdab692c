//! Runs a chart's templates.

use std::{cmp::Reverse, collections::BTreeMap, rc::Rc, sync::LazyLock};

use parrel_template::{
    Element, Failure, Library, Limits, Map, Render, Templates, Text, Type, Value, semver::Range,
};

use crate::{
    Chart, Cluster, Error, Manifest, Rendered, Values,
    capabilities::Capabilities,
    chart::Template,
    coalesce::{Nulls, at_path, coalesce, from_table},
    dependencies::{Instance, is_in_range},
    files,
    glob::base_name,
};

const LONGEST_NAME: usize = 53;
const VALUES: &Type = &Type { name: "common.Values", element: Element::Any, methods: Some(values_methods) };

/// What templates see as `.Release`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Release {
    /// `.Release.Name`
    pub name: String,
    /// `.Release.Namespace`
    pub namespace: String,
    /// `.Release.Revision`
    pub revision: i64,
    /// `.Release.IsUpgrade`, and the opposite of `.Release.IsInstall`.
    pub is_upgrade: bool,
    /// `.Release.Service`: `Helm`, or `Tiller` for what Helm 2 installed.
    pub service: String,
}

impl Release {
    /// A first install.
    pub fn new(name: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: namespace.into(),
            revision: 1,
            is_upgrade: false,
            service: "Helm".into(),
        }
    }

    /// Refuses a name that Helm refuses. A render does not check it.
    pub fn check_name(&self) -> Result<(), Error> {
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        if self.name.len() <= LONGEST_NAME && self.name.split('.').all(is_label) {
            return Ok(());
        }
        Err(Error::new(
            format!("the release name {:?}", self.name),
            format!(
                "must be at most {LONGEST_NAME} lower-case letters, digits, '-' and '.', with a letter or digit at \
                 each end and beside each '.'"
            ),
        ))
    }

    fn to_value(&self) -> Value {
        Value::Map(Map::from_iter([
            ("Name", self.name.as_str().into()),
            ("Namespace", self.namespace.as_str().into()),
            ("Revision", Value::Int(self.revision)),
            ("IsInstall", (!self.is_upgrade).into()),
            ("IsUpgrade", self.is_upgrade.into()),
            ("Service", self.service.as_str().into()),
        ]))
    }
}

impl Chart {
    /// Fails unless `charts/` has each of the chart's own dependencies.
    pub fn check_dependencies(&self) -> Result<(), Error> {
        crate::dependencies::check_dependencies(self)
    }

    /// Renders the chart and the subcharts that `values` enable.
    pub fn render(
        &self,
        release: &Release,
        values: &Values,
        cluster: &mut dyn Cluster,
    ) -> Result<Rendered, Error> {
        let refused = |cause: &str| Error::new(format!("{}/Chart.yaml", self.name()), cause);
        if self.metadata.is_library() {
            return Err(refused("a library chart cannot be installed"));
        }
        let values = from_table(&values.0);
        let root = Instance::resolve(self, &values)?;
        coalesce(&root, &values, Nulls::Remove)?;
        let capabilities = Capabilities::of(cluster)?;
        let (wanted, actual) = (&self.metadata.kube_version, &capabilities.kube_version.plain);
        if let Some(error) = Range::parse(wanted).err().filter(|error| error.is_limit()) {
            return Err(refused(&format!("kubeVersion: {error}")));
        }
        if !wanted.is_empty() && !is_in_range(actual, wanted) {
            return Err(refused(&format!("kubeVersion requires {wanted}, but Kubernetes is {actual}")));
        }
        check_schemas(&root, self.name(), &values)?;
        let mut plan = Plan {
            release: release.to_value(),
            capabilities: Rc::new(capabilities),
            jobs: BTreeMap::new(),
            crds: Vec::new(),
        };
        plan.add(&root, self.name(), &values);
        let crds = std::mem::take(&mut plan.crds);
        let outputs = plan.run(cluster, self.metadata.api_version == "v1")?;
        Rendered::new(self.name(), crds, outputs)
    }
}

fn section(values: &Map, child: &Instance) -> Map {
    if let Some(Value::Map(section)) = values.get(child.name.as_bytes()) { section } else { Map::default() }
}

fn check_schemas(instance: &Instance, path: &str, values: &Map) -> Result<(), Error> {
    if let Some(schema) = &instance.chart.schema {
        schema
            .check(&Value::Map(values.clone()).to_json()?)
            .map_err(|cause| Error::new(format!("{path}/values.schema.json"), cause))?;
    }
    instance.children.iter().try_for_each(|child| {
        check_schemas(child, &format!("{path}/charts/{}", child.name), &section(values, child))
    })
}

/// The templates of all the charts in a render.
struct Plan<'a> {
    release: Value,
    capabilities: Rc<Capabilities>,
    jobs: BTreeMap<String, Job<'a>>,
    crds: Vec<Manifest>,
}

struct Job<'a> {
    template: &'a Template,
    /// One for all the templates of a chart, which see each other's changes to it.
    scope: Map,
    base_path: Text,
}

impl<'a> Plan<'a> {
    /// Adds a chart and its subcharts, and gives what its templates have as `.`.
    fn add(&mut self, instance: &Instance<'a>, path: &str, values: &Map) -> Map {
        let chart = instance.chart;
        self.crds.extend(
            chart
                .crds()
                .map(|(file, text)| Manifest { path: format!("{path}/{file}"), text: text.lossy().into() }),
        );
        let subcharts = Map::default();
        for child in &instance.children {
            let scope = self.add(child, &format!("{path}/charts/{}", child.name), &section(values, child));
            subcharts.insert(child.name.into(), scope.with_type(Map::ANY).into());
        }
        let scope = Map::from_iter([
            ("Chart", chart.metadata.to_value(instance.name, &instance.dependencies, !path.contains('/'))),
            ("Files", files::to_value(&chart.files)),
            ("Release", self.release.clone()),
            ("Capabilities", Value::Object(self.capabilities.clone())),
            ("Values", values.with_type(VALUES).into()),
            ("Subcharts", subcharts.into()),
        ])
        .with_type(VALUES);
        let base_path = Text::from(format!("{path}/templates"));
        for template in &chart.templates {
            if !chart.metadata.is_library() || is_partial(&template.path) {
                let job = Job { template, scope: scope.clone(), base_path: base_path.clone() };
                self.jobs.insert(format!("{path}/{}", template.path), job);
            }
        }
        scope
    }

    /// Each file's output, by its path.
    fn run(&self, cluster: &mut dyn Cluster, is_for_helm_2: bool) -> Result<BTreeMap<&str, Vec<u8>>, Error> {
        // The deepest come first, so that a parent's definitions replace those of its subcharts.
        let mut jobs: Vec<_> = self.jobs.iter().rev().collect();
        jobs.sort_by_cached_key(|(name, _)| Reverse(name.matches('/').count()));
        let mut templates = Templates::default();
        for (name, job) in &jobs {
            templates.add(&job.template.parsed(name)?);
        }
        let mut render = Render::new(Library::helm(), &templates, cluster, Limits::default());
        if is_for_helm_2 {
            render.ignore_stray_arguments();
        }
        render.defer_apis(self.capabilities.api_versions.clone());
        let mut outputs = BTreeMap::new();
        for (name, job) in jobs.into_iter().filter(|(name, _)| !is_partial(name)) {
            let about =
                [("Name".into(), name.as_str().into()), ("BasePath".into(), job.base_path.clone().into())];
            job.scope.insert("Template".into(), Map::new(VALUES, about.into()).into());
            outputs.insert(name.as_str(), render.template(name, job.scope.clone().into())?);
        }
        Ok(outputs)
    }
}

fn is_partial(path: &str) -> bool {
    base_name(path).starts_with('_')
}

fn values_methods() -> &'static Library {
    static METHODS: LazyLock<Library> = LazyLock::new(|| {
        let mut methods = Library::default();
        methods.add("AsMap", |values: Map| values.with_type(Map::ANY));
        methods.add("YAML", |values: Map| {
            Value::Map(values).to_json().map(|json| parrel_manifest::yaml::to_string(&json))
        });
        methods.add("Table", |values: Map, path: Text| match at_path(&values, &path.lossy()) {
            Some(Value::Map(table)) => Ok(table.with_type(VALUES)),
            _ => Err(Failure::new("there is no table at that path")),
        });
        methods.add("PathValue", |values: Map, path: Text| match at_path(&values, &path.lossy()) {
            None | Some(Value::Map(_)) => Err(Failure::new("there is no value at that path")),
            Some(value) => Ok(value),
        });
        methods
    });
    &METHODS
}

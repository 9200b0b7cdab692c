//! Decides which subcharts take part in a render, and under which names.

use parrel_template::{
    Map, Value,
    semver::{Range, Version},
};

use crate::{
    Chart, Error,
    coalesce::{Nulls, at_path, coalesce, copy, fill, from_table},
    metadata::Dependency,
};

/// Aliases of aliases multiply.
const MOST_INSTANCES: usize = 2000;

/// One use of a chart in a render.
pub(crate) struct Instance<'a> {
    pub chart: &'a Chart,
    /// Its alias, if it has one.
    pub name: &'a str,
    pub defaults: Map,
    pub children: Vec<Instance<'a>>,
    /// Those that are enabled.
    pub dependencies: Vec<&'a Dependency>,
}

pub(crate) fn is_in_range(version: &str, range: &str) -> bool {
    Version::parse(version)
        .is_ok_and(|version| Range::parse(range).is_ok_and(|range| range.contains(&version)))
}

pub fn check_dependencies(chart: &Chart) -> Result<(), Error> {
    let wanted = chart.metadata.dependencies.iter().map(|dependency| &*dependency.name);
    let missing: Vec<_> =
        wanted.filter(|name| chart.subcharts.iter().all(|sub| sub.name() != *name)).collect();
    if !missing.is_empty() {
        return Err(Error::new(
            format!("{}/Chart.yaml", chart.name()),
            format!(
                "dependencies are missing from charts/: {}; `helm dependency build` fetches them",
                missing.join(", ")
            ),
        ));
    }
    Ok(())
}

impl<'a> Instance<'a> {
    /// The chart with the subcharts that `values` enable, and with what it imports from them.
    pub fn resolve(chart: &'a Chart, values: &Map) -> Result<Self, Error> {
        check_dependencies(chart)?;
        let mut count = 0;
        let mut root = Self::new(chart, chart.name(), &mut count)?;
        root.enable(values, "", &mut count)?;
        root.import()?;
        Ok(root)
    }

    fn new(chart: &'a Chart, name: &'a str, count: &mut usize) -> Result<Self, Error> {
        parrel_memory::check();
        *count += 1;
        if *count > MOST_INSTANCES {
            return Err(Error::new(
                name,
                format!("subcharts are used more than the limit of {MOST_INSTANCES} times"),
            ));
        }
        let children =
            chart.subcharts.iter().map(|sub| Self::new(sub, sub.name(), count)).collect::<Result<_, _>>()?;
        Ok(Self { chart, name, defaults: from_table(&chart.values), children, dependencies: Vec::new() })
    }

    /// `prefix` leads from the top of `values` to this chart's section.
    fn enable(&mut self, values: &Map, prefix: &str, count: &mut usize) -> Result<(), Error> {
        let listed = &self.chart.metadata.dependencies;
        if listed.is_empty() {
            return Ok(());
        }
        let fits = |chart: &Chart, wanted: &Dependency| {
            chart.name() == wanted.name && is_in_range(chart.version(), &wanted.version)
        };
        let mut claimed: Vec<_>;
        (claimed, self.children) = std::mem::take(&mut self.children)
            .into_iter()
            .partition(|child| listed.iter().any(|wanted| fits(child.chart, wanted)));
        for wanted in listed {
            let Some(chart) = self.chart.subcharts.iter().find(|chart| fits(chart, wanted)) else { continue };
            let name = wanted.local_name();
            self.children.push(match claimed.iter().position(|child| std::ptr::eq(child.chart, chart)) {
                Some(index) => Self { name, ..claimed.swap_remove(index) },
                None => Self::new(chart, name, count)?,
            });
        }
        let values = copy(values, Nulls::Keep);
        coalesce(self, &values, Nulls::Remove)?;
        for dependency in listed {
            if is_enabled(dependency, &values, prefix) {
                self.dependencies.push(dependency);
            } else {
                self.children.retain(|child| child.name != dependency.local_name());
            }
        }
        self.children
            .iter_mut()
            .try_for_each(|child| child.enable(&values, &format!("{prefix}{}.", child.name), count))
    }

    /// Helm folds the subcharts' defaults into the parent's here even if nothing is imported, which shows in how
    /// nulls fare later.
    fn import(&mut self) -> Result<(), Error> {
        self.children.iter_mut().try_for_each(Self::import)?;
        if self.dependencies.is_empty() {
            return Ok(());
        }
        let (all, imported) = (Map::default(), Map::default());
        coalesce(self, &all, Nulls::Keep)?;
        for dependency in &self.dependencies {
            for (child, parent) in &dependency.imports {
                if let Some(Value::Map(table)) =
                    at_path(&all, &format!("{}.{child}", dependency.local_name()))
                {
                    if parent.matches('.').count() > 100 {
                        return Err(Error::new(self.name, "a path in import-values has more than 100 parts"));
                    }
                    let keys = parent.rsplit('.').filter(|_| parent != ".");
                    fill(
                        &imported,
                        &keys.fold(table, |inner, key| Map::from_iter([(key, inner.into())])),
                        Nulls::Keep,
                    );
                }
            }
        }
        self.defaults = copy(&all, Nulls::Keep);
        fill(&self.defaults, &imported, Nulls::Keep);
        Ok(())
    }
}

/// The first condition that is a boolean decides. Without one, any true tag enables and otherwise a false one disables.
fn is_enabled(dependency: &Dependency, values: &Map, prefix: &str) -> bool {
    let truth = |value| if let Some(Value::Bool(truth)) = value { Some(truth) } else { None };
    let by_tags = || {
        let Value::Map(tags) = values.get(b"tags")? else { return None };
        dependency.tags.iter().filter_map(|tag| truth(tags.get(tag.as_bytes()))).max()
    };
    let mut conditions = dependency.condition.trim().split(',').filter(|path| !path.is_empty());
    conditions
        .find_map(|path| truth(at_path(values, &format!("{prefix}{path}"))))
        .or_else(by_tags)
        .unwrap_or(true)
}

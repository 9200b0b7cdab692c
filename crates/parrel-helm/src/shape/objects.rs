//! The types of the objects that a chart's templates spell out.

use std::collections::BTreeSet;

use crate::Chart;

pub fn object_types(chart: &Chart) -> BTreeSet<(String, String)> {
    let mut types: BTreeSet<_> = chart.subcharts.iter().flat_map(object_types).collect();
    let crds = chart.files.iter().filter(|(path, _)| path.starts_with("crds/")).map(|(_, text)| text);
    for text in chart.templates.iter().map(|it| &it.text).chain(crds) {
        for document in text.lossy().split("\n---") {
            let versions = spelt_out(document, "apiVersion:");
            for kind in spelt_out(document, "kind:") {
                let versions = versions.iter().copied().chain(versions.is_empty().then_some(""));
                types.extend(versions.map(|version| (version.into(), kind.into())));
            }
        }
    }
    types
}

fn spelt_out<'a>(document: &'a str, key: &str) -> Vec<&'a str> {
    let values = document.lines().filter_map(|line| line.strip_prefix(key)?.split_whitespace().next());
    values.map(|value| value.trim_matches(['"', '\''])).filter(|value| !value.contains('{')).collect()
}

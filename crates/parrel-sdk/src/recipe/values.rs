//! An add-on's values: those of `valuesFiles` and `valuesFrom`, then its own, then the nulls that `unset` stands for.

use parrel_engine::{Context, Problem};
use parrel_helm::Values;
use parrel_source::File;
use serde_json::{Map, Value, json};

use super::{
    Job,
    finishing::Finishing,
    references,
    references::missing,
    spec::{Holder, ValuesFrom},
};
use crate::given;

const DEEPEST: usize = 100;

/// `files` are those of `valuesFiles`. Also returns the values that came from Secrets.
pub(super) fn values(
    job: &Job<'_>,
    files: Vec<File>,
    finishing: &Finishing,
    context: &Context,
) -> Result<(Value, Value), Problem> {
    let (mut values, mut secrets) = (Values::default(), Vec::new());
    let substituted = |subject: &str, values: Value| {
        let changed = finishing.substitution.as_ref().map(|it| it.apply(&values)).transpose();
        let changed =
            changed.map_err(|cause| Problem::new("SubstitutionFailed", format!("{subject}: {cause}")))?;
        Ok::<_, Problem>(Values::from_json(changed.flatten().unwrap_or(values)))
    };
    for file in files {
        let (mut more, bytes) = (Values::default(), finishing.open(&file.name, file.bytes)?);
        more.merge_file(&file.name, &bytes).map_err(|error| Problem::invalid("spec.valuesFiles", error))?;
        values.merge(substituted(&file.name, more.into_json())?);
    }
    for (index, from) in job.spec.values_from.iter().enumerate() {
        let more = values_from(job, &format!("spec.valuesFrom[{index}]"), from, context)?;
        secrets.extend((from.kind == Holder::Secret).then(|| more.clone().into_json()));
        values.merge(more);
    }
    values.merge(substituted("spec.values", json!(job.spec.values))?);
    secrets.push(finishing.secrets());
    let Value::Object(values) = values.into_json() else { return Ok((json!({}), secrets.into())) };
    Ok((with_nulls(values, &job.spec.unset)?, secrets.into()))
}

fn values_from(job: &Job<'_>, field: &str, from: &ValuesFrom, context: &Context) -> Result<Values, Problem> {
    let ValuesFrom { kind, name, namespace, key, target_path, optional } = from;
    let (key, mut values) = (given(key.as_ref()).unwrap_or("values.yaml"), Values::default());
    let data = if *optional {
        references::read(job, field, *kind, name, namespace.as_ref(), context)?.unwrap_or_default()
    } else {
        references::need(job, field, *kind, name, namespace.as_ref(), context)?
    };
    let read = match (data.get(key), given(target_path.as_ref())) {
        (None, _) if *optional => Ok(()),
        (None, _) => return Err(missing(field, &format!("{kind:?} {name} has no key {key}"))),
        (Some(bytes), None) => values.merge_file(&format!("{kind:?} {name}, {key}"), bytes),
        (Some(_), Some(path)) if path.contains('=') => {
            return Err(Problem::invalid(field, "targetPath may not have ="));
        }
        (Some(bytes), Some(path)) => values.set_file(&format!("{path}=text"), |_| Ok(bytes.clone())),
    };
    read.map(|()| values).map_err(|error| Problem::invalid(field, error))
}

pub fn with_nulls(mut values: Map<String, Value>, paths: &[String]) -> Result<Value, Problem> {
    for (index, path) in paths.iter().enumerate() {
        set_null(&mut values, &keys(path))
            .map_err(|cause| Problem::invalid(&format!("spec.unset[{index}]"), cause))?;
    }
    Ok(values.into())
}

fn keys(path: &str) -> Vec<String> {
    let mut keys: Vec<String> = Vec::new();
    for part in path.split('.') {
        match keys.last_mut().filter(|key| key.ends_with('\\')) {
            Some(key) => key.replace_range(key.len() - 1.., &format!(".{part}")),
            None => keys.push(part.into()),
        }
    }
    keys
}

fn set_null(values: &mut Map<String, Value>, keys: &[String]) -> Result<(), String> {
    match keys {
        _ if keys.len() > DEEPEST => Err(format!("has more than {DEEPEST} keys")),
        [last] if !last.is_empty() => {
            values.insert(last.clone(), Value::Null);
            Ok(())
        }
        [first, rest @ ..] if !first.is_empty() => {
            match values.entry(first).or_insert_with(|| Map::new().into()) {
                Value::Object(inner) => set_null(inner, rest),
                Value::Null => Ok(()),
                _ => Err(format!("{first} is no mapping in spec.values")),
            }
        }
        _ => Err("must be keys with dots between them, such as livenessProbe.httpGet".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unset(paths: &[&str]) -> Result<Value, Problem> {
        let values = json!({"a": {"b": 1, "c": 2}, "list": []}).as_object().unwrap().clone();
        with_nulls(values, &paths.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn each_path_becomes_a_null() {
        let expected = json!({"a": {"b": null, "c": 2}, "list": null, "labels": {"example.com/x": null}});
        assert_eq!(unset(&["a.b", "list", "list.x", r"labels.example\.com/x"]), Ok(expected));
    }

    #[test]
    fn a_path_that_leads_nowhere_is_named() {
        assert_eq!(
            unset(&["a", "list.x"]).unwrap_err().message(),
            "spec.unset[1]: list is no mapping in spec.values"
        );
        for path in ["", "a..b", "a.", &"a.".repeat(100_000)] {
            assert!(unset(&[path]).unwrap_err().message().starts_with("spec.unset[0]: "));
        }
    }
}

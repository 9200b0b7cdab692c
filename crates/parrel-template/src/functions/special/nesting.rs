//! Helm's functions that run templates, end a render or read the cluster.

use crate::{Failure, Library, Map, Render, Text, Value};

pub fn add(library: &mut Library) {
    library.add("include", |render: &mut Render, name: Text, data: Value| render.include(&name, data));
    library.add("tpl", |render: &mut Render, text: Text, data: Value| render.tpl(&text, data));
    library.add("fail", |message: Text| Err::<Value, _>(Failure::raised(message.lossy())));
    library.add("required", |message: Text, value: Value| match &value {
        Value::Missing | Value::Nil => Err(Failure::raised(message.lossy())),
        Value::Text(text) if text.is_empty() => Err(Failure::raised(message.lossy())),
        _ => Ok(value),
    });
    library.add(
        "lookup",
        |render: &mut Render, api_version: Text, kind: Text, namespace: Text, name: Text| {
            let found = render.host().lookup(
                &api_version.lossy(),
                &kind.lossy(),
                &namespace.lossy(),
                &name.lossy(),
            )?;
            Ok::<_, Failure>(
                found.map_or_else(|| Map::default().into(), |object| Value::from_object_json(&object)),
            )
        },
    );
}

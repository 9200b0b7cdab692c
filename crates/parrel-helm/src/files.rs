//! `.Files`

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_template::{Argument, Element, Failure, FromArgument, Library, Map, Render, Text, Type, Value};

use crate::glob::{Dialect, Glob, base_name};

const FILES: &Type = &Type { name: "engine.files", element: Element::Bytes, methods: Some(methods) };

pub(crate) fn to_value(files: &[(String, Text)]) -> Value {
    let entries = files.iter().map(|(path, content)| (path.as_str().into(), Value::Bytes(content.clone())));
    Map::new(FILES, entries.collect()).into()
}

struct Files(Map);

impl FromArgument for Files {
    fn convert(argument: Argument) -> Result<Self, Failure> {
        match argument.value {
            Value::Map(map) => Ok(Self(map)),
            _ => Err(argument.mismatch(FILES.name)),
        }
    }
}

impl Files {
    fn get(&self, path: &[u8]) -> Text {
        if let Some(Value::Bytes(content)) = self.0.get(path) { content } else { Text::default() }
    }

    fn glob(&self, render: &mut Render, pattern: &Text) -> Result<Map, Failure> {
        let entries = self.0.entries();
        render.work((entries.len() + 1).saturating_mul(pattern.len()) as u64)?;
        // In Helm a malformed pattern matches everything.
        let glob = Glob::new(&pattern.lossy(), Dialect::Files);
        let found =
            entries.iter().filter(|(path, _)| glob.as_ref().is_none_or(|glob| glob.matches(&path.lossy())));
        Ok(Map::new(FILES, found.map(|(path, content)| (path.clone(), content.clone())).collect()))
    }

    fn lines(&self, render: &Render, path: &[u8]) -> Result<Vec<Text>, Failure> {
        let content = self.get(path);
        if content.is_empty() {
            return Ok(Vec::new());
        }
        let lines = content.strip_suffix(b"\n").unwrap_or(&content).split(|byte| *byte == b'\n');
        render.afford_items(lines.clone().count())?;
        Ok(lines.map(Text::from).collect())
    }

    /// YAML for the `data` of a ConfigMap or a Secret.
    fn as_data(&self, encode: fn(&Text) -> String) -> String {
        let entries = self.0.entries();
        let data = entries.keys().map(|path| (base_name(&path.lossy()).to_owned(), encode(&self.get(path))));
        let mut yaml = parrel_manifest::yaml::to_string(&data.collect::<serde_json::Value>());
        yaml.pop();
        yaml
    }
}

fn methods() -> &'static Library {
    static METHODS: LazyLock<Library> = LazyLock::new(|| {
        let mut methods = Library::default();
        methods.add("Get", |files: Files, path: Text| files.get(&path));
        methods.add("GetBytes", |files: Files, path: Text| Value::Bytes(files.get(&path)));
        methods.add("Glob", |render: &mut Render, files: Files, pattern: Text| files.glob(render, &pattern));
        methods.add("Lines", |render: &mut Render, files: Files, path: Text| files.lines(render, &path));
        methods.add("AsConfig", |files: Files| files.as_data(|content| content.lossy().into()));
        methods.add("AsSecrets", |files: Files| files.as_data(|content| STANDARD.encode(&**content)));
        methods
    });
    &METHODS
}

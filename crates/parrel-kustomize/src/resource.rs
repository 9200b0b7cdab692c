//! An object while it is being built, with the names that it has had.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt, iter,
};

use parrel_manifest::{
    Origin, split_api_version,
    yaml::{self, Node},
};

use crate::{
    Error,
    error::{At, Result, fail},
    provenance::Provenance,
    schema::is_cluster_scoped,
};

/// Stands for the namespace of a cluster-scoped object.
pub const NO_NAMESPACE: &str = "_non_namespaceable_";
const NEEDS_HASH: &str = "internal.config.kubernetes.io/needsHashSuffix";

#[derive(Clone)]
pub struct Resource {
    pub body: Node,
    pub origin: Origin,
    /// Oldest first.
    former: Vec<Former>,
    pub prefixes: Vec<String>,
    pub suffixes: Vec<String>,
    pub needs_hash: bool,
    /// The vars that take their values from it.
    pub vars: Vec<String>,
    pub is_from_chart: bool,
    /// An `openapi` file says that it has no namespace.
    pub is_declared_cluster_scoped: bool,
    /// Where it is if it names no namespace.
    pub home: Option<String>,
    pub provenance: Provenance,
    /// Which of an overlay's objects it is.
    pub position: usize,
}

#[derive(Clone)]
struct Former {
    kind: String,
    name: String,
    /// Empty if it named none.
    namespace: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
    /// Never empty.
    pub namespace: &'a str,
    pub name: &'a str,
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            NO_NAMESPACE | "default" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

impl Resource {
    pub fn new(body: Node, origin: Origin) -> Self {
        let mut resource = Self {
            body,
            origin,
            former: Vec::new(),
            prefixes: Vec::new(),
            suffixes: Vec::new(),
            needs_hash: false,
            vars: Vec::new(),
            is_from_chart: false,
            is_declared_cluster_scoped: false,
            home: None,
            provenance: Provenance::default(),
            position: 0,
        };
        let annotations = resource.body.get_mut("metadata").and_then(|it| it.get_mut("annotations"));
        let mark = annotations.and_then(|annotations| annotations.remove(NEEDS_HASH));
        resource.needs_hash = mark.is_some_and(|mark| mark.text() == "enabled");
        resource
    }

    pub fn api_version(&self) -> &str {
        self.body["apiVersion"].text()
    }

    pub fn kind(&self) -> &str {
        self.body["kind"].text()
    }

    pub fn name(&self) -> &str {
        self.body["metadata"]["name"].text()
    }

    /// As it is written, so it may be empty.
    pub fn namespace(&self) -> &str {
        self.body["metadata"]["namespace"].text()
    }

    pub fn is_cluster_scoped(&self) -> bool {
        self.is_declared_cluster_scoped || is_cluster_scoped(self.api_version(), self.kind())
    }

    pub fn metadata_mut(&mut self) -> &mut yaml::Fields {
        self.body.make_fields().entry("metadata".into()).or_insert(Node::BLANK).make_fields()
    }

    /// An empty text removes the field.
    pub fn set_metadata(&mut self, field: &str, text: &str) {
        if text.is_empty() {
            self.metadata_mut().remove(field);
        } else {
            self.metadata_mut().insert(field.into(), text.into());
        }
    }

    /// `map` is `labels` or `annotations`.
    pub fn mark(&mut self, map: &str, key: &str, value: &str) {
        let map = self.metadata_mut().entry(map.into()).or_insert(Node::BLANK);
        map.make_fields().insert(key.into(), value.into());
    }

    pub fn id(&self) -> Id<'_> {
        let (group, version) = split_api_version(self.api_version());
        Id { group, version, kind: self.kind(), namespace: self.or_home(self.scope()), name: self.name() }
    }

    fn scope(&self) -> &str {
        if self.is_cluster_scoped() { NO_NAMESPACE } else { self.namespace() }
    }

    fn or_home<'a>(&'a self, namespace: &'a str) -> &'a str {
        if namespace.is_empty() { self.home.as_deref().unwrap_or("default") } else { namespace }
    }

    pub fn former_ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.former.iter().map(|Former { kind, name, namespace }| {
            let (group, version) = split_api_version(self.api_version());
            Id { group, version, kind, namespace: self.or_home(namespace), name }
        })
    }

    pub fn all_ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.former_ids().chain(iter::once_with(|| self.id()))
    }

    pub fn first_id(&self) -> Id<'_> {
        self.former_ids().next().unwrap_or_else(|| self.id())
    }

    /// To be called before the name, the namespace or the kind changes.
    pub fn remember_id(&mut self) {
        let former =
            Former { kind: self.kind().into(), name: self.name().into(), namespace: self.scope().into() };
        self.former.push(former);
    }

    /// A copy that has only its identities.
    pub fn outline(&mut self) -> Self {
        let body = self.body.take();
        let mut outline = self.clone();
        for field in ["apiVersion", "kind"] {
            outline.body.make_fields().insert(field.into(), body[field].clone());
        }
        for field in ["name", "namespace"] {
            outline.set_metadata(field, body["metadata"][field].text());
        }
        self.body = body;
        outline
    }

    pub fn blame(&self, error: &Error) -> Error {
        Error::new(format_args!("{} ({}): {error}", self.id(), self.origin))
    }

    /// Whether a patch has deleted it.
    pub fn is_gone(&self) -> bool {
        self.body.fields().is_none_or(yaml::Fields::is_empty)
    }

    /// Annotations are text whatever they look like, and an empty set of them is left out.
    pub fn tidy_annotations(&mut self) {
        let Some(metadata) = self.body.get_mut("metadata") else { return };
        let mut annotations = metadata.remove("annotations").unwrap_or(Node::BLANK);
        for value in annotations.make_fields().values_mut().filter(|it| !matches!(it, Node::Text(_))) {
            *value = value.scalar().unwrap_or_default().into();
        }
        if !annotations.make_fields().is_empty() {
            metadata.make_fields().insert("annotations".into(), annotations);
        }
    }
}

/// The one resource that has or had this identity.
pub fn position_of(resources: &[Resource], id: Id) -> Result<Option<usize>> {
    position_among(resources, 0..resources.len(), id)
}

/// The positions of the resources that have or had each name, for many searches in one list.
pub struct ByName(HashMap<String, BTreeSet<usize>>);

impl ByName {
    pub fn of(resources: &[Resource]) -> Self {
        let mut positions = HashMap::<_, BTreeSet<_>>::new();
        for (position, resource) in resources.iter().enumerate() {
            for name in resource.former.iter().map(|former| &*former.name).chain([resource.name()]) {
                positions.entry(name.into()).or_default().insert(position);
            }
        }
        Self(positions)
    }

    /// As [`position_of`].
    pub fn position_of(&self, resources: &[Resource], id: Id) -> Result<Option<usize>> {
        position_among(resources, self.0.get(id.name).into_iter().flatten().copied(), id)
    }
}

fn position_among(
    resources: &[Resource],
    candidates: impl Iterator<Item = usize>,
    id: Id,
) -> Result<Option<usize>> {
    let mut found = candidates.filter(|index| resources[*index].all_ids().any(|it| it == id));
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => {
            let [first, second] = [first, second].map(|index| resources[index].id());
            fail(format_args!("{id} could be {first} or {second}"))
        }
        (only, _) => Ok(only),
    }
}

pub fn check_unique(resources: &[Resource]) -> Result<()> {
    let mut seen = HashSet::with_capacity(resources.len());
    let Some(again) = resources.iter().find(|resource| !seen.insert(resource.id())) else { return Ok(()) };
    let first = resources.iter().find(|it| it.id() == again.id()).unwrap_or(again);
    fail(format_args!("{} is there twice, from {} and from {}", again.id(), first.origin, again.origin))
}

/// Each document of a file, with its line. Errors start with `file`.
pub fn read_nodes(file: &str, bytes: &[u8]) -> Result<Vec<(Node, usize)>> {
    yaml::nodes(&parrel_manifest::read_text(bytes).at(file)?).at(file)
}

/// The objects of a file, with lists replaced by their items.
pub fn from_nodes(file: &str, documents: Vec<(Node, usize)>) -> Result<Vec<Resource>> {
    let mut resources = Vec::new();
    for (node, line) in documents {
        collect(node, &Origin { file: file.into(), line }, &mut resources)?;
    }
    Ok(resources)
}

fn collect(mut node: Node, origin: &Origin, resources: &mut Vec<Resource>) -> Result<()> {
    if node.is_null() || node.fields().is_some_and(yaml::Fields::is_empty) {
        return Ok(());
    }
    let kind = node["kind"].text();
    if node.fields().is_none() {
        fail(format_args!("an object must be a mapping, not {}", node.type_name())).at(origin)
    } else if kind == "List" || (kind.ends_with("List") && node.get("items").is_some()) {
        match node.remove("items").filter(|items| !items.is_null()) {
            Some(Node::List(items)) => items.into_iter().try_for_each(|it| collect(it, origin, resources)),
            Some(other) => fail(format_args!("items must be a list, not {}", other.type_name())).at(origin),
            None => Ok(()),
        }
    } else if kind.is_empty() {
        fail("kind is missing").at(origin)
    } else if node["metadata"]["name"].text().is_empty() && !kind.ends_with("List") {
        fail("metadata.name is missing").at(origin)
    } else {
        resources.push(Resource::new(node, origin.clone()));
        Ok(())
    }
}

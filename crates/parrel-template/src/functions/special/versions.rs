//! `semver` and `semverCompare`.

use std::{rc::Rc, sync::LazyLock};

use crate::{
    Element, Failure, Library, Object, Text, Type, Value,
    semver::{Range, Version},
};

struct Semver {
    version: Version,
    original: String,
    /// The methods that make a new version give a struct, not a pointer.
    is_pointer: bool,
}

pub fn add(library: &mut Library) {
    library.add("semver", |text: Text| {
        let original = text.lossy().into_owned();
        Version::parse(&original)
            .map(|version| Value::Object(Rc::new(Semver { version, original, is_pointer: true })))
            .map_err(Failure::from)
    });
    library.add("semverCompare", |range: Text, version: Text| {
        Ok::<_, Failure>(Range::parse(&range.lossy())?.contains(&Version::parse(&version.lossy())?))
    });
}

impl Semver {
    fn changed(&self, version: Version) -> Value {
        let original = format!("{}{version}", if self.original.starts_with('v') { "v" } else { "" });
        Value::Object(Rc::new(Self { version, original, is_pointer: false }))
    }

    fn release(&self, major: u64, minor: u64, patch: u64) -> Value {
        self.changed(Version { major, minor, patch, ..Version::default() })
    }
}

impl Object for Semver {
    fn of_type(&self) -> &'static Type {
        const POINTER: &Type =
            &Type { name: "*semver.Version", element: Element::Any, methods: Some(methods) };
        const STRUCT: &Type = &Type { name: "semver.Version", ..*POINTER };
        if self.is_pointer { POINTER } else { STRUCT }
    }

    fn text(&self) -> Option<String> {
        Some(self.version.to_string())
    }

    fn encoded(&self) -> Value {
        self.version.to_string().into()
    }
}

fn methods() -> &'static Library {
    type Own = Rc<Semver>;
    static METHODS: LazyLock<Library> = LazyLock::new(|| {
        let number = |number: u64| Value::Int64(number.try_into().unwrap_or(i64::MAX));
        let mut methods = Library::default();
        methods.add("Major", move |own: Own| number(own.version.major));
        methods.add("Minor", move |own: Own| number(own.version.minor));
        methods.add("Patch", move |own: Own| number(own.version.patch));
        methods.add("Prerelease", |own: Own| own.version.prerelease.clone());
        methods.add("Metadata", |own: Own| own.version.metadata.clone());
        methods.add("Original", |own: Own| own.original.clone());
        methods.add("String", |own: Own| own.version.to_string());
        methods.add("Compare", |own: Own, other: Own| Value::Int(own.version.cmp(&other.version) as i64));
        methods.add("Equal", |own: Own, other: Own| own.version == other.version);
        methods.add("LessThan", |own: Own, other: Own| own.version < other.version);
        methods.add("LessThanEqual", |own: Own, other: Own| own.version <= other.version);
        methods.add("GreaterThan", |own: Own, other: Own| own.version > other.version);
        methods.add("GreaterThanEqual", |own: Own, other: Own| own.version >= other.version);
        methods.add("IncMajor", |own: Own| own.release(own.version.major.wrapping_add(1), 0, 0));
        methods
            .add("IncMinor", |own: Own| own.release(own.version.major, own.version.minor.wrapping_add(1), 0));
        methods.add("IncPatch", |own: Own| {
            let Version { major, minor, patch, prerelease, .. } = &own.version;
            own.release(*major, *minor, patch.wrapping_add(prerelease.is_empty().into()))
        });
        methods.add("SetPrerelease", |own: Own, names: Text| {
            let changed = Version { prerelease: names.lossy().into(), ..own.version.clone() };
            Version::parse(&changed.to_string()).map(|version| own.changed(version)).map_err(Failure::from)
        });
        methods.add("SetMetadata", |own: Own, names: Text| {
            let changed = Version { metadata: names.lossy().into(), ..own.version.clone() };
            Version::parse(&changed.to_string()).map(|version| own.changed(version)).map_err(Failure::from)
        });
        methods
    });
    &METHODS
}

//! An object's JSON. The schemas of a CRD can be *folded* into text, which takes a tenth of the memory of a tree.

use std::sync::{Arc, OnceLock, Weak};

use serde_json::Value;

use crate::items_mut;

/// Copies share it until one is edited.
#[derive(Clone)]
pub struct Body {
    /// All of it, but for what is folded.
    outline: Arc<Value>,
    /// A list with the schema of each version, or null.
    schemas: Option<Arc<str>>,
    /// Once someone has asked for all of a folded body.
    whole: OnceLock<Arc<Value>>,
}

/// It does not keep the body in memory.
pub struct WeakBody(Weak<Value>, Option<Weak<str>>);

impl Body {
    pub fn new(value: Value) -> Self {
        parrel_memory::check();
        Self { outline: Arc::new(value), schemas: None, whole: OnceLock::new() }
    }

    pub fn outline(&self) -> &Value {
        &self.outline
    }

    /// For an edit of anything but the spec.
    pub fn outline_mut(&mut self) -> &mut Value {
        parrel_memory::check();
        self.whole.take();
        Arc::make_mut(&mut self.outline)
    }

    pub fn whole(&self) -> &Value {
        self.schemas.as_ref().map_or(&self.outline, |text| self.whole.get_or_init(|| self.unfolded(text)))
    }

    pub fn whole_mut(&mut self) -> &mut Value {
        if let Some(text) = self.schemas.take() {
            self.outline = self.whole.take().unwrap_or_else(|| self.unfolded(&text));
        }
        self.outline_mut()
    }

    /// It does nothing if the text would not give just the same values back.
    pub fn fold(&mut self) {
        let versions = crate::items(&self.whole()["spec"]["versions"]);
        let schemas: Vec<_> = versions.iter().map(|version| &version["schema"]).collect();
        let text = serde_json::to_string(&schemas).unwrap_or_default();
        parrel_memory::expect_json(text.as_bytes());
        if serde_json::from_str::<Vec<Value>>(&text).is_ok_and(|read| read.iter().eq(schemas)) {
            for schema in
                items_mut(self.whole_mut(), "/spec/versions").iter_mut().filter_map(|it| it.get_mut("schema"))
            {
                schema.take();
            }
            self.schemas = Some(text.into());
        }
    }

    fn unfolded(&self, text: &str) -> Arc<Value> {
        parrel_memory::expect_json(text.as_bytes());
        let (mut whole, schemas) = (Value::clone(&self.outline), serde_json::from_str::<Vec<Value>>(text));
        for (version, schema) in
            items_mut(&mut whole, "/spec/versions").iter_mut().zip(schemas.unwrap_or_default())
        {
            if let Some(place) = version.get_mut("schema") {
                *place = schema;
            }
        }
        Arc::new(whole)
    }

    pub fn downgrade(&self) -> WeakBody {
        WeakBody(Arc::downgrade(&self.outline), self.schemas.as_ref().map(Arc::downgrade))
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        (self.outline == other.outline && self.schemas == other.schemas) || self.whole() == other.whole()
    }
}

impl WeakBody {
    pub fn upgrade(&self) -> Option<Body> {
        let schemas = self.1.as_ref().map_or(Some(None), |text| text.upgrade().map(Some))?;
        Some(Body { outline: self.0.upgrade()?, schemas, whole: OnceLock::new() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn folding_changes_nothing_but_the_outline() {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        for (schema, folds) in [(json!({"type": "object", "minimum": 0.5}), true), (deep, false)] {
            let versions = json!([{"name": "v1"}, {"schema": null}, 7, {"name": "v2", "schema": schema}]);
            let mut value = json!({"metadata": {}, "spec": {"versions": versions}});
            let mut body = Body::new(value.clone());
            body.fold();
            assert_eq!(body.outline()["spec"]["versions"][3]["schema"].is_null(), folds);
            assert!(body == Body::new(value.clone()));
            (body.outline_mut()["metadata"]["name"], value["metadata"]["name"]) = ("a".into(), "a".into());
            assert_eq!((body.clone().whole(), &*body.whole_mut()), (&value, &value));
        }
    }
}

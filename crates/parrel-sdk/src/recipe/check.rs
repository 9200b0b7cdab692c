//! What is wrong with an add-on whatever its source holds.

use parrel_engine::Problem;

use super::{Job, downloads, overlay, references, substitution, values::with_nulls};
use crate::{check_namespace, given};

impl Job<'_> {
    /// For [`Kind::validate`](crate::Kind::validate).
    pub fn check(&self) -> Result<(), Problem> {
        self.check_scope()?;
        self.check_source()?;
        let values = self.spec.values.as_ref().and_then(|it| serde_json::json!(it).as_object().cloned());
        with_nulls(values.unwrap_or_default(), &self.spec.unset)?;
        for (index, from) in self.spec.values_from.iter().enumerate() {
            references::namespace_of(self, &format!("spec.valuesFrom[{index}]"), from.namespace.as_ref())?;
        }
        for (index, from) in self.spec.substitute_from.iter().enumerate() {
            references::namespace_of(
                self,
                &format!("spec.substituteFrom[{index}]"),
                from.namespace.as_ref(),
            )?;
        }
        if let Some(decryption) = &self.spec.decryption {
            references::namespace_of(
                self,
                "spec.decryption.secretRef",
                decryption.secret_ref.namespace.as_ref(),
            )?;
        }
        for name in self.spec.substitute.iter().flat_map(|literals| literals.keys()) {
            substitution::check_name("spec.substitute", name)?;
        }
        if let Some(namespace) = given(self.spec.target_namespace.as_ref()) {
            check_namespace("spec.targetNamespace", namespace)?;
        }
        overlay::of(self.spec, self.target_namespace()).map(drop)
    }

    fn check_scope(&self) -> Result<(), Problem> {
        match (self.is_tenants, given(self.spec.namespace.as_ref()), &self.spec.service_account_name) {
            (true, Some(_), _) => Err(Problem::invalid("spec.namespace", "unknown field")),
            (false, _, Some(_)) => Err(Problem::invalid("spec.serviceAccountName", "unknown field")),
            (true, None, account) => {
                let mut labels = account.iter().flat_map(|it| it.split('.'));
                labels.try_for_each(|it| check_namespace("spec.serviceAccountName", it))
            }
            (false, _, None) => check_namespace("spec.namespace", self.namespace),
        }
    }

    fn check_source(&self) -> Result<(), Problem> {
        let source = &self.spec.source;
        let forms = [&source.url, &source.path, &source.inline].map(Option::is_some);
        let forms = forms.into_iter().chain([source.chart.is_some(), source.git.is_some()]);
        let (field, cause) = if forms.filter(|is_given| *is_given).count() != 1 {
            ("spec.source", "give exactly one of url, chart, git, path and inline")
        } else if source.sub_path.is_some() && source.url.is_none() {
            ("spec.source.subPath", "is only for url")
        } else if source.path.is_some() && self.is_tenants {
            ("spec.source.path", "an Addon cannot read the operator's files")
        } else if downloads::location(source)?.is_none() && given(source.public_key.as_ref()).is_some() {
            ("spec.source.publicKey", "only what comes from a registry has a signature")
        } else {
            if let Some(secret) = &source.secret_ref {
                references::namespace_of(self, "spec.source.secretRef", secret.namespace.as_ref())?;
            }
            return downloads::interval(given(self.spec.interval.as_ref())).map(drop);
        };
        Err(Problem::invalid(field, cause))
    }
}

//! Applies objects that belong to no resource: those of the operator itself.

use parrel_manifest::{Object, ObjectId};

use crate::{
    Options, Problem,
    apply::{Access, Applier, Desired, Refusal, Written},
    engine::Engine,
    kind::Controls,
    observe::Watches,
    plan::Planned,
};

/// A live object is the installation's own if it has the same values for these labels.
const IDENTITY: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/instance"];

/// Checks and writes objects by the same code as the operator, with the rights of its configuration.
pub struct Installer {
    access: Access,
    controls: Controls,
    watches: Watches,
}

impl Installer {
    /// Of `options`, only the name and the namespace matter.
    pub fn new(config: kube::Config, options: &Options) -> Result<Self, Problem> {
        let (engine, client) = Engine::for_command(config, options)?;
        let id = ObjectId::new("", "Installation", Some(&options.namespace), &options.name);
        Ok(Self {
            access: Access::new(engine, client, &id, None),
            controls: Controls::default(),
            watches: Watches::default(),
        })
    }

    /// Fails if the object is someone else's, or if the API server would refuse it in a namespace that exists.
    pub async fn check(&self, object: &Object) -> Result<(), Problem> {
        let planned = self.planned(object).await?;
        match self.applier().check(Desired::new(&planned, None)).await {
            Err(Refusal::Server(error)) if error.is_missing_namespace() => Ok(()),
            outcome => outcome.map(drop).map_err(|refusal| refusal.problem(&planned)),
        }
    }

    /// Makes the object as it is declared.
    pub async fn apply(&self, object: &Object) -> Result<(), Problem> {
        let planned = self.planned(object).await?;
        match self.applier().write(Desired::new(&planned, None)).await.map_err(|it| it.problem(&planned))? {
            Written::Terminating => Err(Problem::terminating(&object.id())),
            _ => Ok(()),
        }
    }

    fn applier(&self) -> Applier<'_> {
        Applier { access: &self.access, controls: &self.controls, watches: &self.watches }
    }

    async fn planned(&self, object: &Object) -> Result<Planned, Problem> {
        let served = self.access.engine.discovery.served(object.group(), object.kind()).await?;
        let unserved = || format!("{}: the cluster does not serve {}", object.id(), object.api_version());
        Planned::unowned(
            object,
            served.ok_or_else(|| Problem::new("UnknownKind", unserved()))?.plural,
            &IDENTITY,
        )
    }
}

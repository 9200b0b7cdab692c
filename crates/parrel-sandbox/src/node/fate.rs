//! What is to become of a Pod, and which Pods that applies to.

use std::str::FromStr;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::Error;

/// A Pod annotation whose value is the name of a [`Fate`], in any case.
pub const FATE_ANNOTATION: &str = "sandbox.parrel.dev/fate";

/// What the simulated node makes of a Pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    /// Running and Ready; Succeeded if its restart policy is `Never` or `OnFailure`.
    #[default]
    Run,
    /// Never Ready: Pending in `ContainerCreating`, or Running if it had already started.
    Hold,
    /// Its image cannot be pulled.
    ImagePullBackOff,
    /// It exits with code 1 again and again; Failed if its restart policy is `Never`.
    CrashLoopBackOff,
    /// Failed with exit code 1; in `CrashLoopBackOff` if its restart policy is `Always`.
    Fail,
}

impl FromStr for Fate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "run" => Ok(Self::Run),
            "hold" => Ok(Self::Hold),
            "imagepullbackoff" => Ok(Self::ImagePullBackOff),
            "crashloopbackoff" => Ok(Self::CrashLoopBackOff),
            "fail" => Ok(Self::Fail),
            _ => Err(Error::Usage(format!(
                "{name:?} is not a fate; use Run, Hold, ImagePullBackOff, CrashLoopBackOff or Fail"
            ))),
        }
    }
}

/// A choice of Pods. A Pod must meet every condition given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodMatch {
    namespace: Option<String>,
    image: Option<String>,
    labels: Vec<(String, String)>,
}

impl PodMatch {
    /// Every Pod, until narrowed.
    pub fn any() -> Self {
        Self::default()
    }

    /// Only Pods in this namespace.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Only Pods with a container whose image contains this text. Their other containers run.
    pub fn image(mut self, part: impl Into<String>) -> Self {
        self.image = Some(part.into());
        self
    }

    /// Only Pods with this label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    fn matches(&self, pod: &Pod, image: &str) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| pod.metadata.namespace.as_ref() == Some(namespace))
            && self.image.as_ref().is_none_or(|part| image.contains(part))
            && self.labels.iter().all(|(key, value)| pod.labels().get(key) == Some(value))
    }
}

#[derive(Debug, Default)]
pub(super) struct Rules(Vec<(PodMatch, Fate)>);

impl Rules {
    pub fn set(&mut self, pods: PodMatch, fate: Fate) {
        self.0.retain(|(earlier, _)| *earlier != pods);
        self.0.push((pods, fate));
    }

    /// The fate of the Pod's container with this image. The error is a misspelt annotation.
    pub fn fate(&self, pod: &Pod, image: &str) -> Result<Fate, Error> {
        match self.0.iter().rfind(|(pods, _)| pods.matches(pod, image)) {
            Some((_, fate)) => Ok(*fate),
            None => pod.annotations().get(FATE_ANNOTATION).map_or(Ok(Fate::Run), |name| name.parse()),
        }
    }

    /// The fate of an init container: only a rule that names an image stops a Pod that early.
    pub fn init_fate(&self, pod: &Pod, image: &str) -> Fate {
        let rule = self.0.iter().rfind(|(pods, _)| pods.matches(pod, image));
        rule.filter(|(pods, _)| pods.image.is_some()).map_or(Fate::Run, |(_, fate)| *fate)
    }
}

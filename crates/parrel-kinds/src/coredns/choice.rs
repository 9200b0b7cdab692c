//! Which Corefile, address and domain a plan has.

use std::net::IpAddr;

use parrel_sdk::{Problem, channels::Package, given};
use serde::{Deserialize, Serialize};

use super::{
    Spec,
    cluster::Found,
    corefile::{self, Release},
};

const INVALID: &str = "InvalidCorefile";

/// What a package's placeholders stand for.
pub struct Choice {
    pub address: IpAddr,
    domain: String,
    corefile: String,
    /// Where the Corefile is from, for messages.
    source: String,
    pub written: Option<Written>,
    pub warning: Option<String>,
}

/// `spec.corefile`, and the release that was running when it was given. It is migrated from there at every plan.
/// It is stored in the record.
#[derive(Serialize, Deserialize)]
pub struct Written {
    text: String,
    release: Option<Release>,
}

fn is_domain(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.chars().all(|it| it.is_ascii_alphanumeric() || it == '-' || it == '_')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

fn asked_address(spec: &Spec) -> Result<Option<IpAddr>, Problem> {
    let address = given(spec.dns_ip.as_ref()).map(str::parse).transpose();
    address.map_err(|_| Problem::invalid("spec.dnsIP", "must be an IP address"))
}

fn asked_domain(spec: &Spec) -> Result<Option<&str>, Problem> {
    let asked = given(spec.dns_domain.as_ref()).map(|it| it.trim_end_matches('.'));
    if asked.is_some_and(|domain| !is_domain(domain)) {
        return Err(Problem::invalid("spec.dnsDomain", "must be a domain, such as cluster.local"));
    }
    Ok(asked)
}

/// What the plans so far say.
pub struct Past {
    pub written: Option<Written>,
    pub running: Option<Release>,
    pub address: Option<IpAddr>,
}

impl Choice {
    fn blank(address: IpAddr, domain: String) -> Self {
        Self { address, domain, corefile: String::new(), source: String::new(), written: None, warning: None }
    }

    /// What is wrong with the spec on any cluster. Any address and domain will do to parse its Corefile.
    pub fn check(spec: &Spec) -> Result<(), Problem> {
        let address = asked_address(spec)?.unwrap_or(IpAddr::from([0; 4]));
        let choice = Self::blank(address, asked_domain(spec)?.unwrap_or("cluster.local").into());
        let Some(text) = spec.corefile.as_ref().filter(|it| !it.trim().is_empty()) else { return Ok(()) };
        let parsed = corefile::tidy(&choice.fill(text));
        parsed.map(drop).map_err(|cause| Problem::new(INVALID, format!("spec.corefile: {cause}")))
    }

    /// `own_domain` is that of the operator's Pod.
    pub fn new(
        spec: &Spec,
        package: &Package,
        found: &Found,
        past: Past,
        own_domain: Option<&str>,
    ) -> Result<Self, Problem> {
        let address = asked_address(spec)?.or(past.address).unwrap_or(found.address);
        let asked = asked_domain(spec)?;
        let mut domains = [asked, found.domain.as_deref(), own_domain].into_iter().flatten();
        let domain = domains.find(|it| is_domain(it)).unwrap_or("cluster.local").into();
        let mut choice = Self::blank(address, domain);

        let target = Release::parse(package.version());
        let (text, since) = if let Some(text) = spec.corefile.as_ref().filter(|it| !it.trim().is_empty()) {
            choice.source = "spec.corefile".into();
            let fresh =
                || Written { text: text.clone(), release: past.running.into_iter().chain(target).min() };
            let written = past.written.filter(|written| written.text == *text).unwrap_or_else(fresh);
            (choice.fill(text), choice.written.insert(written).release)
        } else if let Some(running) = &found.corefile {
            choice.source = "the Corefile that was running".into();
            let text =
                running.clone().map_err(|cause| choice.refuse(&format!("{cause}; give spec.corefile")))?;
            let text = asked.map_or(Ok(text.clone()), |domain| corefile::with_cluster_domain(&text, domain));
            (text.map_err(|cause| choice.refuse(&cause))?, found.release)
        } else {
            choice.source = format!("the Corefile of package {}", package.version());
            let file = package
                .file("Corefile")?
                .ok_or_else(|| choice.refuse("there is none; give spec.corefile"))?;
            (
                choice.fill(&parrel_sdk::manifest::read_text(&file).map_err(|cause| choice.refuse(&cause))?),
                target,
            )
        };
        choice.corefile = corefile::tidy(&text).map_err(|cause| choice.refuse(&cause))?;
        if let Some((since, target)) = since.zip(target) {
            choice.migrate(since, target)?;
        }
        Ok(choice)
    }

    fn migrate(&mut self, from: Release, to: Release) -> Result<(), Problem> {
        let migrated = corefile::migrate(&self.corefile, from, to).map_err(|cause| self.refuse(&cause))?;
        if migrated != self.corefile {
            self.source = format!("{}, as migrated from {from} to {to}", self.source);
            self.warning = self.written.is_some().then(|| format!("what runs is {}", self.source));
            self.corefile = migrated;
        }
        Ok(())
    }

    pub fn refuse(&self, cause: &str) -> Problem {
        let problem = Problem::new(INVALID, format!("{}: {cause}", self.source));
        // Only the spec's own is sure to stay as it is.
        if self.written.is_some() { problem } else { problem.retry_slowly() }
    }

    /// In one pass, so that what is put in is not read again. The Corefile's lines get its placeholder's indentation.
    pub fn fill(&self, text: &str) -> String {
        let (mut filled, address) = (String::new(), self.address.to_string());
        for line in text.split_inclusive('\n') {
            let (mut rest, indent) = (line, &line[..line.len() - line.trim_start_matches(' ').len()]);
            while let Some((before, after)) = rest.split_once("{{ .") {
                let (name, beyond) = after.split_once(" }}").unwrap_or(("", after));
                let value = match name {
                    "DNSDomain" => Some(self.domain.clone()),
                    "DNSIP" => Some(address.clone()),
                    "Corefile" if !self.corefile.is_empty() => {
                        Some(self.corefile.trim_end().replace('\n', &format!("\n{indent}")))
                    }
                    _ => None,
                };
                filled.extend([before, value.as_deref().unwrap_or("{{ .")]);
                rest = if value.is_some() { beyond } else { after };
            }
            filled.push_str(rest);
        }
        filled
    }
}
